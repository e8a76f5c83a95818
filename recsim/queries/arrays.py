"""Grouping by several columns, and sparse rows that a build can store."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recsim.runtime.compiled import step
from recsim.similarity.bags import row_of_entries


class Groups(NamedTuple):
    """Groups in ascending order of their columns."""

    order: np.ndarray  # The rows, group after group.
    starts: np.ndarray  # Where each group begins in `order`.

    def firsts(self) -> np.ndarray:
        """The first row of each group."""
        return self.order[self.starts]

    def sizes(self) -> np.ndarray:
        return np.diff(self.starts, append=len(self.order))

    def labels(self) -> np.ndarray:
        """The group of each row."""
        labels = np.empty(len(self.order), np.int32)
        labels[self.order] = np.repeat(np.arange(len(self.starts), dtype=np.int32), self.sizes())
        return labels

    def reduce(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        return operation.reduceat(values[self.order], self.starts)


def group(*columns: np.ndarray) -> Groups:
    """As `np.lexsort` on integer columns, the first of which counts most, but far faster.

    NumPy sorts plain integers with vector instructions. So each pass sorts as many of the columns'
    bits as fit beside a row number.
    """
    size = len(columns[0])
    if not size:
        return Groups(np.zeros(0, np.int32), np.zeros(0, np.int32))
    row_bits = size.bit_length()
    digits = list(_digits(columns, 64 - row_bits))
    order = np.arange(size, dtype=np.int32)
    for digit in digits:
        key = digit[order]
        key <<= row_bits
        key |= np.arange(size, dtype=np.uint32)
        key.sort()
        order = order[key.astype(np.uint32) & (2**row_bits - 1)]
    key >>= row_bits
    starts = run_starts(key, *(digit[order] for digit in digits[:-1]))
    return Groups(order, np.flatnonzero(starts).astype(np.int32))


def _digits(columns: tuple[np.ndarray, ...], width: int) -> Iterator[np.ndarray]:
    """The columns' bits end to end, in pieces of this width, the least significant first."""
    digit, used = np.zeros(len(columns[0]), np.uint64), 0
    for column in reversed(columns):
        low = column.min()
        if not (bits := (int(column.max()) - int(low)).bit_length()):
            continue
        rest = np.subtract(column, low, dtype=np.int64).view(np.uint64)
        while used + bits > width:
            taken = width - used
            yield digit | (rest & (2**taken - 1)) << used
            rest >>= taken
            digit[:], used, bits = 0, 0, bits - taken
        rest <<= used
        digit |= rest
        used += bits
    yield digit


def run_starts(*columns: np.ndarray) -> np.ndarray:
    """Whether each row differs from the row before it."""
    starts = np.zeros(len(columns[0]), bool)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return starts


def run_origins(*columns: np.ndarray) -> np.ndarray:
    """For each row, the first row of its run of equal rows."""
    starts = run_starts(*columns)
    return np.flatnonzero(starts)[np.cumsum(starts) - 1]


def descending(values: np.ndarray) -> np.ndarray:
    """Integers for `group` that put the largest first. Positive floats sort as their bits do."""
    return -values.astype(np.float32, copy=False).view(np.int32)


def numbered(texts: list[str]) -> tuple[list[str], np.ndarray]:
    """The distinct texts, sorted, and each given one's place among them."""
    distinct = sorted(dict.fromkeys(texts))
    place = dict(zip(distinct, range(len(distinct)), strict=True))
    return distinct, np.fromiter(map(place.__getitem__, texts), np.int32, len(texts))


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
        return csr_array(
            (self.values, self.indices, self.indptr.astype(np.int32)), shape, copy=True
        )


def from_entries(
    values: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> csr_array:
    """A float32 matrix with 32-bit indices. Repeats are summed, at the precision of `values`."""
    places = rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False)
    return csr_array((values, places), shape=shape).astype(np.float32, copy=False)


def heaviest(matrix: csr_array, count: int) -> csr_array:
    """Each row's largest `count` entries and their equals, of a positive float32 matrix."""
    rows = row_of_entries(matrix.indptr)
    key = (rows.astype(np.int64) << 32) + descending(matrix.data)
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
