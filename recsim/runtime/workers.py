"""Blocks of work, run on this process's threads or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

from recsim.limits import check_count
from recsim.runtime.cluster import Broadcast, connected
from recsim.runtime.progress import advance

MAX_THREADS = 4_096


class Pool(NamedTuple):
    """Workers that all hold one shared value."""

    size: int
    # Starts a function on a block, and returns what waits for the result.
    submit: Callable[[Callable[[Any, Any], Any], Any], Callable[[], Any]]

    def map[Result](
        self,
        function: Callable[[Any, Any], Result],
        blocks: Iterable[Any],
        at_first: int | None = None,
    ) -> Iterator[Result]:
        """`function(shared, block)` for each block, in order, only a few ahead of the reader.

        With `at_first`, only that many are under way at the start, and one more with each result.
        """
        most = 4 * self.size
        waits = (self.submit(function, block) for block in blocks)
        pending = deque(islice(waits, min(at_first or most, most)))
        while pending:
            yield pending.popleft()()
            pending.extend(islice(waits, min(2, most - len(pending))))


class Workers:
    """Where blocks run.

    `threads=None` means every core that the process may use. `dask` is a Dask client or a
    scheduler's address.
    """

    def __init__(self, threads: int | None = None, dask: Any = None) -> None:
        if threads is not None:
            threads = check_count("threads", threads, MAX_THREADS, least=1)
        self._threads = threads
        self.dask = dask
        if dask is not None:
            with connected(dask):  # A wrong address fails now, not after the ratings are read.
                pass

    @property
    def threads(self) -> int:
        return self._threads or _usable_cores()

    @property
    def local(self) -> Workers:
        return Workers(self._threads)

    def map[Result](
        self, function: Callable[[Any, Any], Result], shared: Any, blocks: Sequence[Any]
    ) -> Iterator[Result]:
        """`function(shared, block)` for each block, in order, advancing the current stage.

        For Dask, the function must be a plain one at the top of a module, not a compiled kernel.
        """
        with self.sharing(shared) as pool:
            for done, result in enumerate(pool.map(function, blocks), 1):
                advance(done / len(blocks))
                yield result

    @contextmanager
    def sharing(self, shared: Any) -> Iterator[Pool]:
        """A pool for several rounds of blocks. Each Dask worker is sent `shared` once."""
        if self.dask is not None:
            with connected(self.dask) as client, closing(Broadcast(client, shared)) as broadcast:
                yield Pool(broadcast.count_threads(), broadcast.submit)
            return
        if self.threads == 1:
            yield Pool(1, lambda work, block: partial(work, shared, block))
            return
        executor = ThreadPoolExecutor(self.threads, "recsim")
        try:
            yield Pool(
                self.threads, lambda work, block: executor.submit(work, shared, block).result
            )
        finally:
            executor.shutdown(cancel_futures=True)


@cache
def _usable_cores() -> int:
    """The least of the machine's cores, the process's affinity and its container's quota."""
    from joblib import cpu_count

    return int(cpu_count())
