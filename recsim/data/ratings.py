"""The user-item matrix."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from recsim.data.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Ratings:
    """One entry a (user, item), in CSR form: a row a user, its items in ascending position."""

    users: Vocabulary
    items: Vocabulary
    indptr: np.ndarray  # int64
    indices: np.ndarray  # int32
    values: np.ndarray  # float32; NaN for a bare event
    times: np.ndarray | None  # int64; None where no entry has one

    def __len__(self) -> int:
        return len(self.indices)

    def user_of_entries(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.users), dtype=np.int32), np.diff(self.indptr))

    def subset(self, keep: np.ndarray) -> "Ratings":
        """The entries under a boolean mask, over the same vocabularies."""
        if keep.all():
            return self
        return replace(
            self,
            indptr=self._indptr_of(keep),
            indices=self.indices[keep],
            values=self.values[keep],
            times=None if self.times is None else self.times[keep],
        )

    def matrix(self, values: np.ndarray | None = None, keep: np.ndarray | None = None) -> csr_array:
        """Users x items, holding `values` (default: ones) at the entries under `keep`."""
        indptr, indices = self.indptr, self.indices
        if keep is not None and not keep.all():
            indptr, indices = self._indptr_of(keep), indices[keep]
            values = None if values is None else values[keep]
        if values is None:
            values = np.ones(len(indices), np.float32)
        if len(indices) <= np.iinfo(np.int32).max:
            indptr = indptr.astype(np.int32)  # Or SciPy widens the indices to match.
        matrix = csr_array((values, indices, indptr), shape=(len(self.users), len(self.items)))
        matrix.has_canonical_format = True
        return matrix

    def _indptr_of(self, keep: np.ndarray) -> np.ndarray:
        dropped_before = np.flatnonzero(~keep).searchsorted(self.indptr)
        return self.indptr - dropped_before
