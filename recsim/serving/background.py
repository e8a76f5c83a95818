"""Calls that the caller can stop waiting for. A driver blocked on a socket can't be interrupted."""

import os
import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

# Hooks before a fork run last-registered first, and calls must finish before its gates close.
import recsim.store.connections.forking  # noqa: F401

Result = TypeVar("Result")

_IDLE_SECONDS = 60
_FORK_PATIENCE_SECONDS = 5

# The threads are daemons, unlike a ThreadPoolExecutor's: a hung one must not hold up the exit.
_idle_inboxes: list["SimpleQueue[BackgroundCall[Any]]"] = []
_running: set["BackgroundCall[Any]"] = set()
_starting = threading.Lock()


class BackgroundCall(Generic[Result]):
    """Runs `function(*arguments)` on another thread, starting now; or on this one, if `here`."""

    __slots__ = ("_arguments", "_busy", "_done", "_function", "_result", "error", "started")

    def __init__(
        self, function: Callable[..., Result], *arguments: Any, here: bool = False
    ) -> None:
        self._function, self._arguments = function, arguments
        self.error: BaseException | None = None
        self._done = False
        self._busy = threading.Lock()  # An Event would double the cost of a call.
        self._busy.acquire()
        self.started = time.monotonic()
        if here:
            self._run(None)
            return
        with _starting:
            inbox = _idle_inboxes.pop() if _idle_inboxes else _new_inbox()
            _running.add(self)
        inbox.put(self)

    def wait(self, timeout: float) -> bool:
        """Whether it finished in time."""
        if not self._done and self._busy.acquire(timeout=max(0.0, timeout)):
            self._busy.release()
        return self._done

    def result(self, timeout: float) -> Result:
        if not self.wait(timeout):
            raise TimeoutError(f"no answer within {timeout:g} s")
        if self.error is not None:
            raise self.error
        return self._result

    def _run(self, inbox: "SimpleQueue[BackgroundCall[Any]] | None") -> None:
        try:
            self._result = self._function(*self._arguments)
        except BaseException as error:
            self.error = error
        _running.discard(self)
        if inbox is not None:
            _idle_inboxes.append(inbox)  # Before the caller wakes, so its next call finds it.
        self._done = True
        self._busy.release()


def _new_inbox() -> "SimpleQueue[BackgroundCall[Any]]":
    inbox: SimpleQueue[BackgroundCall[Any]] = SimpleQueue()
    threading.Thread(target=_serve, args=(inbox,), name="recsim-calls", daemon=True).start()
    return inbox


def _serve(inbox: "SimpleQueue[BackgroundCall[Any]]") -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS)._run(inbox)
        except Empty:
            with _starting:
                if inbox in _idle_inboxes:
                    _idle_inboxes.remove(inbox)
                    return


def _before_fork() -> None:
    """Let calls finish: a child would inherit the locks that they hold, and never the threads."""
    _starting.acquire()
    for call in _running.copy():
        call.wait(call.started + _FORK_PATIENCE_SECONDS - time.monotonic())


def _after_fork_in_child() -> None:
    _idle_inboxes.clear()
    _running.clear()
    _starting.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_starting.release, after_in_child=_after_fork_in_child
    )
