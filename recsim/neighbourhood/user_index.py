"""The neighbours of one user, from a history that may be newer than the build."""

from operator import itemgetter
from typing import Any

import numpy as np

from recsim.arrays.csr import Csr
from recsim.arrays.top_k import best_of
from recsim.config.neighbourhood import NeighbourSettings
from recsim.neighbourhood.blockwise import block_bounds, by_column, margins_of
from recsim.neighbourhood.kernels.passes import BYTE_SCALE, longest_first, taken, transposed
from recsim.neighbourhood.kernels.scan import Index, Scratch, scan_rows
from recsim.neighbourhood.kernels.selection import Shortlists
from recsim.neighbourhood.measures import Sizes, measure_named
from recsim.neighbourhood.weighing import Weighed, entries_for, formula_for, narrowest, weigh
from recsim.runtime.shards import Shards
from recsim.runtime.workers import Workers

_ONLY_ROW = np.zeros(1, np.int64)


def index_users(
    matrix: Shards[Any], settings: NeighbourSettings, workers: Workers
) -> dict[str, Any]:
    """What a `UserIndex` stores, of a SciPy CSR array."""
    if matrix.cluster:
        weighed, order, columns = _index_in_blocks(matrix, settings)
    else:
        weighed = weigh(matrix.only(), settings, workers)
        order = longest_first(np.arange(len(weighed.y_terms)), weighed.rows.lengths())
        columns = transposed(taken(weighed.rows, order, workers), len(weighed.weights), workers)
    return {
        "settings": settings.model_dump(mode="json"),
        "users_by_item": columns,
        "item_weights": weighed.weights,
        "item_means": weighed.means,
        "user_order": order,
        "user_ranks": np.argsort(order).astype(np.int32),
        "user_terms": weighed.y_terms[order],
        "mean_length": weighed.mean_length,
    }


def _index_in_blocks(
    matrix: Shards[Any], settings: NeighbourSettings
) -> tuple[Weighed, np.ndarray, Csr]:
    """The first has no rows, and the last is streamed."""
    measure, alone = measure_named(settings.measure), Workers(1)
    wide = matrix.total(lambda own: int(narrowest(own.data, measure, alone).itemsize > 1))
    whole = margins_of(matrix, settings)._replace(may_narrow=not wide)
    weighed = matrix.map(lambda own: weigh(own, settings, alone, whole=whole))
    lengths, terms = weighed.total(lambda own: ([own.rows.lengths()], [own.y_terms]))
    order = longest_first(np.arange(whole.n_rows), np.concatenate(lengths))
    ranks = np.argsort(order).astype(np.int32)

    def ranked(block: Csr) -> Csr:
        columns = block._replace(indices=ranks[block.indices]).to_scipy(len(ranks)).sorted_indices()
        return block._replace(indices=columns.indices, values=columns.data)

    blocks = by_column(weighed.map(itemgetter(0)), block_bounds(whole.lengths, matrix))
    first: Shards[Any] = Shards(matrix.pieces[:1], [], matrix.cluster)
    none = first.map(lambda own: weigh(own[:0], settings, alone, whole=whole)).only()
    columns = blocks.map(ranked).stored_rows(np.uint64, np.uint32, none.rows.values.dtype)
    return none._replace(y_terms=np.concatenate(terms)), order, Csr(*columns)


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
