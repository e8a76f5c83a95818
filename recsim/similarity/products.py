"""Measures that follow from dot products, which BLAS or SciPy computes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from recsim.config.neighbourhood import NeighbourSettings
from recsim.data.graph import Graph
from recsim.neighbourhood.search import find_neighbours
from recsim.runtime.compiled import kernel
from recsim.runtime.workers import Workers
from recsim.similarity.bags import unit_rows, with_values
from recsim.similarity.measure import Comparison

# From x.y, x.x and y.y to the measure.
Formula = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
_CELLS_IN_CACHE = 50_000
_CANCELLED = 1e-4  # Below this share, x.x + y.y - 2 x.y has lost too many digits to be used.


def by_products(left: Any, right: Any, formula: Formula) -> Comparison:
    def score(left: Any, right: Any) -> np.ndarray:
        products = _products(left, right)
        left_squares, right_squares = _squares(left)[:, None], _squares(right)
        step = max(_CELLS_IN_CACHE // len(right_squares), 1)
        scores = np.empty_like(
            products, formula(products[:0], left_squares[:0], right_squares).dtype
        )
        for start in range(0, len(products), step):
            rows = slice(start, start + step)
            scores[rows] = formula(products[rows], left_squares[rows], right_squares)
        return scores

    return Comparison(left, right, score, wants_threads=sparse.issparse(left))


def by_cosine(left: Any, right: Any) -> Comparison:
    def score(left: Any, right: Any) -> np.ndarray:
        cosines = _products(left, right)
        return cosines.clip(-1, 1, out=cosines)

    def search(k: int, workers: Workers) -> Graph:
        settings = NeighbourSettings(measure="cosine", k=k)
        return find_neighbours(left.astype(np.float32), settings, workers)

    left, right = on_both(_unit, left, right)
    is_sparse = sparse.issparse(left)
    return Comparison(
        left,
        right,
        score,
        wants_threads=is_sparse,
        search=search if is_sparse else None,
        points=lambda: left,
    )


def by_euclidean(left: np.ndarray, right: np.ndarray) -> Comparison:
    def score(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        cells = _products(left, right)
        _to_distances(cells, left, right, _squares(left), _squares(right))
        return cells

    left, right = on_both(lambda rows: np.array(rows, np.float64), left, right)
    return Comparison(left, right, score, wants_threads=False, points=lambda: left)


@kernel
def _to_distances(
    products: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    left_squares: np.ndarray,
    right_squares: np.ndarray,
) -> None:
    for row in range(len(left)):
        for column in range(len(right)):
            both = left_squares[row] + right_squares[column]
            square = both - 2 * products[row, column]
            if not square > _CANCELLED * both:
                square = 0.0
                for axis in range(left.shape[1]):
                    square += (left[row, axis] - right[column, axis]) ** 2
            products[row, column] = np.sqrt(square)


def indicators(left: Any, right: Any) -> tuple[Any, Any]:
    """Ones for members: a sparse row's entries, or a dense row's values other than 0 and NaN."""

    def ones(rows: Any) -> Any:
        if sparse.issparse(rows):
            return with_values(rows, np.ones(rows.nnz))
        # Counts are exact in float32, which multiplies twice as fast.
        return (np.abs(rows) > 0).astype(np.float32 if rows.shape[1] < 2**23 else np.float64)

    return on_both(ones, left, right)


def on_both(change: Callable[[Any], Any], left: Any, right: Any) -> tuple[Any, Any]:
    changed = change(left)
    return changed, changed if right is left else change(right)


def _unit(rows: Any) -> Any:
    if sparse.issparse(rows):
        return unit_rows(rows)
    # By the largest value first, so that the squares neither overflow nor vanish.
    peaks = np.abs(rows).max(axis=1, keepdims=True)
    rows = rows / np.where(peaks, peaks, 1)
    return rows / np.maximum(np.sqrt(_squares(rows)), 1)[:, None]


def _products(left: Any, right: Any) -> np.ndarray:
    if sparse.issparse(left):
        return (left @ right.T).toarray()
    # With a copy NumPy skips its routine for x @ x.T, whose mirroring costs more than it saves.
    return left @ right.T.copy()


def _squares(rows: Any) -> np.ndarray:
    if sparse.issparse(rows):
        return with_values(rows, np.square(rows.data)).sum(axis=1)
    return np.einsum("ij,ij->i", rows, rows)
