"""A query's three signals as one vector, and each query's most similar queries.

The shared neighbourhood search proposes candidates in bounded work. Their similarities are then
computed in full.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from recsim.arrays.csr import Csr, row_of_entries
from recsim.arrays.sorting import descending, group, run_origins
from recsim.arrays.top_k import best_of, packed
from recsim.config.neighbourhood import NeighbourSettings
from recsim.config.queries import QuerySettings
from recsim.neighbourhood.search import find_neighbours
from recsim.queries.arrays import bisect, from_entries
from recsim.runtime.compiled import kernel, step
from recsim.runtime.simd import prefetch
from recsim.runtime.workers import Workers

# Under these, a signal's cosine is noise: a stray click, or a brand that two titles share.
FLOORS = np.array([0.02, 0.1, 0.002])
# The search for candidates may take this many multiply-adds, or this many an entry if more.
FREE_WORK, WORK_PER_ENTRY = 200_000_000, 60
CANDIDATES_PER_NEIGHBOUR = 1.5

_PAIRS_PER_BLOCK = 400_000


class QueryVectors(NamedTuple):
    """The signals side by side, each scaled by the root of its weight."""

    rows: Csr
    ends: np.ndarray  # int64: the column after each signal's last.
    weights: np.ndarray  # float64, adding up to 1 over the signals that the log has.

    @classmethod
    def of(cls, signals: list[csr_array], weights: list[float]) -> "QueryVectors":
        shares = np.array(weights, np.float64) * [signal.nnz > 0 for signal in signals]
        shares /= shares.sum() or 1
        scaled = [
            signal * share**0.5 for signal, share in zip(signals, shares.tolist(), strict=True)
        ]
        matrix = hstack(scaled, format="csr")
        matrix.eliminate_zeros()
        return cls(Csr.of(matrix), np.cumsum([s.shape[1] for s in signals]), shares)

    def matrix(self) -> csr_array:
        return self.rows.to_scipy(self.ends.item(-1))

    def parts(self, query: int, other: int) -> np.ndarray:
        """What each signal adds to the similarity of two queries."""
        (columns, values), (other_columns, other_values) = map(self.rows.row, (query, other))
        shared, here, there = np.intersect1d(columns, other_columns, True, return_indices=True)
        products = values[here].astype(np.float64) * other_values[there]
        parts = np.bincount(self.ends.searchsorted(shared, "right"), products, len(self.ends))
        return np.where(parts >= FLOORS * self.weights, parts, 0.0)


class _Search(NamedTuple):
    rows: Csr
    ends: np.ndarray
    floors: np.ndarray
    candidates: Csr  # Its rows and entries are places in order of popularity.
    query_at: np.ndarray
    place_of: np.ndarray
    popularity: np.ndarray
    popularity_weight: float
    k: int


def similar_queries(
    vectors: QueryVectors, popularity: np.ndarray, settings: QuerySettings, workers: Workers
) -> Csr:
    """The k that rank first under these settings, with their similarities, most similar first.

    A query with a popularity of 0 has neighbours, but is nobody's.
    """
    count, (rows, ends, weights) = len(popularity), vectors
    if not len(rows.values):
        return Csr(np.zeros(count + 1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))
    # The search gives ties to the lower row, so the popular go first.
    query_at = np.argsort(-popularity, kind="stable").astype(np.int32)
    place_of = np.argsort(query_at).astype(np.int32)
    k, weight = settings.k, settings.popularity_weight
    wanted = NeighbourSettings(measure="cosine", k=_width(k), shrinkage=0)
    found = find_neighbours(_for_search(rows, vectors.ends.item(-1), place_of), wanted, workers)
    search = _Search(rows, ends, FLOORS * weights, found, query_at, place_of, popularity, weight, k)
    size = _PAIRS_PER_BLOCK // wanted.k
    blocks = [range(count)[start : start + size] for start in range(0, count, size)]
    best = workers.local.map(_best_of_block, search, blocks)
    sizes, indices, scores = map(np.concatenate, zip(*best, strict=True))
    return Csr(np.append(0, np.cumsum(sizes)), indices, scores)


def _width(k: int) -> int:
    return math.ceil(CANDIDATES_PER_NEIGHBOUR * k)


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


def _best_of_block(search: _Search, queries: range) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    shape = len(queries), _width(search.k)
    others, similarity = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    _compare(search, queries.start, np.zeros(search.ends[-1], np.float32), others, similarity)

    weight = search.popularity_weight
    score = (similarity > 0) * similarity ** (1 - weight) * search.popularity[others] ** weight
    ranked, listed = packed(score, others), packed(similarity, others)
    listed[ranked < np.partition(ranked, -search.k)[:, -search.k, None]] = 0
    return best_of(listed, search.k)


@kernel
def _compare(
    search: _Search, first: int, spread: np.ndarray, others: np.ndarray, similarity: np.ndarray
) -> None:
    """Row i gets the candidates of query `first + i`, and the sums of their `parts`."""
    rows, ends, floors, candidates = search.rows, search.ends, search.floors, search.candidates
    for row in range(len(others)):
        start, end = rows.indptr[first + row], rows.indptr[first + row + 1]
        for entry in range(start, end):
            spread[rows.indices[entry]] = rows.values[entry]
        place, count = search.place_of[first + row], 0
        for entry in range(candidates.indptr[place], candidates.indptr[place + 1]):
            other = search.query_at[candidates.indices[entry]]
            others[row, count] = other
            count += search.popularity[other] > 0
            # The candidates' rows lie anywhere in memory, so ask for all before reading one.
            prefetch(rows.indices, rows.indptr[other])
            prefetch(rows.values, rows.indptr[other])
        for slot in range(count):
            other = others[row, slot]
            low, high = rows.indptr[other], rows.indptr[other + 1]
            # A very popular query has a very long row, and is a candidate of very many.
            if high - low > 8 * (end - start):
                similarity[row, slot] = _by_bisection(rows, ends, floors, start, end, low, high)
            else:
                similarity[row, slot] = _by_scan(rows, ends, floors, spread, low, high)
        for entry in range(start, end):
            spread[rows.indices[entry]] = 0


@step
def _by_scan(
    rows: Csr, ends: np.ndarray, floors: np.ndarray, spread: np.ndarray, low: int, high: int
) -> float:
    total = 0.0
    for signal in range(len(ends)):
        part = 0.0
        while low < high and rows.indices[low] < ends[signal]:
            part += np.float64(rows.values[low]) * spread[np.uint32(rows.indices[low])]
            low += 1
        total += part * (part >= floors[signal])
    return total


@step
def _by_bisection(
    rows: Csr,
    ends: np.ndarray,
    floors: np.ndarray,
    start: int,
    end: int,
    low: int,
    high: int,
) -> float:
    total = 0.0
    for signal in range(len(ends)):
        part = 0.0
        while start < end and rows.indices[start] < ends[signal]:
            low = bisect(rows.indices, rows.indices[start], low, high)
            if low < high and rows.indices[low] == rows.indices[start]:
                part += np.float64(rows.values[low]) * rows.values[start]
            start += 1
        total += part * (part >= floors[signal])
    return total
