"""The measures' formulas, pair by pair, and a check of a top-k result against them."""

import math

import numpy as np
from scipy.sparse import coo_array

MEASURE_NAMES = [
    "cosine",
    "pearson",
    "jaccard",
    "centred_cosine",
    "adjusted_cosine",
    "dice",
    "tanimoto",
    "bm25",
    "tfidf",
    "llr",
    "damped_cosine",
]
ON_LIKES = {"bm25", "tfidf", "damped_cosine"}


def all_scores(matrix, measure, shrinkage=0.0, min_support=1, a=0.7, b=0.3, g=0.5):
    """Dense scores between all rows; 0 where a pair has none. Likes are positive entries."""
    n_rows, n_columns = matrix.shape
    rows = [{} for _ in range(n_rows)]
    entries = coo_array(matrix)
    for row, column, value in zip(*entries.coords, entries.data.tolist(), strict=True):
        if value > 0 or measure not in ON_LIKES:
            rows[row][column] = value
    columns = {}
    for row in rows:
        for column, value in row.items():
            columns.setdefault(column, []).append(value)

    def idf(column):
        return math.log(n_rows) - math.log1p(len(columns[column]))

    def bm25(row):
        norm = 0.25 + 0.75 * len(row) * n_rows / max(sum(map(len, rows)), 1)
        return {column: 2.2 / (1.2 * norm + 1) * idf(column) for column in row}

    transform = {
        "centred_cosine": lambda row: {c: v - _mean(row.values()) for c, v in row.items()},
        "adjusted_cosine": lambda row: {c: v - _mean(columns[c]) for c, v in row.items()},
        "tfidf": lambda row: {column: idf(column) for column in row},
        "bm25": bm25,
    }.get(measure, dict)
    rows = [transform(row) for row in rows]

    def value(x, y, shared):
        dot = math.fsum(x[column] * y[column] for column in shared)
        xx, yy = (math.fsum(v * v for v in row.values()) for row in (x, y))
        match measure:
            case "pearson":
                return _pearson([x[c] for c in shared], [y[c] for c in shared])
            case "jaccard":
                return len(shared) / len(x.keys() | y.keys())
            case "dice":
                return 2 * len(shared) / (len(x) + len(y))
            case "tanimoto":
                return dot / (xx + yy - dot) if xx + yy else 0
            case "bm25":
                return dot
            case "llr":
                return _llr(len(shared), len(x), len(y), n_columns)
            case "damped_cosine":
                return sum(len(columns[c]) ** -g for c in shared) / (len(x) ** a * len(y) ** b)
        return dot / math.sqrt(xx * yy) if xx and yy else 0

    scores = np.zeros((n_rows, n_rows))
    for i, x in enumerate(rows):
        for j, y in enumerate(rows):
            shared = x.keys() & y.keys()
            if len(shared) >= min_support:
                scores[i, j] = value(x, y, shared) * len(shared) / (len(shared) + shrinkage)
    return np.where(abs(scores) < 1e-12, 0, scores)


def _mean(values):
    return math.fsum(values) / len(values)


def _pearson(xs, ys):
    if len(set(xs)) == 1 or len(set(ys)) == 1:
        return 0
    return np.corrcoef(xs, ys)[0, 1]


def _llr(both, n_x, n_y, total):
    if both * total <= n_x * n_y:
        return 0
    cells = [
        (both, n_x, n_y),
        (n_x - both, n_x, total - n_y),
        (n_y - both, total - n_x, n_y),
        (total - n_x - n_y + both, total - n_x, total - n_y),
    ]
    ratio = 2 * sum(
        seen * math.log1p((seen * total - row * column) / (row * column))
        for seen, row, column in cells
        if seen
    )
    return 1 - 1 / (1 + ratio)


def assert_best_k(found, scores, k):
    """`found` holds each row's k best positive `scores`, best first and ties by position."""
    assert found.shape == scores.shape
    for row, expected in enumerate(scores):
        run = slice(found.indptr[row], found.indptr[row + 1])
        positions, values = found.indices[run], found.data[run]
        others = np.delete(expected, row)
        best = np.sort(others[others > 0])[::-1][:k]
        np.testing.assert_allclose(values, best, rtol=1e-6, atol=1e-11)
        np.testing.assert_allclose(values, expected[positions], rtol=1e-6, atol=1e-11)
        assert row not in positions
        pairs = list(zip(-values, positions, strict=True))
        assert pairs == sorted(set(pairs))
