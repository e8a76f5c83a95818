"""A model kept fresh from a store."""

import weakref
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

import numpy as np

from recsim.data.histories import History
from recsim.errors import InputError, RecsimError
from recsim.ranking.batches import Audience
from recsim.ranking.questions import Questions
from recsim.ranking.view import BuildView
from recsim.runtime.workers import Workers
from recsim.serving.follower import Follower
from recsim.store.builds import Build
from recsim.store.configured import checked_store
from recsim.store.store import Store


@dataclass(frozen=True)
class Status:
    build: Build | None  # The loaded one.
    age_seconds: float | None
    database_ok: bool  # False while histories come from the build's own copy.
    problem: str | None  # The outage, or why the live build could not be loaded.


class Recommender(Questions):
    """Answers from the live build, with each user's history read on each call.

    Make one a process, at start-up, and share it between threads. A request waits `timeout`
    seconds for the database at most, and then answers from the build's copy of the history.
    """

    def __init__(self, store: Store, *, timeout: float = 1.0) -> None:
        if not (isinstance(timeout, int | float) and 0 < timeout <= 3600):
            raise InputError(f"timeout={timeout!r}: give seconds, above 0 and up to 3600.")
        self.store = checked_store(store)
        self._follower = Follower(store, timeout)
        weakref.finalize(self, self._follower.close)
        self._follower.refresh()

    def refresh(self) -> None:
        """Pick up a new build and other processes' changes now, or raise what prevents that."""
        self._follower.refresh()

    def status(self) -> Status:
        """The loaded build, its age, and anything that is wrong."""
        follower = self._follower
        follower.notice_changes()
        build = follower.served.build if follower.served else None
        age = (datetime.now(UTC) - build.created).total_seconds() if build else None
        return Status(build, age, follower.outage is None, follower.outage or follower.load_problem)

    def close(self) -> None:
        """Stop following the store, which stays open."""
        self._follower.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _view(self) -> BuildView:
        return self._follower.current().view

    def _history(self, view: BuildView, user_key: str, name_unknown: bool = False) -> History:
        follower = self._follower
        if follower.outage is not None or follower.served is None:
            return view.stored_history(user_key)
        store, user = follower.served.ratings, view.user_position(user_key)
        by_number = view.parts.items_by_number
        try:
            if name_unknown or by_number is None or not store.has_own_ratings:
                rows = follower.ask(follower.timeout, store.history, user_key)
                return view.history_of(rows, user)
            records = follower.ask(follower.timeout, store.packed_history, user_key)
        except RecsimError:
            return view.stored_history(user_key)
        items = by_number.take(records["item_id"], mode="clip")
        return view.history_from(items, records["rating"], records["time"], user)

    def _audience(self, view: BuildView, workers: Workers) -> tuple[Audience, np.ndarray]:
        store = self._follower.current().ratings
        ratings = store.snapshot(with_searches=False, workers=workers).ratings
        return Audience.of(ratings, view, workers), np.arange(len(ratings.users))
