"""The default build of 100M synthetic ratings on four Dask workers of 1 GB, beside the local one.

`python -m benchmarks.sharded [database]`. A SQLite file that is named is kept for the next run.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster

import recsim
from benchmarks.harness import in_own_process, show
from benchmarks.nightly import import_films, python
from recsim.build import archive
from recsim.store.build_cache import load_build
from recsim.store.store import storage_of

WORKERS, WORKER_MB, SCALE = 4, 1024, 5


def peak_mb() -> float:
    """Unlike getrusage's, this peak is not inherited from the process that started the worker."""
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def share_of_equal_numbers(url: str) -> float:
    """Of the two newest builds, to six digits."""
    store = recsim.Store(url)
    builds = (load_build(storage_of(store).database, build)[0] for build in store.builds()[:2])
    equal = total = 0
    for (_, one), (_, other) in zip(*(archive.arrays_in(b.sections) for b in builds), strict=True):
        if one.shape == other.shape:
            is_float = one.dtype.kind == "f"
            equal += (np.isclose(one, other, 1e-6, 1e-9, True) if is_float else one == other).sum()
        total += one.size
    return equal / total


def compare(path: Path) -> None:
    url = f"sqlite:///{path}"
    if not path.exists():
        in_own_process(import_films, url, SCALE)
    rebuild = "-m", "recsim", "rebuild", "--db", url, "--force"
    local = python(*rebuild, runs=1)
    with (
        LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            memory_limit=WORKER_MB << 20,
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
        Client(cluster) as client,
    ):
        first = set(client.nthreads())
        sharded = python(*rebuild, "--dask", cluster.scheduler_address, runs=1)
        deaths, peaks = len(first - set(client.nthreads())), client.run(peak_mb).values()
    detail = f"on Dask {sharded}; local {local}"
    show("time on Dask / local", sharded.seconds / local.seconds, detail, at_most=3)
    show("the job's process, MB", sharded.peak_mb, at_most=1024)
    show("the largest worker, MB", max(peaks), f"{deaths} died", at_most=WORKER_MB)
    equal = in_own_process(share_of_equal_numbers, url).result
    show("numbers that differ from the local build's, %", 100 - 100 * equal, at_most=0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        compare(Path(sys.argv[1]).resolve() if sys.argv[1:] else Path(folder, "large.db"))
