"""From a user's rows as they are now to the history that a build can rank."""

import threading
import time
from collections.abc import Collection
from typing import Any

import numpy as np

from recsim.config.events import EventSettings
from recsim.data.cells import MAX_RATING
from recsim.data.events import RecentEvents
from recsim.data.future import believable
from recsim.data.histories import DISLIKE, History
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import UNKNOWN
from recsim.errors import RecsimError
from recsim.ranking.view import BuildView
from recsim.serving.outages import OutageDetector
from recsim.store.connections import forking
from recsim.store.histories import HistoryReader, Items, UserEvents, UserRows
from recsim.store.storage import Storage

_MOST_READS_A_USER = 4  # At one time. More could take every connection.


class LiveHistories:
    def __init__(self, storage: Storage, settings: dict[str, Any]) -> None:
        """`settings` are those of the build."""
        self.storage = storage
        self.window_start = EventSettings(
            window_days=settings.get("events", {}).get("window_days")
        ).window_start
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
        if outages.outage:
            return outages.stale(view.stored_history(user_key))
        rows = None if asked_about else self._reader.read_at_once(user_key)
        if (rows := rows or self._read_in_time(user_key, asked_about, outages, timeout)) is None:
            return outages.stale(view.stored_history(user_key))
        if rows.was_found:
            outages.note_read()
        return _history_of(view, user_key, rows, asked_about, self.window_start())

    def _read_in_time(
        self, user_key: str, asked_about: Collection[str], outages: OutageDetector, timeout: float
    ) -> UserRows | None:
        deadline = time.monotonic() + timeout
        while not self._count_in(user_key):
            if outages.outage or time.monotonic() > deadline - timeout / 2:
                return None
            time.sleep(0.0005)
        try:
            left = round(deadline - time.monotonic(), 3)
            return (
                None
                if outages.outage
                else outages.ask(left, self._reader.read, user_key, asked_about)
            )
        except RecsimError:
            return None
        finally:
            self._count_out(user_key)

    def _count_in(self, user_key: str) -> bool:
        with self._lock:
            if (count := self._reading.get(user_key, 0)) < _MOST_READS_A_USER:
                self._reading[user_key] = count + 1
        return count < _MOST_READS_A_USER

    def _count_out(self, user_key: str) -> None:
        with self._lock:
            if (count := self._reading.pop(user_key)) > 1:
                self._reading[user_key] = count - 1


def _history_of(
    view: BuildView, user_key: str, rows: UserRows, asked_about: Collection[str], since: int | None
) -> History:
    items, ratings = _positions(view, rows.ratings.items), rows.ratings.ratings
    times = believable(rows.ratings.times)
    if rows.ratings.has_more:
        stored = view.stored_history(user_key)
        older = np.flatnonzero(~np.isin(stored.items, items))
        values = stored.values
        if values is None:
            values = np.where(stored.levels == DISLIKE, -MAX_RATING, np.nan)
        items, ratings = np.r_[items, stored.items[older]], np.r_[ratings, values[older]]
        times = np.r_[times, np.full(len(older), NO_TIME)]
    events = _recent(view, rows.events, since) if rows.events else None
    unknown = {}
    if asked_about:
        unknown = _named(rows.ratings.items, rows, asked_about)
        if events and rows.events:  # Of an item that the build lacks, only a dislike counts.
            for row, key in _named(rows.events.items, rows, asked_about).items():
                if events.types[rows.events.type[row]] == "dislike" and key not in unknown.values():
                    unknown[len(items)] = key
                    items, times = np.r_[items, np.int32(UNKNOWN)], np.r_[times, NO_TIME]
                    ratings = np.r_[ratings, -MAX_RATING]
    user = view.user_position(user_key)
    return view.history_from(items, ratings, times, user, unknown, events=events)


def _named(items: Items, rows: UserRows, asked_about: Collection[str]) -> dict[int, str]:
    """By row, the keys of the items that were asked about."""
    if isinstance(items, list):
        return {row: key for row, key in enumerate(items) if key in asked_about}
    found = np.flatnonzero(np.isin(items, list(rows.asked_about))).tolist()
    return {row: rows.asked_about[items.item(row)] for row in found}


def _recent(view: BuildView, events: UserEvents, since: int | None) -> RecentEvents:
    columns = [_positions(view, events.items), events.type, believable(events.time)]
    columns += events.order, events.session, events.quantity
    has_more = events.has_more
    if since is not None and not (kept := (events.time >= since) | (events.time == NO_TIME)).all():
        columns, has_more = [column[kept] for column in columns], False
    return RecentEvents._make([events.types, *columns, has_more])


def _positions(view: BuildView, items: Items) -> np.ndarray:
    if isinstance(items, list):
        return np.fromiter(map(view.own_position, items), np.int32, len(items))
    return view.catalogue.positions_of_numbers(items)
