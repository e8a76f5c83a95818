"""What a source adds to the items' scores."""

from typing import NamedTuple

import numpy as np

from recsim.arrays.csr import Csr
from recsim.runtime.compiled import kernel, read_only

Scores = tuple[np.ndarray, np.ndarray]  # int32 positions, and a float32 for each

_FIRST_ROW, _ONCE = read_only(np.zeros(1, np.int32)), read_only(np.ones(1, np.float32))


class Floor(NamedTuple):
    """What the most promising items score whatever the history."""

    items: np.ndarray  # int32
    by_item: np.ndarray  # float32; 0 for all others


class Again(NamedTuple):
    """Items of the history that may be offered again: at `max(total, 0) * factor + amount`."""

    items: np.ndarray  # int32
    factors: np.ndarray  # float32
    amounts: np.ndarray  # float32, positive


NO_FLOOR = Floor(read_only(np.empty(0, np.int32)), read_only(np.empty(0, np.float32)))
NOTHING_AGAIN = Again(np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, np.float32))


class Terms(NamedTuple):
    """Item scores, as a weighted sum of some rows of a matrix. Those three are read-only."""

    matrix: Csr
    rows: np.ndarray  # int32
    weights: np.ndarray  # float32
    floor: Floor = NO_FLOOR
    again: Again = NOTHING_AGAIN

    @classmethod
    def of(cls, items: np.ndarray, scores: np.ndarray) -> Terms:
        """Scores that are already worked out."""
        indptr = read_only(np.array([0, len(items)], np.int64))
        return cls(Csr(indptr, read_only(items), read_only(scores)), _FIRST_ROW, _ONCE)

    def without_repeats(self, items: np.ndarray) -> Terms:
        """The same, except that these items are not offered again."""
        if not len(self.again.items):
            return self
        kept = ~np.isin(self.again.items, items, kind="sort")
        return self._replace(again=Again(*(column[kept] for column in self.again)))

    def parts_of(self, item: int) -> np.ndarray:
        """What each row adds to one item's score."""
        return self.weights * _column(*self.matrix, self.rows, item)


class ManyTerms(NamedTuple):
    """The terms of several users, end to end."""

    terms: Terms
    starts: np.ndarray  # int64: each user's first row, and the end of the last
    again_starts: np.ndarray | None = None


@kernel
def _column(
    indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, rows: np.ndarray, column: int
) -> np.ndarray:
    found = np.zeros(len(rows), np.float32)
    for at in range(len(rows)):
        for entry in range(indptr[rows[at]], indptr[rows[at] + 1]):
            if indices[entry] == column:
                found[at] = values[entry]
    return found
