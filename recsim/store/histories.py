"""One user's rows as they are now, for a request."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from recsim.data.future import precedence
from recsim.data.ratings import winning_rows
from recsim.store import schema
from recsim.store.storage import Storage
from recsim.store.tables import keys

MOST_APPLICATION_RATINGS = 10_000  # Each costs a request over a microsecond.


class UserRows(NamedTuple):
    """A row an item."""

    items: np.ndarray | list[str]  # Their numbers in recsim's tables, or else their keys.
    ratings: np.ndarray
    times: np.ndarray
    named: dict[int, str]  # The keys of the items that were asked about, by row.
    has_more: bool = False  # Whether older rows were left unread.
    was_asked: bool = True  # False for an id that no database could hold.


class HistoryReader:
    def __init__(self, storage: Storage) -> None:
        self._database, self._application = storage.database, storage.application
        name = self._database.name_of
        user = f"user_id = (SELECT id FROM {name(schema.users)} u WHERE u.key = ?)"
        self._parts = [(schema.RATING, f"FROM {name(schema.ratings)} WHERE {user}")]

    def read(self, user_key: str, asked_about: Collection[str] = ()) -> UserRows:
        if not keys.can_be_stored(user_key):
            return UserRows([], np.empty(0), np.empty(0, np.int64), {}, was_asked=False)
        if self._application is not None:
            return self._applications(user_key, asked_about)
        database = self._database
        (records,) = database.dialect.read_records(database.fetch, self._parts, user_key)
        items, named = records["item_id"], {}
        if asked_about and len(items):
            wanted = list(filter(keys.can_be_stored, asked_about))
            key_of = {n: key for key, n in database.read(keys.find, schema.items, wanted).items()}
            rows = np.flatnonzero(np.isin(items, list(key_of))).tolist()
            named = {row: key_of[items.item(row)] for row in rows}
        return UserRows(items, records["rating"], records["time"], named)

    def probe(self) -> None:
        """The same statements, for a user who has no rows."""
        self.read(self._application.nobody(self._database) if self._application else "")

    def _applications(self, user_key: str, asked_about: Collection[str]) -> UserRows:
        assert self._application is not None
        columns, has_more = self._application.rows_of(
            self._database, user_key, MOST_APPLICATION_RATINGS
        )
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
            row_of = {key: row for row, key in enumerate(items)}
        named = {row_of[key]: key for key in row_of.keys() & asked_about}
        return UserRows(items, ratings, times, named, has_more, was_asked=bool(items))
