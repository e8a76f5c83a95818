"""Samples of rows, small enough to hold all their distances."""

import numpy as np

from recsim.similarity.scorer import Scorer

OUTLIER = -1


def sample_of(size: int, most: int, seed: int) -> np.ndarray:
    """Ascending positions: all of them, or `most` at random."""
    return np.sort(np.random.default_rng(seed).permutation(size)[:most])


def distances_among(scorer: Scorer, rows: np.ndarray) -> np.ndarray:
    """Symmetric and finite, as methods and scores need them."""
    distances = scorer.part(rows).distances().astype(np.float64, copy=False)
    if not scorer.comparison.symmetric:
        distances = (distances + distances.T) / 2
    if np.isinf(distances.max()):
        finite = np.isfinite(distances)
        distances[~finite] = 2 * distances.max(where=finite, initial=1)
    return distances
