"""A neighbourhood by least squares, among the most popular items.

Ridge regression predicts each item of a timeline from the items before it, which fade by a fixed
factor a step. Items of one moment predict each other, so without times this is much like Steck's
EASE. Unlike a count, it gives no credit twice for items that only come together, and may be
negative.
"""

import numpy as np

from recsim.arrays.csr import Csr, indptr_of
from recsim.neighbourhood.moments import NEW_USER, Timelines
from recsim.neighbourhood.products import largest_of_product
from recsim.runtime.compiled import bare_kernel
from recsim.runtime.workers import Workers

MOST_ITEMS = 3_000  # The time grows with the cube of this.
_FADE = 0.85
_REACH = 48  # In half steps: by then, an item has faded to a fiftieth.
_RIDGE = {True: 5.0, False: 10.0}  # With an order and without, in mean diagonals.
_COLUMNS_A_BLOCK = 384  # Fixed, so that the number of threads changes no bit.


def regression_neighbours(
    timelines: Timelines, counts: np.ndarray, ordered: bool, k: int, workers: Workers
) -> Csr:
    """`counts` says how often each item occurs. BLAS must be held to one thread."""
    from scipy.linalg import lapack

    head = np.sort(np.argsort(-counts, kind="stable")[: min(MOST_ITEMS, np.count_nonzero(counts))])
    size = len(head)
    slots = np.full(len(counts), -1, np.int32)
    slots[head] = np.arange(size)
    follows, own = np.zeros((size, size), np.float32), np.zeros(size)
    moments = np.arange(1.0, _largest_moment(timelines) + 2)
    if ordered:  # The mean fading between two items of a moment, in whichever order they came.
        pairs = moments - (1 - _FADE**moments) / (1 - _FADE)
        together = _FADE / (1 - _FADE) * pairs / np.maximum(moments * (moments - 1), 1)
    else:
        together = moments**-0.25 / 2
    alone = np.ones_like(moments) if ordered else 2 * together
    fading = _FADE ** (np.arange(_REACH) / 2)
    weights = (table.astype(np.float32) for table in (together, alone, fading))
    _count(timelines, slots, *weights, np.empty(len(moments), np.int32), follows, own)

    scales = (counts[head] ** (-0.25 * ordered)).astype(np.float32)
    gram = follows + follows.T
    gram[np.diag_indices(size)] += own
    gram *= scales
    gram *= scales[:, None]
    # Repeats of an item can outweigh a fixed ridge, as the faded counts are cut short.
    ridge, failed = _RIDGE[ordered] * gram.diagonal().mean(), True
    while failed:
        gram[np.diag_indices(size)] += ridge
        factor, failed = lapack.spotrf(gram.T, lower=True, clean=False)
        ridge *= 2
    follows *= scales[:, None]

    def solve(_: None, first: int) -> None:
        block = slice(first, first + _COLUMNS_A_BLOCK)
        follows[:, block] = lapack.spotrs(factor, follows[:, block], lower=True)[0]

    with workers.local.sharing(None) as pool:
        list(pool.map(solve, range(0, size, _COLUMNS_A_BLOCK)))
    np.fill_diagonal(follows, 0)
    left = Csr(indptr_of(slots >= 0), np.arange(size, dtype=np.int32), scales)
    right = Csr(np.arange(size + 1) * size, np.tile(left.indices, size), follows.ravel())
    found = largest_of_product(left, right, scales, k, workers)
    return found._replace(indices=head.astype(np.int32)[found.indices])


def _largest_moment(timelines: Timelines) -> int:
    return int(np.diff(np.flatnonzero(timelines.distances)).max(initial=1))


@bare_kernel
def _count(
    timelines: Timelines,
    slots: np.ndarray,
    together: np.ndarray,
    alone: np.ndarray,
    fading: np.ndarray,
    members: np.ndarray,
    follows: np.ndarray,
    own: np.ndarray,
) -> None:
    """Add up how closely each item follows each other one, a moment at a time."""
    items, distances = timelines
    first = 0
    while first < len(items):
        end, count = first + 1, 0
        while distances[end] == 0:
            end += 1
        for place in range(first, end):
            members[count] = slots[items[place]]
            count += members[count] >= 0
        weight = together[end - first - 1]
        for at in range(count):
            row = follows[members[at]]
            for other in range(count):
                row[np.uint32(members[other])] += weight
            row[members[at]] -= weight
            own[members[at]] += alone[end - first - 1]
            place, distance = end, np.int64(distances[end])
            while distance < min(len(fading), NEW_USER):
                later = slots[items[np.uint64(place)]]
                if later >= 0:
                    row[np.uint32(later)] += fading[np.uint64(distance)]
                place += 1
                distance += distances[np.uint64(place)]
        first = end
