"""Keeps a forked child off its parent's connections.

A child gets new pools, and never closes a server's connections: that would end the parent's
sessions. SQLite is the opposite. A child that inherits an open file believes that it holds the
parent's locks, and so takes none, even for new connections. Its files are therefore closed: before
the fork if possible, as only then can those in use be waited for.
"""

import ctypes
import os
import threading
import time
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import sqlalchemy as sa

from recsim.store import dialects

_WAIT_SECONDS = 2


class Gate:
    """Each use of an Engine passes through its gate, which a fork closes for a moment."""

    def __init__(self, *, one_at_a_time: bool) -> None:
        self._one_at_a_time = one_at_a_time
        self.reset()

    def reset(self) -> None:
        self._lock = threading.RLock()
        self.writers = threading.RLock()  # A queue, for a database with one writer at a time.
        self._inside: list[None] = []  # A count that changes atomically.

    def __enter__(self) -> None:
        notice_fork()
        self._lock.acquire()
        self._inside.append(None)
        if not self._one_at_a_time:
            self._lock.release()

    def __exit__(self, *_: object) -> None:
        self._inside.pop()
        if self._one_at_a_time:
            self._lock.release()

    def close(self) -> None:
        self._lock.acquire()
        deadline = time.monotonic() + _WAIT_SECONDS
        while self._inside and time.monotonic() < deadline:
            time.sleep(0.001)

    def open(self) -> None:
        self._lock.release()


reset_in_children: WeakSet[Any] = WeakSet()  # Whatever has threads or locks, and a `reset`.
_gates: WeakKeyDictionary[sa.Engine, Gate] = WeakKeyDictionary()
_closed: list[Gate] = []
_process = os.getpid()
_locks: dict[int, threading.RLock] = {}  # By process: an inherited one may be held for good.


def gate_of(engine: sa.Engine) -> Gate:
    notice_fork()
    with _lock():
        shares_a_connection = isinstance(engine.pool, sa.StaticPool)
        return _gates.setdefault(engine, Gate(one_at_a_time=shares_a_connection))


def notice_fork() -> None:
    """Servers written in C, such as uWSGI, fork without running Python's hooks."""
    global _process
    if _process == os.getpid():
        return
    with _lock():
        if _process == os.getpid():
            return
        _closed.clear()
        for holder in [*_gates.values(), *reset_in_children]:
            holder.reset()
        for engine in list(_gates):
            if not (dialect := dialects.of(engine)).in_memory(engine.url):
                # A reference that nothing drops, so that not even the exit closes a connection.
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine.pool))
                engine.dispose(close=dialect.in_process)
        _process = os.getpid()


def _lock() -> threading.RLock:
    return _locks.setdefault(os.getpid(), threading.RLock())


def _before_fork() -> None:
    notice_fork()
    _lock().acquire()
    for engine, gate in list(_gates.items()):
        if (dialect := dialects.of(engine)).in_process:
            gate.close()
            _closed.append(gate)
            if isinstance(engine.pool, sa.QueuePool) and not dialect.in_memory(engine.url):
                engine.dispose()


def _in_parent() -> None:
    while _closed:
        _closed.pop().open()
    _lock().release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=notice_fork)
