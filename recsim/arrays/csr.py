"""The one sparse matrix type: plain arrays, which kernels take and builds store."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Csr(NamedTuple):
    """Compressed sparse rows.

    In a neighbourhood, each row holds positive scores, best first and ties by position.
    """

    indptr: np.ndarray  # int64
    indices: np.ndarray  # int32
    values: np.ndarray  # float32, unless its maker says otherwise

    @classmethod
    def of(cls, matrix: Any) -> Csr:
        """From SciPy's, with the indices of each row in order."""
        matrix.sort_indices()
        indices = matrix.indices.astype(np.int32, copy=False)
        return cls(matrix.indptr.astype(np.int64), indices, np.asarray(matrix.data, np.float32))

    @classmethod
    def empty(cls, rows: int) -> Csr:
        return cls(np.zeros(rows + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))

    @classmethod
    def identity(cls, size: int) -> Csr:
        return cls(np.arange(size + 1), np.arange(size, dtype=np.int32), np.ones(size, np.float32))

    def heads(self, count: int) -> Csr:
        """A copy of the first entries of each row."""
        indptr, kept = entries_of(self.indptr[:-1], np.minimum(self.lengths(), count))
        return Csr(indptr, self.indices[kept], self.values[kept])

    def between(self, first: int, end: int) -> Csr:
        """A copy of these rows."""
        span = slice(self.indptr.item(first), self.indptr.item(end))
        indptr = self.indptr[first : end + 1] - self.indptr[first]
        return Csr(indptr, self.indices[span].copy(), self.values[span].copy())

    def within(self, columns: np.ndarray) -> Csr:
        """A copy of the entries in the columns under a mask."""
        keep = columns[self.indices]
        return Csr(indptr_keeping(self.indptr, keep), self.indices[keep], self.values[keep])

    def without_diagonal(self) -> Csr:
        """The same entries, with those on the diagonal set to 0."""
        return self._replace(values=self.values * (self.indices != row_of_entries(self.indptr)))

    def row(self, position: int) -> tuple[np.ndarray, np.ndarray]:
        span = slice(self.indptr.item(position), self.indptr.item(position + 1))
        return self.indices[span], self.values[span]

    def lengths(self) -> np.ndarray:
        indptr = self.indptr.view(np.int64)
        return indptr[1:] - indptr[:-1]

    def sums(self) -> np.ndarray:
        """Of each row's values, in double precision."""
        sums, filled = np.zeros(len(self.indptr) - 1), self.lengths() > 0
        sums[filled] = np.add.reduceat(self.values, self.indptr[:-1][filled], dtype=np.float64)
        return sums

    def unsigned(self) -> Csr:
        """With indices that spare a kernel Numba's test for negative ones."""
        # Read-only or strided arrays would have the kernel compiled again.
        indices = np.require(self.indices, np.int32, ["C", "W"]).view(np.uint32)
        values = np.require(self.values, None, ["C", "W"])
        return Csr(self.indptr.astype(np.uint64), indices, values)

    def to_scipy(self, width: int | None = None) -> "csr_array":
        """Square by default. It shares the values: copy it before SciPy sorts it in place."""
        from scipy.sparse import csr_array

        size = len(self.indptr) - 1
        # SciPy widens the indices to match a 64-bit indptr.
        narrow = len(self.indices) <= np.iinfo(np.int32).max
        indptr = self.indptr.astype(np.int32) if narrow else self.indptr
        return csr_array(
            (self.values, self.indices, indptr), (size, size if width is None else width)
        )


def indptr_of(lengths: np.ndarray) -> np.ndarray:
    indptr = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=indptr[1:])
    return indptr


def indptr_keeping(indptr: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """Of the same rows, with only the entries under a mask."""
    return indptr - np.flatnonzero(~keep).searchsorted(indptr)


def row_of_entries(indptr: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(indptr) - 1, dtype=np.int32), np.diff(indptr))


def entries_of(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Runs of entries as rows of their own: the new indptr, and where each entry was."""
    indptr = indptr_of(lengths)
    entries = np.repeat(starts - indptr[:-1], lengths)
    entries += np.arange(len(entries))
    return indptr, entries
