"""k-means by cosine on sparse rows, in time and memory that follow the entries.

scikit-learn keeps k dense centres and compares each row with all of them. Here the centres are
sparse, and a row meets only those that share a column with it.
"""

import numpy as np
from scipy.sparse import csr_array

from recsim.arrays.csr import row_of_entries
from recsim.runtime.compiled import kernel
from recsim.runtime.workers import Workers

_MOST_ROUNDS = 20
_SETTLED_SHARE = 0.002  # Stop once fewer rows than this move in a round.
_MOST_STARTS = 8
_ENTRIES_FOR_STARTS = 200_000  # Small inputs can afford several starts.
_WORK_PER_ROUND = 100_000_000
_FEWEST_CENTRES_PER_COLUMN = 16
_SEED_SAMPLE = 10_000
_SEED_TRIALS = 4
_SEED_POWERS = (1, 32)
_ROWS_PER_BLOCK = 8_192
_UNREACHED = -1


def spherical_kmeans(rows: csr_array, k: int, seed: int, workers: Workers) -> np.ndarray:
    """A label for each of these unit rows."""
    rows = rows.astype(np.float32)
    by_column = rows.T.tocsr()
    random = np.random.default_rng(seed)
    starts = min(max(_ENTRIES_FOR_STARTS // max(rows.nnz, 1), 1), _MOST_STARTS)
    runs = (_settle(rows, by_column, _seeds(rows, k, random), k, workers) for _ in range(starts))
    return max(runs, key=lambda run: run[1])[0]


def _seeds(rows: csr_array, k: int, random: np.random.Generator) -> np.ndarray:
    """Labels for up to k rows that are far apart: greedy k-means++ on a sample."""
    labels = np.full(rows.shape[0], _UNREACHED, np.int32)
    filled = np.flatnonzero(np.diff(rows.indptr))
    chosen = random.permutation(filled)[: max(_SEED_SAMPLE, 2 * k)]
    sample = rows[chosen]
    by_column = sample.T.tocsr()
    gaps = np.ones(len(chosen), np.float32)
    for label in range(k):
        if not gaps.any():
            break
        # Sparse rows are far even from their own kind, so half of the trials go to the farthest.
        reaches = (np.cumsum((gaps / gaps.max()) ** power, dtype=float) for power in _SEED_POWERS)
        trials = np.concatenate(
            [each.searchsorted(random.random(_SEED_TRIALS) * each[-1], "right") for each in reaches]
        )
        narrowed = np.minimum(gaps, 1 - (sample[trials] @ by_column).toarray())
        best = narrowed.sum(axis=1).argmin()
        labels[chosen[trials[best]]] = label
        gaps = narrowed[best]
        gaps[gaps < 1e-5] = 0  # The seed's copies, up to rounding.
    return labels


def _settle(
    rows: csr_array, by_column: csr_array, labels: np.ndarray, k: int, workers: Workers
) -> tuple[np.ndarray, float]:
    """Lloyd's rounds. Gives the labels and the sum of the rows' cosines to their centres."""
    size = len(labels)
    blocks = [slice(start, start + _ROWS_PER_BLOCK) for start in range(0, size, _ROWS_PER_BLOCK)]
    centres_per_column = max(_WORK_PER_ROUND // max(rows.nnz, 1), _FEWEST_CENTRES_PER_COLUMN)
    centres, lengths = _centres(by_column, labels, k)
    for _ in range(_MOST_ROUNDS):
        if k > centres_per_column:
            _thin(centres, centres_per_column)
        nearest = np.concatenate(list(workers.map(_nearest, (rows, centres), blocks)))
        nearest = np.where(nearest == _UNREACHED, labels, nearest)
        moved, labels = np.count_nonzero(nearest != labels), nearest
        centres, lengths = _centres(by_column, labels, k)
        if moved <= _SETTLED_SHARE * size:
            break
    # A row that shares nothing with any centre is nearest to the shortest mean.
    sizes = np.bincount(labels[labels != _UNREACHED], minlength=k)
    labels[labels == _UNREACHED] = np.where(sizes, lengths / np.maximum(sizes, 1), np.inf).argmin()
    return labels, float(lengths.sum())


def _centres(by_column: csr_array, labels: np.ndarray, k: int) -> tuple[csr_array, np.ndarray]:
    """Unit centres as columns x clusters, and the length of each cluster's sum."""
    reached = labels != _UNREACHED
    indptr = np.concatenate([[0], reached.cumsum()]).astype(np.int32)
    ones = np.ones(indptr[-1], np.float32)
    sums = by_column @ csr_array((ones, labels[reached], indptr), shape=(len(labels), k))
    lengths = np.sqrt(np.bincount(sums.indices, np.square(sums.data), k))
    sums.data /= lengths.astype(np.float32)[sums.indices]
    return sums, lengths


def _thin(centres: csr_array, most: int) -> None:
    """Keep a column in `most` centres at most. One that is spread over more tells little apart."""
    column = row_of_entries(centres.indptr)
    weights = np.abs(centres.data)
    crowded = np.diff(centres.indptr) > most
    floor = crowded * np.bincount(column, weights, centres.shape[0]) / most
    centres.data[weights < floor[column]] = 0
    centres.eliminate_zeros()


def _nearest(shared: tuple[csr_array, csr_array], block: slice) -> np.ndarray:
    rows, centres = shared
    indptr = rows.indptr[block.start : block.stop + 1]
    labels = np.empty(len(indptr) - 1, np.int32)
    _label_rows(
        (indptr, rows.indices, rows.data),
        (centres.indptr, centres.indices, centres.data),
        np.zeros(centres.shape[1], np.float32),
        labels,
    )
    return labels


@kernel
def _label_rows(
    rows: tuple[np.ndarray, ...],
    centres: tuple[np.ndarray, ...],
    cosines: np.ndarray,
    labels: np.ndarray,
) -> None:
    row_starts, columns, values = rows
    column_starts, clusters, weights = centres
    for row in range(len(labels)):
        met = 0
        for entry in range(row_starts[row], row_starts[row + 1]):
            start, end = column_starts[columns[entry]], column_starts[columns[entry] + 1]
            met += end - start
            # Unsigned indices spare a check for wraparound.
            for at in range(np.uint64(start), np.uint64(end)):
                cosines[np.uint32(clusters[at])] += values[entry] * weights[at]
        best, label = -np.inf, _UNREACHED
        if met:
            for cluster in range(len(cosines)):
                if cosines[cluster] > best:
                    best, label = cosines[cluster], cluster
                cosines[cluster] = 0
        labels[row] = label
