"""Keeping a row's best k.

A candidate is one uint64 key: its positive float32 score's bits, then its position's complement.
A greater key is a better neighbour, ties go to the lower position, and 0 is no neighbour.
"""

import numpy as np

from recsim.runtime.compiled import kernel, step

_HALF = np.uint64(32)
_LOW = np.uint64(0xFFFF_FFFF)


@step
def key_of(score: float, position: int) -> np.uint64:
    return np.uint64(np.float32(score).view(np.uint32)) << _HALF | _LOW - np.uint64(position)


@step
def score_of(key: np.uint64) -> np.float32:
    return np.uint32(key >> _HALF).view(np.float32)


@step
def position_of(key: np.uint64) -> np.uint64:
    return ~key & _LOW


@kernel
def keep_best(keys: np.ndarray, size: int, k: int) -> np.uint64:
    """Move the k greatest of `size` distinct keys to the front, and return the least of them.

    Quickselect. Scores come in no order that a processor could predict, so it has no branches
    on them.
    """
    low, high = np.uint64(0), np.uint64(size)
    target, one = np.uint64(k - 1), np.uint64(1)
    seed = high
    while high - low > one:
        # A pseudo-random pivot: no order of the keys is slow.
        seed = seed * np.uint64(6364136223846793005) + one
        chosen = low + ((seed >> _HALF) * (high - low) >> _HALF)
        pivot = keys[chosen]
        keys[chosen] = keys[high - one]
        split = low
        for at in range(low, high - one):
            key = keys[at]
            keys[at] = keys[split]
            keys[split] = key
            split += np.uint64(key > pivot)
        keys[high - one] = keys[split]
        keys[split] = pivot
        if split == target:
            break
        low, high = (split + one, high) if split < target else (low, split)
    return keys[target]
