"""Watches a store's live build and exclusions, from a background thread."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from recsim.errors import DatabaseError, NotBuiltError, RecsimError
from recsim.ranking.view import BuildView
from recsim.runtime.progress import log
from recsim.serving.loading import LOAD_SECONDS, BuildLoad
from recsim.serving.outages import OutageDetector
from recsim.store.connections import changes, forking
from recsim.store.storage import Storage
from recsim.store.tables.builds import Build
from recsim.store.tables.exclusions import LiveState, live_state
from recsim.store.tables.state import REVISION

_POLL_SECONDS = 0.2
_CHECK_SECONDS = 10  # A check that takes longer is given up, and tried on another connection.
_OWN_LOAD_SECONDS = 15  # How long a request waits for a build that its own process published.


class LoadedBuild(NamedTuple):
    build: Build
    view: BuildView
    storage: Storage  # Where this build's users have their histories.


class BuildWatcher:
    """Only a check changes what is served, and checks take turns, so none can undo a later one."""

    def __init__(self, storage: Storage, timeout: float) -> None:
        self.timeout = timeout
        self.loaded: LoadedBuild | None = None
        self._storage, self._database = storage, storage.database
        self._threaded = storage.database.shares_across_threads
        self.outages = OutageDetector(self._threaded)
        self._closed = threading.Event()
        self._state: LiveState | None = None
        self._checked_at = 0.0
        self.reset()
        forking.reset_in_children.add(self)

    def reset(self) -> None:
        """Forget the threads: there are none yet, or they stayed in the parent of a fork."""
        self._turn = threading.Lock()
        self._polling = threading.Lock()  # Taken for good by whoever starts the poller.
        self._load: BuildLoad | None = None
        self._changes_seen = -1

    def problem(self) -> str | None:
        return self.outages.outage or (load.problem if (load := self._load) else None)

    def current(self) -> LoadedBuild:
        """What a request is answered from."""
        if self._closed.is_set():  # It would go on offering items that have been hidden since.
            raise RecsimError("This Recommender is closed. Make a new one.")
        self.notice_changes()
        if self.loaded is None:
            if problem := self.problem():
                raise NotBuiltError(f"No build could be loaded. {problem}")
            raise NotBuiltError("There is no build yet. Run `recsim rebuild` or recsim.rebuild().")
        return self.loaded

    def notice_changes(self) -> None:
        """Wait for a change that this process made. Those of others arrive in the background."""
        if self._changes_seen != changes.count() or not self._threaded:
            with suppress(RecsimError):  # It is in the log and the status.
                self._catch_up(self.timeout, self._patience_of_a_request)

    def refresh(self) -> None:
        """Catch up now, and raise whatever prevents it."""
        if (load := self._load) and load.call.error:
            self._load = None  # So that it is tried again at once.
        self._catch_up(_CHECK_SECONDS, lambda build: LOAD_SECONDS)

    def close(self) -> None:
        self._closed.set()

    def _patience_of_a_request(self, build: Build) -> float:
        if self.loaded is None or build.token == changes.made_live():
            return _OWN_LOAD_SECONDS
        # A forked worker has watched nothing before its first request, however late that comes.
        return 0 if self._polling.locked() else self.timeout

    def _catch_up(self, check_seconds: float, patience: Callable[[Build], float]) -> None:
        seen, began = changes.count(), time.monotonic()
        try:
            while load := self._check(check_seconds):
                if not load.call.wait(began + patience(load.build) - time.monotonic()):
                    break
                load.call.result(0)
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

    def _check(self, timeout: float) -> BuildLoad | None:
        """Apply the store's state as of now. Returns the loading of its build, if that is new."""
        asked_at = time.monotonic()
        if not self._turn.acquire(timeout=timeout):
            raise DatabaseError(f"The database gave no answer within {timeout:g} s.")
        try:
            if self._checked_at <= asked_at:  # Or another thread has just done it.
                began = time.monotonic()
                self._swap_if_loaded(timeout)
                self._apply(self.outages.ask(timeout, self._read_state))
                self._checked_at = began
                if self.outages.outage:
                    storage = self.loaded.storage if self.loaded else self._storage
                    self.outages.try_to_recover(storage, _POLL_SECONDS)
            return self._load
        finally:
            self._turn.release()

    def _read_state(self) -> LiveState:
        if self._state and self._database.fetch(REVISION)[0][0] == self._state.revision:
            return self._state
        erased_since = self.loaded.build.revision if self.loaded else None
        return self._database.read(live_state, erased_since, self._state)

    def _apply(self, state: LiveState) -> None:
        loaded, live, load = self.loaded, state.build, self._load
        if loaded and state is not self._state:
            self.loaded = loaded._replace(view=loaded.view.under(state.exclusions))
        self._state = state
        if live is None or (loaded and loaded.build.token == live.token):
            self._load = None
        elif load is None or load.build.token != live.token or load.is_due_again():
            self._load = BuildLoad(self._storage, live, load.problem if load else None)

    def _swap_if_loaded(self, timeout: float) -> None:
        load = self._load
        if load is None or not load.call.wait(0) or load.call.error:
            return
        # Erasures that this build has taken in no longer apply: such a user may have returned.
        state = self.outages.ask(timeout, self._database.read, live_state, None, self._state)
        if state.build is not None and state.build.token == load.build.token:
            parts, storage = load.call.result(0)
            self.loaded = LoadedBuild(load.build, BuildView(parts, state.exclusions), storage)
            self._state = state
            log.info("Serving build %s.", load.build.id)
