"""What a rating would be without neighbours: the item's quality, seen through the user's habits.

    baseline(u, i) = mean + bias_i + generosity_u + agreement_u * bias_i + mainstream_u * fame_i

`fame` is the logarithm of an item's number of ratings. A user's three habits are a ridge
regression on their own ratings, solved on each request, so nothing is stored for a user.
"""

from typing import NamedTuple

import numpy as np

from recsim.data.ratings import Ratings
from recsim.runtime.compiled import kernel, step

# Ridge penalties, in ratings' worth. All sit on broad optima for films and books.
_ITEM_PENALTY = 4.0
_GENEROSITY_PENALTY = 2.5
_AGREEMENT_PENALTY = 20.0
_MAINSTREAM_PENALTY = 60.0
_ROUNDS = 3


class Baselines(NamedTuple):
    """Biases and residuals are in standard units, so the penalties suit any scale."""

    low: float
    high: float
    mean: float
    spread: float
    traits: np.ndarray  # float32 (bias, fame) an item. The last row, -1, is for unknown items.

    def fit_users(
        self, indptr: np.ndarray, items: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each user's three habits, and what the baseline leaves of each rating."""
        habits = np.empty((len(indptr) - 1, 3))
        residuals = self._standard(values)
        _fit_users(indptr, items, self.traits, residuals, habits)
        return habits, residuals

    def estimates(self, habits: np.ndarray, items: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """One user's baselines, moved by `shifts`, on the rating scale."""
        generosity, agreement, mainstream = habits
        standard = self.traits[items] @ np.array([1 + agreement, mainstream]) + generosity + shifts
        return np.minimum(np.maximum(self.mean + self.spread * standard, self.low), self.high)

    def _standard(self, values: np.ndarray) -> np.ndarray:
        standard = np.maximum(values, self.low, dtype=np.float32)
        np.minimum(standard, self.high, out=standard)
        # Dividing first keeps the largest values that float32 holds from overflowing.
        standard /= self.spread
        standard -= self.mean / self.spread
        return standard


def fit_baselines(rated: Ratings, low: float, high: float) -> tuple[Baselines, np.ndarray]:
    """The baselines and each rating's residual. A stray value counts as the end of the scale."""
    size = len(rated.items) + 1
    counts, mean, variance = _summarise(rated.indices, rated.values, low, high, size)
    fame = np.log1p(counts)
    traits = np.zeros((size, 2), np.float32)
    traits[:, 1] = fame - np.average(fame, weights=counts)
    baselines = Baselines(low, high, mean, float(np.float32(variance**0.5)) or 1.0, traits)

    residuals = baselines._standard(rated.values)
    for _ in range(_ROUNDS):
        unexplained = _sum_by_item(rated.indices, residuals, size) + counts * traits[:, 0]
        traits[:, 0] = unexplained / (counts + _ITEM_PENALTY)
        del residuals
        _, residuals = baselines.fit_users(rated.indptr, rated.indices, rated.values)
    return baselines, residuals


# np.bincount would do for the next two, but it copies both of its inputs at twice their width.
@kernel
def _summarise(
    items: np.ndarray, values: np.ndarray, low: float, high: float, size: int
) -> tuple[np.ndarray, float, float]:
    counts = np.zeros(size)
    total = squares = 0.0
    for at in range(len(items)):
        counts[items[at]] += 1
        above_low = min(max(values[at], low), high) - low
        total += above_low
        squares += above_low * above_low
    mean = total / len(items)
    return counts, low + mean, max(squares / len(items) - mean * mean, 0.0)


@kernel
def _sum_by_item(items: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    sums = np.zeros(size)
    for at in range(len(items)):
        sums[items[at]] += values[at]
    return sums


@kernel
def _fit_users(
    indptr: np.ndarray,
    items: np.ndarray,
    traits: np.ndarray,
    values: np.ndarray,
    habits: np.ndarray,
) -> None:
    """Fill in `habits`, and turn `values` into residuals."""
    for user in range(len(habits)):
        start, end = indptr[user], indptr[user + 1]
        generosity, agreement, mainstream = _regress(items[start:end], values[start:end], traits)
        habits[user, 0], habits[user, 1], habits[user, 2] = generosity, agreement, mainstream
        for at in range(start, end):
            bias, fame = traits[items[at], 0], traits[items[at], 1]
            values[at] -= generosity + (1 + agreement) * bias + mainstream * fame


@step
def _regress(
    items: np.ndarray, values: np.ndarray, traits: np.ndarray
) -> tuple[float, float, float]:
    """Ridge regression of y = value - bias on 1, b = bias and f = fame."""
    b = f = y = bb = bf = ff = by = fy = 0.0
    for at in range(len(items)):
        bias, fame = np.float64(traits[items[at], 0]), np.float64(traits[items[at], 1])
        rest = values[at] - bias
        b, f, y = b + bias, f + fame, y + rest
        bb, bf, ff = bb + bias * bias, bf + bias * fame, ff + fame * fame
        by, fy = by + bias * rest, fy + fame * rest
    # Eliminate the intercept, then solve the remaining two equations by Cramer's rule.
    n = len(items) + _GENEROSITY_PENALTY
    bb, ff = bb - b * b / n + _AGREEMENT_PENALTY, ff - f * f / n + _MAINSTREAM_PENALTY
    bf, by, fy = bf - b * f / n, by - b * y / n, fy - f * y / n
    determinant = bb * ff - bf * bf
    agreement, mainstream = (by * ff - fy * bf) / determinant, (fy * bb - by * bf) / determinant
    return (y - agreement * b - mainstream * f) / n, agreement, mainstream
