"""The compiled core of every list: add up the sources' terms, then draw the best eligible items.

A draw takes `eligible` (a mask), `skip` (more positions to leave out) and n, and returns positions
and positive scores, best first and ties by position. The kernels take plain arrays, as Numba needs
microseconds to recognise a named tuple.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recsim.arrays.top_k import key_of, position_of, score_of
from recsim.runtime.compiled import inlined, kernel, step
from recsim.runtime.simd import MASK_BITS, lowest_bit, prefetch, reaching
from recsim.scoring.terms import Scores, Terms

# Where an entry comes from: a source's terms, popularity alone, the user's history, or a pin.
SOURCE, POPULAR, AGAIN, PINNED = range(4)
OTHER_ORIGINS = ("popular", "again", "pinned")  # As entries name them.
Drawn = tuple[np.ndarray, np.ndarray, np.ndarray]  # Positions, scores, and those origins.

_EVERY_ITEM = -1  # In place of a count of additions.
_ROWS_AHEAD = 2
_ENTRIES_A_LINE = 16
# Noting each touched item pays while there are fewer additions than this share of the items.
_SPARSE_SHARE = 0.25


class ScoreBuffer:
    """Scratch space for one call at a time. A draw leaves it zeroed, so none pays to clear it."""

    __slots__ = ("totals", "touched")

    def __init__(self, items: int) -> None:
        self.totals = np.zeros(items, np.float32)
        self.touched = np.zeros(int(_SPARSE_SHARE * items), np.uint32)

    def best(
        self, terms: Sequence[Terms], eligible: np.ndarray, skip: np.ndarray, n: int, fallback: bool
    ) -> Drawn:
        """By the sum of all the terms. The first one's floor and repeats apply to that sum."""
        totals, touched, count = self.totals, self.touched, 0
        for own in terms:
            count = add_rows(*own.matrix, own.rows, own.weights, totals, touched, count)
        floor, again = terms[0].floor, terms[0].again
        return draw_adjusted(totals, touched, count, *floor, fallback, *again, eligible, skip, n)


@kernel
def add_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    touched: np.ndarray,
    count: int,
) -> int:
    """Returns the new count of additions, whose items are in `touched`; or _EVERY_ITEM."""
    additions = count
    for row in rows:
        additions += indptr[row + 1] - indptr[row]
    if additions > len(touched):
        count = _EVERY_ITEM
    for at in range(len(rows)):
        weight = weights[at]
        if weight == 0:
            continue
        if at + _ROWS_AHEAD < len(rows):
            _prefetch_row(indptr, indices, values, rows[at + _ROWS_AHEAD])
        # Unsigned, so that Numba adds no checks for negative indices.
        start, end = np.uint64(indptr[rows[at]]), np.uint64(indptr[rows[at] + 1])
        for entry in range(start, end):
            totals[np.uint32(indices[entry])] += weight * values[entry]
        if count != _EVERY_ITEM:
            for entry in range(start, end):
                touched[np.uint64(count)] = indices[entry]
                count += 1
    return count


@step
def _prefetch_row(indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, row: int) -> None:
    # Rows are too short for the processor to notice a stream before they end.
    for entry in range(indptr[row], indptr[row + 1], _ENTRIES_A_LINE):
        prefetch(indices, entry)
        prefetch(values, entry)


@kernel
def draw_adjusted(
    totals: np.ndarray,
    touched: np.ndarray,
    count: int,
    floor_items: np.ndarray,
    floor: np.ndarray,
    fallback: bool,
    again: np.ndarray,
    factors: np.ndarray,
    amounts: np.ndarray,
    eligible: np.ndarray,
    skip: np.ndarray,
    n: int,
) -> Drawn:
    """The best n, with a `Floor` and an `Again`, whose items no `skip` leaves out.

    Without `fallback`, the floor alone brings no item in.
    """
    repeats = np.empty(len(again), np.float32)
    for at in range(len(again)):
        repeats[at] = max(totals[again[at]], np.float32(0)) * factors[at] + amounts[at]
    for item in floor_items:
        total = totals[np.uint32(item)]
        totals[np.uint32(item)] = total + floor[np.uint32(item)] * (fallback | (total > 0))
    _set(totals, skip, 0)
    for at in range(len(again)):
        totals[again[at]] = repeats[at]
    if count + len(floor_items) + len(again) > len(touched):
        count = _EVERY_ITEM
    if count != _EVERY_ITEM:
        count = _note(touched, _note(touched, count, floor_items), again)
    items, scores = _draw(totals, touched, count, eligible, n)

    origins = np.empty(len(items), np.uint8)
    _set(totals, again, 1)
    for at, item in enumerate(items):
        is_floor = item < len(floor) and scores[at] <= floor[item]
        origins[at] = AGAIN if totals[item] else POPULAR if is_floor else SOURCE
    _set(totals, again, 0)
    return items, scores, origins


@step
def _note(touched: np.ndarray, count: int, items: np.ndarray) -> int:
    for at in range(len(items)):
        touched[np.uint64(count + at)] = items[at]
    return count + len(items)


@inlined
def _draw(
    totals: np.ndarray, touched: np.ndarray, count: int, eligible: np.ndarray, n: int
) -> Scores:
    """The best n totals, zeroing the buffer on the way."""
    # Positive floats order like their bits. Negative ones are below 0.
    bits = totals.view(np.int32)
    heap = np.zeros(max(1, min(n, len(eligible))), np.uint64)
    bar = 1  # The least bits that can still enter the heap.
    if count == _EVERY_ITEM:
        whole = len(bits) - len(bits) % MASK_BITS
        for first in range(0, len(bits), MASK_BITS):
            if first < whole:
                passed = reaching(totals, first, np.int32(bar).view(np.float32))
            else:
                passed = ~np.uint64(0) >> np.uint64(MASK_BITS - len(bits) + whole)
            while passed:
                cell = np.uint64(first) + lowest_bit(passed)
                passed &= passed - np.uint64(1)
                if bits[cell] >= bar and eligible[cell]:
                    bar = _offer(heap, totals[cell], cell)
        bits[:] = 0
    else:
        for cell in touched[:count]:  # An item that is listed again finds its total cleared.
            if bits[cell] >= bar and eligible[cell]:
                bar = _offer(heap, totals[cell], cell)
            bits[cell] = 0
    return _unpack(heap[:n])


@kernel
def draw_in_order(
    items: np.ndarray,
    scores: np.ndarray,
    eligible: np.ndarray,
    skip: np.ndarray,
    listed: np.ndarray,
    n: int,
    totals: np.ndarray,
) -> Scores:
    """The first n of a list that is already ranked, leaving out what is `listed` too."""
    n = min(n, len(items))
    best, best_scores = np.empty(n, np.int32), np.empty(n, np.float32)
    if n == 0:
        return best, best_scores
    _set(totals, skip, 1)
    _set(totals, listed, 1)
    found = 0
    for at in range(len(items)):
        if found == n:
            break
        if eligible[items[at]] and totals[items[at]] == 0:
            best[found], best_scores[found] = items[at], scores[at]
            found += 1
    _set(totals, skip, 0)
    _set(totals, listed, 0)
    return best[:found], best_scores[:found]


@step
def _set(totals: np.ndarray, items: np.ndarray, value: float) -> None:
    for item in items:
        totals[np.uint32(item)] = value


@step
def _offer(heap: np.ndarray, score: float, item: Any) -> int:
    """Let an item replace the heap's worst if it is better. Returns the new bar."""
    key = key_of(score, item)
    if key > heap[0]:
        _sink(heap, len(heap), key)
    return max(1, int(np.float32(score_of(heap[0])).view(np.int32)))


@kernel
def _sink(heap: np.ndarray, size: int, key: np.uint64) -> None:
    """Replace the root of a min-heap."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size:
            child += heap[child + 1] < heap[child]
        if key <= heap[child]:
            break
        heap[at] = heap[child]
        at = child
    heap[at] = key


@step
def _unpack(heap: np.ndarray) -> Scores:
    items, scores = np.empty(len(heap), np.int32), np.empty(len(heap), np.float32)
    found = 0
    for last in range(len(heap) - 1, -1, -1):
        items[last], scores[last] = position_of(heap[0]), score_of(heap[0])
        found += heap[0] != 0
        _sink(heap, last, heap[last])
    return items[:found], scores[:found]
