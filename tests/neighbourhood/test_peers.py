"""Other libraries' values, on real ratings."""

import numpy as np
import pandas as pd
import pytest
from implicit import nearest_neighbours
from scipy.sparse import csr_array, csr_matrix

from recsim import neighbours
from tests.neighbourhood.matrices import assert_identical, forced

K = 20


@pytest.fixture(scope="module")
def ratings(real_data):
    frame = pd.read_csv(real_data / "ml-latest-small" / "ratings.csv")
    places = pd.factorize(frame["userId"])[0], pd.factorize(frame["movieId"])[0]
    return csr_array((frame["rating"].to_numpy(), places))


def assert_same_best_scores(found, expected):
    """Scores only: other libraries break ties in their own ways."""
    np.fill_diagonal(expected, 0)
    best = -np.sort(-expected.clip(0), axis=1)[:, :K]
    np.testing.assert_allclose(found.data, best[best > 1e-9], rtol=1e-5)


@pytest.mark.filterwarnings("ignore:Method expects CSR input")
@pytest.mark.parametrize(
    ("measure", "peer"),
    [
        ("cosine", nearest_neighbours.CosineRecommender),
        ("bm25", nearest_neighbours.BM25Recommender),
        ("tfidf", nearest_neighbours.TFIDFRecommender),
    ],
)
def test_item_scores_equal_implicits(ratings, measure, peer):
    matrix = ratings[:, :2000] if measure == "cosine" else (ratings[:, :2000] >= 3).astype(float)
    model = peer(K=K + 1)
    model.fit(csr_matrix(matrix), show_progress=False)
    assert_same_best_scores(neighbours(matrix.T, measure, K), model.similarity.toarray())


@pytest.mark.parametrize("min_support", [1, 5])
def test_pearson_equals_surprises(ratings, min_support):
    similarities = pytest.importorskip("surprise.similarities")
    columns = ratings.tocsc()
    pairs = list(zip(columns.indices.tolist(), columns.data.tolist(), strict=True))
    raters = {i: pairs[columns.indptr[i] : columns.indptr[i + 1]] for i in range(ratings.shape[1])}
    expected = similarities.pearson(ratings.shape[0], raters, min_support)
    assert_same_best_scores(neighbours(ratings, "pearson", K, 0, min_support), expected)


@pytest.mark.parametrize("measure", ["cosine", "pearson", "damped_cosine"])
@pytest.mark.slow
def test_panels_and_the_scan_agree_to_the_bit(ratings, measure):
    with forced("panels"):
        by_panels = neighbours(ratings.T, measure)
    with forced("swept sums"):
        assert_identical(neighbours(ratings.T, measure), by_panels)
