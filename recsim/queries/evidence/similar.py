"""A query's descriptions as one vector, and each query's most related queries.

The shared neighbourhood search and the flows propose candidates in bounded work. Their signals are
then computed in full.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recsim.arrays.csr import Csr, indptr_of, row_of_entries
from recsim.arrays.sorting import descending, group, run_origins
from recsim.arrays.top_k import best_of, packed
from recsim.config.neighbourhood import NeighbourSettings
from recsim.config.queries import QuerySettings
from recsim.queries.arrays import bisect, from_entries
from recsim.queries.evidence.links import NUMBERS_WIDTH, WIDTH
from recsim.queries.ranking import backing_for
from recsim.runtime.compiled import bare_kernel
from recsim.runtime.simd import prefetch
from recsim.runtime.workers import Workers

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The signals: three cosines, then the four flows.
CLICKS, TITLES, WORDS = range(COSINES := 3)
SIGNALS = 7
# Under these, a signal is noise: a stray click, or a brand that two titles share.
FLOORS = np.array([0.02, 0.1, 0.05])
LEAST_FLOW = 0.002
# The search for candidates may take this many multiply-adds, or this many an entry if more.
FREE_WORK, WORK_PER_ENTRY = 200_000_000, 60
CANDIDATES_PER_NEIGHBOUR = 1.5
MOST_ALIKE = 10
# Two queries reword each other if they have the same words, or lead to the same items. A few
# clicks show that only for queries with a word in common.
SAME_WORDS, SAME_ITEMS, ENOUGH_CLICKS = 0.95, 0.75, 10

_PAIRS_PER_BLOCK = 100_000

Flows = tuple[Csr, Csr, Csr, Csr]


class QueryVectors(NamedTuple):
    """The descriptions side by side, each scaled by the root of its weight."""

    rows: Csr
    ends: np.ndarray  # int64: the column after each one's last.
    weights: np.ndarray  # float64, adding up to 1 over those that the log has.
    floors: np.ndarray

    @classmethod
    def of(cls, signals: list[csr_array], weights: list[float]) -> QueryVectors:
        from scipy.sparse import hstack

        shares = np.array(weights, np.float64) * [signal.nnz > 0 for signal in signals]
        shares /= shares.sum() or 1
        scaled = [
            signal * share**0.5 for signal, share in zip(signals, shares.tolist(), strict=True)
        ]
        matrix = hstack(scaled, format="csr")
        matrix.eliminate_zeros()
        return cls(
            Csr.of(matrix), np.cumsum([s.shape[1] for s in signals]), shares, FLOORS * shares
        )

    def matrix(self) -> csr_array:
        return self.rows.to_scipy(self.ends.item(-1))

    def parts(self, query: int, other: int) -> np.ndarray:
        """Each cosine of two queries, times its weight."""
        (columns, values), (other_columns, other_values) = map(self.rows.row, (query, other))
        shared, here, there = np.intersect1d(columns, other_columns, True, return_indices=True)
        products = values[here].astype(np.float64) * other_values[there]
        parts = np.bincount(self.ends.searchsorted(shared, "right"), products, len(self.ends))
        return np.where(parts >= self.floors, parts, 0.0)


class Candidates(NamedTuple):
    """For each query, those whose vectors are nearest."""

    vectors: QueryVectors
    nearest: Csr  # Its rows and entries are places in order of popularity.
    query_at: np.ndarray
    place_of: np.ndarray
    popularity: np.ndarray  # A query with 0 has neighbours, but is nobody's.
    width: int  # With those of the flows.

    @classmethod
    def of(
        cls, vectors: QueryVectors, popularity: np.ndarray, k: int, workers: Workers
    ) -> Candidates:
        from recsim.neighbourhood.search import find_neighbours

        # The search gives ties to the lower row, so the popular go first.
        query_at = np.argsort(-popularity, kind="stable").astype(np.int32)
        place_of = np.argsort(query_at).astype(np.int32)
        width, nearest = math.ceil(CANDIDATES_PER_NEIGHBOUR * k), Csr.empty(len(popularity))
        if len(vectors.rows.values):
            wanted = NeighbourSettings(measure="cosine", k=width, shrinkage=0)
            matrix = _for_search(vectors.rows, vectors.ends.item(-1), place_of)
            nearest = find_neighbours(matrix, wanted, workers)
        return cls(
            vectors, nearest, query_at, place_of, popularity, width + 3 * WIDTH + NUMBERS_WIDTH
        )

    def compare(
        self, queries: np.ndarray, flows: Flows, first: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """A row a query: its candidates and their signals. The flows' rows begin at `first`."""
        others = np.zeros((len(queries), self.width), np.int32)
        signals = np.zeros((*others.shape, SIGNALS), np.float32)
        spread = np.zeros(self.vectors.ends[-1], np.float32)
        slot_of = np.zeros(len(self.popularity), np.int16)
        _compare(self, flows, first, queries.astype(np.int32), spread, slot_of, others, signals)
        return others, signals


class Neighbours(NamedTuple):
    related: Csr  # The k that rank first, with their similarity, the strongest first.
    alike: Csr  # The nearest by the cosines alone, which look for the same things.
    meaning: np.ndarray  # int32 by query: the most popular of those that it rewords.


class _Choice(NamedTuple):
    candidates: Candidates
    flows: Flows
    gains: np.ndarray
    clicks: np.ndarray  # By query.
    searchers: np.ndarray
    popularity_weight: float
    k: int


def choose_neighbours(
    candidates: Candidates,
    flows: Flows,
    gains: np.ndarray,
    clicks: np.ndarray,
    searchers: np.ndarray,
    settings: QuerySettings,
    workers: Workers,
) -> Neighbours:
    choice = _Choice(
        candidates, flows, gains, clicks, searchers, settings.popularity_weight, settings.k
    )
    count, size = len(clicks), _PAIRS_PER_BLOCK // candidates.width
    blocks = [range(count)[start : start + size] for start in range(0, max(count, 1), size)]
    found = zip(*workers.local.map(_best_of_block, choice, blocks), strict=True)
    meaning, *graphs = map(np.concatenate, found)
    while (meaning != meaning[meaning]).any():
        meaning = meaning[meaning]
    related, alike = (Csr(indptr_of(graphs[at]), graphs[at + 1], graphs[at + 2]) for at in (0, 3))
    return Neighbours(related, alike, meaning)


def _for_search(vectors: Csr, width: int, place: np.ndarray) -> csr_array:
    """The vectors with long columns cut in pieces, which bounds the work of a very common word.

    Queries that weigh a column alike share a piece. A column of its own brings each row to length
    1, so that its cosine with another is their product.
    """
    rows = place[row_of_entries(vectors.indptr)]
    columns, values = vectors.indices, vectors.values
    lengths = np.bincount(columns)
    longest = _longest_affordable(lengths)
    cut = np.flatnonzero(lengths[columns] > longest)
    cut = cut[group(columns[cut], descending(values[cut]), rows[cut]).order]
    opens_piece = (np.arange(len(cut)) - run_origins(columns[cut])) % longest == 0
    columns = columns.copy()
    columns[cut] = width - 1 + np.cumsum(opens_piece)

    own = np.arange(len(place), dtype=np.int32)
    first_own = width + int(opens_piece.sum())
    rest = np.sqrt(np.maximum(1 - np.bincount(rows, values**2, len(place)), 0), dtype=np.float32)
    return from_entries(
        np.append(values, rest),
        np.append(rows, own),
        np.append(columns, first_own + own),
        (len(place), first_own + len(place)),
    )


def _longest_affordable(lengths: np.ndarray) -> int:
    budget = max(FREE_WORK, WORK_PER_ENTRY * lengths.sum())
    longest = int(lengths.max())
    while (lengths * np.minimum(lengths, longest)).sum() > budget:
        longest = longest * 3 // 4
    return longest


def _best_of_block(choice: _Choice, block: range) -> tuple[np.ndarray, ...]:
    candidates, flows, gains, clicks, searchers, weight, k = choice
    queries = np.arange(block.start, block.stop)
    others, signals = candidates.compare(queries, flows, block.start)
    # The kinds of candidate overlap, so the last slots are seldom used. One may hold query 0.
    used = max(np.flatnonzero(others.any(axis=0)).max(initial=0) + 2, k, MOST_ALIKE)
    others, signals = others[:, :used], signals[:, :used]
    by_clicks, by_titles, by_words = (signals[:, :, at] for at in (CLICKS, TITLES, WORDS))
    alike = best_of(packed(by_clicks + by_titles + by_words, others), MOST_ALIKE)

    weights = candidates.vectors.weights
    is_sure = np.minimum(clicks[others], clicks[queries, None]) >= ENOUGH_CLICKS
    same = (by_clicks > SAME_ITEMS * weights[CLICKS]) & (is_sure | (by_words > 0))
    same |= by_words > SAME_WORDS * weights[WORDS]
    own = candidates.place_of[queries]
    first = np.where(same, candidates.place_of[others], own[:, None]).min(axis=1)
    meaning = candidates.query_at[np.minimum(first, own)]

    similarity = np.einsum("qcs,s->qc", signals, gains.astype(np.float32))
    similarity *= searchers[others] >= backing_for(searchers[queries, None])
    score = similarity ** (1 - weight) * candidates.popularity[others] ** weight
    ranked, listed = packed(score * (similarity > 0), others), packed(similarity, others)
    listed[ranked < np.partition(ranked, -k)[:, -k, None]] = 0
    return meaning, *best_of(listed, k), *alike


@bare_kernel
def _compare(
    candidates: Candidates,
    flows: Flows,
    first: int,
    queries: np.ndarray,
    spread: np.ndarray,
    slot_of: np.ndarray,
    others: np.ndarray,
    signals: np.ndarray,
) -> None:
    (rows, ends, _, floors), nearest, query_at, place_of, popularity, _ = candidates
    for row in range(len(queries)):
        query, count = queries[row], 0
        for entry in range(nearest.indptr[place_of[query]], nearest.indptr[place_of[query] + 1]):
            other = query_at[nearest.indices[entry]]
            if popularity[other]:
                others[row, count], slot_of[other] = other, count + 1
                count += 1
                # The candidates' rows lie anywhere in memory, so ask for all before reading one.
                prefetch(rows.indices, rows.indptr[other])
                prefetch(rows.values, rows.indptr[other])
        for kind in range(len(flows)):
            indptr, indices, values = flows[kind]
            for entry in range(indptr[first + row], indptr[first + row + 1]):
                other = indices[entry]
                if other != query and popularity[other] and values[entry] >= LEAST_FLOW:
                    if not slot_of[other]:
                        others[row, count], slot_of[other] = other, count + 1
                        count += 1
                    signals[row, slot_of[other] - 1, COSINES + kind] = values[entry]

        start, end = rows.indptr[query], rows.indptr[query + 1]
        for entry in range(start, end):
            spread[rows.indices[entry]] = rows.values[entry]
        for slot in range(count):
            other = others[row, slot]
            slot_of[other] = 0
            own, low, high = start, rows.indptr[other], rows.indptr[other + 1]
            # A very popular query has a very long row, and is a candidate of very many.
            is_long = high - low > 8 * (end - start)
            for signal in range(COSINES):
                part = 0.0
                while is_long and own < end and rows.indices[own] < ends[signal]:
                    low = bisect(rows.indices, rows.indices[own], low, high)
                    if low < high and rows.indices[low] == rows.indices[own]:
                        part += np.float64(rows.values[low]) * rows.values[own]
                    own += 1
                while not is_long and low < high and rows.indices[low] < ends[signal]:
                    part += np.float64(rows.values[low]) * spread[np.uint32(rows.indices[low])]
                    low += 1
                signals[row, slot, signal] = part * (part >= floors[signal])
        for entry in range(start, end):
            spread[rows.indices[entry]] = 0
