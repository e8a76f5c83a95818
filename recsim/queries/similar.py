"""Each query's most similar queries, by the blend of its signals."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recsim.config.neighbourhood import NeighbourSettings
from recsim.data.graph import Graph
from recsim.neighbourhood.search import find_neighbours
from recsim.queries.grouping import group, run_origins
from recsim.queries.rows import SparseRows, from_entries
from recsim.queries.vectors import QueryVectors
from recsim.runtime.workers import Workers
from recsim.similarity.bags import row_of_entries

# The search for candidates may take this many multiply-adds, or this many an entry if more.
FREE_WORK, WORK_PER_ENTRY = 200_000_000, 100
CANDIDATES_PER_NEIGHBOUR = 2

_ROWS_PER_BLOCK = 5_000


def similar_queries(
    vectors: QueryVectors,
    popularity: np.ndarray,
    popularity_weight: float,
    k: int,
    workers: Workers,
) -> Graph:
    """The k that rank first at this weight, with their similarities, most similar first.

    A query with a popularity of 0 has neighbours, but is nobody's.
    """
    count = len(popularity)
    if not len(vectors.rows.values):
        return Graph(np.zeros(count + 1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))
    # The search gives ties to the lower row, so the popular go first.
    by_popularity = np.argsort(-popularity, kind="stable").astype(np.int32)
    place = np.argsort(by_popularity).astype(np.int32)
    settings = NeighbourSettings(measure="cosine", k=CANDIDATES_PER_NEIGHBOUR * k, shrinkage=0)
    candidates = find_neighbours(_for_search(vectors.rows, place), settings, workers)
    shared = _Search(vectors, candidates, by_popularity, place, popularity, popularity_weight, k)
    blocks = workers.map(_best_of_block, shared, range(0, count, _ROWS_PER_BLOCK))
    sizes, indices, scores = map(np.concatenate, zip(*blocks, strict=True))
    return Graph(np.append(0, np.cumsum(sizes)), indices, scores)


class _Search(NamedTuple):
    vectors: QueryVectors
    candidates: Graph  # Its rows and entries are places in order of popularity.
    query_at: np.ndarray
    place_of: np.ndarray
    popularity: np.ndarray
    popularity_weight: float
    k: int


def _for_search(vectors: SparseRows, place: np.ndarray) -> csr_array:
    """The vectors with long columns cut in pieces, which bounds the work of a very common word.

    Queries that weigh a column alike share a piece. A column of its own brings each row to length
    1, so that its cosine with another is their product.
    """
    rows = place[row_of_entries(vectors.indptr)]
    columns, values = vectors.indices, vectors.values
    lengths = np.bincount(columns)
    longest = _longest_affordable(lengths)
    cut = np.flatnonzero(lengths[columns] > longest)
    cut = cut[group(columns[cut], -values[cut].view(np.int32), rows[cut]).order]
    opens_piece = (np.arange(len(cut)) - run_origins(columns[cut])) % longest == 0
    columns = columns.copy()
    columns[cut] = vectors.width - 1 + np.cumsum(opens_piece)

    own = np.arange(len(place), dtype=np.int32)
    first_own = vectors.width + int(opens_piece.sum())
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


def _best_of_block(search: _Search, start: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    indptr, found, _ = search.candidates
    places = search.place_of[start : start + _ROWS_PER_BLOCK]
    sizes = indptr[places + 1] - indptr[places]
    row = np.repeat(np.arange(len(places)), sizes)
    shift = indptr[places] - (np.cumsum(sizes) - sizes)
    other = search.query_at[found[np.arange(len(row)) + shift[row]]]
    similarity = search.vectors.similarities(start, sizes, other)

    offered = (similarity > 0) & (search.popularity[other] > 0)
    row, other, similarity = row[offered], other[offered], similarity[offered]
    weight = search.popularity_weight
    score = similarity ** (1 - weight) * search.popularity[other] ** weight
    best = _best_first(row, score)
    best = best[np.arange(len(best)) - run_origins(row) < search.k]
    best = best[_best_first(row[best], similarity[best], other[best])]
    return np.bincount(row[best], minlength=len(places)), other[best], similarity[best]


def _best_first(row: np.ndarray, score: np.ndarray, tie: np.ndarray | None = None) -> np.ndarray:
    tie = np.arange(len(row)) - run_origins(row) if tie is None else tie
    return group(row, -score.view(np.int32), tie).order
