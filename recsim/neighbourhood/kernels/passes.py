"""The passes over a matrix that prepare it for the search. Its indices are unsigned."""

from itertools import pairwise
from typing import Any

import numpy as np

from recsim.arrays.csr import Csr
from recsim.runtime.compiled import bare_kernel
from recsim.runtime.simd import prefetch
from recsim.runtime.workers import Workers

# Half stars are whole numbers once doubled. No measure changes with the scale of the values.
BYTE_SCALE = 2
_LEAST_ENTRIES_A_THREAD = 200_000
_AHEAD = np.uint64(16)


def run_passes(function: Any, blocks: list[tuple[Any, ...]], workers: Workers) -> list[Any]:
    """`function(*block)` for each block, on local threads, which may write to shared arrays."""
    if len(blocks) == 1:
        return [function(*blocks[0])]
    with workers.local.sharing(function) as pool:
        return list(pool.map(_call, blocks))


def _call(function: Any, arguments: tuple[Any, ...]) -> Any:
    return function(*arguments)


def split_evenly(lengths: np.ndarray, workers: Workers, width: int = 0) -> list[slice]:
    """Runs of rows with about as many entries each, for threads that keep `width` counters."""
    total = int(lengths.sum())
    parts = min(workers.threads, total // max(_LEAST_ENTRIES_A_THREAD, 2 * width))
    if parts <= 1:
        return [slice(0, len(lengths))]
    cuts = np.cumsum(lengths).searchsorted(np.arange(1, parts) * total // parts).tolist()
    return [slice(*run) for run in pairwise([0, *cuts, len(lengths)])]


def _runs_of(rows: Csr, workers: Workers, width: int = 0) -> list[slice]:
    if len(rows.indices) < _LEAST_ENTRIES_A_THREAD:
        return [slice(0, len(rows.indptr) - 1)]
    return split_evenly(rows.lengths(), workers, width)


def as_bytes(values: np.ndarray, offset: float, workers: Workers) -> np.ndarray | None:
    """The values times BYTE_SCALE, plus `offset`, if all are then whole numbers from 1 to 255."""
    values = np.require(values, np.float32, ["C", "W"])
    codes = np.empty(len(values), np.uint8)
    parts = max(1, min(workers.threads, len(values) // _LEAST_ENTRIES_A_THREAD))
    ends = pairwise(len(values) * part // parts for part in range(parts + 1))
    blocks = [(values[first:last], codes[first:last], np.float32(offset)) for first, last in ends]
    return codes if all(run_passes(_encode, blocks, workers)) else None


@bare_kernel
def _encode(values: np.ndarray, codes: np.ndarray, offset: np.float32) -> bool:
    fits = True
    for at in range(len(values)):
        scaled = values[at] * np.float32(BYTE_SCALE)
        code = np.int32(min(max(scaled + offset, np.float32(1)), np.float32(255)))
        codes[at] = code
        fits &= np.float32(code) - offset == scaled
    return fits


def column_lengths(rows: Csr, width: int, workers: Workers) -> np.ndarray:
    runs = _runs_of(rows, workers, width)
    return _counts_by_run(rows, runs, width, workers).sum(axis=0, dtype=np.int64)


def _counts_by_run(rows: Csr, runs: list[slice], width: int, workers: Workers) -> np.ndarray:
    counts = np.zeros((len(runs), width), np.uint32)
    blocks = [
        (rows.indices[rows.indptr[run.start] : rows.indptr[run.stop]], own)
        for run, own in zip(runs, counts, strict=True)
    ]
    run_passes(_count, blocks, workers)
    return counts


@bare_kernel
def _count(indices: np.ndarray, counts: np.ndarray) -> None:
    for index in indices:
        counts[index] += 1


def _plan_places(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From each run's entries in each column: the columns' indptr, and where each run starts."""
    indptr = np.zeros(counts.shape[1] + 1, np.uint64)
    np.cumsum(counts.sum(axis=0, dtype=np.uint64), out=indptr[1:])
    places = np.empty(counts.shape, np.uint64)
    places[0] = indptr[:-1]
    for run in range(1, len(counts)):
        np.add(places[run - 1], counts[run - 1], out=places[run])
    return indptr, places


def transposed(rows: Csr, width: int, workers: Workers) -> Csr:
    runs = _runs_of(rows, workers, width)
    indptr, places = _plan_places(_counts_by_run(rows, runs, width, workers))
    result = Csr(indptr, np.empty_like(rows.indices), np.empty_like(rows.values))
    blocks = [
        (rows, run.start, run.stop, own, result) for run, own in zip(runs, places, strict=True)
    ]
    run_passes(_transpose, blocks, workers)
    return result


@bare_kernel
def _transpose(rows: Csr, first: int, last: int, places: np.ndarray, result: Csr) -> None:
    final = np.uint64(len(rows.indices) - 1)
    for row in range(first, last):
        for at in range(rows.indptr[row], rows.indptr[row + 1]):
            prefetch(places, rows.indices[min(at + _AHEAD + _AHEAD, final)])
            soon = places[rows.indices[min(at + _AHEAD, final)]]
            prefetch(result.indices, soon)
            prefetch(result.values, soon)
            column = rows.indices[at]
            place = places[column]
            places[column] = place + np.uint64(1)
            result.indices[place] = row
            result.values[place] = rows.values[at]


def longest_first(positions: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    # Distinct keys need no stable sort, and NumPy sorts plain integers with vector instructions.
    return np.sort(-lengths[positions] << 32 | positions).astype(np.uint32)


def taken(rows: Csr, order: np.ndarray, workers: Workers) -> Csr:
    """A copy of these rows, in this order."""
    return copied_runs(rows, rows.indptr[order], rows.lengths()[order], np.uint32, workers)


def copied_runs(
    rows: Csr, starts: np.ndarray, lengths: np.ndarray, index_type: type, workers: Workers
) -> Csr:
    """Runs of entries as rows of their own. Indices keep the low bits that fit `index_type`."""
    indptr = np.zeros(len(starts) + 1, np.uint64)
    np.cumsum(lengths, out=indptr[1:].view(np.int64))
    result = Csr(indptr, np.empty(indptr[-1], index_type), np.empty(indptr[-1], rows.values.dtype))
    blocks = [(rows, starts, run.start, run.stop, result) for run in split_evenly(lengths, workers)]
    run_passes(_copy, blocks, workers)
    return result


@bare_kernel
def _copy(rows: Csr, starts: np.ndarray, first: int, last: int, result: Csr) -> None:
    for run in range(first, last):
        soon = starts[min(run + 4, last - 1)]
        prefetch(rows.indices, soon)
        prefetch(rows.values, soon)
        source, target = starts[run], result.indptr[run]
        for at in range(result.indptr[run + 1] - target):
            result.indices[target + at] = rows.indices[source + at]
            result.values[target + at] = rows.values[source + at]


def row_totals(rows: Csr, by_column: np.ndarray, workers: Workers, *, squares: bool) -> np.ndarray:
    """Each row's sum of `by_column` over its entries, times their squared values if asked."""
    totals = np.empty(len(rows.indptr) - 1)
    runs = _runs_of(rows, workers)
    blocks = [(rows, run.start, run.stop, by_column, squares, totals) for run in runs]
    run_passes(_total, blocks, workers)
    return totals


@bare_kernel
def _total(
    rows: Csr, first: int, last: int, by_column: np.ndarray, squares: bool, totals: np.ndarray
) -> None:
    for row in range(first, last):
        total = 0.0
        for at in range(rows.indptr[row], rows.indptr[row + 1]):
            value = np.float64(rows.values[at]) if squares else 1.0
            total += by_column[rows.indices[at]] * (value * value)
        totals[row] = total
