"""Bulk writes of ratings and searches: checked first, then written in key order in one transaction.

In the source's order, each batch would rewrite most pages of the table's tree, and the time would
grow with the square of the rows. So the rows are dealt into blocks of users on disk. Memory holds
one block, and the source's distinct ids.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import sqlalchemy as sa

from recsim.data.times import NO_TIME
from recsim.files import BadRow, Reader
from recsim.runtime.progress import advance
from recsim.store import dialects
from recsim.store.bulk.buffers import KeyCodes
from recsim.store.bulk.spool import Spool
from recsim.store.connections.database import Database
from recsim.store.dialects.base import KEEP, Merge
from recsim.store.tables import erasures, keys, state
from recsim.store.tables.records import joined

if TYPE_CHECKING:
    import pandas as pd

_ROWS_A_BLOCK = 400_000
_ROWS_A_SAMPLE = 251  # A prime, so that it falls in step with no regular source.
_SUBJECTS = ("user", "item", "query")


@dataclass(frozen=True)
class ImportReport:
    """What became of a source's rows. Each is counted once."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0  # Stored already, or outdone by a stored row or by another of the source.
    erased: int = 0  # Left out, as they date from before their user or item was forgotten.
    skipped: list[BadRow] = field(default_factory=list, repr=False)


class Target(NamedTuple):
    table: sa.Table
    merge: Callable[[], Merge]
    distinct: Callable[[np.ndarray], np.ndarray]  # Records in source order to one a key, sorted.
    plain_columns: Callable[["pd.DataFrame"], dict[str, np.ndarray]]  # Those that aren't ids.


def import_records(database: Database, reader: Reader, target: Target) -> ImportReport:
    with Spool() as spool:
        staged = _Staged(reader, target, spool)
        return database.write(staged.write)


def anonymise(records: np.ndarray) -> None:
    """Give searches without a user, which hold 0 there, their place in the table."""
    if "query_id" in (records.dtype.names or ()):
        np.negative(records["query_id"], out=records["user_id"], where=records["user_id"] == 0)


class _Staged:
    """A checked source. Its records hold codes, by first appearance, in the place of numbers."""

    def __init__(self, reader: Reader, target: Target, spool: Spool) -> None:
        self._reader, self._target, self._spool = reader, target, spool
        record = target.table.info["record"]
        codes = {subject: KeyCodes() for subject in _SUBJECTS if f"{subject}_id" in record.names}
        self._places = []
        self._rows = 0
        for batch in reader:
            records: np.ndarray = np.empty(len(batch), record)
            for subject, own in codes.items():
                records[f"{subject}_id"] = own.of(batch[subject])
            for name, values in target.plain_columns(batch).items():
                records[name] = values
            self._places.append(spool.put(records))
            self._rows += len(records)
        self._keys = {subject: own.keys() for subject, own in codes.items()}

    def write(self, connection: sa.Connection) -> ImportReport:
        state.lock_bulk(connection)
        dialect, (table, merge, distinct, _) = dialects.of(connection), self._target
        added = updated = done = 0
        for block in self._blocks(connection):
            records = distinct(block)
            new = dialect.write_records(connection, table, records, KEEP)
            added += new
            if new < len(records):
                updated += dialect.write_records(connection, table, records, merge())
            done += len(block)
            advance(done / self._rows)
        dialect.note_growth(connection, table, added)
        unchanged, erased = done - added - updated, self._rows - done
        return ImportReport(added, updated, unchanged, erased, self._reader.skipped)

    def _blocks(self, connection: sa.Connection) -> Iterator[np.ndarray]:
        """Numbered records, a range of users at a time."""
        erased_at = {
            subject: np.append(times, NO_TIME)
            for subject in ("user", "item")
            if (times := erasures.times_of(connection, subject, self._keys[subject])) is not None
        }
        # An id whose rows are all left out must not be stored either.
        used = {subject: np.zeros(len(own) + 1, bool) for subject, own in self._keys.items()}
        samples = []
        for records in self._batches(erased_at):
            samples.append(records[::_ROWS_A_SAMPLE].copy())
            for subject, mask in used.items():
                mask[records[f"{subject}_id"]] = True
        if not samples:
            return
        numbers = {name: self._numbers(connection, name, mask[:-1]) for name, mask in used.items()}
        sampled_users = np.sort(_numbered(joined(samples), numbers)["user_id"])
        step = _ROWS_A_BLOCK // _ROWS_A_SAMPLE
        bounds = np.unique(sampled_users[step::step])
        with Spool() as spool:
            blocks: list[list[int]] = [[] for _ in range(len(bounds) + 1)]
            for records in self._batches(erased_at):
                pieces = _dealt(_numbered(records, numbers), bounds)
                for places, piece in zip(blocks, pieces, strict=True):
                    if len(piece):
                        places.append(spool.put(piece))
            for places in filter(None, blocks):
                yield joined([spool.get(place) for place in places])

    def _batches(self, erased_at: dict[str, np.ndarray]) -> Iterator[np.ndarray]:
        for records in map(self._spool.get, self._places):
            for subject, times in erased_at.items():
                records = records[
                    erasures.outlive(records["time"], times[records[f"{subject}_id"]])
                ]
            yield records

    def _numbers(self, connection: sa.Connection, subject: str, used: np.ndarray) -> np.ndarray:
        """By code. The last, which ABSENT picks, is 0."""
        own = self._keys[subject]
        # In order, the keys fill their index page by page.
        codes = sorted(np.flatnonzero(used).tolist(), key=own.__getitem__)
        wanted = [own[code] for code in codes]
        numbers = np.zeros(len(own) + 1, np.int32)
        if subject == "query":
            numbers[codes] = keys.numbers_of_queries(connection, wanted, hold=False)
        else:
            kind = getattr(self._reader, f"{subject}_kind")
            numbers[codes] = keys.numbers_of(connection, subject, wanted, kind, hold=False)
        return numbers


def _numbered(records: np.ndarray, numbers: dict[str, np.ndarray]) -> np.ndarray:
    for subject, number_of in numbers.items():
        records[f"{subject}_id"] = number_of[records[f"{subject}_id"]]
    anonymise(records)
    return records


def _dealt(records: np.ndarray, bounds: np.ndarray) -> list[np.ndarray]:
    block = bounds.searchsorted(records["user_id"], "right")
    ends = np.cumsum(np.bincount(block, minlength=len(bounds) + 1))
    # NumPy has a radix sort for small integers.
    order = block.astype(np.min_scalar_type(len(bounds))).argsort(kind="stable")
    return np.split(records.take(order), ends[:-1])
