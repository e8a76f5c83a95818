"""All of the application's rows, for a build."""

from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from recsim.build.coded import CodedTable, Columns, in_row_order
from recsim.data.hashes import hashes_of
from recsim.data.ids import IdKind
from recsim.data.ratings import Ratings, ratings_from_columns
from recsim.data.searches import ABSENT
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import Vocabulary
from recsim.errors import InputError
from recsim.files.collect import collect_ratings
from recsim.runtime.cluster import Cluster
from recsim.store.application import fetching
from recsim.store.application.selects import Selects
from recsim.store.application.table import ApplicationTable
from recsim.store.bulk import event_log
from recsim.store.bulk.buffers import RATING_COLUMNS, ColumnBuffers, KeyCodes
from recsim.store.tables import sessions
from recsim.store.tables.erasures import ErasureFilter

_IDS = ("user", "item")


class _Gathered(NamedTuple):
    keys: Mapping[str, list[str]]
    kinds: Mapping[str, IdKind]
    columns: dict[str, np.ndarray]  # With codes into the keys.

    @classmethod
    def of(cls, table: CodedTable) -> _Gathered:
        return cls(table.keys, table.kinds, in_row_order(table.columns.only()))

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
    if (coded := _gather(table, connections, RATING_COLUMNS, None)) is None:
        return collect_ratings(None)
    found = _Gathered.of(coded)
    users, items = map(found.vocabulary, _IDS)
    return ratings_from_columns(users, items, *found.columns.values())


def events(
    table: ApplicationTable, connections: list[sa.Connection], since: int | None, *, whole: bool
) -> event_log.EventColumns | None:
    coded = _gather(table, connections, event_log.column_types(whole), since)
    if coded is None or not len((found := _Gathered.of(coded)).columns["item"]):
        return None
    users, items = map(found.vocabulary, _IDS)
    types = event_log.name_types(found.columns["type"], found.keys["type"], found.used("type"))
    hashes = hashes_of(found.keys["order"])
    event_log.renumber(found.columns["order"], np.append(hashes, ABSENT))
    orders = dict(zip(hashes.tolist(), found.keys["order"], strict=True)) if whole else {}
    return event_log.EventColumns(users, items, types, found.columns, orders)


def scattered(
    table: ApplicationTable, connections: list[sa.Connection], since: int | None, cluster: Cluster
) -> CodedTable | None:
    is_log = table.subject.name == "events"
    dtypes = event_log.column_types(whole=False) if is_log else RATING_COLUMNS
    if (found := _gather(table, connections, dtypes, since, cluster)) is None:
        return None
    if is_log:
        keys = dict(found.keys)
        hashes = np.append(hashes_of(keys.pop("order")), ABSENT)
        columns = found.columns.map(lambda own: own | {"order": hashes[own["order"]]})
        found = CodedTable(columns, keys, found.kinds)
    return found if found.columns.pieces else None


def _gather(
    table: ApplicationTable,
    connections: list[sa.Connection],
    dtypes: dict[str, str],
    since: int | None,
    cluster: Cluster | None = None,
) -> CodedTable | None:
    """Without what has been erased."""
    if (selects := table.selects(connections[0])) is None:
        return None
    found, selects = None, selects.since(since)
    if (frames := fetching.frames(connections, selects)) is not None:
        # The slower way then finds the bad row, and reports it by its number.
        with suppress(ValueError), closing(frames):
            found = _read(table, frames, selects, dtypes, since, cluster)
    if found is None:
        try:
            with closing(fetching.rows(connections[0], selects)) as rows:
                found = _read(table, [rows], selects, dtypes, since, cluster)
        except InputError as error:
            reason = str(error).removesuffix(" Nothing was imported.")
            fix = "Mend the row, or leave it out with a SELECT."
            raise type(error)(f"The application's {table.subject.name}, {reason} {fix}") from None
    erased = {name: ErasureFilter(connections[0], name, found.keys[name]) for name in _IDS}
    if not any(erased.values()):
        return found
    return found._replace(columns=found.columns.map(partial(_without, erased, cluster is None)))


def _without(erased: dict[str, ErasureFilter], in_place: bool, columns: Columns) -> Columns:
    users, items = (erased[name].keeps(columns[name], columns["time"]) for name in _IDS)
    kept, columns = users & items, columns if in_place else dict(columns)
    for name in columns:
        columns[name] = columns[name][kept[: len(columns[name])]]  # "row" may be empty.
    return columns


def _read(
    table: ApplicationTable,
    sources: Iterable[Any],
    selects: Selects,
    dtypes: dict[str, str],
    since: int | None,
    cluster: Cluster | None,
) -> CodedTable:
    codes = {role: KeyCodes() for role in (*_IDS, "type", "order") if role in dtypes}
    kinds, buffers = dict(selects.kinds), ColumnBuffers(dtypes | {"row": "i8"}, cluster)
    for source in sources:
        is_frame = hasattr(source, "columns")
        rows = source.pop("row").to_numpy() if is_frame and "row" in source else None
        reader = table.reader(source, list(source.columns) if is_frame else selects.roles)
        for batch in reader:
            if since is not None:  # The database may not know what the column's values mean.
                batch = batch[(batch["time"] >= since) | (batch["time"] == NO_TIME)]
            block = {role: own.of(batch[role]) for role, own in codes.items()}
            if rows is not None:
                block["row"], rows = rows[: len(batch)], rows[len(batch) :]
            if "session" in dtypes:
                block["session"] = sessions.numbers_in(batch["session"])
            buffers.extend(block | {n: batch[n].to_numpy() for n in dtypes if n not in block})
        for subject, found in zip(_IDS, (reader.user_kind, reader.item_kind), strict=True):
            if found == "text" and kinds.get(subject) == "integer":  # SQLite allows a mixture.
                kinds[subject] = found
    return CodedTable(buffers.shards(), {role: own.keys() for role, own in codes.items()}, kinds)
