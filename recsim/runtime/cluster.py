"""Blocks of work on a Dask cluster, which may lose workers meanwhile."""

import os
import pickle
import socket
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from recsim.errors import ClusterError, InputError
from recsim.runtime.extras import require
from recsim.runtime.progress import log

CONNECT_SECONDS = 10
WAIT_FOR_WORKERS_SECONDS = 120
_ATTEMPTS = 4
_LOST_SCHEDULER = "The connection to the Dask scheduler was lost. Run the job again."
_LARGEST_TASK = 100_000  # In bytes. A larger function goes to the workers as data.
_USUAL_MEMORY = 4 << 30  # Of a worker that states no limit.
# Dask spills to disk by the sizes that it is told. It must leave room for the work on a piece.
# But it refuses a task whose pieces claim more than a worker has.
_ROOM_TO_WORK = 4


class LostDataError(ClusterError):
    """A worker has died with data that Dask can't make again."""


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
        self._copy = _send(self._client, self._shared)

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

    def _start(self, call: Callable[[Any], Any]) -> Any:
        if self._client.status != "running":
            raise ClusterError(_LOST_SCHEDULER)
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
                    self._copy = _send(self._client, self._shared)
                copy, future = self._copy, self._start(call)
        raise ClusterError(
            "Dask workers keep dying on the same block. See their logs: each needs this release "
            "of recsim, and memory for the whole matrix."
        )


class Cluster:
    """Pieces of data that stay on the workers. A piece is a future, or a plan for making one."""

    def __init__(self, client: Any) -> None:
        self.client = client
        _send(client, None)  # Waits for a worker.
        workers = client.scheduler_info()["workers"].values()
        threads = client.nthreads()
        self._addresses, self.threads = list(threads), max(1, sum(threads.values()))
        processes = client.run(lambda: (socket.gethostname(), os.getpid()), on_error="ignore")
        self._one_a_process = {process: own for own, process in processes.items()}.values()
        self.bytes_a_thread = min(
            ((own["memory_limit"] or _USUAL_MEMORY) // own["nthreads"] for own in workers),
            default=_USUAL_MEMORY,
        )

    def send(self, value: Any) -> Any:
        return _send(self.client, value)

    def plan(
        self,
        function: Callable[..., Any],
        calls: Iterable[Sequence[Any]],
        room: int = _ROOM_TO_WORK,
    ) -> list[Any]:
        """The function of each call's pieces."""
        import cloudpickle
        from dask import delayed

        pickled = cloudpickle.dumps(function)
        shared = self.send(pickled) if len(pickled) > _LARGEST_TASK else _Parcel(pickled)
        shared = delayed(shared, pure=False, traverse=False)
        return [delayed(_make, pure=False)(shared, *pieces, room=room) for pieces in calls]

    def plan_apart(
        self, function: Callable[..., Sequence[Any]], calls: Iterable[Sequence[Any]], count: int
    ) -> list[list[Any]]:
        """For a function with several results: the plans for all first ones, and so on."""
        from dask import delayed

        # Spilled, a bundle would be read and written again for each of its members.
        bundles = self.plan(function, calls, room=1)
        return [[delayed(_member, pure=False)(own, at) for own in bundles] for at in range(count)]

    def start(self, pieces: Sequence[Any]) -> list[Any]:
        from dask import delayed

        return list(self.client.compute(list(map(delayed, pieces)), optimize_graph=False))

    def make(self, functions: Sequence[Callable[[], Any]]) -> list[Any]:
        """A piece from each, on the workers that were there at first. Waits for them all."""
        where = {"workers": self._addresses, "allow_other_workers": True}
        futures = [self._submit(function, **where) for function in functions]
        with self._noticing_losses():
            for future in futures:
                if future.exception() or future.status != "finished":
                    future.result()
        return futures

    def everywhere(self, function: Callable[[], object]) -> None:
        """Once in each of their processes."""
        where = {"allow_other_workers": True}  # Or the call would wait for ever for a dead one.
        futures = [self._submit(function, workers=[own], **where) for own in self._one_a_process]
        with self._noticing_losses():
            self.client.gather(futures)

    def fetch(self, pieces: Sequence[Any]) -> Iterator[Any]:
        futures = deque(self.start(pieces))
        while futures:
            with self._noticing_losses():
                content = futures.popleft().result().content
            yield content

    def _submit(self, function: Callable[[], Any], **where: Any) -> Any:
        import cloudpickle

        return self.client.submit(_make, _Parcel(cloudpickle.dumps(function)), pure=False, **where)

    @contextmanager
    def _noticing_losses(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except MemoryError as error:
            raise ClusterError(
                f"A Dask worker needs more memory for each thread. {error}"
            ) from error
        except CancelledError, KilledWorker:
            if self.client.status != "running":
                raise ClusterError(_LOST_SCHEDULER) from None
            raise LostDataError(
                "Dask workers keep dying. See their logs: each needs this release of recsim, "
                "1 GB of memory a thread, and a disk to spill to."
            ) from None


def despite_deaths[Result](dask: Any, work: Callable[[Cluster], Result]) -> Result:
    """The work, begun again if a worker takes data with it."""
    with connected(dask) as client:
        for _ in range(_ATTEMPTS - 1):
            with suppress(LostDataError):
                return work(Cluster(client))
            log.warning("A Dask worker died. The build starts again.")
        return work(Cluster(client))


class _Parcel:
    """Hides a tuple or a dict from Dask, which would scatter its members one by one."""

    def __init__(self, content: Any, room: int = _ROOM_TO_WORK) -> None:
        self.content, self._room = content, room

    def __sizeof__(self) -> int:
        arrays: list[pickle.PickleBuffer] = []
        rest = pickle.dumps(self.content, 5, buffer_callback=arrays.append)
        return self._room * (len(rest) + sum(array.raw().nbytes for array in arrays))


def _call(function: Callable[[Any, Any], Any], block: Any, parcel: _Parcel) -> Any:
    return function(parcel.content, block)


def _send(client: Any, value: Any) -> Any:
    # To one worker; the others fetch it from there, once each, as they get their first block.
    try:
        return client.scatter(_Parcel(value), hash=False, timeout=WAIT_FOR_WORKERS_SECONDS)
    except TimeoutError as error:
        raise ClusterError(
            f"The Dask cluster has had no workers for {WAIT_FOR_WORKERS_SECONDS} s. "
            "Start some with `dask worker ADDRESS`."
        ) from error
    except OSError as error:
        raise ClusterError(f"The connection to the Dask cluster broke: {error}") from error


def _make(function: _Parcel, *pieces: _Parcel, room: int = _ROOM_TO_WORK) -> _Parcel:
    return _Parcel(pickle.loads(function.content)(*(piece.content for piece in pieces)), room)


def _member(bundle: _Parcel, at: int) -> _Parcel:
    return _Parcel(bundle.content[at])
