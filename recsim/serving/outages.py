"""Telling a database that is away from one read that fails, and noticing when it is back."""

import threading
import time
from collections.abc import Callable
from typing import Any

from recsim.errors import DatabaseError, RecsimError
from recsim.runtime.progress import log
from recsim.serving.background import BackgroundCall
from recsim.store.connections import forking

_SECONDS_BETWEEN_WARNINGS = 60


class OutageDetector:
    """An outage begins when a call fails, and no history has been read since it began.

    So that one has been tried, there is `probe`, which reads the history of nobody.
    """

    def __init__(self, threaded: bool, probe_seconds: float) -> None:
        self.outage: str | None = None
        self.probe: Callable[[], object] | None = None
        self._here, self._probe_seconds = not threaded, probe_seconds
        self._read_at = self._warned_at = -float("inf")
        self.reset()
        forking.reset_in_children.add(self)

    def reset(self) -> None:
        self._probing: BackgroundCall[None] | None = None
        self._starting = threading.Lock()
        self.stale_histories = 0

    def ask[Result](
        self, timeout: float, function: Callable[..., Result], *arguments: Any
    ) -> Result:
        """Call the database, and cancel the call if it takes too long."""
        call = BackgroundCall(function, *arguments, here=self._here)
        deadline = call.started + timeout
        if not call.wait(timeout / 2):
            self.start_probe()
            call.wait(deadline - time.monotonic())
        try:
            return call.result()
        except TimeoutError:
            call.cancel()
            failure: RecsimError = DatabaseError(f"The database gave no answer in {timeout:g} s.")
        except RecsimError as error:
            failure = error
        failed_at = min(time.monotonic(), call.started + timeout / 2)
        if self._read_at < failed_at and (probing := self.start_probe()):
            probing.wait(deadline - time.monotonic())
        if self._read_at < failed_at:
            if self.outage is None and self.probe:
                log.warning("%s Answers now come from the build's copy of the histories.", failure)
            self.outage = str(failure)
        elif failed_at > self._warned_at + _SECONDS_BETWEEN_WARNINGS:
            self._warned_at = failed_at
            log.warning("One read failed, while others succeed. %s", failure)
        raise failure

    def stale[Result](self, history: Result) -> Result:
        """Count a history that came from the build's copy."""
        self.stale_histories += 1
        return history

    def note_read(self) -> None:
        self._read_at = time.monotonic()

    def start_probe(self) -> BackgroundCall[None] | None:
        """Unless one is under way. If it succeeds, that ends an outage."""
        with self._starting:
            if (probing := self._probing) and not probing.wait(0):
                if time.monotonic() > probing.started + self._probe_seconds:
                    probing.cancel()
                    self._probing = None
            elif self.probe:
                self._probing = BackgroundCall(self._try, self.probe, here=self._here)
            return self._probing

    def _try(self, probe: Callable[[], object]) -> None:
        probe()
        self.note_read()
        if self.outage is not None:
            self.outage = None
            log.warning("The database is back.")
