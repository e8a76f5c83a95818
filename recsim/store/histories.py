"""One user's rows as they are now, for a request."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from recsim.data.future import precedence
from recsim.data.hashes import hashes_of
from recsim.data.ratings import winning_rows
from recsim.data.searches import ABSENT
from recsim.limits import RECENT_EVENTS
from recsim.store import schema
from recsim.store.application.table import ApplicationTable
from recsim.store.connections.readers import WouldWaitError
from recsim.store.storage import Storage
from recsim.store.tables import events, keys, sessions

MOST_APPLICATION_RATINGS = 10_000  # Each costs a request over a microsecond.
_MOST_KEYS_KEPT = 100_000

Items = np.ndarray | list[str]  # Their numbers in recsim's tables, or else their keys.


class UserRatings(NamedTuple):
    """A row an item."""

    items: Items
    ratings: np.ndarray
    times: np.ndarray
    has_more: bool = False  # Whether older rows were left unread.


class UserEvents(NamedTuple):
    """The newest, in any order."""

    types: Sequence[str]
    items: Items
    type: np.ndarray
    time: np.ndarray
    order: np.ndarray
    session: np.ndarray
    quantity: np.ndarray
    has_more: bool


class UserRows(NamedTuple):
    ratings: UserRatings
    events: UserEvents | None
    asked_about: dict[int, str]  # The keys of those items, by their numbers.
    was_found: bool  # If not, the database may not even have been asked.


_NO_RATINGS = UserRatings([], np.empty(0), np.empty(0, np.int64))


class HistoryReader:
    def __init__(self, storage: Storage) -> None:
        self._database, self._applications = storage.database, storage.applications()
        name = self._database.name_of
        user = f"user_id = (SELECT id FROM {name(schema.users)} u WHERE u.key = ?)"
        few = self._database.dialect.few_rows.format(RECENT_EVENTS + 1)
        newest = f"{name(schema.events)} WHERE {user} ORDER BY time DESC {few}"
        parts = {
            "ratings": (schema.RATING, f"FROM {name(schema.ratings)} WHERE {user}"),
            "events": (schema.EVENT, f"FROM (SELECT packed FROM {newest}) e"),
        }
        own = [part for name, part in parts.items() if name not in self._applications]
        reader = self._database.dialect.record_reader(*own)
        self._read_own: Callable[[str], list[np.ndarray]] = (
            partial(reader, self._database.fetch) if own else lambda _: []
        )
        self._read_at_once = None
        if self._database.can_answer_at_once and not self._applications:
            self._read_at_once = partial(reader, self._database.fetch_at_once)
        self._item_keys: dict[int, str] = {}
        self._types = _types_by_number({n: own for own, n in events.FIXED_TYPES.items()})

    def read(self, user_key: str, asked_about: Collection[str] = ()) -> UserRows:
        if not keys.can_be_stored(user_key):
            return UserRows(_NO_RATINGS, None, {}, False)
        database, applications = self._database, self._applications
        own = self._read_own(user_key)
        if table := applications.get("ratings"):
            ratings = self._applications_ratings(table, user_key)
        else:
            ratings = UserRatings(self._items(own[0]), own[0]["rating"], own[0]["time"])
        if table := applications.get("events"):
            recent = self._applications_events(table, user_key)
        else:
            recent = self._own_events(own[-1]) if len(own[-1]) else None
        key_of = {}
        if asked_about and not applications and any(map(len, own)):
            wanted = list(filter(keys.can_be_stored, asked_about))
            key_of = {n: key for key, n in database.read(keys.find, schema.items, wanted).items()}
        return UserRows(ratings, recent, key_of, bool(len(ratings.times) or recent))

    def read_at_once(self, user_key: str) -> UserRows | None:
        """None if it might have to wait. That spares most requests on SQLite a second thread."""
        if self._read_at_once is None or not keys.can_be_stored(user_key):
            return None
        try:
            rated, happened = self._read_at_once(user_key)
            recent = self._own_events(happened, may_wait=False) if len(happened) else None
        except WouldWaitError:
            return None
        ratings = UserRatings(rated["item_id"], rated["rating"], rated["time"])
        return UserRows(ratings, recent, {}, bool(len(rated) or recent))

    def probe(self) -> None:
        """The same statements, for a user who has no rows."""
        self._read_own("")
        for table in self._applications.values():
            table.rows_of(self._database, table.nobody(self._database), 1)

    def _items(self, rows: np.ndarray) -> Items:
        if not self._applications:
            return rows["item_id"]
        # The build may know an item from the application's table, from before it had a number.
        numbers = rows["item_id"].tolist()
        if len(known := self._item_keys) > _MOST_KEYS_KEPT:
            known = self._item_keys = {}
        if new := {number for number in numbers if number not in known}:
            known |= self._database.read(keys.texts_of, schema.items.c.key, new)
        return [known.get(number, "") for number in numbers]

    def _own_events(self, rows: np.ndarray, *, may_wait: bool = True) -> UserEvents:
        if has_more := len(rows) > RECENT_EVENTS:
            oldest = rows["time"].argmin()
            rows = rows.take(np.r_[:oldest, oldest + 1 : len(rows)])
        (names, places), numbers = self._types, rows["type_id"] + len(events.FIXED_TYPES)
        if (types := places.take(numbers, mode="clip")).min() == ABSENT:
            if not may_wait:
                raise WouldWaitError
            names, places = self._types = _types_by_number(self._database.read(events.type_names))
            types = places.take(numbers)
        columns = rows["time"], rows["order"], rows["session"], rows["quantity"]
        return UserEvents(names, self._items(rows), types, *columns, has_more)

    def _applications_ratings(self, table: ApplicationTable, user_key: str) -> UserRatings:
        columns, has_more = table.rows_of(self._database, user_key, MOST_APPLICATION_RATINGS)
        items, ratings = columns["item"], np.array(columns["rating"], float)
        times = np.array(columns["time"], np.int64)
        if len(row_of := {key: row for row, key in enumerate(items)}) < len(items):
            codes = np.fromiter(map(row_of.get, items), np.int64)
            kept = winning_rows(codes, ratings, precedence(times))[1]
            items, ratings, times = (
                [items[row] for row in kept.tolist()],
                ratings[kept],
                times[kept],
            )
        return UserRatings(items, ratings, times, has_more)

    def _applications_events(self, table: ApplicationTable, user_key: str) -> UserEvents | None:
        columns, has_more = table.rows_of(self._database, user_key, RECENT_EVENTS)
        if not columns["item"]:
            return None
        names = list(set(columns["type"]))
        return UserEvents(
            names,
            columns["item"],
            np.array(list(map(names.index, columns["type"])), np.int16),
            np.array(columns["time"], np.int64),
            sessions.numbers_or_absent(columns["order"], hashes_of),
            sessions.numbers_or_absent(columns["session"]),
            np.array(columns["quantity"], np.float32),
            has_more,
        )


def _types_by_number(names: dict[int, str]) -> tuple[list[str], np.ndarray]:
    """Each name's place, by its number less the lowest. The last entry stands for newer types."""
    numbers = np.array(list(names)) + len(events.FIXED_TYPES)
    places = np.full(numbers.max() + 2, ABSENT, np.int16)
    places[numbers] = np.arange(len(names))
    return list(names.values()), places
