"""Distances between points, and between distributions."""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform

from recsim.errors import InputError
from recsim.similarity.families.products import by_euclidean, on_both
from recsim.similarity.inputs import check_dense, number_rows, stacked, unstacked
from recsim.similarity.measure import Measure, Pairing

_ORIGIN = "a row of zeros is the origin"
# From here on, a matrix product beats SciPy's loop by more than its kernel takes to load.
_WIDE, _MANY_PAIRS = 32, 1_000_000


def scipy_scorer(metric: str, **options: Any) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    def score(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if left is right:
            return squareform(pdist(left, metric, **options), checks=False)
        return cdist(left, right, metric, **options)

    return score


def dense_points(x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    left, right = number_rows(x, y)
    if not sparse.issparse(left):
        return left, right
    rows = stacked(left, right)
    check_dense(rows.shape, "These sparse rows", "Use euclidean, manhattan or cosine on them.")
    return unstacked(rows.toarray(), left.shape[0])


def _sparse_or_dense(metric: str, x: Any, y: Any) -> Pairing:
    left, right = number_rows(x, y)
    score = scipy_scorer(metric)
    if sparse.issparse(left):
        from sklearn.metrics import pairwise_distances

        score = partial(pairwise_distances, metric=metric)
    elif metric == "euclidean" and left.shape[1] >= _WIDE and len(left) * len(right) >= _MANY_PAIRS:
        return by_euclidean(left, right)
    return Pairing(left, right, score, points=(lambda: left) if metric == "euclidean" else None)


def _dense_only(metric: str, x: Any, y: Any) -> Pairing:
    return Pairing(*dense_points(x, y), scipy_scorer(metric))


def _minkowski(x: Any, y: Any, *, p: float = 2, weights: Any = None) -> Pairing:
    if not p >= 1:
        raise InputError(f"p={p} gives no distance. Use 1 or more.")
    return Pairing(*dense_points(x, y), scipy_scorer("minkowski", p=p, w=weights))


def _mahalanobis(x: Any, y: Any, *, covariance: Any = None) -> Pairing:
    """Euclidean distance after whitening, which costs d a pair where the formula costs d x d."""
    left, right = dense_points(x, y)
    rows, width = stacked(left, right), left.shape[1]
    if covariance is None:
        if len(rows) <= width:
            raise InputError(
                f"{len(rows)} rows are too few to estimate the covariance of {width} columns. "
                "Give covariance=."
            )
        covariance = np.cov(rows, rowvar=False)
    covariance = np.atleast_2d(np.asarray(covariance, np.float64))
    if covariance.shape != (width, width) or not np.allclose(covariance, covariance.T):
        raise InputError(f"covariance= must be a symmetric {width} x {width} matrix.")
    # As correlations, so that a column in small units isn't taken for a flat direction.
    spreads = np.sqrt(np.abs(covariance.diagonal()))
    spreads[spreads == 0] = 1
    variances, axes = np.linalg.eigh(covariance / np.outer(spreads, spreads))
    if not variances[0] > -1e-9:
        raise InputError("covariance= must be positive semi-definite.")
    varies = variances > 1e-12
    white = ((rows - rows.mean(axis=0)) / spreads) @ (axes[:, varies] / np.sqrt(variances[varies]))
    left, right = unstacked(white, len(left))
    return Pairing(left, right, scipy_scorer("euclidean"), points=lambda: left)


def _rbf(x: Any, y: Any, *, gamma: float | None = None) -> Pairing:
    from sklearn.metrics.pairwise import rbf_kernel

    left, right = number_rows(x, y)
    score = partial(rbf_kernel, gamma=gamma)
    return Pairing(left, right, score, wants_threads=False, points=lambda: left)


def _root_shares(histograms: np.ndarray) -> np.ndarray:
    totals = histograms.sum(axis=1, keepdims=True, dtype=np.float64)
    if (bad := (histograms < 0).any(axis=1) | (totals[:, 0] == 0)).any():
        raise InputError(
            f"Row {bad.argmax()} is no distribution: it is all zeros, or has a negative value."
        )
    return np.sqrt(histograms / totals)


def _hellinger(x: Any, y: Any) -> Pairing:
    def score(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        gaps = left @ right.T
        np.subtract(1, gaps, out=gaps)
        gaps[gaps < 1e-14] = 0  # The root would magnify a rounding error.
        return np.sqrt(gaps, out=gaps)

    left, right = on_both(_root_shares, *dense_points(x, y))
    return Pairing(left, right, score, wants_threads=False, points=lambda: left)


def _bhattacharyya(x: Any, y: Any) -> Pairing:
    def score(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        overlaps = left @ right.T
        with np.errstate(divide="ignore"):
            return np.abs(np.log(overlaps, out=overlaps), out=overlaps)

    left, right = on_both(_root_shares, *dense_points(x, y))
    return Pairing(left, right, score, wants_threads=False, points=lambda: left)


def _metric(name: str, formula: str, prepare: Callable[..., Pairing]) -> Measure:
    return Measure(
        name, "points", formula, (0, inf), _ORIGIN, prepare, is_distance=True, is_metric=True
    )


MEASURES = [
    _metric("euclidean", "sqrt(sum (x - y)^2)", partial(_sparse_or_dense, "euclidean")),
    _metric("manhattan", "sum |x - y|", partial(_sparse_or_dense, "cityblock")),
    _metric("chebyshev", "max |x - y|", partial(_dense_only, "chebyshev")),
    _metric("minkowski", "(sum weights |x - y|^p)^(1/p)", _minkowski),
    _metric("canberra", "sum |x - y| / (|x| + |y|)", partial(_dense_only, "canberra")),
    _metric("mahalanobis", "sqrt((x - y) covariance^-1 (x - y))", _mahalanobis),
    Measure("rbf", "points", "exp(-gamma sum (x - y)^2)", (0, 1), _ORIGIN, _rbf),
    Measure(
        "bhattacharyya",
        "distributions",
        "-ln sum sqrt(p q), each row scaled to sum to 1",
        (0, inf),
        "an error",
        _bhattacharyya,
        is_distance=True,
    ),
    Measure(
        "hellinger",
        "distributions",
        "sqrt(1 - sum sqrt(p q)), each row scaled to sum to 1",
        (0, 1),
        "an error",
        _hellinger,
        is_distance=True,
        is_metric=True,
    ),
]
