"""A query's three signals as one vector, and the similarity of two such vectors."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from recsim.queries.rows import SparseRows, bisect
from recsim.runtime.compiled import kernel, step

# Under these, a signal's cosine is noise: a stray click, or a brand that two titles share.
FLOORS = np.array([0.02, 0.15, 0.002])


class QueryVectors(NamedTuple):
    """The signals side by side, each scaled by the root of its weight."""

    rows: SparseRows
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
        return cls(SparseRows.of(matrix), np.cumsum([s.shape[1] for s in signals]), shares)

    def parts(self, query: int, other: int) -> np.ndarray:
        """What each signal adds to the similarity of two queries."""
        (columns, values), (other_columns, other_values) = map(self.rows.row, (query, other))
        shared, here, there = np.intersect1d(columns, other_columns, True, return_indices=True)
        products = values[here].astype(np.float64) * other_values[there]
        parts = np.bincount(self.ends.searchsorted(shared, "right"), products, len(self.ends))
        return np.where(parts >= FLOORS * self.weights, parts, 0.0)

    def similarities(self, first: int, sizes: np.ndarray, others: np.ndarray) -> np.ndarray:
        """The sums of `parts`: of query `first + i` with the next `sizes[i]` of `others`."""
        sums = np.zeros(len(others), np.float32)
        spread = np.zeros(self.rows.width, np.float32)
        _compare(self.rows, self.ends, FLOORS * self.weights, first, sizes, others, spread, sums)
        return sums


@kernel
def _compare(
    rows: SparseRows,
    ends: np.ndarray,
    floors: np.ndarray,
    first_query: int,
    sizes: np.ndarray,
    others: np.ndarray,
    spread: np.ndarray,
    similarity: np.ndarray,
) -> None:
    pair = 0
    for offset in range(len(sizes)):
        start, end = rows.indptr[first_query + offset], rows.indptr[first_query + offset + 1]
        for entry in range(start, end):
            spread[rows.indices[entry]] = rows.values[entry]
        for _ in range(sizes[offset]):
            low, high = rows.indptr[others[pair]], rows.indptr[others[pair] + 1]
            # A very popular query has a very long row, and is a candidate of very many.
            if high - low > 8 * (end - start):
                similarity[pair] = _by_bisection(rows, ends, floors, start, end, low, high)
            else:
                similarity[pair] = _by_scan(rows, ends, floors, spread, low, high)
            pair += 1
        for entry in range(start, end):
            spread[rows.indices[entry]] = 0


@step
def _by_scan(
    rows: SparseRows, ends: np.ndarray, floors: np.ndarray, spread: np.ndarray, low: int, high: int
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
    rows: SparseRows,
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
