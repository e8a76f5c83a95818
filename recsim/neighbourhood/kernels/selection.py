"""Keeping a row's best k, as packed keys."""

from typing import NamedTuple

import numpy as np

from recsim.arrays.top_k import key_of, score_of
from recsim.runtime.compiled import bare_kernel, inlined, step
from recsim.runtime.simd import MASK_BITS, lowest_bit, prefetch, reaching

_ONE = np.uint64(1)
_LARGE_PRIME = 2_654_435_761
# Below the key of any positive score that a float32 holds in full.
_LOWEST_FLOOR = np.uint64(int(np.finfo(np.float32).tiny.view(np.uint32)) << 32)


class Shortlists(NamedTuple):
    """A line of keys a row. Keys are appended; a full line is cut back to its best k."""

    k: int
    keys: np.ndarray
    sizes: np.ndarray  # uint64
    floors: np.ndarray  # The key that a newcomer must beat.

    @classmethod
    def empty(cls, count: int, k: int) -> Shortlists:
        keys = np.zeros((count, k + k // 2 + 3), np.uint64)
        return cls(k, keys, np.zeros(count, np.uint64), np.full(count, _LOWEST_FLOOR))

    def take(self, lines: np.ndarray | slice) -> Shortlists:
        return Shortlists(self.k, self.keys[lines], self.sizes[lines], self.floors[lines])

    def best(self) -> np.ndarray:
        """The lines in ascending order, so each ends with its best k. This uses them up."""
        self.keys.sort()  # With vector instructions, and without the GIL.
        return self.keys


@step
def admit(lists: Shortlists, line: int, key: np.uint64) -> None:
    if key > lists.floors[line]:
        size = lists.sizes[line]
        lists.keys[line, size] = key
        lists.sizes[line] = size + _ONE
        if np.int64(size) + 1 == lists.keys.shape[1]:
            lists.sizes[line], lists.floors[line] = _thin_out(lists.keys[line], lists.k)


@bare_kernel
def _thin_out(keys: np.ndarray, k: int) -> tuple[np.uint64, np.uint64]:
    """Keep the best k keys or a few more, at the front. Returns how many, and the least of them.

    Keys are tried as the floor in a scattered order. Counting is vectorised, unlike quickselect.
    """
    low, high = np.uint64(0), ~np.uint64(0)
    at, stride = 0, _LARGE_PRIME % len(keys)
    while True:
        at += stride - (len(keys) if at + stride >= len(keys) else 0)
        tried = keys[np.uint64(at)]
        if tried - low - _ONE < high - low - _ONE:
            reached = np.int64(0)
            for other in range(len(keys)):
                reached += np.int64(keys[other]) >= np.int64(tried)
            if k <= reached <= k + k // 8:
                break
            low, high = (tried, high) if reached > k else (low, tried)
    size = np.uint64(0)
    for at in range(len(keys)):
        key, keys[at] = keys[at], 0
        keys[size] = key
        size += np.uint64(key >= tried)
    keys[size] = 0
    return size, tried


@bare_kernel
def admit_offers(lists: Shortlists, lines: np.ndarray, keys: np.ndarray) -> None:
    for at in range(len(lines)):
        soon = lines[min(at + 16, len(lines) - 1)]
        prefetch(lists.keys[soon], lists.sizes[soon])
        admit(lists, lines[at], keys[at])


@bare_kernel
def admit_best(
    lists: Shortlists,
    line: int,
    scores: np.ndarray,
    count: int,
    ranks: np.ndarray,
    order: np.ndarray,
    peaks: np.ndarray,
) -> None:
    """Admit those of the first `count` scores that may be among the best k.

    Score i belongs to position `order[ranks[i]]`. `scores` has MASK_BITS spare cells.
    """
    for at in range(MASK_BITS):
        scores[np.uint64(count + at)] = 0.0
    least = score_of(lists.floors[line])
    if count > lists.keys.shape[1]:
        least = _cut_off(scores.view(np.int32)[:count], lists.k, least, peaks)
    for start in range(0, count, MASK_BITS):
        passed = reaching(scores, start, least)
        while passed:
            at = np.uint64(start) + lowest_bit(passed)
            passed &= passed - _ONE
            admit(lists, line, key_of(scores[at], order[ranks[at]]))


@inlined
def _cut_off(bits: np.ndarray, k: int, least: np.float32, peaks: np.ndarray) -> np.float32:
    """A score that k or a few more reach, or else `least`. Every loop here is vectorised.

    It is found by bisection among the peaks of a few times k groups: a score that k peaks reach
    is safe. Positive floats are in the order of their bits.
    """
    groups = min(len(peaks), len(bits))
    for at in range(groups):
        peaks[at] = bits[at]
    for start in range(groups, len(bits), groups):
        for at in range(min(groups, len(bits) - start)):
            peaks[at] = max(peaks[at], bits[np.uint64(start + at)])
    low = high = np.float32(least).view(np.int32)
    for at in range(groups):
        high = max(high, peaks[at])
    while high - low > 4096:
        middle = np.int32(low + (high - low) // 2)
        reached = np.int32(0)
        for at in range(groups):
            reached = np.int32(reached + np.int32(peaks[at] >= middle))
        low, high = (middle, high) if reached >= k else (low, middle)
        if k <= reached <= k + k // 16:
            break
    return np.int32(low).view(np.float32)
