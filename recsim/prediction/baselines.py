"""What a rating would be without neighbours: the item's quality, seen through the user's habits.

    baseline(u, i) = mean + bias_i + generosity_u + agreement_u * bias_i + mainstream_u * fame_i

`fame` is the logarithm of an item's number of ratings. A user's three habits are a ridge
regression on their own ratings, solved on each request, so nothing is stored for a user.
"""

from functools import partial, reduce
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from recsim.data.ratings import Ratings
from recsim.runtime.compiled import kernel, step
from recsim.runtime.shards import Shards, even_bounds
from recsim.runtime.workers import Workers

# Ridge penalties, in ratings' worth, from broad optima for films and books. Those of the bias and
# of generosity come from the data: see `_penalty`.
_AGREEMENT_PENALTY = 20.0
_MAINSTREAM_PENALTY = 60.0
_ROUNDS = 3
# The usual share of the variance within an item or a user, and that guess's weight in ratings.
_USUAL_WITHIN, _USUAL_WEIGHT = 0.8, 10
# Blocks don't depend on the threads, so neither does the rounding of their sums.
_RATINGS_A_BLOCK = 1 << 20

Constants = tuple[float, float, float, float, float]  # The first five fields of Baselines.


class Baselines(NamedTuple):
    """Biases and residuals are in standard units, so the penalties suit any scale."""

    low: float
    high: float
    mean: float
    spread: float
    generosity_penalty: float
    traits: np.ndarray  # float32 (bias, fame) an item. The last row, -1, is for unknown items.

    def for_user(
        self, items: np.ndarray, values: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The targets' baselines, and the history's residuals: NaN for a bare event."""
        estimates, residuals = np.empty(len(targets)), np.empty(len(items), np.float32)
        _estimate(self[:5], self.traits, items, values, targets, estimates, residuals)
        return estimates, residuals

    def move_to_scale(self, estimates: np.ndarray) -> None:
        _move_to_scale(self.low, self.high, self.mean, self.spread, estimates)


def fit_baselines(
    rated: Shards[Ratings], low: float, high: float, workers: Workers
) -> tuple[Baselines, Shards[np.ndarray]]:
    """The baselines and each rating's residual. A stray value counts as the end of the scale."""
    counts, sums, total, squares, *by_user = rated.total(partial(_sums, low, high))
    size, (lengths, user_sums) = counts.sum(), map(np.concatenate, by_user)
    variance = max(squares / size - (total / size) ** 2, 0.0)
    mean, spread = float(sums.sum() / size), float(variance**0.5 or 1.0)
    unexplained = (sums - counts * mean) / spread
    bias_penalty = _penalty(counts, unexplained)
    generosity_penalty = _penalty(lengths, (user_sums - lengths * mean) / spread)

    traits = np.zeros((len(counts), 2), np.float32)
    traits[:, 1] = np.log1p(counts) - np.average(np.log1p(counts), weights=counts)
    baselines = Baselines(low, high, mean, spread, generosity_penalty, traits)
    for left in reversed(range(_ROUNDS)):
        traits[:, 0] = (unexplained + counts * traits[:, 0]) / (counts + bias_penalty)
        fitted = rated.map(partial(_residuals, baselines, rated.within(workers)))
        if left:
            unexplained = fitted.total(itemgetter(0))
    return baselines, fitted.map(itemgetter(1))


def _sums(low: float, high: float, rated: Ratings) -> tuple[Any, ...]:
    counts, sums = np.zeros((2, len(rated.items) + 1))
    user_sums = np.zeros(len(rated.indptr) - 1)
    both = _tally(rated.indptr, rated.indices, rated.values, low, high, counts, sums, user_sums)
    return counts, sums, *both, [np.diff(rated.indptr)], [user_sums]


def _residuals(
    baselines: Baselines, workers: Workers, rated: Ratings
) -> tuple[np.ndarray, np.ndarray]:
    """Their sums by item, and each one."""
    residuals = np.empty(len(rated), np.float32)

    def fit_block(_: None, users: tuple[int, int]) -> np.ndarray:
        left_over = np.zeros(len(baselines.traits))
        rows = rated.indptr[users[0] : users[1] + 1], rated.indices, rated.values
        _fit_users(baselines[:5], baselines.traits, *rows, residuals, left_over)
        return left_over

    blocks = pairwise(even_bounds(np.diff(rated.indptr), _RATINGS_A_BLOCK))
    with workers.local.sharing(None) as pool:
        return reduce(np.add, pool.map(fit_block, blocks)), residuals


def _penalty(counts: np.ndarray, sums: np.ndarray) -> float:
    """The variance within groups over that between them, from their sums of standard ratings.

    Where items, or users, hardly differ, their means are mostly noise, and shrink further.
    """
    squares = counts.sum() - np.sum(sums**2 / counts.clip(1))
    freedom = counts.sum() - np.count_nonzero(counts)
    within = (squares + _USUAL_WITHIN * _USUAL_WEIGHT) / (freedom + _USUAL_WEIGHT)
    within = float(np.clip(within, 0.1, 0.95))
    return within / (1 - within)


@kernel
def _tally(
    indptr: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    low: float,
    high: float,
    counts: np.ndarray,
    sums: np.ndarray,
    user_sums: np.ndarray,
) -> tuple[float, float]:
    """Count and add up the ratings, clipped to the scale. Returns two moments around `low`."""
    # np.bincount would copy both of its inputs at twice their width.
    total = squares = 0.0
    for user in range(len(user_sums)):
        for at in range(indptr[user], indptr[user + 1]):
            value = min(max(values[at], low), high)
            counts[items[at]] += 1
            sums[items[at]] += value
            user_sums[user] += value
            total, squares = total + (value - low), squares + (value - low) * (value - low)
    return total, squares


@kernel
def _fit_users(
    constants: Constants,
    traits: np.ndarray,
    indptr: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    residuals: np.ndarray,
    left_over: np.ndarray,
) -> None:
    """Fill in these users' residuals, and add them up by item."""
    for user in range(len(indptr) - 1):
        start, end = indptr[user], indptr[user + 1]
        _fit_user(constants, traits, items[start:end], values[start:end], residuals[start:end])
        for at in range(start, end):
            left_over[items[at]] += residuals[at]


@kernel
def _estimate(
    constants: Constants,
    traits: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    targets: np.ndarray,
    estimates: np.ndarray,
    residuals: np.ndarray,
) -> None:
    habits = _fit_user(constants, traits, items, values, residuals)
    for at in range(len(targets)):
        estimates[at] = _baseline(habits, traits, targets[at])


@kernel
def _move_to_scale(
    low: float, high: float, mean: float, spread: float, estimates: np.ndarray
) -> None:
    # In NumPy, this would take a third of a request's time.
    for at in range(len(estimates)):
        estimates[at] = min(max(mean + spread * estimates[at], low), high)


@step
def _fit_user(
    constants: Constants,
    traits: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    residuals: np.ndarray,
) -> tuple[float, float, float]:
    """Ridge regression of y = rating - bias on 1, b = bias and f = fame."""
    low, high, mean, spread, generosity_penalty = constants
    n, per_spread = generosity_penalty, 1 / spread
    b = f = y = bb = bf = ff = by = fy = 0.0
    for at in range(len(items)):
        if np.isnan(values[at]):
            residuals[at] = np.nan
            continue
        standard = (min(max(values[at], low), high) - mean) * per_spread
        bias, fame = np.float64(traits[items[at], 0]), np.float64(traits[items[at], 1])
        residuals[at], rest = standard, standard - bias
        n, b, f, y = n + 1, b + bias, f + fame, y + rest
        bb, bf, ff = bb + bias * bias, bf + bias * fame, ff + fame * fame
        by, fy = by + bias * rest, fy + fame * rest
    # Eliminate the intercept, then solve the remaining two equations by Cramer's rule.
    bb, ff = bb - b * b / n + _AGREEMENT_PENALTY, ff - f * f / n + _MAINSTREAM_PENALTY
    bf, by, fy = bf - b * f / n, by - b * y / n, fy - f * y / n
    determinant = bb * ff - bf * bf
    agreement, mainstream = (by * ff - fy * bf) / determinant, (fy * bb - by * bf) / determinant
    habits = (y - agreement * b - mainstream * f) / n, agreement, mainstream
    for at in range(len(items)):
        residuals[at] -= _baseline(habits, traits, items[at])
    return habits


@step
def _baseline(habits: tuple[float, float, float], traits: np.ndarray, item: int) -> float:
    generosity, agreement, mainstream = habits
    return generosity + (1 + agreement) * traits[item, 0] + mainstream * traits[item, 1]
