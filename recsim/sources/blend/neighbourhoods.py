"""The neighbourhoods that the blend weighs. To add one, add it to `_BUILDERS`."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recsim.arrays.csr import Csr, indptr_of
from recsim.config.items import ItemSettings
from recsim.config.neighbourhood import NeighbourSettings
from recsim.data.activity import POSITIVE, Activity, count_kinds, drawn
from recsim.neighbourhood.blockwise import best_in_pairs, block_bounds, by_column, neighbours_among
from recsim.neighbourhood.moments import FAR, NEW_USER, Timelines
from recsim.neighbourhood.overlap import without_overlap
from recsim.neighbourhood.products import largest_of_product, two_hops
from recsim.neighbourhood.regression import regression_neighbours
from recsim.neighbourhood.timeline_blocks import TimelineBlocks
from recsim.runtime.compiled import kernel
from recsim.runtime.shards import Shards, stacked
from recsim.runtime.workers import Workers

# Sums over users are divided by these powers of both items' counts and of the user's.
# The blend learns the rest.
_A, _B, _G, _PRIOR = 0.6, 0.35, 0.6, 10
_MOST_ENTRIES, _LEAST_K = 15_000_000, 50  # A very large catalogue gets shorter rows.
_MOST_REGRESSION_WORK = 4e8
# To look similar, a neighbour must owe less to its popularity than it may to be a good bet.
_SIMILAR_B, _SIMILAR_PRIOR, _SIMILAR_SHARE = 0.75, 20, 0.25


class Neighbourhoods:
    """Builds each from one activity, when it is first asked for."""

    def __init__(
        self,
        activity: Shards[Activity],
        lots: np.ndarray,
        n_items: int,
        ordered: bool,
        content: Csr | None,
        workers: Workers,
        goal: int = POSITIVE,
    ) -> None:
        self.activity = activity.map(lambda own: own.subset(own.has_kind(POSITIVE)))
        self.lots, self.n_items, self.ordered = lots, n_items, ordered
        self.content, self.workers = content, workers
        self.goal, self.has_other_kinds = goal, count_kinds(activity, POSITIVE & ~goal) > 0
        self.counts = self.activity.total(lambda own: np.bincount(own.items, minlength=n_items))

    def names(self) -> list[str]:
        return [name for name, builder in _BUILDERS.items() if builder.applies(self)]

    def stacked(self, names: Iterable[str]) -> Csr:
        """One below the other, each scaled so that the row of a typical event adds up to 1."""
        graphs = []
        for graph in (_BUILDERS[name].build(self) for name in names):
            masses = graph._replace(values=np.abs(graph.values)).sums()
            weights = (self.counts + 1e-3) * (masses > 0)
            scale = weights.sum() / (weights @ masses or 1)
            graphs.append(graph._replace(values=graph.values * np.float32(scale)))
        indptr = indptr_of(np.concatenate([graph.lengths() for graph in graphs]))
        return Csr(indptr, *(np.concatenate([graph[at] for graph in graphs]) for at in (1, 2)))

    def similar(self, k: int) -> Csr:
        """For `similar_items`. The evidence that a neighbour needs grows with the item's own."""
        if self.ordered:
            graph, counts, prior = self.nearby.heads(k), self.counts, _PRIOR
        else:
            counts = self.matrix.total(lambda own: np.bincount(own.indices, None, own.shape[1]))
            graph, prior = self.together.heads(k), 0
        counts = counts.astype(np.float32)
        own, other = np.repeat(counts, graph.lengths()), counts[graph.indices]
        needed = (other + _SIMILAR_PRIOR + _SIMILAR_SHARE * own) ** _SIMILAR_B
        scores = graph.values * (other + prior) ** _B / needed
        identity = Csr.identity(self.n_items)  # The product puts the rows in their new order.
        return largest_of_product(
            identity, graph._replace(values=scores), identity.values, k, self.workers
        )

    def width(self, k: int) -> int:
        return min(k, max(_MOST_ENTRIES // max(self.n_items, 1), _LEAST_K))

    @cached_property
    def matrix(self) -> Shards[csr_array]:
        return self.activity.map(partial(_matrix, self.n_items))

    @cached_property
    def timelines(self) -> TimelineBlocks:
        return TimelineBlocks(self.activity.map(_timelines), self.counts)

    @cached_property
    def together(self) -> Csr:
        settings = NeighbourSettings(measure="damped_cosine", a=_A, b=_B, g=_G, k=self.width(200))
        return neighbours_among("columns", self.matrix, settings, self.workers).gathered()

    @cached_property
    def nearby(self) -> Csr:
        return self.in_timelines(window=30, fade=0.5, backwards=0.7, g=_G)

    def in_timelines(self, **shape: Any) -> Csr:
        settings = ItemSettings(a=_A, k=self.width(100), **shape)
        terms = (self.counts + float(_PRIOR)) ** -_B
        return self.timelines.neighbours(terms, settings, self.workers)


def _matrix(n_items: int, activity: Activity) -> csr_array:
    """Users x items, 1 where there is any row. Its indices are in no order."""
    indptr, items = _distinct(activity.indptr, activity.items, n_items)
    return Csr(indptr, items, np.ones(len(items), np.uint8)).to_scipy(n_items)


def _towards_goal(data: Neighbourhoods) -> Csr:
    sides = data.activity.map(partial(_of_buyers, data.goal, data.n_items))
    bounds, k = block_bounds(data.counts, sides), data.width(100)
    touched, reached = (by_column(sides.map(itemgetter(at)), bounds) for at in range(2))
    search = partial(_goal_product, len(data.lots), k, sides.within(data.workers))
    blocks = touched.map(lambda *both: both, reached).kept()
    return best_in_pairs(blocks, search, k).gathered().without_diagonal()


def _of_buyers(goal: int, n_items: int, activity: Activity) -> tuple[Csr, Csr]:
    """What each user who reached the goal touched, with their weight, and where they reached it."""
    reached = _matrix(n_items, activity.subset(activity.has_kind(goal)))
    is_buyer = np.diff(reached.indptr) > 0
    touched = _matrix(
        n_items, activity.runs(activity.indptr[:-1], np.diff(activity.indptr) * is_buyer)
    )
    lengths = np.diff(touched.indptr)
    weights = np.repeat((lengths.clip(1) ** -_G).astype(np.float32), lengths)
    return Csr(touched.indptr, touched.indices, weights), Csr(
        reached.indptr, reached.indices, reached.data
    )


def _goal_product(
    n_users: int, k: int, workers: Workers, blocks: Sequence[tuple[Csr, Csr]], _: np.ndarray
) -> Csr:
    touched, reached = map(stacked, zip(*blocks, strict=True))
    terms = (touched.lengths().clip(1) ** -_A).astype(np.float32)
    touched = touched._replace(values=touched.values * np.repeat(terms, touched.lengths()))
    by_user = Csr.of(reached.to_scipy(n_users).T.tocsr())
    return largest_of_product(touched, by_user, reached.lengths().clip(1) ** -_B, k, workers)


def _regression(data: Neighbourhoods) -> Csr:
    """Popular items have evidence to spare, so a large set is read in part."""
    rows = data.activity
    if not data.ordered:
        rows = rows.map(lambda own: own._replace(seconds=np.zeros_like(own.seconds)))
    work = rows.total(_pairs_in_moments) + 100 * data.counts.sum() * data.ordered
    activity = drawn(rows, data.lots <= _MOST_REGRESSION_WORK / max(work, 1) * 2.0**64)
    counts = np.bincount(activity.items, minlength=data.n_items)
    if np.count_nonzero(counts) < 2:
        return Csr.empty(data.n_items)
    return regression_neighbours(_timelines(activity), counts, data.ordered, 200, data.workers)


def _pairs_in_moments(activity: Activity) -> float:
    moments = np.diff(np.flatnonzero(_timelines(activity).distances)).astype(np.float64)
    return float(moments @ moments)


def _content(data: Neighbourhoods) -> Csr:
    assert data.content is not None
    return data.content._replace(values=data.content.values**2)


class _Builder(NamedTuple):
    meaning: str
    build: Callable[[Neighbourhoods], Csr]
    applies: Callable[[Neighbourhoods], bool] = lambda data: True


_BUILDERS = {
    "next": _Builder(
        "what users choose next",
        lambda data: data.in_timelines(window=2, fade=1, backwards=0, g=1),
        lambda data: data.ordered,
    ),
    "nearby": _Builder(
        "what users choose around the same time",
        lambda data: data.nearby,
        lambda data: data.ordered,
    ),
    "together": _Builder(
        "what the same users choose", lambda data: without_overlap(data.together, 2.4, data.workers)
    ),
    "goal": _Builder(
        "where the same users reach the goal",
        _towards_goal,
        lambda data: data.has_other_kinds,
    ),
    "two hops": _Builder(
        "the neighbours of neighbours",
        lambda data: two_hops(data.together, 30, data.width(100), data.workers),
    ),
    "regression": _Builder("a regression among popular items", _regression),
    "content": _Builder("titles and attributes", _content, lambda data: data.content is not None),
}
MEANINGS = {name: builder.meaning for name, builder in _BUILDERS.items()}


def _timelines(activity: Activity) -> Timelines:
    return Timelines(activity.items.view(np.uint32), _distances(activity.indptr, activity.seconds))


@kernel
def _distances(indptr: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    distances = np.zeros(len(seconds) + 1, np.uint8)
    for user in range(len(indptr) - 1):
        before = first = indptr[user]
        for end in range(first + 1, indptr[user + 1] + 1):
            if end == indptr[user + 1] or seconds[end] != seconds[first]:
                distances[first] = min(end - before, FAR) if first > before else NEW_USER
                before, first = first, end
    distances[-1] = NEW_USER
    return distances


@kernel
def _distinct(indptr: np.ndarray, items: np.ndarray, n_items: int) -> tuple[np.ndarray, np.ndarray]:
    ends, found = np.zeros(len(indptr), np.int64), np.empty(len(items) + 1, np.int32)
    last_user, count = np.full(n_items, -1, np.int32), 0
    for user in range(len(indptr) - 1):
        for item in items[indptr[user] : indptr[user + 1]]:
            found[count] = item
            count += last_user[item] != user
            last_user[item] = user
        ends[user + 1] = count
    return ends, found[:count]
