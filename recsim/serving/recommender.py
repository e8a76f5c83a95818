"""A model kept fresh from a store."""

import weakref
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

import numpy as np

from recsim.data.histories import History
from recsim.errors import InputError
from recsim.ranking.batches import Audience
from recsim.ranking.shop_lists import ShopQuestions
from recsim.ranking.view import BuildView
from recsim.runtime.workers import Workers
from recsim.serving.watcher import BuildWatcher
from recsim.store import snapshot
from recsim.store.store import Store, storage_of
from recsim.store.tables.builds import Build


@dataclass(frozen=True)
class Status:
    build: Build | None  # The loaded one.
    age_seconds: float | None
    database_ok: bool  # False while histories come from the build's own copy.
    problem: str | None  # The outage, or why the live build could not be loaded.


class Recommender(ShopQuestions):
    """Answers from the live build, with each user's history read on each call.

    Make one a process, at start-up, and share it between threads. A request waits `timeout`
    seconds for the database at most, and then answers from the build's copy of the history.

    >>> assert recsim.Recommender(store).recommend("cy")[0].id == "stove"
    """

    def __init__(self, store: Store, *, timeout: float = 1.0) -> None:
        if not (isinstance(timeout, int | float) and 0 < timeout <= 3600):
            raise InputError(f"timeout={timeout!r}: give seconds, above 0 and up to 3600.")
        self.store, self._watcher = store, BuildWatcher(storage_of(store), timeout)
        self._timeout = timeout
        weakref.finalize(self, self._watcher.close)
        self._watcher.refresh()

    def refresh(self) -> None:
        """Pick up a new build and other processes' changes now, or raise what prevents that.

        >>> recsim.Recommender(store).refresh()
        """
        self._watcher.refresh()

    def status(self) -> Status:
        """The loaded build, its age, and anything that is wrong.

        >>> assert recsim.Recommender(store).status().problem is None
        """
        watcher = self._watcher
        watcher.notice_changes()
        build = watcher.loaded.build if watcher.loaded else None
        age = (datetime.now(UTC) - build.created).total_seconds() if build else None
        return Status(build, age, watcher.outages.outage is None, watcher.problem())

    def close(self) -> None:
        """Stop watching the store, which stays open. A `with` block does the same.

        >>> recsim.Recommender(store).close()
        """
        self._watcher.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _view(self) -> BuildView:
        return self._watcher.current().view

    def _history(
        self, view: BuildView, user_key: str, asked_about: Collection[str] = ()
    ) -> History:
        if (loaded := self._watcher.loaded) is None:
            return view.stored_history(user_key)
        outages = self._watcher.outages
        return loaded.histories.of(view, user_key, asked_about, outages, self._timeout)

    def _audience(self, view: BuildView, workers: Workers) -> tuple[Audience, np.ndarray]:
        histories = self._watcher.current().histories
        ratings, events = snapshot.interactions(
            histories.storage, histories.window_start(), workers
        )
        audience = Audience.of(ratings, view, workers, events)
        return audience, np.arange(len(audience.users))
