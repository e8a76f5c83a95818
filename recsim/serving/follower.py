"""Follows a store's live build and exclusions from a background thread."""

import os
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from recsim.errors import ConfigError, DamagedBuildError, DatabaseError, NotBuiltError, RecsimError
from recsim.model.edition import Edition, Exclusions
from recsim.model.parts import Parts
from recsim.model.warming import warm_up
from recsim.runtime.progress import log
from recsim.serving.errands import Errand
from recsim.store import changes
from recsim.store.builds import Build
from recsim.store.exclusions import LiveState
from recsim.store.loading import load_build
from recsim.store.store import Store

Result = TypeVar("Result")

_POLL_SECONDS = 0.2
_CHECK_SECONDS = 10  # A check that takes longer is given up, and tried on another connection.
_LOAD_SECONDS = 600
_REQUEST_LOAD_SECONDS = 15  # How long a request waits for a build that its own process published.
_RETRY_SECONDS = 1
_RETRY_DAMAGED_SECONDS = 60


class Served(NamedTuple):
    build: Build
    edition: Edition
    ratings: Store  # Where this build's users have their histories.


class Follower:
    def __init__(self, store: Store, timeout: float) -> None:
        self.store = store
        self.timeout = timeout
        self.served: Served | None = None
        self.outage: str | None = None
        self.load_problem: str | None = None
        self._threaded = store.shares_across_threads
        self._closed = threading.Event()
        self._state: LiveState | None = None
        self._state_read_at = 0.0
        self.start_afresh()
        _followers.add(self)

    def start_afresh(self) -> None:
        """Forget the threads: there are none yet, or they stayed in the parent of a fork."""
        self._lock = threading.RLock()  # A store without threads loads while it is held.
        self._poller: threading.Thread | None = None
        self._loading: tuple[str, Errand[None]] | None = None
        self._retry_at = 0.0
        self._changes_seen = -1

    def current(self) -> Served:
        """What a request is answered from."""
        if self._closed.is_set():
            # It would go on offering items that have been hidden since.
            raise RecsimError("This Recommender is closed. Make a new one.")
        self.notice_changes()
        if self.served is None:
            if self.load_problem or self.outage:
                raise NotBuiltError(f"No build could be loaded. {self.load_problem or self.outage}")
            raise NotBuiltError("There is no build yet. Run `recsim rebuild` or recsim.rebuild().")
        return self.served

    def notice_changes(self) -> None:
        """Wait for a change that this process made. Those of others arrive in the background."""
        if self._changes_seen != changes.count() or not self._threaded:
            with suppress(RecsimError):  # It is in the log and the status.
                self._catch_up(self.timeout, _REQUEST_LOAD_SECONDS)

    def refresh(self) -> None:
        """Catch up now, and raise whatever prevents it."""
        if self._loading is not None and self._loading[1].wait(0):
            self._retry_at = 0.0
        self._catch_up(_CHECK_SECONDS, _LOAD_SECONDS)

    def ask(self, timeout: float, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call the database. A failure, or no answer in time, begins an outage."""
        try:
            return Errand(function, *arguments, here=not self._threaded).result(timeout)
        except TimeoutError as error:
            failure = DatabaseError(f"The database gave {error}.")
        except DatabaseError as error:
            failure = error
        if self.outage is None and self.served is not None:
            log.warning("%s Answers now come from the build's copy of the histories.", failure)
        self.outage = str(failure)
        raise failure

    def close(self) -> None:
        self._closed.set()

    def _catch_up(self, check_seconds: float, load_seconds: float) -> None:
        seen = changes.count()
        try:
            if (loading := self._check(check_seconds)) and loading.wait(load_seconds):
                loading.result(0)
        finally:
            self._changes_seen = seen
            with self._lock:
                if self._threaded and self._poller is None:
                    self._poller = threading.Thread(target=self._poll, name="recsim", daemon=True)
                    self._poller.start()

    def _poll(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            try:
                with suppress(DatabaseError):
                    self._check(_CHECK_SECONDS)
            except Exception:  # This thread must outlive any one failure.
                log.exception("Could not check for a new build.")

    def _check(self, timeout: float) -> Errand[None] | None:
        """Apply the store's exclusions. Returns the loading of its live build, if that is new."""
        recovering = self.outage is not None
        self.ask(timeout, self._read_state, recovering)
        if recovering:
            self.outage = None
            log.warning("The database is back.")
        with self._lock:
            live = self._state and self._state.build
            if live is None or (self.served and self.served.build.token == live.token):
                self.load_problem = self._loading = None
                return None
            is_new = self._loading is None or self._loading[0] != live.token
            if self._loading is None or is_new or time.monotonic() >= self._retry_at:
                self._retry_at = time.monotonic() + _LOAD_SECONDS
                self._loading = live.token, Errand(self._load, live, here=not self._threaded)
            return self._loading[1]

    def _read_state(self, recovering: bool) -> None:
        served, began = self.served, time.monotonic()
        if recovering and served:
            served.ratings.history("0")  # The ratings alone may be what hangs.
        if self._state is None or self.store.revision() != self._state.revision:
            state = self.store.live_state(served.build.revision if served else None)
            with self._lock:
                # A slow read must not undo a later one, nor a swap of builds.
                if began >= self._state_read_at:
                    self._state, self._state_read_at = state, began
                    if self.served:
                        edition = _edition(self.served.edition.parts, state)
                        self.served = self.served._replace(edition=edition)

    def _load(self, build: Build) -> None:
        try:
            ratings = self._ratings_of(build)
            parts = load_build(self.store, build).parts
            warm_up(parts)
            while not self._swap_in(build, parts, ratings):
                pass
        except Exception as error:
            damaged = isinstance(error, DamagedBuildError)
            self._retry_at = time.monotonic() + (
                _RETRY_DAMAGED_SECONDS if damaged else _RETRY_SECONDS
            )
            if self.load_problem != str(error):
                log.error("Could not load build %s. %s", build.id, error)
            self.load_problem = str(error)
            raise

    def _swap_in(self, build: Build, parts: Parts, ratings: Store) -> bool:
        """Serve the build, if it is still the live one. False means: the state moved, try again."""
        before = self._state
        state = self.store.live_state()
        if state.build is None or state.build.token != build.token:
            self._retry_at = 0.0
            return True
        edition = _edition(parts, state)
        with self._lock:
            if self._state is not before and self._state and self._state.revision > state.revision:
                return False
            self._state, self._state_read_at = state, time.monotonic()
            self.served, self.load_problem = Served(build, edition, ratings), None
        log.info("Serving build %s.", build.id)
        return True

    def _ratings_of(self, build: Build) -> Store:
        if not (build.info["application_ratings"] and self.store.has_own_ratings):
            return self.store
        if source := build.info["settings"].get("store", {}).get("ratings"):
            return self.store.reading_from(source)
        raise ConfigError(
            f"Build {build.id} was made from the application's own ratings. "
            "Open the Store with the same `ratings=`, so that live histories come from there too."
        )


def _edition(parts: Parts, state: LiveState) -> Edition:
    exclusions = Exclusions(state.hidden, state.blocked, state.erased_users, state.erased_items)
    return Edition(parts, exclusions)


_followers: "weakref.WeakSet[Follower]" = weakref.WeakSet()


def _after_fork() -> None:
    for follower in _followers:
        follower.start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
