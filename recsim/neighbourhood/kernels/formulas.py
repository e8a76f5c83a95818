"""From sums over shared columns to scores."""

from typing import NamedTuple

import numpy as np

from recsim.runtime.compiled import bare_kernel, step

# With s for the sum of products, and t and u for the two rows' terms:
PRODUCT = 0  # s t u
UNION = 1  # s / (t + u - s)
SHARE = 2  # 2 s / (t + u)
LIKELIHOOD = 3
CORRELATION = 4

# The planes of sums. A measure keeps the first one, the first two, or all.
XY, COUNT, X, XX, Y, YY = range(6)
POWERS = ((1, 1), (0, 0), (1, 0), (2, 0), (0, 1), (0, 2))  # Of x and y, in each plane.

# Rounding leaves less than this of sums that cancel.
NOISE = 1e-12
_TINY = 1e-300  # Stands in for the divisor of two empty rows.


class Formula(NamedTuple):
    kind: int
    planes: int
    symmetric: bool
    centred: bool
    shrinkage: float
    min_support: float
    n_columns: float
    logs: np.ndarray  # From `log_tables`, for LIKELIHOOD.


def log_tables(n_columns: int, longest: int) -> np.ndarray:
    """n ln n and (N - n) ln (1 - n / N) for n up to `longest`: a look-up is quicker than a log."""
    if not longest:
        return np.zeros((2, 1))
    counts = np.arange(longest + 1.0)
    shares = np.where(counts < n_columns, counts / max(n_columns, 1), 0)
    return np.stack(
        [counts * np.log(np.maximum(counts, 1)), (n_columns - counts) * np.log1p(-shares)]
    )


@bare_kernel
def score(
    formula: Formula, sums: np.ndarray, first: int, term: float, terms: np.ndarray, out: np.ndarray
) -> None:
    """Score one row against `len(terms)` others, whose sums start at `sums[:, first]`.

    Each formula has a loop of its own, which LLVM can vectorise. Swapping the two rows' terms
    changes no bit of the result, so either row may work out a pair. An undefined score is 0.
    """
    products = sums[XY, first:]
    if formula.kind == PRODUCT:
        least = NOISE if formula.centred else 0.0
        for at in range(len(terms)):
            value = products[at] * (term * terms[at])
            out[at] = value if abs(value) > least else 0.0
    elif formula.kind == UNION:
        for at in range(len(terms)):
            out[at] = products[at] / max(term + terms[at] - products[at], _TINY)
    elif formula.kind == SHARE:
        for at in range(len(terms)):
            out[at] = 2.0 * products[at] / max(term + terms[at], _TINY)
    elif formula.kind == LIKELIHOOD:
        log_columns = np.log(formula.n_columns)
        for at in range(len(terms)):
            out[at] = _likelihood(formula, log_columns, products[at], term, terms[at])
    else:
        counts, xs, ys = sums[COUNT, first:], sums[X, first:], sums[Y, first:]
        xxs, yys = sums[XX, first:], sums[YY, first:]
        for at in range(len(terms)):
            out[at] = _correlation(counts[at], products[at], xs[at], xxs[at], ys[at], yys[at])

    if formula.shrinkage > 0 or formula.min_support > 1:
        # A measure on entries alone needs no second plane: its first is the count.
        counts = sums[min(COUNT, formula.planes - 1), first:]
        for at in range(len(terms)):
            shrunk = out[at] * counts[at] / (counts[at] + formula.shrinkage)
            out[at] = shrunk if counts[at] >= formula.min_support else 0.0


@step
def _correlation(count: float, xy: float, x: float, xx: float, y: float, yy: float) -> float:
    spread_x, spread_y = count * xx - x * x, count * yy - y * y
    value = (count * xy - x * y) / np.sqrt(spread_x * spread_y)
    varied = (spread_x > NOISE * (count * xx)) & (spread_y > NOISE * (count * yy))
    return value if varied & (abs(value) > NOISE) else 0.0


@step
def _likelihood(
    formula: Formula, log_columns: float, shared: float, n_x: float, n_y: float
) -> float:
    if shared * formula.n_columns <= n_x * n_y:
        return 0.0
    inside, outside = formula.logs[0], formula.logs[1]
    both, x, y = int(shared), int(n_x), int(n_y)
    cells = inside[both] + (inside[x - both] + inside[y - both]) + outside[x + y - both]
    margins = (inside[x] + outside[x]) + (inside[y] + outside[y])
    ratio = 2.0 * (cells - margins + shared * log_columns)
    return ratio / (1.0 + ratio)
