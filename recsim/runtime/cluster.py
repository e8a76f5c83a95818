"""Blocks of work on a Dask cluster, which may lose workers meanwhile."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from recsim.errors import ClusterError, InputError
from recsim.runtime.extras import require

CONNECT_SECONDS = 10
WAIT_FOR_WORKERS_SECONDS = 120
_ATTEMPTS = 4


@contextmanager
def connected(dask: Any) -> Iterator[Any]:
    """The caller's client, which stays open, or a passing one for a scheduler's address."""
    distributed = require("distributed", "dask")
    if isinstance(dask, distributed.Client):
        if dask.status != "running":
            raise ClusterError(f"The Dask client is {dask.status}. Pass a running one.")
        yield dask
        return
    if not isinstance(dask, str) or not dask.strip():
        raise InputError(
            f"dask={dask!r} is neither a distributed.Client nor a scheduler's address, "
            'such as "tcp://scheduler:8786".'
        )
    try:
        client = distributed.Client(dask, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(
            f"Can't reach a Dask scheduler at {dask}: {error}. "
            "Check the address and that the scheduler runs, or leave Dask out to work here."
        ) from error
    with client:
        yield client


class Broadcast:
    """A value on the cluster's workers, and the blocks that use it."""

    def __init__(self, client: Any, shared: Any) -> None:
        self._client, self._shared = client, shared
        self._copy = self._send()

    def count_threads(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def submit(self, function: Callable[[Any, Any], Any], block: Any) -> Callable[[], Any]:
        """Start `function(shared, block)`. Returns what waits for its result."""
        # Dask would search a bare block for tasks of its own.
        call = partial(_call, function, block)
        return partial(self._wait, call, self._copy, self._start(call))

    def close(self) -> None:
        """Free the workers' memory, and drop the blocks that nobody will wait for."""
        if self._client.status == "running":
            with suppress(OSError):
                self._copy.cancel()

    def _send(self) -> Any:
        # To one worker; the others fetch it from there, once each, as they get their first block.
        try:
            return self._client.scatter(
                _Parcel(self._shared), hash=False, timeout=WAIT_FOR_WORKERS_SECONDS
            )
        except TimeoutError as error:
            raise ClusterError(
                f"The Dask cluster has had no workers for {WAIT_FOR_WORKERS_SECONDS} s. "
                "Start some with `dask worker ADDRESS`."
            ) from error
        except OSError as error:
            raise ClusterError(f"The connection to the Dask cluster broke: {error}") from error

    def _start(self, call: Callable[[Any], Any]) -> Any:
        if self._client.status != "running":
            raise ClusterError("The connection to the Dask scheduler was lost. Run the job again.")
        return self._client.submit(call, self._copy, pure=False)

    def _wait(self, call: Callable[[Any], Any], copy: Any, future: Any) -> Any:
        from distributed import KilledWorker

        for _ in range(_ATTEMPTS):
            try:
                return future.result()
            except KilledWorker:
                break
            except CancelledError:
                # Dask runs a dead worker's blocks again, unless the only copy died with it.
                if copy is self._copy and self._client.status == "running":
                    self._copy = self._send()
                copy, future = self._copy, self._start(call)
        raise ClusterError(
            "Dask workers keep dying on the same block. See their logs: each needs this release "
            "of recsim, and memory for the whole matrix."
        )


class _Parcel:
    """Hides a tuple or a dict from Dask, which would scatter its members one by one."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _call(function: Callable[[Any, Any], Any], block: Any, parcel: _Parcel) -> Any:
    return function(parcel.content, block)
