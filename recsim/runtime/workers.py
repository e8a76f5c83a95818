"""Blocks of work, run on this process's threads."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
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

    def map(
        self, function: Callable[[Shared, Block], Result], shared: Shared, blocks: Sequence[Block]
    ) -> Iterator[Result]:
        """`function(shared, block)` for each block, in order, a few ahead of the reader."""
        with ThreadPoolExecutor(self.threads) as pool:
            ahead = 2 * self.threads
            pending: deque[Future[Result]] = deque(
                pool.submit(function, shared, block) for block in blocks[:ahead]
            )
            for done in range(len(blocks)):
                if done + ahead < len(blocks):
                    pending.append(pool.submit(function, shared, blocks[done + ahead]))
                yield pending.popleft().result()
                advance((done + 1) / len(blocks))
