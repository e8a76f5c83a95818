"""Comparing sparse rows: a row's columns are added up, and the best of the sums kept."""

from typing import NamedTuple

import numpy as np

from recsim.arrays.csr import Csr
from recsim.neighbourhood.kernels.formulas import COUNT, XX, XY, YY, Formula, X, Y, score
from recsim.neighbourhood.kernels.passes import transposed
from recsim.neighbourhood.kernels.selection import Shortlists, admit_best
from recsim.neighbourhood.weighing import Weighed
from recsim.runtime.compiled import bare_kernel, inlined, read_only
from recsim.runtime.simd import MASK_BITS, prefetch
from recsim.runtime.workers import Workers

# A row with fewer multiply-adds than this for each rank scores only the sums that it touched.
TOUCHED_BELOW = 0.25
_TILE = 512  # Candidates scored at once: their sums stay in the first cache.
_AHEAD = np.uint64(8)
_LINES_AHEAD = 6
_ONE = np.uint64(1)


class Index(NamedTuple):
    """What rows are compared with. Longer rows have lower ranks: the hot sums share cache lines."""

    formula: Formula
    columns: Csr  # Of ranks.
    weights: np.ndarray  # By column.
    order: np.ndarray  # uint32: the position of each rank
    terms: np.ndarray  # By rank.
    # Each of these spares a column a trip to memory.
    same_values: bool = False
    same_weights: bool = False

    @classmethod
    def of(cls, weighed: Weighed, ranked: Csr, order: np.ndarray, workers: Workers) -> Index:
        """Its arrays are locked, like those of a served index, so both use one compiled kernel."""
        columns = Csr(*map(read_only, transposed(ranked, len(weighed.weights), workers)))
        arrays = weighed.weights.view(), order.view(), weighed.y_terms[order]
        weights, order, terms = map(read_only, arrays)
        same = _are_same(columns.values), _are_same(weighed.weights)
        return cls(weighed.formula, columns, weights, order, terms, *same)


def _are_same(values: np.ndarray) -> bool:
    return len(values) > 0 and bool(values[0] == values[-1] == values.min() == values.max())


class Scratch(NamedTuple):
    """One thread's working memory. `sums` is all zeros between rows."""

    sums: np.ndarray
    scores: np.ndarray
    every_rank: np.ndarray
    touched: np.ndarray
    tile_sums: np.ndarray
    tile_terms: np.ndarray
    peaks: np.ndarray

    @classmethod
    def for_index(cls, index: Index, k: int) -> Scratch:
        planes, n_rows = index.formula.planes, len(index.order)
        most_touched = int(TOUCHED_BELOW * n_rows)
        return cls(
            sums=np.zeros((planes, n_rows)),
            scores=np.empty(max(n_rows, most_touched) + MASK_BITS, np.float32),
            every_rank=np.arange(n_rows, dtype=np.uint32),
            touched=np.empty(most_touched, np.uint32),
            tile_sums=np.empty((planes, _TILE)),
            tile_terms=np.empty(_TILE),
            peaks=np.empty(64 * (k // 12 + 1), np.int32),
        )


@bare_kernel
def scan_rows(
    index: Index,
    rows: Csr,
    chosen: np.ndarray,
    own_ranks: np.ndarray,
    terms: np.ndarray,
    scratch: Scratch,
    lists: Shortlists,
) -> None:
    """Fill a shortlist for each chosen row, given its term and its own rank in the index, or -1."""
    for line in range(len(chosen)):
        start, end = rows.indptr[chosen[line]], rows.indptr[chosen[line] + 1]
        work = _add_columns(index, rows, start, end, scratch)
        if own_ranks[line] >= 0:
            for plane in range(len(scratch.sums)):
                scratch.sums[plane, own_ranks[line]] = 0.0
        sweeps = work > len(scratch.touched)
        ranks, count = (scratch.every_rank, len(index.order)) if sweeps else (scratch.touched, work)
        for first in range(0, count, _TILE):
            _score_tile(index, terms[line], first, min(first + _TILE, count), sweeps, scratch)
        admit_best(lists, line, scratch.scores, count, ranks, index.order, scratch.peaks)


@inlined
def _add_columns(index: Index, rows: Csr, start: int, end: int, scratch: Scratch) -> np.int64:
    """Returns the number of multiply-adds. Lists their ranks in `touched`, if they fit."""
    columns, sums, touched = index.columns, scratch.sums, scratch.touched
    final = np.uint64(len(rows.indices) - 1)
    work, weighed = np.uint64(0), np.uint32(0 if index.same_weights else 0xFFFF_FFFF)
    for entry in range(start, end):
        # Columns lie all over memory: ask early for where one starts, then for its entries.
        later = rows.indices[min(entry + _AHEAD + _AHEAD, final)]
        prefetch(columns.indptr, later)
        prefetch(index.weights, later & weighed)
        soon = rows.indices[min(entry + _AHEAD, final)]
        opens, closes = columns.indptr[soon], columns.indptr[soon + _ONE]
        # A fixed count, as the end of a loop would be mispredicted.
        for line in range(_LINES_AHEAD):
            prefetch(columns.indices, min(opens + np.uint64(16 * line), closes))
        if not index.same_values:
            prefetch(columns.values, opens)
            prefetch(columns.values, closes)

        column = rows.indices[entry]
        first = columns.indptr[column]
        length = columns.indptr[column + _ONE] - first
        x = np.float64(rows.values[entry])
        weighted = x * index.weights[column & weighed]
        is_listed = len(sums) == 1 and work + length <= np.uint64(len(touched))
        if is_listed and index.same_values:
            weighted *= columns.values[0]
            for at in range(length):
                rank = touched[work + at] = columns.indices[first + at]
                sums[XY, rank] += weighted
        elif is_listed:
            for at in range(length):
                rank = touched[work + at] = columns.indices[first + at]
                sums[XY, rank] += weighted * columns.values[first + at]
        elif len(sums) == 1:
            for at in range(first, first + length):
                sums[XY, columns.indices[at]] += weighted * columns.values[at]
        else:
            for at in range(length):
                rank, y = columns.indices[first + at], np.float64(columns.values[first + at])
                if work + length <= np.uint64(len(touched)):
                    touched[work + at] = rank
                sums[XY, rank] += weighted * y
                sums[COUNT, rank] += 1.0
                if len(sums) > X:
                    sums[X, rank] += x
                    sums[XX, rank] += x * x
                    sums[Y, rank] += y
                    sums[YY, rank] += y * y
        work += length
    return np.int64(work)


@inlined
def _score_tile(
    index: Index, term: float, first: int, last: int, sweeps: bool, scratch: Scratch
) -> None:
    """Score and clear the sums of a run of all ranks, or else of the touched ones."""
    if sweeps:
        sums, offset, terms = scratch.sums, first, index.terms[first:last]
    else:
        ranks = scratch.touched[first:last]
        # A rank that is listed again finds its sums cleared, and scores 0.
        for at in range(len(ranks)):
            rank = ranks[at]
            scratch.tile_terms[at] = index.terms[rank]
            scratch.tile_sums[XY, at], scratch.sums[XY, rank] = scratch.sums[XY, rank], 0.0
        for plane in range(1, len(scratch.sums)):
            for at in range(len(ranks)):
                scratch.tile_sums[plane, at] = scratch.sums[plane, ranks[at]]
                scratch.sums[plane, ranks[at]] = 0.0
        sums, offset, terms = scratch.tile_sums, 0, scratch.tile_terms[: len(ranks)]
    score(index.formula, sums, offset, term, terms, scratch.scores[first:])
    if sweeps:
        for plane in range(len(sums)):
            for at in range(np.uint64(first), np.uint64(last)):
                sums[plane, at] = 0.0
