"""Writes what was shown to the store, off the path of requests."""

import atexit
import threading
from collections import deque
from collections.abc import Sequence
from weakref import WeakSet

from recsim.data.scored import Scored
from recsim.errors import RecsimError
from recsim.runtime.progress import log
from recsim.serving.background import BackgroundCall
from recsim.store.connections import forking
from recsim.store.connections.database import Database
from recsim.store.tables import erasures, shown, state

_PAUSE_SECONDS = 1
_LAST_WAIT_SECONDS = 10
_LISTS_A_WRITE = 5_000
_MOST_WAITING = 200_000  # About 60 MB, while the database is away.
_MOST_ITEMS = 100  # Of one list. Nobody looks further.


class Recorder:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._closed = threading.Event()
        self.reset()
        forking.reset_in_children.add(self)
        _open.add(self)

    def reset(self) -> None:
        """The parent of a fork writes its own."""
        self._waiting: deque[shown.Showing] = deque()
        self._turn = threading.Lock()
        self._started = threading.Lock()  # Taken for good by whoever starts the writer.
        self.dropped = 0
        self.problem: str | None = None

    def add(
        self, user_key: str, experiment: int, arm: int, placement: str, entries: Sequence[Scored]
    ) -> None:
        if len(self._waiting) >= _MOST_WAITING:
            self.dropped += 1
            return
        items = [str(entry[0]) for entry in entries[:_MOST_ITEMS]]
        self._waiting.append((user_key, state.now(), experiment, arm, placement, items))
        if not self._database.shares_across_threads:
            self._write()
        elif not self._started.locked() and self._started.acquire(blocking=False):
            threading.Thread(target=self._keep_writing, name="recsim-shown", daemon=True).start()

    def flush(self) -> None:
        if self._waiting or self._turn.locked():
            call = BackgroundCall(self._write, here=not self._database.shares_across_threads)
            if not call.wait(_LAST_WAIT_SECONDS) or self.problem:
                log.warning("Some lists that were shown could not be recorded yet.")

    def close(self) -> None:
        self.stop()
        self.flush()

    def stop(self) -> None:
        """The writer ends after one more round."""
        self._closed.set()

    def _keep_writing(self) -> None:
        while not self._closed.wait(_PAUSE_SECONDS):
            self._write()
        self._write()

    def _write(self) -> None:
        with self._turn:
            left = len(self._waiting)
            while count := min(left, _LISTS_A_WRITE):
                some = [self._waiting.popleft() for _ in range(count)]
                try:
                    self._database.write(erasures.record_shown, some)
                except RecsimError as error:
                    self._waiting.extendleft(reversed(some))
                    self.problem = f"What was shown can't be recorded. {error}"
                    return
                self.problem, left = None, left - count


_open: WeakSet[Recorder] = WeakSet()


@atexit.register
def _wait_for_writers() -> None:
    forking.notice_fork()
    for recorder in list(_open):
        recorder.stop()
    for thread in threading.enumerate():  # No new one can be started this late.
        if thread.name == "recsim-shown":
            thread.join(_LAST_WAIT_SECONDS)
