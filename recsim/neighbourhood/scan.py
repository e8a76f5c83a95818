"""The kernel: a block of rows against the index, down to each row's best keys."""

from typing import NamedTuple

import numpy as np

from recsim.neighbourhood.columns import Dense
from recsim.neighbourhood.formulas import COUNT, Formula, score
from recsim.neighbourhood.rows import Rows
from recsim.neighbourhood.selection import keep_best, key_of, score_of
from recsim.neighbourhood.sums import Groups, add_dense, add_sparse
from recsim.runtime.compiled import kernel, step

TILE = 512  # Candidates scored at once: their sums and scores stay in the first cache.
STRIDE = 32  # Scores that one vector test can rule out.
# A row with fewer multiply-adds than this for each rank visits only the sums that it touched.
_TOUCHED_BELOW = 0.25
_LEAST_SCORE = np.float32(1e-45)


class Index(NamedTuple):
    """What rows are compared with. Its arrays go by rank, longest row first."""

    formula: Formula
    columns: Rows
    weights: np.ndarray  # By column.
    order: np.ndarray  # uint32: the position of each rank
    x_terms: np.ndarray
    y_terms: np.ndarray


class Scratch(NamedTuple):
    """One thread's working memory. `sums` is all zeros between rows."""

    sums: np.ndarray
    ranks: np.ndarray
    counting: np.ndarray
    tile_sums: np.ndarray
    tile_terms: np.ndarray
    scores: np.ndarray
    passed: np.ndarray
    keys: np.ndarray

    @classmethod
    def for_index(cls, index: Index, k: int) -> "Scratch":
        planes, n_rows = index.formula.planes, len(index.order)
        return cls(
            sums=np.zeros((planes, n_rows)),
            ranks=np.empty(TILE, np.uint32),
            counting=np.arange(TILE, dtype=np.uint32),
            tile_sums=np.empty((planes, TILE)),
            tile_terms=np.empty(TILE),
            scores=np.empty(TILE, np.float32),
            passed=np.empty(STRIDE, np.uint32),
            keys=np.empty(2 * k + 2 * STRIDE, np.uint64),
        )


class Offers(NamedTuple):
    """Pairs that may improve the rows of the first ranks, which are finished but for these."""

    floors: np.ndarray  # By rank: the key to beat.
    floor_scores: np.ndarray
    rows: np.ndarray
    keys: np.ndarray


@kernel
def scan_rows(
    index: Index,
    dense: Dense | None,
    small: bool,
    rows: Rows,
    work: np.ndarray,
    first: int,
    reach: int,
    scratch: Scratch,
    groups: Groups,
    best: np.ndarray,
    offers: Offers,
) -> int:
    """Fill a line of `best` for each rank from `first` on. Returns the number of offers made."""
    offered = 0
    for line in range(len(best)):
        rank = first + line
        row = index.order[rank]
        indices = rows.indices[rows.indptr[row] : rows.indptr[row + 1]]
        values = rows.values[rows.indptr[row] : rows.indptr[row + 1]]
        add_sparse(indices, values, index.weights, index.columns, reach, scratch.sums)
        swept = reach if work[rank] >= _TOUCHED_BELOW * reach else len(offers.floors)
        if dense is not None:
            height = add_dense(
                indices, values, index.weights, dense, small, reach, groups, scratch.sums
            )
            swept = max(swept, height)
        offered = select(
            index,
            indices,
            rank,
            index.x_terms[rank],
            swept,
            reach,
            scratch,
            best[line],
            offers,
            offered,
        )
    return offered


@kernel
def select(
    index: Index,
    indices: np.ndarray,
    rank: int,
    term: float,
    swept: int,
    reach: int,
    scratch: Scratch,
    best: np.ndarray,
    offers: Offers,
    offered: int,
) -> int:
    """Score the row's sums, clear them, and keep the best keys, in no order.

    All ranks below `swept` are candidates; from there to `reach`, those that the row touched.
    """
    sums, k = scratch.sums, len(best)
    if rank >= 0:
        for plane in range(len(sums)):
            sums[plane, rank] = 0.0
    size, floor = 0, np.uint64(0)

    for start in range(0, swept, TILE):
        end = min(start + TILE, swept)
        score(index.formula, sums, start, term, index.y_terms[start:end], scratch.scores)
        size, floor = _admit(
            scratch, end - start, index.order[start:], scratch.counting, k, size, floor
        )
        if start < len(offers.floors):
            terms = index.x_terms[start : min(end, len(offers.floors))]
            if not index.formula.symmetric:
                score(index.formula, sums, start, index.y_terms[rank], terms, scratch.scores)
            offered = _offer(index.order, rank, scratch.scores, start, len(terms), offers, offered)
        for plane in range(len(sums)):
            cleared = sums[plane, start:end]
            for at in range(len(cleared)):
                cleared[at] = 0.0

    if swept < reach:
        columns = index.columns
        planes = len(sums)
        marker = min(COUNT, planes - 1)
        count = np.uint64(0)
        for entry in range(len(indices)):
            column = indices[entry]
            for at in range(columns.indptr[column], columns.indptr[column + 1]):
                other = columns.indices[at]
                touched = sums[marker, other] != 0.0
                for plane in range(planes):
                    scratch.tile_sums[plane, count] = sums[plane, other]
                    sums[plane, other] = 0.0
                scratch.ranks[count] = other
                count += np.uint64(touched)
                if count == TILE:
                    size, floor = _admit_touched(
                        index, term, np.int64(count), scratch, k, size, floor
                    )
                    count = np.uint64(0)
        size, floor = _admit_touched(index, term, np.int64(count), scratch, k, size, floor)

    if size > k:
        keep_best(scratch.keys, size, k)
    for at in range(min(size, k)):
        best[at] = scratch.keys[at]
    return offered


@kernel
def _admit_touched(index, term, count, scratch, k, size, floor):
    terms = scratch.tile_terms[:count]
    for at in range(count):
        terms[at] = index.y_terms[scratch.ranks[at]]
    score(index.formula, scratch.tile_sums, np.int64(0), term, terms, scratch.scores)
    return _admit(scratch, count, index.order, scratch.ranks, k, size, floor)


@kernel
def _admit(scratch, count, order, ranks, k, size, floor):
    scores, keys, passed = scratch.scores, scratch.keys, scratch.passed
    for start in range(0, count, STRIDE):
        least = max(score_of(floor), _LEAST_SCORE)
        first = np.uint64(start)
        hopeful = False
        for at in range(np.uint64(STRIDE)):
            hopeful |= scores[first + at] >= least
        if not hopeful:
            continue
        n_passed = np.uint64(0)
        for at in range(first, np.uint64(min(start + STRIDE, count))):
            passed[n_passed] = at
            n_passed += np.uint64(scores[at] >= least)
        for slot in range(n_passed):
            at = passed[slot]
            key = key_of(scores[at], order[ranks[at]])
            keys[np.uint64(size)] = key
            size += key > floor
        if size >= 2 * k + STRIDE:
            size, floor = k, keep_best(keys, size, k)
    return size, floor


@kernel
def _offer(order, rank, scores, first, count, offers, offered):
    floor_scores = offers.floor_scores[first:]
    for start in range(0, count, STRIDE):
        begin, end = np.uint64(start), np.uint64(min(start + STRIDE, count))
        hopeful = False
        for at in range(begin, end):
            hopeful |= scores[at] >= floor_scores[at]
        if not hopeful:
            continue
        for at in range(begin, end):
            if scores[at] >= floor_scores[at]:
                key = key_of(scores[at], order[rank])
                offers.rows[offered] = order[first + np.int64(at)]
                offers.keys[offered] = key
                offered += key > offers.floors[first + np.int64(at)]
    return offered
