"""Timing, peak memory and the lines that every benchmark prints."""

import multiprocessing
import os
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from recsim.runtime.workers import Workers

THREADS = Workers().threads


class Run(NamedTuple):
    result: Any
    seconds: float
    peak_mb: float


def best_of(function: Callable[[], Any], runs: int = 3) -> tuple[Any, float]:
    """The function's result and its shortest time."""
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - started)
    return result, min(times)


def in_own_process(function: Callable[..., Any], *arguments: Any) -> Run:
    """One call of a module-level function in a fresh process, with that process's peak memory."""
    # A spawned child would start from this process's own peak; the fork server's is small.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_measured, function, *arguments).result()


def _measured(function: Callable[..., Any], *arguments: Any) -> Run:
    result, seconds = best_of(lambda: function(*arguments), runs=1)
    return Run(result, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def real_data(name: str) -> Path:
    """A file or folder under RECSIM_DATA."""
    if not os.environ.get("RECSIM_DATA"):
        raise SystemExit(f"Set RECSIM_DATA to the folder that holds {name}.")
    return Path(os.environ["RECSIM_DATA"], name)


def show(
    work: str,
    figure: float,
    detail: str = "",
    *,
    at_least: float | None = None,
    at_most: float | None = None,
) -> None:
    """Print one figure beside its target."""
    verdict = ""
    if at_least is not None:
        verdict = f"target >= {at_least:g}: {'met' if figure >= at_least else 'MISSED'}"
    if at_most is not None:
        verdict = f"target <= {at_most:g}: {'met' if figure <= at_most else 'MISSED'}"
    print(f"{work:<58}{figure:>9.4g}  {verdict:<26}{detail}", flush=True)
