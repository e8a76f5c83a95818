"""The neighbours of one user, from a history that may be newer than the build."""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from recsim.config.neighbourhood import NeighbourSettings
from recsim.neighbourhood.measures import Sizes, measure_named
from recsim.neighbourhood.rows import BYTE_SCALE
from recsim.neighbourhood.scan import Index, Offers, Scratch, select
from recsim.neighbourhood.search import index_of, longest_first
from recsim.neighbourhood.sums import add_sparse
from recsim.neighbourhood.weighing import entries_for, weigh
from recsim.runtime.compiled import kernel
from recsim.runtime.workers import Workers

_NO_OFFERS = Offers(
    np.empty(0, np.uint64), np.empty(0, np.float32), np.empty(0, np.uint32), np.empty(0, np.uint64)
)


@dataclass(frozen=True, eq=False)
class UserIndex:
    """The users of each item, as the measure reads them."""

    settings: NeighbourSettings
    index: Index
    ranks: np.ndarray  # By position.
    item_means: np.ndarray | None
    mean_length: float

    @classmethod
    def of(cls, matrix: Any, settings: NeighbourSettings) -> "UserIndex":
        workers = Workers()
        weighed = weigh(matrix, settings, workers)
        order = longest_first(weighed.rows)
        index = index_of(weighed, order, None, workers)
        return cls(
            settings, index, np.argsort(order).astype(np.int32), weighed.means, weighed.mean_length
        )

    def neighbours(
        self, items: np.ndarray, values: np.ndarray, liked: np.ndarray, skip: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Positions and scores, best first. `skip` is the user's own position, or -1."""
        measure = measure_named(self.settings.measure)
        keep, values = entries_for(measure, values, liked)
        if keep is not None:
            items, values = items[keep], values[keep]
        values = values.astype(np.float64)
        if self.item_means is not None:
            values -= self.item_means[items]
        elif self.index.columns.values.dtype == np.uint8:
            values *= 1 if measure.binary else BYTE_SCALE
        elif measure.centre and len(values):
            values -= values.mean()
        squares = self.index.weights[items] @ (values * values)
        sizes = Sizes(np.array([float(len(items))]), np.array([squares]), self.mean_length)
        term = measure.terms(sizes, self.settings)[0][0]
        k = self.settings.k
        if not hasattr(self._threads, "scratch"):
            self._threads.scratch = Scratch.for_index(self.index, k)
        best = np.zeros(k, np.uint64)
        rank = int(self.ranks[skip]) if skip >= 0 else -1
        _scan(
            self.index,
            items.astype(np.uint32),
            values,
            rank,
            term,
            self._threads.scratch,
            best,
            _NO_OFFERS,
        )
        best = np.sort(best[best > 0])[::-1]
        return (~best).astype(np.int32), (best >> 32).astype(np.uint32).view(np.float32)

    def warm_up(self) -> None:
        self.neighbours(np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, bool), -1)

    @cached_property
    def _threads(self) -> threading.local:
        return threading.local()


@kernel
def _scan(index, indices, values, rank, term, scratch, best, offers):
    reach = len(index.order)
    add_sparse(indices, values, index.weights, index.columns, reach, scratch.sums)
    select(index, indices, rank, term, np.int64(0), reach, scratch, best, offers, np.int64(0))
