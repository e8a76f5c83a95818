"""Telling when the database is away, and when it is back."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from recsim.errors import DatabaseError, RecsimError
from recsim.runtime.progress import log
from recsim.serving.background import BackgroundCall
from recsim.store.storage import Storage

Result = TypeVar("Result")

_PROBE_SECONDS = 10  # A probe that takes longer is given up, and tried on another connection.


class OutageDetector:
    def __init__(self, threaded: bool) -> None:
        self.outage: str | None = None
        self._threaded = threaded
        self._probe: BackgroundCall[Any] | None = None

    def ask(self, timeout: float, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call the database. A failure, or no answer in time, begins an outage."""
        try:
            return BackgroundCall(function, *arguments, here=not self._threaded).result(timeout)
        except TimeoutError as error:
            failure: RecsimError = DatabaseError(f"The database gave {error}.")
        except RecsimError as error:
            failure = error
        if self.outage is None:
            log.warning("%s Answers now come from the build's copy of the histories.", failure)
        self.outage = str(failure)
        raise failure

    def try_to_recover(self, storage: Storage, patience: float) -> None:
        """The store's state may be readable while its ratings alone fail or hang."""
        if self._probe is None or time.monotonic() > self._probe.started + _PROBE_SECONDS:
            self._probe = BackgroundCall(storage.history, "0", here=not self._threaded)
        if self._probe.wait(patience):
            if self._probe.error is None:
                self.outage = None
                log.warning("The database is back.")
            self._probe = None
