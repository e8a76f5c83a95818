"""k-medoids by eager swaps, after Schubert and Rousseeuw's FasterPAM."""

import numpy as np

_MOST_PASSES = 20


def medoids_of(distances: np.ndarray, k: int, seed: int) -> np.ndarray:
    """Up to k rows, of which no single swap lowers the sum of distances to the nearest."""
    medoids = _far_apart(distances, k, np.random.default_rng(seed))
    if len(medoids) == 1:
        return distances.sum(axis=1).argmin(keepdims=True)
    size, last_swap = len(distances), 0
    owner, first, second = _two_nearest(distances[medoids])
    for turn in range(_MOST_PASSES * size):
        if turn > last_swap + size:
            break
        # One pass over the rows prices the swap of this candidate with every medoid.
        candidate = distances[turn % size]
        with_it = np.minimum(candidate, first)
        loss = np.bincount(owner, np.minimum(candidate, second) - with_it, len(medoids))
        if with_it.sum() + loss.min() < first.sum() * (1 - 1e-12):
            medoids[loss.argmin()], last_swap = turn % size, turn
            owner, first, second = _two_nearest(distances[medoids])
    return np.sort(medoids)


def _far_apart(distances: np.ndarray, k: int, random: np.random.Generator) -> np.ndarray:
    chosen = [int(random.integers(len(distances)))]
    gaps = distances[chosen[0]]
    while len(chosen) < k and gaps.any():
        chosen.append(random.choice(len(gaps), p=gaps / gaps.sum()))
        gaps = np.minimum(gaps, distances[chosen[-1]])
    return np.array(chosen)


def _two_nearest(from_medoids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's medoid, its distance to it, and its distance to the next. Overwrites the input."""
    own = from_medoids.argmin(axis=0), np.arange(from_medoids.shape[1])
    first = from_medoids[own]
    from_medoids[own] = np.inf
    return own[0], first, from_medoids.min(axis=0)
