"""Each row's neighbours."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Graph(NamedTuple):
    """A square CSR matrix whose rows run best first, ties by position."""

    indptr: np.ndarray  # int64
    indices: np.ndarray  # int32
    scores: np.ndarray  # float32, all positive

    def row(self, position: int) -> tuple[np.ndarray, np.ndarray]:
        span = slice(self.indptr.item(position), self.indptr.item(position + 1))
        return self.indices[span], self.scores[span]

    def to_csr(self) -> "csr_array":
        """A view that shares the scores: copy it before SciPy sorts its indices in place."""
        from scipy.sparse import csr_array

        size = len(self.indptr) - 1
        # SciPy widens the indices to match a 64-bit indptr.
        narrow = len(self.indices) <= np.iinfo(np.int32).max
        indptr = self.indptr.astype(np.int32) if narrow else self.indptr
        return csr_array((self.scores, self.indices, indptr), shape=(size, size))
