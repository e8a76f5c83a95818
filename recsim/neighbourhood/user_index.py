"""The neighbours of one user, from a history that may be newer than the build."""

from typing import Any

import numpy as np

from recsim.arrays.csr import Csr
from recsim.arrays.top_k import best_of
from recsim.config.neighbourhood import NeighbourSettings
from recsim.neighbourhood.kernels.passes import BYTE_SCALE, longest_first, taken
from recsim.neighbourhood.kernels.scan import Index, Scratch, scan_rows
from recsim.neighbourhood.kernels.selection import Shortlists
from recsim.neighbourhood.measures import Sizes, measure_named
from recsim.neighbourhood.weighing import entries_for, formula_for, weigh
from recsim.runtime.workers import Workers

_ONLY_ROW = np.zeros(1, np.int64)


def index_users(matrix: Any, settings: NeighbourSettings, workers: Workers) -> dict[str, Any]:
    """What a `UserIndex` stores."""
    weighed = weigh(matrix, settings, workers)
    order = longest_first(np.arange(matrix.shape[0]), weighed.rows.lengths())
    index = Index.of(weighed, taken(weighed.rows, order, workers), order, workers)
    return {
        "settings": settings.model_dump(mode="json"),
        "users_by_item": index.columns,
        "item_weights": index.weights,
        "item_means": weighed.means,
        "user_order": index.order,
        "user_ranks": np.argsort(order).astype(np.int32),
        "user_terms": index.terms,
        "mean_length": weighed.mean_length,
    }


class UserIndex:
    """The users of each item, as the measure reads them."""

    def __init__(self, stored: dict[str, Any]) -> None:
        self.settings = NeighbourSettings(**stored["settings"])
        weights = stored["item_weights"]
        formula = formula_for(self.settings, len(weights), len(weights))
        users = stored["user_order"], stored["user_terms"]
        self.index = Index(formula, stored["users_by_item"], weights, *users)
        self.ranks, self.item_means = stored["user_ranks"], stored["item_means"]
        self.mean_length = stored["mean_length"]
        self._spare: list[Scratch] = []  # As many as there have been requests at once.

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
        if measure.binary or self.index.columns.values.dtype == np.float32:
            # Nothing is lost, and the kernel that was compiled for the build then serves.
            values = values.astype(self.index.columns.values.dtype)
        row = Csr(np.array([0, len(items)], np.uint64), items.astype(np.uint32), values)
        own_rank = np.array([self.ranks[skip] if skip >= 0 else -1], np.int64)
        lists = Shortlists.empty(1, k)
        try:
            scratch = self._spare.pop()
        except IndexError:
            scratch = Scratch.for_index(self.index, k)
        scan_rows(self.index, row, _ONLY_ROW, own_rank, terms, scratch, lists)
        self._spare.append(scratch)
        return best_of(lists.keys, k)[1:]
