"""From the stored events, or the application's, to an `EventLog` or a DataFrame."""

from collections.abc import Callable
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import sqlalchemy as sa

from recsim.data.events import EventLog, known_types_first
from recsim.data.future import believable
from recsim.data.searches import ABSENT
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import Vocabulary
from recsim.store import schema
from recsim.store.bulk.buffers import ColumnBuffers
from recsim.store.bulk.scanning import scan, since_condition, with_keys
from recsim.store.tables import events, sessions, state
from recsim.store.tables.keys import TextsOf

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_ONCE = 1 << 16
_NONE = {"time": NO_TIME, "order": ABSENT, "session": ABSENT}


class EventColumns(NamedTuple):
    """Every column of the log is there, and with `whole` the price too."""

    users: Vocabulary
    items: Vocabulary
    types: list[str]
    columns: dict[str, np.ndarray]
    order_ids: dict[int, str]  # By their hashes. Only with `whole`.

    def log(self) -> EventLog:
        kept: dict[str, np.ndarray | None] = dict(self.columns)
        kept["time"] = believable(self.columns["time"])
        for name, none in _NONE.items():
            if self.columns[name].max() == none:
                kept[name] = None
        if np.isnan(np.fmax.reduce(self.columns["quantity"])):
            kept["quantity"] = None
        return EventLog(self.users, self.items, self.types, **kept)  # type: ignore[arg-type]


def column_types(whole: bool) -> dict[str, str]:
    """`whole` is for a caller who wants the events back, and not for a build."""
    dtypes = {
        "user": "i4",
        "item": "i4",
        "type": "i2",
        "time": "i8",
        "order": "i8",
        "session": "i8",
    }
    return dtypes | {"quantity": "f4"} | ({"price": "f8"} if whole else {})


def read(
    connections: list[sa.Connection], texts: TextsOf, since: int | None, *, whole: bool = False
) -> EventColumns | None:
    connection = connections[0]
    if (first := connection.scalar(sa.select(sa.func.min(schema.events.c.user_id)))) is None:
        return None
    users, items = texts(schema.users.c.key), texts(schema.items.c.key)
    used_users, used_items = np.zeros(users.last + 2, bool), np.zeros(items.last + 2, bool)
    names, code_of = type_codes(connection)
    used_types, dtypes = np.zeros(len(names), bool), column_types(whole)

    def split(rows: np.ndarray) -> dict[str, np.ndarray]:
        rows = with_keys(rows, users.there, items.there)
        user, item = np.maximum(rows["user_id"], 0), rows["item_id"].copy()  # 0 is for guests.
        own = {"user": user, "item": item, "type": code_of.take(rows["type_id"])}
        used_users[user] = used_items[item] = used_types[own["type"]] = True
        return own | {name: rows[name].copy() for name in dtypes if name not in own}

    buffers, numbers = ColumnBuffers(dtypes), range(first, users.last + 1)
    for block in scan(connections, schema.events, numbers, split, since_condition(since)):
        buffers.extend(block)
    if not used_types.any():
        return None
    columns, used_users[0] = buffers.arrays(), False
    user_ids, user_positions = users.vocabulary(used_users, state.kind(connection, "user"))
    item_ids, item_positions = items.vocabulary(used_items, state.kind(connection, "item"))
    user_positions[0] = ABSENT
    renumber(columns["user"], user_positions)
    renumber(columns["item"], item_positions)
    types = name_types(columns["type"], names, used_types)
    orders = events.order_ids(connection) if whole else {}
    return EventColumns(user_ids, item_ids, types, columns, orders)


def type_codes(connection: sa.Connection) -> tuple[list[str], np.ndarray]:
    """The names of the stored types, and by type number the place among them."""
    names = events.type_names(connection)
    code_of = np.zeros(max(names) + 1 + 2 * len(events.FIXED_TYPES), np.int16)
    code_of[list(names)] = np.arange(len(names))
    return list(names.values()), code_of


def name_types(codes: np.ndarray, names: list[str], used: np.ndarray) -> list[str]:
    """The types of an `EventLog`. Overwrites each code with its place among them."""
    types = known_types_first(compress(names, used))
    if types != names:
        place_of = {name: place for place, name in enumerate(types)}
        renumber(codes, np.array([place_of.get(name, 0) for name in names], np.int16))
    return types


def renumber(codes: np.ndarray, new: np.ndarray) -> None:
    """In place, and in pieces: NumPy would first copy every code to 64 bits."""
    for start in range(0, len(codes), _ROWS_AT_ONCE):
        part = codes[start : start + _ROWS_AT_ONCE]
        part[:] = new.take(part)


def frame(found: EventColumns | None) -> "pd.DataFrame":
    import pandas as pd

    if found is None:
        nobody = Vocabulary.of([])[0]
        empty = {name: np.empty(0, dtype) for name, dtype in column_types(True).items()}
        found = EventColumns(nobody, nobody, [], empty, {})
    by_time = found.columns["time"].argsort(kind="stable")
    columns = {name: column[by_time] for name, column in found.columns.items()}

    def spelt(name: str, spell: Callable[[int], str | None]) -> np.ndarray:
        codes, distinct = pd.factorize(columns[name])
        return np.fromiter(map(spell, distinct.tolist()), object)[codes]

    has_guests = (columns["user"] == ABSENT).any()
    users = pd.Series(found.users.ids())
    if has_guests and users.dtype.kind in "iu":
        users = users.convert_dtypes()  # Or integers would turn into floats.
    codes, quantities = pd.factorize(columns["quantity"], use_na_sentinel=False)
    return pd.DataFrame(
        {
            "user": users.array.take(columns["user"], allow_fill=bool(has_guests)),
            "item": pd.Index(found.items.ids()).take(columns["item"]),
            "type": pd.Index(found.types).take(columns["type"]),
            "time": pd.DatetimeIndex(columns["time"].view("datetime64[us]"), tz="UTC"),
            "order": spelt("order", found.order_ids.get),
            "session": spelt("session", sessions.label_of),
            "quantity": quantities.astype(str).astype(float)[codes],  # 0.1, not 0.10000000149.
            "price": columns["price"],
        }
    )
