"""Ending a read that nobody waits for any more, so that it gives its connection back."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from recsim.errors import DatabaseError
from recsim.store import dialects

_PAUSES = 0.05, 0.2, 1, 5, 0


class _Thread(threading.local):
    work: Cancellable | None = None


_this_thread = _Thread()


class Cancellable:
    """Database work that runs on one thread, and can be cancelled from another."""

    cancelled = False
    _using: tuple[sa.Engine, Any] | None = None

    def run[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        _this_thread.work = self
        try:
            return function(*arguments)
        finally:
            _this_thread.work = None

    def cancel(self) -> None:
        """It may wait for the server."""
        self.cancelled = True
        for pause in _PAUSES:  # One that comes just before the statement has no effect.
            if not (using := self._using):
                return
            with suppress(Exception):  # The statement then ends in its own time.
                dialects.of(using[0]).interrupt(*using)
            time.sleep(pause)


def using(engine: sa.Engine, driver: Any) -> None:
    """Note this thread's connection, before its statements. Cancelled work goes no further."""
    # Closing the connection of a database in memory would lose it.
    if (work := _this_thread.work) and not dialects.of(engine).in_memory(engine.url):
        work._using = engine, driver
        if work.cancelled:
            work._using = None
            raise DatabaseError("The read was cancelled.")


def is_cancelled() -> bool:
    return bool((work := _this_thread.work) and work.cancelled)


def may_be_interrupted() -> bool:
    """After the statements. If so, close the connection: the cancel could hit its next user."""
    if not (work := _this_thread.work) or not work._using:
        return False
    work._using = None
    return work.cancelled
