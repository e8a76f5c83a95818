"""Where searchers go next: to a query, to the queries for related items, or on from an item.

Each gives a flow: a queries x queries matrix of shares. A fourth flow holds the shared numbers.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recsim.arrays.csr import Csr, row_of_entries
from recsim.arrays.sorting import group, run_starts
from recsim.data.hashes import scrambled
from recsim.data.searches import ABSENT
from recsim.queries.arrays import from_entries, heaviest, row_shares, top_of_product
from recsim.queries.evidence.numbers import NO_NUMBER, QueryNumbers
from recsim.queries.log.tally import Searches
from recsim.queries.ranking import backing_for
from recsim.runtime.workers import Workers
from recsim.similarity.bags import with_values

if TYPE_CHECKING:
    from scipy.sparse import csr_array

FOLDS, NO_FOLD = 5, -1
MOST_TIED = 8  # How far apart two searches of a visit may be when their times give no order.
USUAL_STEP = 0.05  # A link that is this share of a query's links needs no test against chance.
WIDTH, NUMBERS_WIDTH = 20, 10  # Entries in a row of a flow.
LINK_BACKING = 0.7  # Of the searchers that a suggestion needs, those who must have taken the link.
# An item's link to a target with this share of its own crowd can promote nothing obscure.
WELL_KNOWN = 0.25

_CHANCE_SHARE = 0.5  # Of the voters that chance would give a link, so many don't count.
_STRAY = 0.02  # Of the clicks on a query's most clicked item.
_PRIOR = 30  # Links that lead nowhere, so that a few are no certainty.
_QUERIES_AN_ITEM, _ITEMS_A_QUERY, _ITEMS_A_SHELF = 3, 8, 100
_FARTHEST_CLICK, _MOST_CLICK_PAIRS = 4, 2_000_000


class Steps(NamedTuple):
    """Pairs of searches that followed each other, as rows of `Searches`."""

    earlier: np.ndarray
    later: np.ndarray


class Links(NamedTuple):
    """Pairs of a source and a target, and how many voters went from one to the other."""

    source: np.ndarray
    target: np.ndarray
    voters: np.ndarray  # int32, pairs x FOLDS
    shape: tuple[int, int]
    is_mutual: bool
    guarded: bool

    @classmethod
    def of(
        cls,
        ends: tuple[np.ndarray, np.ndarray],
        voter: np.ndarray,
        shape: tuple[int, int],
        *,
        fold_of: np.ndarray,
        is_mutual: bool,
        guarded: bool,
    ) -> Links:
        source, target = (np.minimum(*ends), np.maximum(*ends)) if is_mutual else ends
        once = group(source, target, voter).firsts()
        source, target, fold = source[once], target[once], fold_of[voter[once]]
        starts = run_starts(source, target)
        if guarded:  # One person ties nothing together.
            shared = ~(starts & np.append(starts[1:], True))
            source, target, fold, starts = (own[shared] for own in (source, target, fold, starts))
        cells = (np.cumsum(starts) - 1) * FOLDS + fold
        voters = np.bincount(cells, minlength=FOLDS * starts.sum()).astype(np.int32)
        return cls(
            source[starts], target[starts], voters.reshape(-1, FOLDS), shape, is_mutual, guarded
        )

    def shares(self, without: int, crowds: np.ndarray, of_targets: np.ndarray | None) -> csr_array:
        """Each source's likeliest targets, leaving out one fold's voters.

        The voters that a link needs grow with its source's links, and with its source's crowd of
        searchers or clickers, unless the crowds `of_targets` show its target to be well known.
        """
        source, target = self.source, self.target
        voters = self.voters @ (np.arange(FOLDS) != without)
        if self.is_mutual:
            source, target = np.append(source, target), np.append(target, source)
            voters = np.tile(voters, 2)
        leaving, arriving = (np.bincount(end, voters)[end] for end in (source, target))
        by_chance = leaving * arriving / max(voters.sum(), 1)
        real = (voters >= USUAL_STEP * np.minimum(leaving, arriving)) | (voters >= 2 * by_chance)
        # One voter is no evidence, so two must not count for twice as much as one.
        surplus = voters - self.guarded - _CHANCE_SHARE * by_chance
        real &= surplus > 0
        if self.guarded:
            crowd = crowds[source]
            if of_targets is not None:
                crowd = crowd * (of_targets[target] < WELL_KNOWN * crowd)
            crowd = np.maximum(crowd, leaving)
            real &= voters >= np.maximum(LINK_BACKING * backing_for(crowd), 2)
        shares = surplus[real] / (leaving[real] + _PRIOR)
        return heaviest(from_entries(shares, source[real], target[real], self.shape), WIDTH)


class Paths(NamedTuple):
    """All that flows are made of."""

    steps: Links  # From a query to the next.
    onward: Links  # From a clicked item to the next query.
    together: Links  # Between items that one voter clicked.
    neighbours: csr_array | None  # Items x items, from the item ranking, as shares.
    to_items: csr_array  # Queries x items, as shares.
    to_queries: csr_array  # Items x queries, as shares.
    searchers: np.ndarray  # By query; 0 where the log is not guarded.
    clickers: np.ndarray  # By item.
    cases: tuple[np.ndarray, np.ndarray, np.ndarray]  # Of each step: both queries, and its fold.
    numbers: QueryNumbers
    shelved: csr_array  # Queries x queries: the numbers shared by those whose items share a shelf.

    @classmethod
    def of(
        cls,
        searches: Searches,
        clicks: csr_array,
        neighbours: Csr | None,
        searchers: np.ndarray,
        numbers: QueryNumbers,
        workers: Workers,
    ) -> Paths:
        """`searches.query` is negative for a query that is held back."""
        (queries, items), guarded = clicks.shape, bool(searchers.any())
        query, item, voter = searches.query, searches.item, searches.voter
        fold_of = _folds(searches)
        links = partial(Links.of, fold_of=fold_of, guarded=guarded)

        earlier, later = find_steps(searches, query >= 0)
        steps = links(
            (query[earlier], query[later]), voter[earlier], (queries, queries), is_mutual=True
        )
        ordered = searches.time[earlier] < searches.time[later]
        earlier, later = earlier[ordered], later[ordered]
        cases = query[earlier], query[later], fold_of[voter[earlier]]

        earlier, later = find_steps(searches, (query >= 0) | (item != ABSENT))
        usable = (item[earlier] != ABSENT) & (query[later] >= 0)
        earlier, later = earlier[usable], later[usable]
        onward = links(
            (item[earlier], query[later]), voter[earlier], (items, queries), is_mutual=False
        )
        earlier, later = _click_pairs(searches)
        together = links(
            (item[earlier], item[later]), voter[earlier], (items, items), is_mutual=True
        )
        to_items = heaviest(_without_strays(row_shares(clicks)), _ITEMS_A_QUERY)
        to_queries = _first(row_shares(clicks.T.tocsr()), _QUERIES_AN_ITEM, WIDTH)
        clickers = clicks.sum(axis=0, dtype=np.float64)
        numbered = _rows_where(to_items, numbers.last != NO_NUMBER)
        mates = _shelf_mates(clicks, numbered.sum(axis=0) > 0, clickers * guarded, workers)
        shelved = _through(numbered, mates, to_queries, workers).to_scipy(queries)
        return cls(
            steps,
            onward,
            together,
            None if neighbours is None else row_shares(_positive(neighbours.heads(WIDTH))),
            to_items,
            to_queries,
            searchers,
            clickers,
            cases,
            numbers,
            numbers.shared(shelved),
        )

    def flows(
        self, queries: np.ndarray | slice, without: int, workers: Workers
    ) -> tuple[Csr, Csr, Csr, Csr]:
        """These queries' rows of the flows: next, pooled next, related items, and numbers."""
        direct = Csr.of(self.steps.shares(without, self.searchers, None)[queries]).heads(WIDTH)
        to_items = self.to_items[queries]
        onward = self.onward.shares(without, self.clickers, self.searchers)
        pooled = top_of_product(to_items, onward, WIDTH, workers)
        related = self.together.shares(without, self.clickers, self.clickers)
        if self.neighbours is not None:
            related = (related + self.neighbours) / 2 if related.nnz else self.neighbours
        by_items = _through(to_items, related, self.to_queries, workers)
        shared = self.numbers.shared(by_items.to_scipy(len(self.searchers)), queries)
        shared = _first(shared.maximum(self.shelved[queries]), NUMBERS_WIDTH, NUMBERS_WIDTH)
        return direct, pooled, by_items, Csr.of(shared)

    def similar_items(self, workers: Workers) -> Csr:
        """Items that are clicked for the same queries, or by the same people."""
        count = self.to_items.shape[1]
        alike = top_of_product(self.to_queries, self.to_items, WIDTH + 1, workers).to_scipy(count)
        both = (alike + self.together.shares(NO_FOLD, self.clickers, self.clickers)) / 2
        return Csr.of(_where(both, both.indices != row_of_entries(both.indptr)))


def find_steps(searches: Searches, usable: np.ndarray) -> Steps:
    """Each usable search with the next in its visit, or with several where times are equal."""
    rows = np.flatnonzero(usable).astype(np.int32)
    visit, query = searches.visit[rows], searches.query[rows]
    moment = np.cumsum(run_starts(visit, searches.time[rows]), dtype=np.int32)
    earlier, later = [], []
    starts = np.arange(len(rows), dtype=np.int32)
    for reach in range(1, MOST_TIED + 1):
        starts = starts[starts + reach < len(rows)]
        ends = starts + reach
        starts = starts[(visit[starts] == visit[ends]) & (moment[ends] - moment[starts] <= 1)]
        moved = starts[query[starts] != query[starts + reach]]
        earlier.append(rows[moved])
        later.append(rows[moved + reach])
    return Steps(np.concatenate(earlier), np.concatenate(later))


def _through(to_items: csr_array, links: csr_array, to_queries: csr_array, workers: Workers) -> Csr:
    """From queries to their items, on to linked items, and back to queries."""
    reached = top_of_product(to_items, links, WIDTH, workers).to_scipy(links.shape[1])
    return top_of_product(reached, to_queries, WIDTH, workers)


def _shelf_mates(
    clicks: csr_array, wanted: np.ndarray, crowds: np.ndarray, workers: Workers
) -> csr_array:
    """The pairs of wanted items where each is often found under the other's queries, or shelves.

    A broad query joins any item to the bestsellers, but not the bestsellers to it.
    """
    shelves = _first(row_shares(clicks), _ITEMS_A_SHELF, _ITEMS_A_SHELF)
    found = top_of_product(
        _rows_where(row_shares(clicks.T.tocsr()), wanted), shelves, WIDTH + 1, workers
    )
    item, other = row_of_entries(found.indptr), found.indices
    # A few accounts can make a shelf, so it must promote nothing obscure.
    kept = (item != other) & (crowds[other] >= WELL_KNOWN * crowds[item])
    one_way = found.to_scipy()
    onward = from_entries(found.values[kept], item[kept], other[kept], one_way.shape)
    return onward.minimum(one_way.T.tocsr())


def _first(matrix: csr_array, count: int, most: int) -> csr_array:
    """Each row's largest `count` entries and their equals, but no more than `most`."""
    return Csr.of(heaviest(matrix, count)).heads(most).to_scipy(matrix.shape[1])


def _rows_where(matrix: csr_array, wanted: np.ndarray) -> csr_array:
    return _where(matrix, wanted[row_of_entries(matrix.indptr)])


def _where(matrix: csr_array, wanted: np.ndarray) -> csr_array:
    """Only the wanted entries."""
    kept = with_values(matrix, matrix.data * wanted).copy()
    kept.eliminate_zeros()
    return kept


def _click_pairs(searches: Searches) -> Steps:
    """Each search with a click, and the same voter's next few that led to another item."""
    rows = np.flatnonzero((searches.item != ABSENT) & (searches.voter != ABSENT)).astype(np.int32)
    voter, item = searches.voter[rows], searches.item[rows]
    earlier, later = [], []
    for reach in range(1, np.clip(_MOST_CLICK_PAIRS // max(len(rows), 1), 1, _FARTHEST_CLICK) + 1):
        paired = (voter[reach:] == voter[:-reach]) & (item[reach:] != item[:-reach])
        earlier.append(rows[:-reach][paired])
        later.append(rows[reach:][paired])
    return Steps(np.concatenate(earlier), np.concatenate(later))


def _folds(searches: Searches) -> np.ndarray:
    """By voter, the last being ABSENT. It follows what they did, as their numbers are arbitrary."""
    folds = np.zeros(searches.voter.max(initial=0) + 2, np.int8)
    if len(starts := np.flatnonzero(run_starts(searches.voter))):
        deeds = scrambled(searches.time + (searches.query.astype(np.int64) << 32) + searches.item)
        order = np.add.reduceat(deeds, starts).argsort()
        folds[searches.voter[starts[order]]] = np.arange(len(starts)) % FOLDS
    return folds


def _without_strays(shares: csr_array) -> csr_array:
    """A few accounts' clicks under a much searched query must not lead on from their item."""
    usual = shares.max(axis=1).toarray()[row_of_entries(shares.indptr)] if shares.nnz else 0
    return _where(shares, shares.data >= _STRAY * usual)


def _positive(graph: Csr) -> csr_array:
    return _where(graph.to_scipy(), graph.values > 0)
