"""The compiled core of every list: add up scores, then draw the best eligible items.

Each kernel takes `eligible` (a mask), `skip` (more positions to leave out) and n, and returns
positions and scores, best first and ties by position.
"""

from typing import Any, NamedTuple

import numpy as np

from recsim.model.recency import DISLIKE
from recsim.neighbourhood.lanes import prefetch
from recsim.runtime.compiled import kernel, step

Ranked = tuple[np.ndarray, np.ndarray]

_EVERY_ITEM = -1  # In place of a count of touched items.
_CHUNK = 64
_ROWS_AHEAD = 2
_ENTRIES_A_LINE = 16
# Noting each touched item pays while there are fewer additions than this share of the items.
_SPARSE_SHARE = 0.25


class Board(NamedTuple):
    """Scratch space for one call at a time. Kernels leave it zeroed, so none pays to clear it."""

    totals: np.ndarray  # float32
    touched: np.ndarray  # uint32, with one to spare

    @classmethod
    def for_items(cls, count: int) -> "Board":
        return cls(np.zeros(count, np.float32), np.zeros(count + 1, np.uint32))


@kernel
def rank_neighbours(
    indptr: np.ndarray,
    indices: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray,
    items: np.ndarray,
    levels: np.ndarray,
    eligible: np.ndarray,
    skip: np.ndarray,
    n: int,
    totals: np.ndarray,
    touched: np.ndarray,
) -> Ranked:
    """By the weighted sum of the liked items' rows in a graph."""
    additions = 0
    for item in items:
        additions += indptr[item + 1] - indptr[item]
    count = 0 if additions < _SPARSE_SHARE * len(eligible) else _EVERY_ITEM
    for at in range(len(items)):
        if levels[at] == DISLIKE:
            continue
        weight = weights[levels[at]]
        if at + _ROWS_AHEAD < len(items):
            _prefetch_row(indptr, indices, scores, items[at + _ROWS_AHEAD])
        # Unsigned, so that Numba adds no checks for negative indices.
        start, end = np.uint64(indptr[items[at]]), np.uint64(indptr[items[at] + 1])
        if count == _EVERY_ITEM:
            for entry in range(start, end):
                totals[np.uint32(indices[entry])] += weight * scores[entry]
        else:
            for entry in range(start, end):
                count = _add(totals, touched, count, indices[entry], weight * scores[entry])
    return _draw(totals, touched, count, eligible, skip, n)


@kernel
def rank_likes(
    indptr: np.ndarray,
    items: np.ndarray,
    levels: np.ndarray,
    users: np.ndarray,
    similarities: np.ndarray,
    eligible: np.ndarray,
    skip: np.ndarray,
    n: int,
    totals: np.ndarray,
    touched: np.ndarray,
) -> Ranked:
    """By the sum of the similarities of the users who like each item."""
    count = 0
    for at in range(len(users)):
        for entry in range(np.uint64(indptr[users[at]]), np.uint64(indptr[users[at] + 1])):
            if levels[entry] != DISLIKE:
                count = _add(totals, touched, count, items[entry], similarities[at])
    return _draw(totals, touched, count, eligible, skip, n)


@kernel
def rank_scores(
    items: np.ndarray,
    scores: np.ndarray,
    eligible: np.ndarray,
    skip: np.ndarray,
    n: int,
    totals: np.ndarray,
    touched: np.ndarray,
) -> Ranked:
    """By given scores, of which only the positive ones count."""
    count = 0
    for at in range(len(items)):
        if scores[at] > 0:
            count = _add(totals, touched, count, items[at], scores[at])
    return _draw(totals, touched, count, eligible, skip, n)


@kernel
def rank_in_order(
    items: np.ndarray,
    scores: np.ndarray,
    eligible: np.ndarray,
    skip: np.ndarray,
    n: int,
    totals: np.ndarray,
) -> Ranked:
    """The first n of a list that is already ranked."""
    n = min(n, len(items))
    best, best_scores = np.empty(n, np.int32), np.empty(n, np.float32)
    _set(totals, skip, 1)
    found = 0
    for at in range(len(items)):
        if found == n:
            break
        if eligible[items[at]] and totals[items[at]] == 0:
            best[found], best_scores[found] = items[at], scores[at]
            found += 1
    _set(totals, skip, 0)
    return best[:found], best_scores[:found]


@kernel
def contributions(
    indptr: np.ndarray, indices: np.ndarray, scores: np.ndarray, rows: np.ndarray, column: int
) -> np.ndarray:
    """Each row's score for one column of a graph, or 0."""
    found = np.zeros(len(rows), np.float32)
    for at in range(len(rows)):
        for entry in range(indptr[rows[at]], indptr[rows[at] + 1]):
            if indices[entry] == column:
                found[at] = scores[entry]
    return found


@step
def _prefetch_row(indptr: np.ndarray, indices: np.ndarray, scores: np.ndarray, row: int) -> None:
    # Rows are too short for the processor to notice a stream before they end.
    for entry in range(indptr[row], indptr[row + 1], _ENTRIES_A_LINE):
        prefetch(indices, entry)
        prefetch(scores, entry)


@step
def _add(totals: np.ndarray, touched: np.ndarray, count: int, item: int, amount: float) -> int:
    # Always written, and kept only when new: a branch here would be mispredicted half the time.
    cell = np.uint32(item)
    touched[np.uint64(count)] = cell
    before = totals[cell]
    totals[cell] = before + amount
    return count + ((before == 0) & (amount > 0))


@step
def _set(totals: np.ndarray, items: np.ndarray, value: float) -> None:
    for item in items:
        totals[np.uint32(item)] = value


@kernel
def _draw(
    totals: np.ndarray,
    touched: np.ndarray,
    count: int,
    eligible: np.ndarray,
    skip: np.ndarray,
    n: int,
) -> Ranked:
    """The best n totals, zeroing the board on the way."""
    _set(totals, skip, 0)
    # Positive floats order like their bits, which compare in vectors and pack with a position.
    bits = totals.view(np.int32)
    heap = np.zeros(max(1, min(n, len(eligible))), np.int64)
    bar = 1  # The least bits that can still enter the heap.
    if count == _EVERY_ITEM:
        for first in range(0, len(bits), _CHUNK):
            # Given a length that it can foresee, LLVM unrolls a chunk instead of using vectors.
            start, end = np.uint64(first), np.uint64(min(first + _CHUNK, len(bits)))
            if _highest(bits, start, end) >= bar:
                for cell in range(start, end):
                    if bits[cell] >= bar and eligible[cell]:
                        bar = _offer(heap, bits[cell], np.int64(cell))
        bits[:] = 0
    else:
        for cell in touched[:count]:
            if bits[cell] >= bar and eligible[cell]:
                bar = _offer(heap, bits[cell], np.int64(cell))
            bits[cell] = 0
    return _unpack(heap[:n])


@step
def _highest(bits: np.ndarray, start: np.uint64, end: np.uint64) -> np.int32:
    highest = np.int32(0)
    for cell in range(start, end):
        highest = max(highest, bits[cell])
    return highest


@step
def _offer(heap: np.ndarray, bits: Any, item: np.int64) -> int:
    """Let an item replace the heap's worst if it is better. Returns the new bar."""
    key = (np.int64(bits) << 32) | (0xFFFFFFFF - item)
    if key > heap[0]:
        _sink(heap, len(heap), key)
    return max(1, heap[0] >> 32)


@kernel
def _sink(heap: np.ndarray, size: int, key: np.int64) -> None:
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
def _unpack(heap: np.ndarray) -> Ranked:
    items, bits = np.empty(len(heap), np.int32), np.empty(len(heap), np.int32)
    found = 0
    for last in range(len(heap) - 1, -1, -1):
        items[last], bits[last] = 0xFFFFFFFF - (heap[0] & 0xFFFFFFFF), heap[0] >> 32
        found += heap[0] != 0
        _sink(heap, last, heap[last])
    return items[:found], bits[:found].view(np.float32)
