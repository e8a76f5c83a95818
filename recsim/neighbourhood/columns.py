"""The matrix by column, laid out for adding columns up.

Rows are ranked longest first, so the hot sums share cache lines and the start of a long column is
mostly filled. That start is kept dense, for vector instructions; the rest is a sparse list.
"""

from typing import NamedTuple

import numpy as np

from recsim.neighbourhood.rows import Rows, plan_places, run_passes, split_evenly
from recsim.runtime.compiled import kernel
from recsim.runtime.workers import Workers

# How full a stretch must be to add faster dense than sparse, by the bytes of a value.
_DENSE_FROM = {1: 0.06, 4: 0.25, 8: 0.4}
_SHORTEST_DENSE = 128


class Dense(NamedTuple):
    """The dense starts of the columns. They come in a few heights, so like ones can be grouped."""

    heights: np.ndarray  # uint32, by level; level 0 has none
    levels: np.ndarray  # uint8, by column
    starts: np.ndarray  # uint64, by column
    cells: np.ndarray  # 0 where there is no entry


def plan_dense(row_lengths: np.ndarray, column_lengths: np.ndarray, dtype: np.dtype) -> Dense:
    """Empty dense starts for rows of these descending lengths."""
    n_rows = len(row_lengths)
    doublings = _SHORTEST_DENSE << np.arange(32)
    heights = np.array([0, *doublings[doublings < n_rows * 0.8], n_rows])
    # A cell is filled with a chance of about row length * column length / entries.
    mean_lengths = np.add.reduceat(row_lengths, heights[:-1]) / np.diff(heights)
    needed = _DENSE_FROM[dtype.itemsize] * row_lengths.sum() / np.maximum(mean_lengths, 1e-9)
    levels = needed.searchsorted(column_lengths, side="right")
    ends = np.cumsum(heights[levels])
    return Dense(
        heights.astype(np.uint32),
        levels.astype(np.uint8),
        (ends - heights[levels]).astype(np.uint64),
        np.zeros(ends[-1], dtype),
    )


def lay_out(
    rows: Rows, order: np.ndarray, width: int, dense: Dense | None, workers: Workers
) -> Rows:
    """Fill `dense` and return the rest of each column. Both name a row by its rank in `order`."""
    runs = split_evenly(rows.lengths()[order], workers, width)
    counts = np.zeros((len(runs), width), np.uint32)
    blocks = [
        (rows, order, run.start, run.stop, dense, own)
        for run, own in zip(runs, counts, strict=True)
    ]
    run_passes(_count_sparse, blocks, workers)
    indptr, places = plan_places(counts)
    size = int(indptr[-1])
    sparse = Rows(indptr, np.empty(size, np.uint32), np.empty(size, rows.values.dtype))
    blocks = [
        (rows, order, run.start, run.stop, dense, own, sparse)
        for run, own in zip(runs, places, strict=True)
    ]
    run_passes(_place, blocks, workers)
    return sparse


@kernel
def _count_sparse(
    rows: Rows, order: np.ndarray, first: int, last: int, dense: Dense | None, counts: np.ndarray
) -> None:
    for rank in range(first, last):
        row = order[rank]
        for at in range(rows.indptr[row], rows.indptr[row + 1]):
            column = rows.indices[at]
            counts[column] += dense is None or rank >= dense.heights[dense.levels[column]]


@kernel
def _place(
    rows: Rows,
    order: np.ndarray,
    first: int,
    last: int,
    dense: Dense | None,
    places: np.ndarray,
    sparse: Rows,
) -> None:
    for rank in range(first, last):
        row = order[rank]
        for at in range(rows.indptr[row], rows.indptr[row + 1]):
            column = rows.indices[at]
            if dense is not None and rank < dense.heights[dense.levels[column]]:
                dense.cells[dense.starts[column] + np.uint64(rank)] = rows.values[at]
            else:
                place = places[column]
                places[column] = place + np.uint64(1)
                sparse.indices[place] = rank
                sparse.values[place] = rows.values[at]
