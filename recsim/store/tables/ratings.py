"""recsim's own ratings: one row a user and item."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import sqlalchemy as sa

from recsim.data.ids import IdKind
from recsim.data.ratings import winning_rows
from recsim.data.times import NO_TIME
from recsim.store import dialects, schema
from recsim.store.bulk.importing import Target
from recsim.store.connections.database import Database
from recsim.store.tables import erasures, keys, state

if TYPE_CHECKING:
    import pandas as pd

HistoryRow = tuple[str, float | None, int]  # item key, rating, time

# A rating beats a bare event. Between two of a sort the later time wins, then the later row.
_NEWER = (
    "({new[rating]} IS NOT NULL AND {old[rating]} IS NULL) OR "
    "(({new[rating]} IS NOT NULL OR {old[rating]} IS NULL) AND "
    "({old[time]} IS NULL OR {new[time]} >= {old[time]}))"
)
_OF_USER = f"user_id = (SELECT id FROM {schema.users.name} u WHERE u.key = ?)"
# CROSS JOIN fixes SQLite's order of tables, whatever its statistics say.
_HISTORY = (
    f"SELECT i.key, r.rating, coalesce(r.time, {NO_TIME}) "
    f"FROM {schema.users.name} u CROSS JOIN {schema.ratings.name} r "
    f"CROSS JOIN {schema.items.name} i WHERE u.key = ? AND r.user_id = u.id AND i.id = r.item_id"
)


def rate(
    connection: sa.Connection,
    user: tuple[str, IdKind],
    item: tuple[str, IdKind],
    rating: float | None,
    time: int | None,
) -> None:
    """Without a time it is happening now, and so after any erasure."""
    if time is not None and (
        erasures.covers(connection, "user", user[0], time)
        or erasures.covers(connection, "item", item[0], time)
    ):
        return
    (user_id,) = keys.numbers_of(connection, "user", [user[0]], user[1], hold=True)
    (item_id,) = keys.numbers_of(connection, "item", [item[0]], item[1], hold=True)
    value = math.nan if rating is None else rating + 0.0
    record = user_id, item_id, value, state.now() if time is None else time
    records = np.array([record], schema.RATING)
    dialects.of(connection).write_records(connection, schema.ratings, records, _NEWER)


def remove(connection: sa.Connection, user_key: str, item_key: str) -> bool:
    def number(table: sa.Table, key: str) -> Any:
        return sa.select(table.c.id).where(table.c.key == key).scalar_subquery()

    removal = schema.ratings.delete().where(
        schema.ratings.c.user_id == number(schema.users, user_key),
        schema.ratings.c.item_id == number(schema.items, item_key),
    )
    return connection.execute(removal).rowcount > 0


def history(database: Database, user_key: str) -> list[HistoryRow]:
    return database.fetch(_HISTORY, user_key)


def packed_history(database: Database, user_key: str) -> np.ndarray:
    """The fastest way to the same rows, as `schema.RATING` records."""
    if not keys.can_be_stored(user_key):
        return np.empty(0, schema.RATING)
    return database.dialect.read_records(database.fetch, schema.ratings, _OF_USER, user_key)


def _distinct(records: np.ndarray) -> np.ndarray:
    pairs = (
        records["user_id"].astype(np.int64) * (int(records["item_id"].max()) + 1)
        + records["item_id"]
    )
    return records.take(winning_rows(pairs, records["rating"], records["time"])[1])


def _plain_columns(batch: "pd.DataFrame") -> dict[str, np.ndarray]:
    values = batch["rating"].to_numpy()
    # Rows are compared by their bytes, so NaN and zero get one form each.
    return {
        "rating": np.where(np.isnan(values), math.nan, values + 0.0),
        "time": batch["time"].to_numpy(),
    }


TARGET = Target(schema.ratings, _NEWER, _distinct, _plain_columns)
