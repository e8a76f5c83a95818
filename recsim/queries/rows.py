"""Sparse rows that a build can store, and a few operations on SciPy's."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recsim.runtime.compiled import step
from recsim.similarity.bags import row_of_entries


class SparseRows(NamedTuple):
    """A CSR matrix with sorted indices."""

    indptr: np.ndarray  # int64
    indices: np.ndarray  # int32
    values: np.ndarray  # float32
    width: int

    @classmethod
    def of(cls, matrix: csr_array) -> "SparseRows":
        matrix.sort_indices()
        return cls(
            matrix.indptr.astype(np.int64),
            matrix.indices.astype(np.int32, copy=False),
            matrix.data.astype(np.float32, copy=False),
            int(matrix.shape[1]),
        )

    def row(self, position: int) -> tuple[np.ndarray, np.ndarray]:
        entries = slice(self.indptr[position], self.indptr[position + 1])
        return self.indices[entries], self.values[entries]

    def to_csr(self) -> csr_array:
        """A copy."""
        shape = (len(self.indptr) - 1, self.width)
        return from_entries(self.values, row_of_entries(self.indptr), self.indices, shape)


def from_entries(
    values: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> csr_array:
    """A float32 matrix with 32-bit indices. Repeats are summed, at the precision of `values`."""
    places = rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False)
    return csr_array((values, places), shape=shape).astype(np.float32, copy=False)


def heaviest(matrix: csr_array, count: int) -> csr_array:
    """Each row's largest `count` entries and their equals, of a positive float32 matrix."""
    rows = row_of_entries(matrix.indptr)
    # Positive floats sort as their bits do.
    key = (rows.astype(np.int64) << 32) - matrix.data.view(np.int32)
    last = np.minimum(matrix.indptr[:-1] + count, matrix.indptr[1:]) - 1
    keep = key <= np.sort(key)[last[rows]]
    return from_entries(matrix.data[keep], rows[keep], matrix.indices[keep], matrix.shape)


@step
def bisect(ascending: np.ndarray, value: int, low: int, high: int) -> int:
    """As `bisect.bisect_left`. NumPy's `searchsorted` takes Numba a second to compile."""
    while low < high:
        middle = (low + high) >> 1
        if ascending[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low
