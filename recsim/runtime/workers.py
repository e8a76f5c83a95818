"""Blocks of work, run on this process's threads or on a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from recsim.runtime.progress import advance

Shared = TypeVar("Shared")
Block = TypeVar("Block")
Result = TypeVar("Result")


class Workers:
    """Where blocks run. `threads=None` means every core that the process may use."""

    def __init__(self, threads: int | None = None, dask: Any = None) -> None:
        self.threads = threads or len(os.sched_getaffinity(0))
        self.dask = dask

    @property
    def local(self) -> "Workers":
        return Workers(self.threads)

    def map(self, function, shared, blocks, *, progress=(0.0, 1.0)):
        """`function(shared, block)` for each block, in order, a few ahead of the reader."""
        with self.sharing(shared) as crew:
            yield from crew.map(function, blocks, progress=progress)

    @contextmanager
    def sharing(self, shared):
        with ThreadPoolExecutor(self.threads) as pool:
            yield Crew(self.threads, lambda function, block: pool.submit(function, shared, block))


class Crew:
    def __init__(self, size, submit):
        self.size, self._submit = size, submit

    def map(self, function, blocks, *, progress=(0.0, 1.0)):
        futures = (self._submit(function, block) for block in blocks)
        pending = deque(islice(futures, 2 * self.size))
        for done in range(1, len(blocks) + 1):
            pending.extend(islice(futures, 1))
            yield pending.popleft().result()
            if progress:
                advance(progress[0] + (progress[1] - progress[0]) * done / len(blocks))
