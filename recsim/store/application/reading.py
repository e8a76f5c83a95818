"""All of the application's rows, for a build."""

from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from recsim.data.hashes import hashes_of
from recsim.data.ids import IdKind
from recsim.data.ratings import Ratings, ratings_from_columns
from recsim.data.searches import ABSENT
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import Vocabulary
from recsim.errors import InputError
from recsim.files.collect import collect_ratings
from recsim.store.application import fetching
from recsim.store.application.selects import Selects
from recsim.store.application.table import ApplicationTable
from recsim.store.bulk import event_log
from recsim.store.bulk.buffers import ColumnBuffers, KeyCodes
from recsim.store.tables import sessions
from recsim.store.tables.erasures import ErasureFilter

_RATING_COLUMNS = {"user": "i4", "item": "i4", "rating": "f4", "time": "i8"}
_IDS = ("user", "item")


class _Gathered(NamedTuple):
    keys: dict[str, list[str]]
    kinds: dict[str, IdKind]
    columns: dict[str, np.ndarray]  # With codes into the keys.

    def vocabulary(self, subject: str) -> Vocabulary:
        """Of the keys in use. Overwrites each code with its position."""
        keys, codes = self.keys[subject], self.columns[subject]
        used = np.flatnonzero(self.used(subject))
        kind = self.kinds.get(subject, "text")
        vocabulary, positions = Vocabulary.of([keys[code] for code in used.tolist()], kind)
        position_of = np.full(len(keys) + 1, ABSENT, np.int32)
        position_of[used] = positions
        event_log.renumber(codes, position_of)
        return vocabulary

    def used(self, subject: str) -> np.ndarray:
        used = np.zeros(len(self.keys[subject]) + 1, bool)
        used[self.columns[subject]] = True
        return used[:-1]


def ratings(table: ApplicationTable, connections: list[sa.Connection]) -> Ratings:
    if (found := _gather(table, connections, _RATING_COLUMNS, None)) is None:
        return collect_ratings(None)
    users, items = map(found.vocabulary, _IDS)
    return ratings_from_columns(users, items, *found.columns.values())


def events(
    table: ApplicationTable, connections: list[sa.Connection], since: int | None, *, whole: bool
) -> event_log.EventColumns | None:
    found = _gather(table, connections, event_log.column_types(whole), since)
    if found is None or not len(found.columns["item"]):
        return None
    users, items = map(found.vocabulary, _IDS)
    types = event_log.name_types(found.columns["type"], found.keys["type"], found.used("type"))
    hashes = hashes_of(found.keys["order"])
    event_log.renumber(found.columns["order"], np.append(hashes, ABSENT))
    orders = dict(zip(hashes.tolist(), found.keys["order"], strict=True)) if whole else {}
    return event_log.EventColumns(users, items, types, found.columns, orders)


def _gather(
    table: ApplicationTable,
    connections: list[sa.Connection],
    dtypes: dict[str, str],
    since: int | None,
) -> _Gathered | None:
    """Without what has been erased."""
    if (selects := table.selects(connections[0])) is None:
        return None
    found, selects = None, selects.since(since)
    if (frames := fetching.frames(connections, selects)) is not None:
        # The slower way then finds the bad row, and reports it by its number.
        with suppress(ValueError), closing(frames):
            found = _read(table, frames, selects, dtypes, since)
    if found is None:
        try:
            with closing(fetching.rows(connections[0], selects)) as rows:
                found = _read(table, [rows], selects, dtypes, since)
        except InputError as error:
            reason = str(error).removesuffix(" Nothing was imported.")
            fix = "Mend the row, or leave it out with a SELECT."
            raise type(error)(f"The application's {table.subject.name}, {reason} {fix}") from None
    columns = found.columns
    for subject in _IDS:
        if erased := ErasureFilter(connections[0], subject, found.keys[subject]):
            kept = erased.keeps(columns[subject], columns["time"])
            for name in columns:
                columns[name] = columns[name][kept]
    return found


def _read(
    table: ApplicationTable,
    sources: Iterable[Any],
    selects: Selects,
    dtypes: dict[str, str],
    since: int | None,
) -> _Gathered:
    codes = {role: KeyCodes() for role in (*_IDS, "type", "order") if role in dtypes}
    kinds, buffers, row_keys = (
        dict(selects.kinds),
        ColumnBuffers(dtypes),
        ColumnBuffers({"row": "i8"}),
    )
    for source in sources:
        is_frame = hasattr(source, "columns")
        if is_frame and "row" in source:
            row_keys.extend({"row": source.pop("row").to_numpy()})
        reader = table.reader(source, list(source.columns) if is_frame else selects.roles)
        for batch in reader:
            if since is not None:  # The database may not know what the column's values mean.
                batch = batch[(batch["time"] >= since) | (batch["time"] == NO_TIME)]
            block = {role: own.of(batch[role]) for role, own in codes.items()}
            if "session" in dtypes:
                block["session"] = sessions.numbers_in(batch["session"])
            buffers.extend(block | {n: batch[n].to_numpy() for n in dtypes if n not in block})
        for subject, found in zip(_IDS, (reader.user_kind, reader.item_kind), strict=True):
            if found == "text" and kinds.get(subject) == "integer":  # SQLite allows a mixture.
                kinds[subject] = found
    columns, order = buffers.arrays(), row_keys.arrays()["row"]
    if (order[1:] < order[:-1]).any():
        order = order.argsort(kind="stable")  # The quickest on long sorted runs.
        for name in columns:
            columns[name] = columns[name][order]
    return _Gathered({role: own.keys() for role, own in codes.items()}, kinds, columns)
