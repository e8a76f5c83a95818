"""The event log: a row an event, and nothing overwrites anything.

Equal events are told apart by `repeat`: 0 for the first, 1 for the second. An import numbers its
own rows so, and therefore adds only those that the store has too few of.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import sqlalchemy as sa

from recsim.arrays.sorting import group
from recsim.data.hashes import hashes_of
from recsim.data.ids import IdKind
from recsim.data.searches import ABSENT
from recsim.data.times import NO_TIME
from recsim.errors import LimitError
from recsim.files import Reader
from recsim.limits import MAX_EVENT_TYPES
from recsim.store import dialects, schema
from recsim.store.bulk.importing import ImportReport, Target, import_records
from recsim.store.connections.database import Database
from recsim.store.dialects.base import KEEP
from recsim.store.schema import EVENT, event_types, events
from recsim.store.tables import erasures, items, keys, records, sessions, state

if TYPE_CHECKING:
    import pandas as pd

# These need no look-up. Stores hold the numbers, so none may change.
FIXED_TYPES = {
    "view": -1,
    "cart": -2,
    "wishlist": -3,
    "purchase": -4,
    "refund": -5,
    "remove_from_cart": -6,
    "dislike": -7,
}
_BITS = np.dtype([(name, f"<i{EVENT[name].itemsize}") for name in EVENT.names or ()])


def add(database: Database, reader: Reader) -> ImportReport:
    orders: dict[int, str] = {}
    titles: dict[str, str] = {}

    def plain_columns(batch: "pd.DataFrame") -> dict[str, np.ndarray]:
        order_ids = batch["order"].array.categories.tolist()
        hashes = hashes_of(order_ids)
        orders.update(zip(hashes.tolist(), order_ids, strict=True))
        if "title" in batch:
            firsts = batch[["item", "title"]].dropna().drop_duplicates("item")
            titles.update(dict(firsts.to_numpy(object).tolist()) | titles)
        return {
            "time": batch["time"].to_numpy(),
            "order": np.append(hashes, ABSENT)[batch["order"].array.codes],
            "session": sessions.numbers_in(batch["session"]),
            "quantity": records.canonical(batch["quantity"].to_numpy()),
            "price": records.canonical(batch["price"].to_numpy()),
        }

    target = Target(
        events,
        plain_columns,
        lambda connection, block: (insert(connection, numbered(block), orders), 0),
        {"type": type_numbers},
        _place_guests,
        lambda connection: items.add_missing_titles(connection, titles),
    )
    return import_records(database, reader, target)


def track(
    connection: sa.Connection,
    user: tuple[str, IdKind] | None,
    item: tuple[str, IdKind],
    what: tuple[str, float, float],  # type, quantity, price
    order: str | None,
    session: str | None,
    time: int | None,
) -> None:
    """Without a time it is happening now, and so after any erasure."""
    if time is not None and (
        (user and not (user := erasures.owner(connection, user, time)))
        or erasures.covers(connection, "item", item[0], time)
    ):
        return
    record, orders = np.zeros(1, EVENT), {}
    if user:
        record["user_id"] = keys.numbers_of(connection, "user", [user[0]], user[1], hold=True)
    record["item_id"] = keys.numbers_of(connection, "item", [item[0]], item[1], hold=True)
    record["type_id"] = type_numbers(connection, [what[0]])
    record["quantity"], record["price"] = what[1:]
    record["time"] = state.now() if time is None else time
    record["session"] = ABSENT if session is None else sessions.numbers_of([session])
    record["order"] = ABSENT if order is None else hashes_of([order])
    if order is not None:
        orders[record["order"].item()] = order
    if not user:
        _place_guests(record)
    while not insert(connection, record, orders):
        moment = f"user_id = {record['user_id'].item()} AND time = {record['time'].item()}"
        same = records.read(connection, events, moment).view(_BITS)
        names = list(_BITS.names or ())[:-1]
        repeats = same["repeat"][same[names] == record.view(_BITS)[names]]
        # The application's transaction may be too old to see the row that is in the way.
        record["repeat"] = max(repeats.max(initial=0), record["repeat"].item()) + 1


def numbered(rows: np.ndarray) -> np.ndarray:
    """The records in the order of the key, with their repeats counted."""
    bits = rows.view(_BITS)
    moments = group(bits["user_id"], bits["time"])
    rows = rows.take(moments.order)
    rows["repeat"] = 0
    # Only rows that share their user and time can be equal.
    tied = np.flatnonzero(np.repeat(moments.sizes() > 1, moments.sizes()))
    bits = rows.take(tied).view(_BITS)
    equal = group(*(bits[name] for name in _BITS.names or ()))
    rows["repeat"][tied[equal.order]] = np.arange(len(tied)) - np.repeat(
        equal.starts, equal.sizes()
    )
    return rows


def insert(connection: sa.Connection, rows: np.ndarray, orders: dict[int, str]) -> int:
    """Those that aren't there. `orders` has each order's id, by its hash."""
    texts = None
    if orders and len(ordered := np.flatnonzero(rows["order"] != ABSENT)):
        texts = np.full(len(rows), None, object)
        texts[ordered] = np.fromiter(map(orders.get, rows["order"][ordered].tolist()), object)
    return dialects.of(connection).write_records(connection, events, rows, KEEP, texts)


def order_ids(connection: sa.Connection, where: str = "1 = 1") -> dict[int, str]:
    """By their hashes."""
    dialect, table = dialects.of(connection), schema.name_in(connection, events)
    select = f"SELECT DISTINCT order_id FROM {table} WHERE order_id IS NOT NULL AND {where}"
    found = dialect.decoded([row[0] for row in dialect.fetch_on(connection, select)])
    return dict(zip(hashes_of(found).tolist(), found, strict=True))


def type_numbers(connection: sa.Connection, names: Iterable[str]) -> list[int]:
    number_of = FIXED_TYPES
    if others := [name for name in names if name not in FIXED_TYPES]:
        number_of = number_of | keys.find(connection, event_types, others)
        if missing := [name for name in others if name not in number_of]:
            if len(type_names(connection)) + len(missing) > MAX_EVENT_TYPES + len(FIXED_TYPES):
                raise LimitError(
                    f"The type {missing[-1]!r} is past a store's limit of {MAX_EVENT_TYPES:,} "
                    "types of event. Nothing was stored."
                )
            number_of |= keys.add(connection, event_types, {"key": missing})
    return [number_of[name] for name in names]


def type_names(connection: sa.Connection) -> dict[int, str]:
    stored = connection.execute(sa.select(event_types.c.key, event_types.c.id))
    return {number: name for name, number in [*FIXED_TYPES.items(), *stored]}


def prune(connection: sa.Connection, before: int) -> int:
    state.lock_bulk(connection)
    old = events.c.time < before, events.c.time != NO_TIME
    return connection.execute(events.delete().where(*old)).rowcount


def _place_guests(rows: np.ndarray) -> None:
    guests = np.flatnonzero(rows["user_id"] == 0)
    session, order = rows["session"][guests], rows["order"][guests]
    rows["user_id"][guests] = schema.guest_number(np.where(session == ABSENT, order, session))
