"""recsim's own ratings: one row a user and item."""

import math
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import sqlalchemy as sa

from recsim.data.future import horizon, precedence
from recsim.data.ids import IdKind
from recsim.data.ratings import winning_rows
from recsim.files import Reader
from recsim.store import dialects, schema
from recsim.store.bulk.importing import ImportReport, Target, import_records, merge_records
from recsim.store.connections.database import Database
from recsim.store.tables import erasures, keys, state
from recsim.store.tables.records import bytes_of, canonical

if TYPE_CHECKING:
    import pandas as pd

_IS_RATED = f"substr({{0}}, 9, 8) <> X'{np.array(math.nan, '<f8').tobytes().hex()}'"
# What is happening now replaces any row, whatever its date, but a rating beats a bare event.
_HAPPENING_NOW = f"({_IS_RATED.format('{new}')}) >= ({_IS_RATED.format('{old}')})"


def rate(
    connection: sa.Connection,
    user: tuple[str, IdKind],
    item: tuple[str, IdKind],
    rating: float | None,
    time: int | None,
) -> None:
    """Without a time it is happening now, and so after any erasure."""
    if time is not None:
        owner = erasures.owner(connection, user, time)
        if owner is None or erasures.covers(connection, "item", item[0], time):
            return
        user = owner
    (user_id,) = keys.numbers_of(connection, "user", [user[0]], user[1], hold=True)
    (item_id,) = keys.numbers_of(connection, "item", [item[0]], item[1], hold=True)
    value = math.nan if rating is None else rating + 0.0
    record = user_id, item_id, value, state.now() if time is None else time
    merge = _HAPPENING_NOW if time is None else newer()
    records = np.array([record], schema.RATING)
    dialects.of(connection).write_records(connection, schema.ratings, records, merge)


def remove(connection: sa.Connection, user_key: str, item_key: str) -> bool:
    def number(table: sa.Table, key: str) -> Any:
        return sa.select(table.c.id).where(table.c.key == key).scalar_subquery()

    removal = schema.ratings.delete().where(
        schema.ratings.c.user_id == number(schema.users, user_key),
        schema.ratings.c.item_id == number(schema.items, item_key),
    )
    return connection.execute(removal).rowcount > 0


def newer() -> str:
    return _newer_before(horizon())


@lru_cache(1)
def _newer_before(last: int) -> str:
    """`winning_rows` in SQL: a rating beats a bare event, then the later time, then the new row."""
    limit = ", ".join(f"X'{byte:02x}'" for byte in last.to_bytes(8)[:4])

    def rank(packed: str) -> str:
        top, *rest = bytes_of(schema.RATING, "time", packed)
        # A time before 1970 has a top byte of FF, and NO_TIME has 80.
        is_believable = f"{top} > X'80' OR ({top}, {', '.join(rest[:3])}) <= ({limit})"
        flags = _IS_RATED.format(packed), is_believable, f"{top} < X'80'"
        return f"({', '.join([*flags, top, *rest])})"

    return f"{rank('{new}')} >= {rank('{old}')}"


def add(database: Database, reader: Reader) -> ImportReport:
    def note_counts(connection: sa.Connection) -> None:
        """Plays of 3, 4 and 5 would pass for stars."""
        if "rating" in reader.columns:
            state.put(connection, "counts", number=int(reader.holds_counts))

    target = Target(schema.ratings, _plain_columns, _write, finish=note_counts)
    return import_records(database, reader, target)


def _write(connection: sa.Connection, records: np.ndarray) -> tuple[int, int]:
    items = records["item_id"]
    pairs = records["user_id"].astype(np.int64) * (int(items.max()) + 1) + items
    winners = records.take(winning_rows(pairs, records["rating"], precedence(records["time"]))[1])
    return merge_records(connection, schema.ratings, winners, newer())


def _plain_columns(batch: "pd.DataFrame") -> dict[str, np.ndarray]:
    return {"rating": canonical(batch["rating"].to_numpy()), "time": batch["time"].to_numpy()}
