"""Bulk writes of records: checked first, then written in key order in one transaction.

In the source's order, each batch would rewrite most pages of the table's tree, and the time would
grow with the square of the rows. So the rows are dealt into blocks of users on disk. Memory holds
one block, and the source's distinct ids.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from recsim.data.searches import ABSENT
from recsim.files import BadRow, Reader
from recsim.runtime.progress import advance
from recsim.store import dialects
from recsim.store.bulk.buffers import KeyCodes
from recsim.store.bulk.spool import Spool
from recsim.store.connections.database import Database
from recsim.store.dialects.base import KEEP, Merge
from recsim.store.schema import KEYS_OF
from recsim.store.tables import keys, state
from recsim.store.tables.erasures import ErasureFilter, erased_visits
from recsim.store.tables.records import joined

if TYPE_CHECKING:
    import pandas as pd

_ROWS_A_BLOCK = 400_000
_ROWS_A_SAMPLE = 251  # A prime, so that it falls in step with no regular source.


@dataclass(frozen=True)
class ImportReport:
    """What became of a source's rows. Each is counted once."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0  # Stored already, or outdone by a stored row or by another of the source.
    erased: int = 0  # Left out, as they date from before their user or item was forgotten.
    skipped: list[BadRow] = field(default_factory=list, repr=False)
    # By reason, the rows that held nothing to import, such as those of cancelled orders.
    passed_over: dict[str, int] = field(default_factory=dict, repr=False)
    columns: dict[str, str] = field(default_factory=dict, repr=False)  # Which was used for what.
    ignored: list[str] = field(default_factory=list, repr=False)  # The columns left out.

    @classmethod
    def of(cls, reader: Reader, **counts: Any) -> ImportReport:
        said = {
            name: getattr(reader, name) for name in ("skipped", "passed_over", "columns", "ignored")
        }
        return cls(**counts, **said)


class Target(NamedTuple):
    """How to import into one table of records."""

    table: sa.Table
    plain_columns: Callable[["pd.DataFrame"], dict[str, np.ndarray]]  # Those that aren't keys.
    write: Callable[[sa.Connection, np.ndarray], tuple[int, int]]  # Returns added and updated.
    # Beside users and items: what gives the numbers of a column's keys.
    numberers: Mapping[str, Callable[[sa.Connection, list[str]], list[int]]] = {}
    place_guests: Callable[[np.ndarray], object] = lambda _: None  # Of those whose user is 0.
    finish: Callable[[sa.Connection], object] = lambda _: None


def import_records(database: Database, reader: Reader, target: Target) -> ImportReport:
    with Spool() as spool:
        staged = _Staged(reader, target, spool)
        return database.write(staged.write)


def merge_records(
    connection: sa.Connection, table: sa.Table, records: np.ndarray, merge: Merge
) -> tuple[int, int]:
    write = partial(dialects.of(connection).write_records, connection, table, records)
    added = write(KEEP)
    return added, write(merge) if added < len(records) else 0


class _Staged:
    """A checked source. Its records hold codes, by first appearance, in the place of numbers."""

    def __init__(self, reader: Reader, target: Target, spool: Spool) -> None:
        self._reader, self._target, self._spool = reader, target, spool
        self._codes = {subject: KeyCodes() for subject in (*KEYS_OF, *target.numberers)}
        self._places = []
        self._rows = 0
        for batch in reader:
            records: np.ndarray = np.empty(len(batch), target.table.info["record"])
            for subject, own in self._codes.items():
                records[f"{subject}_id"] = own.of(batch[subject])
            for name, values in target.plain_columns(batch).items():
                records[name] = values
            self._places.append(spool.put(records))
            self._rows += len(records)

    def write(self, connection: sa.Connection) -> ImportReport:
        state.lock_bulk(connection)
        added = updated = done = 0
        for block in self._blocks(connection):
            new, changed = self._target.write(connection, block)
            added, updated, done = added + new, updated + changed, done + len(block)
            advance(done / self._rows)
        self._target.finish(connection)
        dialects.of(connection).note_growth(connection, self._target.table, added)
        counts = {"unchanged": done - added - updated, "erased": self._rows - done}
        return ImportReport.of(self._reader, added=added, updated=updated, **counts)

    def _blocks(self, connection: sa.Connection) -> Iterator[np.ndarray]:
        """Numbered records, a range of users at a time."""
        batches = self._without_erased(connection)
        own_keys = {subject: own.keys() for subject, own in self._codes.items()}
        # An id whose rows are all left out must not be stored either.
        used = {subject: np.zeros(len(own) + 1, bool) for subject, own in own_keys.items()}
        samples = []
        for records in batches():
            samples.append(records[::_ROWS_A_SAMPLE].copy())
            for subject, mask in used.items():
                mask[records[f"{subject}_id"]] = True
        if not samples:
            return
        numbers = {
            subject: self._numbers(connection, subject, own_keys[subject], mask[:-1])
            for subject, mask in used.items()
        }
        sampled_users = np.sort(self._numbered(joined(samples), numbers)["user_id"])
        step = _ROWS_A_BLOCK // _ROWS_A_SAMPLE
        bounds = np.unique(sampled_users[step::step])
        with Spool() as spool:
            blocks: list[list[int]] = [[] for _ in range(len(bounds) + 1)]
            for records in batches():
                pieces = _dealt(self._numbered(records, numbers), bounds)
                for places, piece in zip(blocks, pieces, strict=True):
                    if len(piece):
                        places.append(spool.put(piece))
            for places in filter(None, blocks):
                yield joined([spool.get(place) for place in places])

    def _without_erased(self, connection: sa.Connection) -> Callable[[], Iterator[np.ndarray]]:
        """What gives the batches. The rows of users who were merged go to their heirs."""
        users, items = (ErasureFilter(connection, own, self._codes[own].keys()) for own in KEYS_OF)
        heirs = np.full(len(self._codes["user"].keys()) + 1, ABSENT, np.int32)
        heirs[list(users.heirs)] = self._codes["user"].of_keys(users.heirs.values())
        has_guests = "session" in self._target.table.info["record"].names
        visits, ends = erased_visits(connection) if has_guests else np.empty((2, 0), np.int64)

        def batches() -> Iterator[np.ndarray]:
            for records in map(self._spool.get, self._places):
                user, time = records["user_id"], records["time"]
                kept = items.keeps(records["item_id"], time) if items else np.ones(len(user), bool)
                if len(visits):
                    at = np.searchsorted(visits, records["session"]).clip(max=len(visits) - 1)
                    kept &= (
                        (user != ABSENT) | (records["session"] != visits[at]) | (time > ends[at])
                    )
                if users:
                    gone = np.flatnonzero(~users.keeps(user, time))
                    user[gone] = heirs[user[gone]]
                    kept[gone] &= user[gone] != ABSENT
                yield records if kept.all() else records[kept]

        return batches

    def _numbers(
        self, connection: sa.Connection, subject: str, own: list[str], used: np.ndarray
    ) -> np.ndarray:
        """By code. The last, which ABSENT picks, is 0."""
        # In order, the keys fill their index page by page.
        codes = sorted(np.flatnonzero(used).tolist(), key=own.__getitem__)
        wanted = [own[code] for code in codes]
        numbers = np.zeros(len(own) + 1, np.int32)
        if subject in KEYS_OF:
            kind = getattr(self._reader, f"{subject}_kind")
            numbers[codes] = keys.numbers_of(connection, subject, wanted, kind, hold=False)
        else:
            numbers[codes] = self._target.numberers[subject](connection, wanted)
        return numbers

    def _numbered(self, records: np.ndarray, numbers: dict[str, np.ndarray]) -> np.ndarray:
        for subject, number_of in numbers.items():
            records[f"{subject}_id"] = number_of[records[f"{subject}_id"]]
        self._target.place_guests(records)
        return records


def _dealt(records: np.ndarray, bounds: np.ndarray) -> list[np.ndarray]:
    block = bounds.searchsorted(records["user_id"], "right")
    ends = np.cumsum(np.bincount(block, minlength=len(bounds) + 1))
    # NumPy has a radix sort for small integers.
    order = block.astype(np.min_scalar_type(len(bounds))).argsort(kind="stable")
    return np.split(records.take(order), ends[:-1])
