"""Long work reports its stages: to the log, and to whoever is watching."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

log = logging.getLogger("recsim")
compiler_log = log.getChild("compiler")


class Progress(NamedTuple):
    stage: str
    share_done: float
    seconds: float | None = None  # Set once the stage has finished.


Watcher = Callable[[Progress], None]

_watchers: ContextVar[tuple[Watcher, ...]] = ContextVar("watchers", default=())
_stage: ContextVar[str | None] = ContextVar("stage", default=None)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    token = _watchers.set((*_watchers.get(), watcher))
    try:
        yield
    finally:
        _watchers.reset(token)


@contextmanager
def stage(name: str) -> Iterator[None]:
    token = _stage.set(name)
    started = time.perf_counter()
    try:
        advance(0.0)
        yield
    finally:
        _stage.reset(token)
    seconds = time.perf_counter() - started
    log.info("%s: %.2f s", name, seconds)
    _tell(Progress(name, 1.0, seconds))


def advance(share_done: float) -> None:
    """Say how far the current stage is, if there is one. Call from the thread that began it."""
    if (name := _stage.get()) is not None:
        _tell(Progress(name, share_done))


def _tell(progress: Progress) -> None:
    for watcher in _watchers.get():
        watcher(progress)
