"""From a user's rows as they are now to the history that a build can rank."""

import threading
import time
from collections.abc import Collection
from typing import Any

import numpy as np

from recsim.data.cells import MAX_RATING
from recsim.data.future import believable
from recsim.data.histories import DISLIKE, History
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import UNKNOWN
from recsim.errors import RecsimError
from recsim.ranking.view import BuildView
from recsim.serving.outages import OutageDetector
from recsim.store.connections import forking
from recsim.store.histories import HistoryReader, UserRows
from recsim.store.storage import Storage

_MOST_READS_A_USER = 4  # At one time. More could take every connection.


class LiveHistories:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self._reader = HistoryReader(storage)
        self.probe = self._reader.probe
        self.reset()
        forking.reset_in_children.add(self)

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._reading: dict[str, int] = {}

    def of(
        self,
        view: BuildView,
        user_key: str,
        asked_about: Collection[str],
        outages: OutageDetector,
        timeout: float,
    ) -> History:
        """Where the database can't say in time, it is the build's copy.

        Of the items that the build lacks, it names those that are `asked_about`.
        """
        deadline = time.monotonic() + timeout
        while not self._count_in(user_key):
            if outages.outage or time.monotonic() > deadline - timeout / 2:
                return view.stored_history(user_key)
            time.sleep(0.0005)
        try:
            if outages.outage:
                return view.stored_history(user_key)
            left = round(deadline - time.monotonic(), 3)
            rows = outages.ask(left, self._reader.read, user_key, asked_about)
        except RecsimError:
            return view.stored_history(user_key)
        finally:
            self._count_out(user_key)
        if rows.was_asked:
            outages.note_read()
        return _history_of(view, user_key, rows)

    def _count_in(self, user_key: str) -> bool:
        with self._lock:
            if (count := self._reading.get(user_key, 0)) < _MOST_READS_A_USER:
                self._reading[user_key] = count + 1
        return count < _MOST_READS_A_USER

    def _count_out(self, user_key: str) -> None:
        with self._lock:
            if (count := self._reading.pop(user_key)) > 1:
                self._reading[user_key] = count - 1


def _history_of(view: BuildView, user_key: str, rows: UserRows) -> History:
    items, ratings, times = _positions(view, rows.items), rows.ratings, believable(rows.times)
    keys: Any = ()
    if rows.named:  # The others that the build lacks are left out, so that each of these has a key.
        kept = items != UNKNOWN
        kept[list(rows.named)] = True
        places = np.cumsum(kept) - 1
        keys = {places.item(row): key for row, key in rows.named.items()}
        items, ratings, times = items[kept], ratings[kept], times[kept]
    if rows.has_more:
        stored = view.stored_history(user_key)
        older = np.flatnonzero(~np.isin(stored.items, items))
        values = stored.values
        if values is None:
            values = np.where(stored.levels == DISLIKE, -MAX_RATING, np.nan)
        items, ratings = np.r_[items, stored.items[older]], np.r_[ratings, values[older]]
        times = np.r_[times, np.full(len(older), NO_TIME)]
    return view.history_from(items, ratings, times, view.user_position(user_key), keys)


def _positions(view: BuildView, items: np.ndarray | list[str]) -> np.ndarray:
    if isinstance(items, list):
        return np.fromiter(map(view.item_position, items), np.int32, len(items))
    assert view.parts.items_by_number is not None  # Every build in a store has them.
    return view.parts.items_by_number.take(items, mode="clip")
