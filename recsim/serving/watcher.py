"""Watches a store's live build, catalogue and exclusions, from a background thread."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from math import inf

from recsim.errors import DatabaseError, NotBuiltError, RecsimError
from recsim.ranking.catalogue.live import LiveCatalogue
from recsim.ranking.view import BuildView
from recsim.runtime.progress import log
from recsim.serving.loading import LOAD_SECONDS, BuildLoad, LoadedBuild
from recsim.serving.outages import OutageDetector
from recsim.store import schema
from recsim.store.connections import changes, forking
from recsim.store.storage import Storage
from recsim.store.tables import builds, items
from recsim.store.tables.builds import Build
from recsim.store.tables.exclusions import LiveState, live_state
from recsim.store.tables.experiments import Experiment

_POLL_SECONDS = 0.2
_OVERDUE_SECONDS = 0.8  # With no check for so long, as in a frozen process, a request makes one.
_CHECK_SECONDS = 10  # A check that takes longer is given up, and tried on another connection.
_CHANGES_SECONDS = 5  # More, once the database has answered that there are changes to read.
OWN_LOAD_SECONDS = 15  # How long a request waits for a build that its own process published.
# A check works on the catalogue for so long, and leaves the rest to the next: a large import must
# hold up neither a request nor a hidden item.
_CATALOGUE_SECONDS, _CHANGES_A_PAGE, _PAUSE_SECONDS = 0.1, 1_000, 0.02
_DESCRIBING_SECONDS = 2  # How long a refresh goes on finding the neighbours of added items.


class BuildWatcher:
    """Only a check changes what is served, and checks take turns, so none can undo a later one.

    The thread starts with the first request, so a server's master process has none when it forks.
    """

    def __init__(self, storage: Storage, timeout: float, name: str) -> None:
        self.name = name
        self.loaded: LoadedBuild | None = None
        self._timeout, self._storage = timeout, storage
        self._database = database = storage.database.apart()
        self._revision = (
            f"SELECT number FROM {database.name_of(schema.state)} WHERE name = 'revision'"
        )
        self._threaded = database.shares_across_threads
        self.outages = OutageDetector(self._threaded, max(timeout, 1))
        self._closed = threading.Event()
        self._state: LiveState | None = None
        self._failure: str | None = None  # Of the last check.
        self._checked_at = 0.0
        self.reset()
        forking.reset_in_children.add(self)

    def reset(self) -> None:
        """Forget the threads: there are none yet, or they stayed in the parent of a fork."""
        self._turn = threading.Lock()
        self._polling = threading.Lock()  # Taken for good by whoever starts the poller.
        self._load: BuildLoad | None = None
        self._coming: LiveCatalogue | None = None  # That of the build which is being loaded.
        self._changes_seen = -1
        self._stalled_from = inf  # From when the check under way is not worth waiting for.
        self._due = 0.0

    def problem(self) -> str | None:
        load = self._load
        return self.outages.outage or self._failure or (load.problem if load else None)

    def experiment(self) -> Experiment | None:
        """The running one, as of the last check."""
        found = self._state.experiment if self._state else None
        return found if found and found.ends > time.time() * 1e6 else None

    def current(self) -> LoadedBuild:
        """What a request is answered from."""
        if self._closed.is_set():  # It would go on offering items that have been hidden since.
            raise RecsimError("This Recommender is closed. Make a new one.")
        self.notice_changes()
        if loaded := self.loaded:
            return loaded
        if problem := self.problem():
            raise NotBuiltError(f"No build could be loaded. {problem}")
        raise builds.missing(self.name)

    def notice_changes(self) -> None:
        """Wait for a change that this process made. Those of others arrive in the background."""
        forking.notice_fork()
        is_overdue = self._due < time.monotonic() < self._stalled_from
        is_damaged = (loaded := self.loaded) is not None and not loaded.is_intact()
        if is_overdue or is_damaged or self._changes_seen != changes.count():
            with suppress(RecsimError):  # It is in the log and the status.
                self._catch_up(self._timeout, self._patience_of_a_request)
            if self._threaded and self._polling.acquire(blocking=False):
                self._due = time.monotonic() + _OVERDUE_SECONDS
                threading.Thread(target=self._poll, name="recsim", daemon=True).start()

    def refresh(self) -> None:
        """Catch up now, and raise whatever prevents it."""
        forking.notice_fork()
        if (load := self._load) and load.call.error:
            self._load = None  # So that it is tried again at once.
        self._catch_up(_CHECK_SECONDS, lambda build: LOAD_SECONDS)
        wanted, began = self._state.catalogue_revision if self._state else 0, time.monotonic()
        while self._is_behind(wanted, describing=time.monotonic() < began + _DESCRIBING_SECONDS):
            self._check(_CHECK_SECONDS)
        if self.outages.outage and (probing := self.outages.start_probe()):
            probing.wait(self._timeout)

    def close(self) -> None:
        self._closed.set()
        if self._database is not self._storage.database:
            self._database.close()

    def _is_behind(self, revision: float = inf, *, describing: bool = True) -> bool:
        """Whether the last check left work on the catalogue, up to this revision of it."""
        if (loaded := self.loaded) is None or (state := self._state) is None:
            return False
        catalogue = loaded.view.catalogue
        is_waiting = (
            describing and catalogue.content is not None and bool(catalogue.content.waiting)
        )
        return is_waiting or catalogue.revision < min(revision, state.catalogue_revision)

    def _patience_of_a_request(self, build: Build) -> float:
        if self.loaded is None or changes.made_live(build.token):
            return OWN_LOAD_SECONDS
        # Nothing has been watched before the first request, however late that comes.
        return 0 if self._polling.locked() else self._timeout

    def _catch_up(self, check_seconds: float, patience: Callable[[Build], float]) -> None:
        seen, began = changes.count(), time.monotonic()
        try:
            while load := self._check(check_seconds):
                left = began + patience(load.build) - time.monotonic()
                if not load.call.wait(left) or (self._coming and left < 0):
                    break
                load.call.result()
        finally:
            self._changes_seen = seen

    def _poll(self) -> None:
        while not self._closed.wait(self._pause()):
            try:
                with suppress(RecsimError):
                    self._check(_CHECK_SECONDS)
            except Exception:  # This thread must outlive any one failure.
                log.exception("Could not check for a new build.")
        self.close()  # The last check may have connected again.

    def _pause(self) -> float:
        is_busy = (self._coming or self._is_behind()) and not self.problem()
        return _PAUSE_SECONDS if is_busy else _POLL_SECONDS

    def _check(self, timeout: float) -> BuildLoad | None:
        """Apply the store's state as of now. Returns the loading of its build, if that is new."""
        asked_at = time.monotonic()
        self._drop_if_damaged()
        while not self._turn.acquire(timeout=timeout):
            if time.monotonic() > self._stalled_from:
                raise DatabaseError(f"The database gave no answer in {timeout:g} s.")
        try:
            if self._checked_at <= asked_at:  # Or another thread has just done it.
                began = time.monotonic()
                try:
                    self._apply(self._read_state(timeout), timeout)
                finally:
                    if self._polling.locked():
                        self._due = time.monotonic() + _OVERDUE_SECONDS
                    self._checked_at, self._stalled_from = began, inf
            return self._load
        finally:
            self._turn.release()

    def _drop_if_damaged(self) -> None:
        if (loaded := self.loaded) and not loaded.is_intact():
            log.warning(
                "The local copy of build %s was changed. Loading it again.", loaded.build.id
            )
            self._changes_seen, self.loaded = -1, None

    def _read_state(self, timeout: float) -> LiveState:
        try:
            self._stalled_from = 0
            ((revision,),) = self.outages.ask(timeout, self._database.fetch, self._revision)
            if self._state is None or revision != self._state.revision:
                state = self._changes(self.loaded.build.revision if self.loaded else None, timeout)
            else:
                state = self._state
        except RecsimError as error:
            self._failure = str(error)
            raise
        self._failure = None
        if self.loaded is None:
            self.outages.outage = None
        elif self.outages.outage:  # The histories alone may be what fails or hangs.
            self.outages.start_probe()
        return state

    def _changes(self, erased_since: int | None, timeout: float) -> LiveState:
        self._stalled_from = time.monotonic() + _CHANGES_SECONDS
        read = self._database.read, live_state, erased_since, self._state, self.name
        state = self.outages.ask(_CHANGES_SECONDS * max(1, timeout), *read)
        self._stalled_from = inf  # What is left is this process's own work.
        return state

    def _apply(self, state: LiveState, timeout: float) -> None:
        loaded, load = self.loaded, self._load
        if loaded and state is not self._state:
            self.loaded = loaded._replace(view=loaded.view.under(state.exclusions))
        self._state, live = state, state.build
        if loaded := self.loaded:
            catalogue = self._caught_up(loaded.view.catalogue, state, timeout)
            if catalogue is not loaded.view.catalogue:
                self.loaded = loaded._replace(view=loaded.view.under(state.exclusions, catalogue))
        coming, self._coming = self._coming, None
        if live is None or (loaded and loaded.build.token == live.token):
            self._load = None
        elif load is None or load.build.token != live.token or load.is_due_again():
            self._load = BuildLoad(self._storage, live, load.problem if load else None)
        elif load.call.wait(0) and not load.call.error:
            new = load.call.result()
            # It takes over only once it has caught up, or changes would be undone for a while.
            coming = self._caught_up(coming or new.view.catalogue, state, timeout)
            if coming.revision < state.catalogue_revision:
                self._coming = coming
            else:
                self._swap(new, coming, timeout)

    def _caught_up(
        self, catalogue: LiveCatalogue, state: LiveState, timeout: float
    ) -> LiveCatalogue:
        """As far towards the state's as one check has time for."""
        wanted, until = state.catalogue_revision, time.monotonic() + _CATALOGUE_SECONDS
        has_backlog = bool(catalogue.content and catalogue.content.waiting)
        if catalogue.revision > wanted:  # The database was restored.
            catalogue = LiveCatalogue(catalogue.parts)
            catalogue = catalogue.changed([], min(wanted, catalogue.revision))
        while catalogue.revision < wanted and time.monotonic() < until:
            self._stalled_from = time.monotonic() + _CHANGES_SECONDS
            read = self._database.read, items.changes, catalogue.revision, wanted, _CHANGES_A_PAGE
            page = self.outages.ask(_CHANGES_SECONDS * max(1, timeout), *read)
            self._stalled_from = inf
            reached = page[-1].revision if len(page) == _CHANGES_A_PAGE else wanted
            catalogue = catalogue.changed(page, reached)
        if catalogue.content:  # A backlog is shared out among many checks, which stay short.
            brief = time.monotonic() + _PAUSE_SECONDS
            catalogue.content.describe_waiting(brief if has_backlog else max(brief, until))
        return catalogue

    def _swap(self, new: LoadedBuild, catalogue: LiveCatalogue, timeout: float) -> None:
        # Erasures that this build has taken in no longer apply: such a user may have returned.
        state = self._changes(None, timeout)
        if state.build is not None and state.build.token == new.build.token:
            view = BuildView(new.view.parts, state.exclusions, None, catalogue)
            self.loaded = new._replace(view=view)
            self._state, self._load = state, None
            self.outages.probe = new.histories.probe
            log.info("Serving build %s.", new.build.id)
