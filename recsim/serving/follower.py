"""Follows a store's live build and exclusions, from a background thread."""

import os
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from recsim.build.contents import BuildContents
from recsim.errors import DamagedBuildError, DatabaseError, NotBuiltError, RecsimError
from recsim.ranking.view import BuildView
from recsim.ranking.warming import warm_up
from recsim.runtime.progress import log
from recsim.serving.errands import Errand
from recsim.store import changes
from recsim.store.builds import Build
from recsim.store.exclusions import LiveState
from recsim.store.loading import exclusions_of, load_build
from recsim.store.store import Store

Result = TypeVar("Result")

_POLL_SECONDS = 0.2
_CHECK_SECONDS = 10  # A check that takes longer is given up, and tried on another connection.
_LOAD_SECONDS = 600
_OWN_LOAD_SECONDS = 15  # How long a request waits for a build that its own process published.
_RETRY_SECONDS = 1
_RETRY_DAMAGED_SECONDS = 60


class Served(NamedTuple):
    build: Build
    view: BuildView
    ratings: Store  # Where this build's users have their histories.


class _Load(NamedTuple):
    build: Build
    errand: Errand[tuple[BuildContents, Store]]

    def is_due_again(self) -> bool:
        error = self.errand.error
        pause = _RETRY_DAMAGED_SECONDS if isinstance(error, DamagedBuildError) else _RETRY_SECONDS
        return time.monotonic() > self.errand.started + (pause if error else _LOAD_SECONDS)


class Follower:
    """Only a check changes what is served, and checks take turns, so none can undo a later one."""

    def __init__(self, store: Store, timeout: float) -> None:
        self.store = store
        self.timeout = timeout
        self.served: Served | None = None
        self.outage: str | None = None
        self.load_problem: str | None = None
        self._threaded = store.shares_across_threads
        self._closed = threading.Event()
        self._state: LiveState | None = None
        self._checked_at = 0.0
        self.start_afresh()
        _followers.add(self)

    def start_afresh(self) -> None:
        """Forget the threads: there are none yet, or they stayed in the parent of a fork."""
        self._turn = threading.Lock()
        self._polling = threading.Lock()  # Taken for good by whoever starts the poller.
        self._load: _Load | None = None
        self._probe: Errand[Any] | None = None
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
                self._catch_up(self.timeout, self._patience_of_a_request)

    def refresh(self) -> None:
        """Catch up now, and raise whatever prevents it."""
        if (load := self._load) and load.errand.error:
            self._load = None  # So that it is tried again at once.
        self._catch_up(_CHECK_SECONDS, lambda build: _LOAD_SECONDS)

    def ask(self, timeout: float, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call the database. A failure, or no answer in time, begins an outage."""
        try:
            return Errand(function, *arguments, here=not self._threaded).result(timeout)
        except TimeoutError as error:
            failure: RecsimError = DatabaseError(f"The database gave {error}.")
        except RecsimError as error:
            failure = error
        if self.outage is None and self.served is not None:
            log.warning("%s Answers now come from the build's copy of the histories.", failure)
        self.outage = str(failure)
        raise failure

    def close(self) -> None:
        self._closed.set()

    def _patience_of_a_request(self, build: Build) -> float:
        if self.served is None or build.token == changes.made_live():
            return _OWN_LOAD_SECONDS
        # A forked worker has followed nothing before its first request, however late that comes.
        return 0 if self._polling.locked() else self.timeout

    def _catch_up(self, check_seconds: float, patience: Callable[[Build], float]) -> None:
        seen, began = changes.count(), time.monotonic()
        try:
            while load := self._check(check_seconds):
                if not load.errand.wait(began + patience(load.build) - time.monotonic()):
                    break
                load.errand.result(0)
        finally:
            self._changes_seen = seen
            if self._threaded and self._polling.acquire(blocking=False):
                threading.Thread(target=self._poll, name="recsim", daemon=True).start()

    def _poll(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            try:
                with suppress(RecsimError):
                    self._check(_CHECK_SECONDS)
            except Exception:  # This thread must outlive any one failure.
                log.exception("Could not check for a new build.")

    def _check(self, timeout: float) -> _Load | None:
        """Apply the store's state as of now. Returns the loading of its build, if that is new."""
        asked_at = time.monotonic()
        if not self._turn.acquire(timeout=timeout):
            raise DatabaseError(f"The database gave no answer within {timeout:g} s.")
        try:
            if self._checked_at <= asked_at:  # Or another thread has just done it.
                began = time.monotonic()
                self._swap_if_loaded(timeout)
                self._apply(self.ask(timeout, self._read_state))
                self._checked_at = began
                self._try_to_recover()
            return self._load
        finally:
            self._turn.release()

    def _read_state(self) -> LiveState:
        if self._state is not None and self.store.revision() == self._state.revision:
            return self._state
        erased_since = self.served.build.revision if self.served else None
        return self.store.live_state(erased_since, self._state)

    def _apply(self, state: LiveState) -> None:
        served, live, load = self.served, state.build, self._load
        if served and state is not self._state:
            self.served = served._replace(view=served.view.under(exclusions_of(state)))
        self._state = state
        if live is None or (served and served.build.token == live.token):
            self._load = self.load_problem = None
        elif load is None or load.build.token != live.token or load.is_due_again():
            self._load = _Load(live, Errand(self._fetch, live, here=not self._threaded))

    def _fetch(self, build: Build) -> tuple[BuildContents, Store]:
        try:
            ratings = self.store.as_built(build)
            parts = load_build(self.store, build)
            warm_up(parts)
        except Exception as error:
            if self.load_problem != str(error):
                log.error("Could not load build %s. %s", build.id, error)
            self.load_problem = str(error)
            raise
        return parts, ratings

    def _swap_if_loaded(self, timeout: float) -> None:
        load = self._load
        if load is None or not load.errand.wait(0) or load.errand.error:
            return
        # Erasures that this build has taken in no longer apply: such a user may have returned.
        state = self.ask(timeout, self.store.live_state, None, self._state)
        if state.build is not None and state.build.token == load.build.token:
            parts, ratings = load.errand.result(0)
            self.served = Served(load.build, BuildView(parts, exclusions_of(state)), ratings)
            self._state = state
            log.info("Serving build %s.", load.build.id)

    def _try_to_recover(self) -> None:
        """The state could be read, but the ratings alone may be what fails or hangs."""
        if self.served is None:
            self.outage = None
            return
        if self.outage is None:
            return
        if self._probe is None or time.monotonic() > self._probe.started + _CHECK_SECONDS:
            self._probe = Errand(self.served.ratings.history, "0", here=not self._threaded)
        if self._probe.wait(_POLL_SECONDS):
            if self._probe.error is None:
                self.outage = None
                log.warning("The database is back.")
            self._probe = None


_followers: "weakref.WeakSet[Follower]" = weakref.WeakSet()


def _after_fork() -> None:
    for follower in _followers:
        follower.start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
