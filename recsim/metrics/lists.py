"""How good a set of lists is, and how sure one can be of that.

Lists are an int array with a row a user, of item positions, best first and padded with -1.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from recsim.arrays.sorting import contains
from recsim.metrics.splits import HeldOut

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """A mean and its 95% confidence interval, which takes two values or more."""

    mean: float
    low: float | None
    high: float | None


def ranking_metrics(lists: np.ndarray, likes: HeldOut) -> dict[str, np.ndarray]:
    """Each user's recall, precision, NDCG, MAP, MRR and hit rate, as trec_eval defines them.

    Row r of `lists` is for `likes.users[r]`. A like of an unknown item counts as a miss.
    """
    n = lists.shape[1]
    wanted = np.diff(likes.indptr)
    rows, places = np.nonzero(_hits(lists, likes))
    ranks = places + 1
    hits_so_far = np.arange(1, len(rows) + 1) - rows.searchsorted(rows)
    discounts = 1 / np.log2(np.arange(n) + 2)

    def per_user(weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(rows, weights, len(lists)).astype(np.float64)

    found = per_user()
    return {
        "recall": found / wanted,
        "precision": found / n,
        "ndcg": per_user(discounts[places]) / discounts.cumsum()[np.minimum(wanted, n) - 1],
        "map": per_user(hits_so_far / ranks) / wanted,
        "mrr": per_user((hits_so_far == 1) / ranks),
        "hit_rate": np.minimum(found, 1),
    }


def spread(listings: np.ndarray, lists: int) -> dict[str, float]:
    """How widely lists reach. `listings` counts the lists that hold each item of the catalogue."""
    descending = np.sort(listings)[::-1]
    hundredth = descending[: -(-len(listings) // 100)]
    return {
        "coverage": int(np.count_nonzero(listings)) / len(listings),
        "concentration": int(hundredth.sum()) / max(1, int(listings.sum())),
        "commonest_item": int(descending[0]) / lists,
    }


def popularity_bias(lists: np.ndarray, popularity: np.ndarray) -> np.ndarray:
    """Each list's mean popularity, over that of the average like.

    1 means items as popular as those that users pick for themselves. `popularity` counts each
    item's likes.
    """
    popularity = popularity.astype(np.float64)
    average_like = popularity @ popularity / popularity.sum()
    listed = lists >= 0
    return popularity[lists].sum(1, where=listed) / listed.sum(1).clip(1) / average_like


def estimate(values: np.ndarray, weights: np.ndarray | None = None) -> Estimate:
    """The mean of independent values, with Student's interval.

    Rows that depend on each other, such as one user's, go in as their mean, weighted by their
    count. To compare two methods, pass their differences on the same users: a paired interval.
    """
    count = len(values)
    shares = np.full(count, 1 / count) if weights is None else weights / weights.sum()
    mean = float(np.average(values, weights=weights))
    if count < 2:
        return Estimate(mean, None, None)
    error = np.sqrt(np.square(shares * (values - mean)).sum() * count / (count - 1))
    margin = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2) * error)
    return Estimate(mean, mean - margin, mean + margin)


def _hits(lists: np.ndarray, likes: HeldOut) -> np.ndarray:
    row_codes = np.arange(len(lists), dtype=np.int64) << 32
    liked = np.sort(np.repeat(row_codes, np.diff(likes.indptr)) + likes.items)
    return contains(liked, row_codes[:, None] + lists) & (lists >= 0)
