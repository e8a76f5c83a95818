"""The simple rankings that the blend has to beat."""

from collections.abc import Iterator

import numpy as np

from recsim.arrays.csr import Csr, row_of_entries
from recsim.config.neighbourhood import NeighbourSettings
from recsim.data.activity import EVERY_KIND, Activity
from recsim.neighbourhood.search import find_neighbours
from recsim.runtime.compiled import read_only
from recsim.scoring.many import rank_many
from recsim.scoring.terms import ManyTerms, Terms
from recsim.sources.blend.neighbourhoods import Neighbourhoods

_RECENT_SHARE = 0.05  # Of all rows.


class Rivals:
    """Built from one activity. They offer an item again wherever the blend may."""

    def __init__(self, data: Neighbourhoods, goal: int, barred: int) -> None:
        self._barred, self._size, activity = barred, data.n_items, data.activity.only()
        sold = activity.has_kind(goal)
        sales = np.bincount(activity.items[sold], minlength=self._size)
        self._orders = {"all-time bestsellers": np.argsort(-sales, kind="stable")}
        if data.ordered:
            sold &= activity.seconds >= np.quantile(activity.seconds, 1 - _RECENT_SHARE)
            recent = np.bincount(activity.items[sold], minlength=self._size)
            self._orders["recent bestsellers"] = np.lexsort((-sales, -recent))
        self._tie_breaks = (sales / (sales.max(initial=0) + 1) / 2).astype(np.float32)
        self._cosine = find_neighbours(
            data.matrix.only().T, NeighbourSettings(measure="cosine"), data.workers
        )

    def lists(
        self, histories: Activity, n: int, never: Csr | None = None
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Each rival's name and lists. `never` has more items to leave out for each history."""
        users, items = row_of_entries(histories.indptr).astype(np.int64), histories.items
        pairs, is_barred = users << 32 | items, histories.has_kind(self._barred)
        barred = pairs[is_barred]
        if never is not None:
            barred = np.append(
                barred, row_of_entries(never.indptr).astype(np.int64) << 32 | never.indices
            )
        barred.sort()
        bounds = np.arange(len(histories.indptr)) << 32
        seen = barred.searchsorted(bounds), barred.astype(np.int32)
        distinct, last, counts = np.unique(pairs[::-1], return_index=True, return_counts=True)
        starts, own = distinct.searchsorted(bounds), distinct.astype(np.int32)
        identity = Csr.identity(self._size)

        def ranked(matrix: Csr, weights: np.ndarray, order: np.ndarray) -> np.ndarray:
            terms = Terms(Csr(*map(read_only, matrix)), own, weights.astype(np.float32))
            fallback = order.astype(np.int32), np.ones(len(order), np.float32)
            return rank_many(
                ManyTerms(terms, starts), seen, fallback, np.ones(self._size, bool), n
            ).items

        for name, order in self._orders.items():
            yield name, ranked(identity, np.zeros(len(own)), order)
        order = self._orders["all-time bestsellers"]
        yield "plain cosine", ranked(self._cosine, np.ones(len(own)), order)
        if self._barred != EVERY_KIND:
            yield (
                "the user's most frequent items",
                ranked(identity, counts + self._tie_breaks[own], order),
            )
            if len(self._orders) > 1:
                place = len(pairs) - last - histories.indptr[distinct >> 32]
                yield "the user's most recent items", ranked(identity, place, order)
