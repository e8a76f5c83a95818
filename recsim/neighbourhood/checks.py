"""From a caller's sparse matrix, which is never changed, to what the kernels take."""

from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array, issparse

from recsim.errors import InputError, LimitError
from recsim.neighbourhood.measures import RatingMeasure, Reads

MAX_ROWS = 500_000_000


def checked_matrix(matrix: Any) -> csr_array | csc_array:
    """Canonical, float32 and finite. Repeated entries add up, as everywhere in SciPy."""
    if not issparse(matrix) or matrix.ndim != 2:
        raise InputError(
            f"The matrix must be a two-dimensional SciPy sparse one, not {type(matrix).__name__}"
            f" of shape {getattr(matrix, 'shape', '?')}. Convert it with scipy.sparse.csr_array."
        )
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"The matrix holds {matrix.dtype} values. It needs real numbers.")
    if matrix.shape[0] > MAX_ROWS:
        raise LimitError(
            f"The matrix has {matrix.shape[0]:,} rows, past the limit of {MAX_ROWS:,}. "
            "Number the rows from 0, without gaps."
        )
    if matrix.format not in ("csr", "csc"):
        matrix = csr_array(_as_floats(matrix))
    # A new object: asking whether a matrix is canonical stores the answer on it.
    kind = csr_array if matrix.format == "csr" else csc_array
    try:
        given = kind((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
        given.check_format()  # The kernels would write wherever a wrong index points.
    except ValueError as error:
        raise InputError(f"The matrix is damaged: {error}.") from error
    if not given.has_canonical_format:
        given = _as_floats(given).copy()
        given.sum_duplicates()
    with np.errstate(over="ignore"):
        values = given.data.astype(np.float32, copy=False)
    if not np.isfinite(values).all():
        at = np.flatnonzero(~np.isfinite(values))[0]
        row, column = (places[at] for places in given.tocoo().coords)
        raise InputError(
            f"The matrix holds {given.data[at]} in row {row}, column {column}. "
            "Values must be finite and fit in a float32: remove or replace that entry."
        )
    given.data = values
    return given


def _as_floats(matrix: Any) -> Any:
    """Small integers would wrap round as repeats add up."""
    return matrix if matrix.dtype.kind in "bf" else matrix.astype(np.float64)


def entries_read(matrix: csr_array | csc_array, measure: RatingMeasure) -> csr_array | csc_array:
    """A bare matrix has no rating scale: its likes are its positive entries."""
    if measure.reads is not Reads.LIKES or not matrix.nnz or matrix.data.min() > 0:
        return matrix
    return matrix > 0


def without_empty_columns(matrix: csr_array | csc_array) -> csr_array | csc_array:
    """Hashed features make a matrix far wider than its entries, and each column costs memory."""
    if matrix.format == "csc" or matrix.shape[1] <= 2 * matrix.nnz + 1_000_000:
        return matrix
    used, indices = np.unique(matrix.indices, return_inverse=True)
    return csr_array((matrix.data, indices, matrix.indptr), shape=(matrix.shape[0], len(used)))
