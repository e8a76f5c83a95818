"""The scores of a few given items, which need no search among all the others."""

from collections.abc import Sequence

import numpy as np

from recsim.runtime.compiled import kernel
from recsim.scoring.buffer import AGAIN, POPULAR, SOURCE, ScoreBuffer, add_rows
from recsim.scoring.terms import Terms


def scores_of(
    buffer: ScoreBuffer, terms: Sequence[Terms], skip: np.ndarray, items: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What `buffer.best` would give each with no fallback, and its origin; or 0 and POPULAR."""
    totals, touched, count = buffer.totals, buffer.touched, 0
    for own in terms:
        count = add_rows(*own.matrix, own.rows, own.weights, totals, touched, count)
    return _read(totals, touched, count, terms[0].floor.by_item, *terms[0].again, skip, items)


@kernel
def _read(
    totals: np.ndarray,
    touched: np.ndarray,
    count: int,
    floor: np.ndarray,
    again: np.ndarray,
    factors: np.ndarray,
    amounts: np.ndarray,
    skip: np.ndarray,
    items: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    repeats, zero = np.empty(len(again), np.float32), np.float32(0)
    for at in range(len(again)):
        repeats[at] = max(totals[again[at]], zero) * factors[at] + amounts[at]
    for item in skip:
        totals[item] = 0
    scores, origins = np.zeros(len(items), np.float32), np.empty(len(items), np.uint8)
    for at, item in enumerate(items):
        origins[at] = SOURCE if totals[item] > 0 else POPULAR
        if totals[item] > 0:
            scores[at] = totals[item] + (floor[item] if item < len(floor) else zero)
    # The totals have been read, and now serve to look the repeats up.
    for item in items:
        totals[item] = 0
    for at in range(len(again)):
        totals[again[at]] = repeats[at]
    for at, item in enumerate(items):
        if totals[item] > 0:
            scores[at], origins[at] = totals[item], AGAIN
    for item in again:
        totals[item] = 0
    if count < 0:  # Too many were touched to note them.
        totals[:] = 0
    for at in range(count):
        totals[touched[at]] = 0
    return scores, origins
