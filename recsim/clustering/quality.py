"""How well clusters hold together and stand apart, and the k at which they do so best."""

from collections.abc import Callable
from math import nan
from typing import NamedTuple

import numpy as np

from recsim.clustering.samples import OUTLIER, distances_among, sample_of
from recsim.similarity.scorer import Scorer

K_CHOICES = (2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 15, 20)
SCORED_ROWS = 3_000
_MOST_SCORED_ROWS = 10_000


class Quality(NamedTuple):
    silhouette: float
    silhouettes: np.ndarray
    dunn: float


def quality_of(scorer: Scorer, labels: np.ndarray, seed: int) -> Quality:
    """Scores without the outliers: exact up to SCORED_ROWS, then from a sample of each cluster."""
    sizes = np.bincount(labels[labels != OUTLIER])
    if len(sizes) < 2:
        return Quality(nan, np.full(len(sizes), nan), nan)
    rows = _from_each_cluster(labels, sizes, seed)
    distances, sampled = distances_among(scorer, rows), labels[rows]
    totals = np.bincount(sampled, _silhouettes(distances, sampled), len(sizes))
    counts = np.bincount(sampled, minlength=len(sizes))
    means = np.divide(totals, counts, out=np.full(len(sizes), nan), where=counts > 0)
    overall = np.average(means[counts > 0], weights=sizes[counts > 0])
    return Quality(float(overall), means, _dunn(distances, sampled))


def silhouette_by_k(
    scorer: Scorer, split: Callable[[int], np.ndarray], choices: list[int], seed: int
) -> dict[int, float]:
    rows = sample_of(scorer.comparison.shape[0], SCORED_ROWS, seed)
    distances = distances_among(scorer, rows)
    scores = {}
    for k in choices:
        labels = split(k)[rows]
        kept = labels != OUTLIER
        among = distances if kept.all() else distances[np.ix_(kept, kept)]
        # An outlier counts as 0, or leaving rows out would raise the score.
        scores[k] = float(_silhouettes(among, labels[kept]).sum() / len(rows))
    return scores


def _from_each_cluster(labels: np.ndarray, sizes: np.ndarray, seed: int) -> np.ndarray:
    """Rows by cluster: each gives its share of the sample, and a small one more."""
    order = np.random.default_rng(seed).permutation(np.flatnonzero(labels != OUTLIER))
    order = order[np.argsort(labels[order], kind="stable")]
    quotas = np.maximum(sizes * SCORED_ROWS / sizes.sum(), max(SCORED_ROWS // len(sizes) // 2, 2))
    nth = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return order[nth < quotas[labels[order]]][:_MOST_SCORED_ROWS]


def _silhouettes(distances: np.ndarray, labels: np.ndarray) -> np.ndarray:
    from sklearn.metrics import silhouette_samples

    if not 1 < len(np.unique(labels)) < len(labels):
        return np.zeros(len(labels))
    return silhouette_samples(distances, labels, metric="precomputed")


def _dunn(distances: np.ndarray, labels: np.ndarray) -> float:
    """The least distance between two clusters over the greatest within one."""
    together = labels[:, None] == labels
    between = float(distances.min(where=~together, initial=np.inf))
    within = float(distances.max(where=together, initial=0))
    return between / within if within else np.inf if between else nan
