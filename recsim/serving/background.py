"""Calls that the caller can stop waiting for, though a driver is blocked on a socket."""

import os
import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

from recsim.store.connections import forking
from recsim.store.connections.cancelling import Cancellable

Inbox = SimpleQueue["BackgroundCall[Any]"]

_IDLE_SECONDS = 60
_FORK_PATIENCE_SECONDS = 5


class BackgroundCall[Result]:
    """Runs `function(*arguments)` on another thread, starting now; or on this one, if `here`."""

    __slots__ = ("_busy", "_call", "_done", "_result", "_work", "error", "started")

    def __init__(
        self, function: Callable[..., Result], *arguments: Any, here: bool = False
    ) -> None:
        self._call, self._work = (function, *arguments), Cancellable()
        self.error: BaseException | None = None
        self._done = False
        self._busy = threading.Lock()  # An Event would double the cost of a call.
        self._busy.acquire()
        self.started = time.monotonic()
        if here:
            self.run(None)
        else:
            _threads.start(self)

    def wait(self, timeout: float) -> bool:
        """Whether it finished in time."""
        if not self._done and self._busy.acquire(timeout=max(0.0, timeout)):
            self._busy.release()
        return self._done

    def result(self) -> Result:
        if not self._done:
            raise TimeoutError
        if self.error is not None:
            raise self.error
        return self._result

    def cancel(self) -> None:
        """End its statement, and free its connection."""
        BackgroundCall(self._work.cancel)

    def run(self, inbox: Inbox | None) -> None:
        try:
            self._result: Result = self._work.run(*self._call)
        except BaseException as error:
            self.error = error
        _threads.running.discard(self)
        if inbox is not None:
            _threads.idle.append(inbox)  # Before the caller wakes, so its next call finds it.
        self._done = True
        self._busy.release()


class _Threads:
    """They are daemons, unlike a ThreadPoolExecutor's: a hung one must not hold up the exit."""

    def __init__(self) -> None:
        self.reset()
        forking.reset_in_children.add(self)

    def reset(self) -> None:
        self.idle: list[Inbox] = []
        self.running: set[BackgroundCall[Any]] = set()
        self._starting = threading.Lock()

    def start(self, call: BackgroundCall[Any]) -> None:
        with self._starting:
            if self.idle:
                inbox = self.idle.pop()
            else:
                inbox = SimpleQueue()
                threading.Thread(None, self._serve, "recsim-calls", [inbox], daemon=True).start()
            self.running.add(call)
        inbox.put(call)

    def pause(self) -> None:
        """Let calls finish: a child would inherit the locks that they hold, and not the threads."""
        forking.notice_fork()
        self._starting.acquire()
        for call in self.running.copy():
            call.wait(call.started + _FORK_PATIENCE_SECONDS - time.monotonic())

    def resume(self) -> None:
        self._starting.release()

    def _serve(self, inbox: Inbox) -> None:
        while True:
            try:
                inbox.get(timeout=_IDLE_SECONDS).run(inbox)
            except Empty:
                with self._starting:
                    if inbox in self.idle:
                        self.idle.remove(inbox)
                        return


_threads = _Threads()
if hasattr(os, "register_at_fork"):  # Registered after the store's hooks, it runs before them.
    os.register_at_fork(before=_threads.pause, after_in_parent=_threads.resume)
