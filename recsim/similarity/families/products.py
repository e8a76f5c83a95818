"""Measures that follow from dot products, which BLAS or SciPy computes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from recsim.arrays.csr import Csr
from recsim.config.neighbourhood import NeighbourSettings
from recsim.neighbourhood.search import find_neighbours
from recsim.runtime.compiled import kernel
from recsim.runtime.workers import Workers
from recsim.similarity.bags import unit_rows, with_values
from recsim.similarity.measure import Pairing

# From x.y, x.x and y.y to the measure.
Formula = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
_CELLS_IN_CACHE = 50_000
_WIDE = 128
_CANCELLED = 1e-4  # Below this share, x.x + y.y - 2 x.y has lost too many digits to be used.


def by_products(left: Any, right: Any, formula: Formula) -> Pairing:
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

    return Pairing(left, right, score, wants_threads=False)


def by_cosine(left: Any, right: Any) -> Pairing:
    def score(left: Any, right: Any) -> np.ndarray:
        cosines = _products(left, right)
        if left is right:
            np.fill_diagonal(cosines, cosines.diagonal().round())
        for row in _maybe_parallel(left, right):
            cosines[row].clip(-1, 1, out=cosines[row])
        return cosines

    def search(k: int, workers: Workers) -> Csr:
        settings = NeighbourSettings(measure="cosine", k=k)
        return find_neighbours(left.astype(np.float32), settings, workers)

    left, right = on_both(_unit, left, right)
    return Pairing(
        left,
        right,
        score,
        wants_threads=False,
        search=search if sparse.issparse(left) else None,
        points=lambda: left,
    )


def by_euclidean(left: np.ndarray, right: np.ndarray) -> Pairing:
    def score(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        cells = _products(left, right)
        _to_distances(cells, left, right, _squares(left), _squares(right))
        return cells

    left, right = on_both(lambda rows: np.array(rows, np.float64), left, right)
    return Pairing(left, right, score, wants_threads=False, points=lambda: left)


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
    lengths = np.sqrt(_squares(rows))
    # Squares can overflow or vanish, which the slower `hypot` avoids.
    extreme = (lengths < 1e-15) | (lengths > 1e15)
    lengths[extreme] = np.hypot.reduce(rows[extreme], axis=1, initial=0)
    return rows / np.where(lengths, lengths, 1)[:, None]


def _maybe_parallel(left: Any, right: Any) -> np.ndarray:
    """The rows of left whose cosine with another row may have been rounded past 1 or -1.

    Two such rows cast equally long shadows on any axis. Clipping every cell instead would add
    a third to the time.
    """
    axis = np.sin(np.arange(1, left.shape[1] + 1))
    terms = int(np.diff(left.indptr).max()) if sparse.issparse(left) else len(axis)
    slack = 2 * (terms + 2) * np.sqrt(max(np.finfo(rows.dtype).eps for rows in (left, right)))
    own, others = np.abs(left @ axis), np.sort(np.abs(right @ axis))
    alike = others.searchsorted(own + slack) - others.searchsorted(own - slack)
    return np.flatnonzero(alike > (left is right))


def _products(left: Any, right: Any) -> np.ndarray:
    if sparse.issparse(left):
        products = np.zeros(
            (left.shape[0], right.shape[0]), np.result_type(left.dtype, right.dtype)
        )
        _add_products(_arrays(left), _arrays(right.T.tocsr()), products)
        return products
    # NumPy halves the work of x @ x.T and mirrors it, which pays only for wide rows.
    return left @ (right.T if left.shape[1] >= _WIDE else right.T.copy())


def _arrays(rows: sparse.csr_array) -> tuple[np.ndarray, ...]:
    return rows.indptr.astype(np.uint64), rows.indices.astype(np.uint64), rows.data.astype(float)


@kernel
def _add_products(
    rows: tuple[np.ndarray, ...], columns: tuple[np.ndarray, ...], products: np.ndarray
) -> None:
    """SciPy would first build the product as a sparse matrix, at several times the cost."""
    row_starts, own_columns, values = rows
    column_starts, others, other_values = columns
    for row in range(len(products)):
        for entry in range(row_starts[row], row_starts[row + 1]):
            column = np.int64(own_columns[entry])
            for at in range(column_starts[column], column_starts[column + 1]):
                products[row, others[at]] += values[entry] * other_values[at]


def _squares(rows: Any) -> np.ndarray:
    if sparse.issparse(rows):
        return with_values(rows, np.square(rows.data)).sum(axis=1)
    return np.einsum("ij,ij->i", rows, rows)
