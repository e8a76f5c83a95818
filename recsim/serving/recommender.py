"""A model kept fresh from a store."""

import weakref
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Self

import numpy as np

from recsim.data.histories import History
from recsim.data.ids import Id, key_of
from recsim.data.scored import Scored
from recsim.errors import InputError
from recsim.ranking.batches import Audience
from recsim.ranking.questions import Arm
from recsim.ranking.shop_lists import ShopQuestions
from recsim.ranking.view import BuildView
from recsim.runtime.workers import Workers
from recsim.serving.arms import Arms
from recsim.serving.loading import LOAD_SECONDS
from recsim.serving.recorder import Recorder
from recsim.serving.watcher import BuildWatcher
from recsim.store import snapshot
from recsim.store.connections import forking
from recsim.store.store import Store, storage_of
from recsim.store.tables.builds import DEFAULT, POPULAR, Build, checked_name, missing
from recsim.store.tables.experiments import Experiment
from recsim.store.tables.keys import can_be_stored


@dataclass(frozen=True)
class Status:
    build: Build | None  # The loaded one.
    age_seconds: float | None
    database_ok: bool  # False while histories come from the build's own copy.
    problem: str | None  # The outage, or why the live build could not be loaded.
    # Counts for this Recommender in this process, which only grow.
    requests: int = 0  # Lists returned.
    fallbacks: int = 0  # Those that held nothing but popular items.
    stale_histories: int = 0  # Taken from the build's copy, as the database gave no answer.
    unrecorded: int = 0  # Lists of an experiment that were lost to a long outage.


class _Counts:
    def __init__(self) -> None:
        self.reset()
        forking.reset_in_children.add(self)

    def reset(self) -> None:
        self.requests = self.fallbacks = 0


class Recommender(ShopQuestions):
    """Answers from the live build, with each user's history read on each call.

    Make one a process, at start-up, and share it between threads. A request waits `timeout`
    seconds for the database at most, and then answers from the build's copy of the history.
    `name` is that of the build, if the store has several.

    >>> assert recsim.Recommender(store).recommend("cy")[0].id == "stove"
    """

    def __init__(self, store: Store, *, timeout: float = 1.0, name: str = DEFAULT) -> None:
        if not (isinstance(timeout, int | float) and 0 < timeout <= 3600):
            raise InputError(f"timeout={timeout!r}: give seconds, above 0 and up to 3600.")
        storage = storage_of(store)
        self.store, self._timeout = store, timeout
        self._watcher = BuildWatcher(storage, timeout, checked_name(name))
        self._recorder = Recorder(storage.database)
        self._arms: Arms[Recommender] = Arms(
            name,
            lambda arm: _loaded(Recommender(store, timeout=timeout, name=arm)),
            threaded=storage.database.shares_across_threads,
        )
        self._counts = _Counts()
        for stop in self._watcher.close, self._recorder.stop:
            weakref.finalize(self, stop)
        self.refresh()

    def refresh(self) -> None:
        """Pick up a new build and other processes' changes now, or raise what prevents that.

        >>> recsim.Recommender(store).refresh()
        """
        self._watcher.refresh()
        self._recorder.flush()
        for other in self._arms.loaded():
            other.refresh()
        self._arms.of(self._experiment(), LOAD_SECONDS)

    def arm(self, user: Id) -> str | None:
        """The user's arm in the running experiment, or None if there is none to take part in.

        >>> store.start_experiment("trial", ["default", "popular"])
        >>> recsim.Recommender(store).arm("ann") in ("default", "popular")
        True
        """
        key, experiment = self._participant(user), self._experiment()
        return experiment.arms[experiment.arm_of(key)] if key and experiment else None

    def status(self) -> Status:
        """The loaded build, its age, anything that is wrong, and counts for your metrics.

        >>> assert recsim.Recommender(store).status().problem is None
        """
        watcher = self._watcher
        watcher.notice_changes()
        build = watcher.loaded.build if watcher.loaded else None
        age = (datetime.now(UTC) - build.created).total_seconds() if build else None
        watchers = [watcher, *(other._watcher for other in self._arms.loaded())]
        problems = [
            *(own.problem() for own in watchers),
            self._arms.problem,
            self._recorder.problem,
        ]
        return Status(
            build,
            age,
            watcher.outages.outage is None,
            next(filter(None, problems), None),
            self._counts.requests,
            self._counts.fallbacks,
            sum(own.outages.stale_histories for own in watchers),
            self._recorder.dropped,
        )

    def close(self) -> None:
        """Record what was shown, and stop watching the store. A `with` block does the same.

        >>> recsim.Recommender(store).close()
        """
        self._watcher.close()
        self._recorder.close()
        for other in self._arms.loaded():
            other.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _view(self) -> BuildView:
        return self._watcher.current().view

    def _served(self, entries: list[Scored], *, unranked: bool = False) -> list[Scored]:
        self._counts.requests += 1
        if entries and entries[0].source == "popular" and not unranked:
            self._counts.fallbacks += all(entry.source == "popular" for entry in entries)
        return entries

    def _experiment(self) -> Experiment | None:
        """A Recommender that was asked for a build by name always answers from that build."""
        return self._watcher.experiment() if self._watcher.name == DEFAULT else None

    def _participant(self, user: Id | None) -> str | None:
        """The key of a user who can be told from others."""
        loaded = self._watcher.current()
        key = "" if user is None else key_of(user)
        return key if key not in loaded.view.parts.guests and can_be_stored(key) else None

    def _arm(self, user: Id | None, placement: str) -> Arm | None:
        if not (isinstance(placement, str) and placement and can_be_stored(placement)):
            raise InputError(f'placement={placement!r}: give a short name, such as "home".')
        key, experiment = self._participant(user), self._experiment()
        others = self._arms.of(experiment, self._timeout)
        if not key or experiment is None or others is None:
            return None
        name = experiment.arms[position := experiment.arm_of(key)]
        record = partial(self._recorder.add, key, experiment.id, position, placement)
        return Arm(others.get(name, self), name != POPULAR, record)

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


def _loaded(recommender: Recommender) -> Recommender:
    if recommender._watcher.loaded is None:
        raise missing(recommender._watcher.name)
    return recommender
