"""Sparse matrices from texts and entries."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from recsim.arrays.csr import Csr, row_of_entries
from recsim.arrays.sorting import descending
from recsim.neighbourhood.products import largest_of_product
from recsim.runtime.compiled import step
from recsim.runtime.workers import Workers
from recsim.similarity.bags import with_values

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def numbered(texts: list[str]) -> tuple[list[str], np.ndarray]:
    """The distinct texts, sorted, and each given one's place among them."""
    distinct = sorted(dict.fromkeys(texts))
    place = dict(zip(distinct, range(len(distinct)), strict=True))
    return distinct, np.fromiter(map(place.__getitem__, texts), np.int32, len(texts))


def from_entries(
    values: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> csr_array:
    """A float32 matrix with 32-bit indices. Repeats are summed, at the precision of `values`."""
    from scipy.sparse import csr_array  # Here, as a serving process starts sooner without it.

    places = rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False)
    return csr_array((values, places), shape=shape).astype(np.float32, copy=False)


def heaviest(matrix: csr_array, count: int) -> csr_array:
    """Each row's largest `count` entries and their equals, of a positive float32 matrix."""
    rows = row_of_entries(matrix.indptr)
    key = (rows.astype(np.int64) << 32) + descending(matrix.data)
    last = np.minimum(matrix.indptr[:-1] + count, matrix.indptr[1:]) - 1
    keep = key <= np.sort(key)[last[rows]]
    return from_entries(matrix.data[keep], rows[keep], matrix.indices[keep], matrix.shape)


def row_shares(matrix: csr_array) -> csr_array:
    """Each entry over its row's sum."""
    totals = matrix.sum(axis=1, dtype=np.float64)[row_of_entries(matrix.indptr)]
    return with_values(matrix, (matrix.data / totals).astype(np.float32))


def top_of_product(left: csr_array, right: csr_array, k: int, workers: Workers) -> Csr:
    """Each row's k largest entries, largest first."""
    return largest_of_product(Csr.of(left), Csr.of(right), np.ones(right.shape[1]), k, workers)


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
