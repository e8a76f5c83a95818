"""The neighbours of one user, from a history that may be newer than the build."""

import threading
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from recsim.config.neighbourhood import NeighbourSettings
from recsim.neighbourhood.measures import Sizes, measure_named
from recsim.neighbourhood.rows import BYTE_SCALE, Rows, taken
from recsim.neighbourhood.scan import Index, Scratch, scan_rows
from recsim.neighbourhood.search import longest_first
from recsim.neighbourhood.selection import Shortlists
from recsim.neighbourhood.weighing import entries_for, weigh
from recsim.runtime.workers import Workers

_ONLY_ROW = np.zeros(1, np.int64)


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
        order = longest_first(np.arange(matrix.shape[0]), weighed.rows.lengths())
        index = Index.of(weighed, taken(weighed.rows, order, workers), order, workers)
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
        terms, _ = measure.terms(sizes, self.settings)
        k = min(self.settings.k, max(len(self.ranks), 1))
        if not hasattr(self._threads, "scratch"):
            self._threads.scratch = Scratch.for_index(self.index, k)
        if measure.binary or self.index.columns.values.dtype == np.float32:
            # Nothing is lost, and the kernel that was compiled for the build then serves.
            values = values.astype(self.index.columns.values.dtype)
        row = Rows(np.array([0, len(items)], np.uint64), items.astype(np.uint32), values)
        own_rank = np.array([self.ranks[skip] if skip >= 0 else -1], np.int64)
        lists = Shortlists.empty(1, k)
        scan_rows(self.index, row, _ONLY_ROW, own_rank, terms, self._threads.scratch, lists)
        best = lists.best()[0, ::-1][:k]
        best = best[best > 0]
        return (~best).astype(np.int32), (best >> 32).astype(np.uint32).view(np.float32)

    def warm_up(self) -> None:
        self.neighbours(np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, bool), -1)

    def __getstate__(self) -> dict[str, Any]:
        """For Dask: without this process's working memory."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _threads(self) -> threading.local:
        return threading.local()
