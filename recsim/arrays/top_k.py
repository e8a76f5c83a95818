"""A score and its position as one uint64 key, so that comparing integers ranks candidates.

The key is the positive float32 score's bits, then the position's complement. A greater key is a
better candidate, ties go to the lower position, and 0 is no candidate.
"""

import numpy as np

from recsim.runtime.compiled import step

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


def packed(scores: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """`key_of` for whole arrays. A score that is not positive gives no candidate."""
    keys = scores.astype(np.float32, copy=False).view(np.uint32).astype(np.uint64)
    keys <<= _HALF
    keys |= ~positions.astype(np.uint32)
    keys *= scores > 0
    return keys


def best_of(lines: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best k of each line of keys, which it sorts: their counts, positions and scores."""
    lines.sort()
    best = lines[:, : -k - 1 : -1]
    keys = best[found := best != 0]
    scores = (keys >> _HALF).astype(np.uint32).view(np.float32)
    return found.sum(axis=1), (~keys).astype(np.int32), scores
