"""The query log. Equal rows are stored once, with their count."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import sqlalchemy as sa

from recsim.arrays.sorting import group
from recsim.data.cells import MAX_COUNT
from recsim.data.future import believable
from recsim.data.ids import IdKind
from recsim.data.searches import ABSENT, SearchLog
from recsim.data.times import NO_TIME
from recsim.store import dialects, schema
from recsim.store.bulk.buffers import ColumnBuffers
from recsim.store.bulk.importing import Target, merge_records
from recsim.store.bulk.scanning import scan, since_condition
from recsim.store.dialects.base import KEEP
from recsim.store.schema import queries, searches
from recsim.store.tables import erasures, keys, sessions, state
from recsim.store.tables.records import bytes_of

if TYPE_CHECKING:
    import pandas as pd

# Two logs that hold the same row tell of the same searches, so their counts don't add up.
MORE = " >= ".join(
    f"({', '.join(bytes_of(schema.SEARCH, 'count', packed))})" for packed in ("{new}", "{old}")
)
_FIELDS = {name: schema.SEARCH[name] for name in schema.SEARCH.names or ()}
_KEY = searches.primary_key.columns.keys()


def log(
    connection: sa.Connection,
    query: str,
    user: tuple[str, IdKind] | None,
    clicked: dict[str, IdKind],
    session: str | None,
    results: int,
    time: int | None,
) -> None:
    """Without a time it is happening now, and so after any erasure."""
    if time is not None:
        if user and not (user := erasures.owner(connection, user, time)):
            return
        gone = [key for key in clicked if erasures.covers(connection, "item", key, time)]
        clicked = {key: kind for key, kind in clicked.items() if key not in gone}
    records = np.zeros(len(clicked) or 1, schema.SEARCH)
    if user:
        records["user_id"] = keys.numbers_of(connection, "user", [user[0]], user[1], hold=True)
    if clicked:
        kinds = set(clicked.values())
        kind = kinds.pop() if len(kinds) == 1 else "text"
        records["item_id"] = keys.numbers_of(connection, "item", sorted(clicked), kind, hold=True)
    records["query_id"] = keys.numbers_of_queries(connection, [query], hold=True)
    records["time"] = state.now() if time is None else time
    records["session"] = ABSENT if session is None else sessions.numbers_of([session])
    records["results"], records["count"] = results, 1
    _place_guests(records)
    dialect = dialects.of(connection)
    for record in np.split(records, len(records)):
        if not dialect.write_records(connection, searches, record, KEEP):
            same = sa.select(searches.c.packed).filter_by(**{n: record[n].item() for n in _KEY})
            stored = np.frombuffer(connection.scalar(same.with_for_update()) or b"", schema.SEARCH)
            record["count"] = min(int(stored["count"].sum()) + 1, MAX_COUNT)
            dialect.write_records(connection, searches, record, MORE)


def prune(connection: sa.Connection, before: int) -> int:
    state.lock_bulk(connection)
    old = searches.c.time < before, searches.c.time != NO_TIME
    return erasures.delete_searches(connection, *old)


def read(
    connections: list[sa.Connection], texts_of: keys.TextsOf, since: int | None
) -> SearchLog | None:
    connection = connections[0]
    texts = texts_of(queries.c.text)
    if not texts.last:
        return None
    users, items = texts_of(schema.users.c.key), texts_of(schema.items.c.key)

    def split(records: np.ndarray) -> dict[str, np.ndarray]:
        user, item = records["user_id"], records["item_id"]
        whole = (users.has(user) | (user < 0)) & (items.has(item) | (item == 0))
        whole &= texts.has(records["query_id"])
        return {name: records[name][whole] for name in _FIELDS}

    window = since_condition(since)
    buffers = ColumnBuffers(_FIELDS)
    for block in scan(connections, searches, range(-texts.last, users.last + 1), split, window):
        buffers.extend(block)
    columns = buffers.arrays()
    if not len(columns["count"]):
        return None
    return SearchLog(
        spellings=texts.of(_renumber(columns["query_id"])),
        item_keys=items.of(_renumber(columns["item_id"])),
        item_kind=state.kind(connection, "item") or "text",
        query=columns["query_id"],
        item=columns["item_id"],
        user=np.maximum(columns["user_id"], ABSENT, out=columns["user_id"]),
        session=columns["session"],
        time=believable(columns["time"]),
        results=columns["results"],
        count=columns["count"],
    )


def _renumber(numbers: np.ndarray) -> np.ndarray:
    """The distinct numbers. Each is overwritten by its place among them, and 0 by ABSENT."""
    used = np.zeros(numbers.max() + 1, bool)
    used[numbers] = True
    used[0] = False
    numbers[:] = (np.cumsum(used, dtype=np.int32) - 1)[numbers]
    return np.flatnonzero(used)


def _write(connection: sa.Connection, records: np.ndarray) -> tuple[int, int]:
    equal = group(*(records[name] for name in _KEY))
    counts = equal.reduce(np.add, records["count"].astype(np.int64))
    records = records.take(equal.firsts())
    records["count"] = np.minimum(counts, MAX_COUNT)
    return merge_records(connection, searches, records, MORE)


def _plain_columns(batch: "pd.DataFrame") -> dict[str, np.ndarray]:
    plain = {name: batch[name].to_numpy() for name in ("time", "results", "count")}
    return plain | {"session": sessions.numbers_in(batch["session"])}


def _place_guests(records: np.ndarray) -> None:
    np.negative(records["query_id"], out=records["user_id"], where=records["user_id"] == 0)


TARGET = Target(
    searches,
    _plain_columns,
    _write,
    {"query": partial(keys.numbers_of_queries, hold=False)},
    _place_guests,
)
