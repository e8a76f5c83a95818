"""Each measure against worked examples, and against the library that it stands for."""

import datetime

import numpy as np
import pytest
from scipy.sparse import csr_array, random_array
from scipy.spatial.distance import cdist

import recsim
from recsim.neighbourhood.measures import MEASURES as RATING_MEASURES
from recsim.similarity import distances, pairwise

POINTS = (7, 3, 5), (3, 2, 6)
WORDS = (3, 2, 0, 5, 0, 0, 0, 2, 0, 0), (1, 0, 0, 0, 0, 0, 0, 1, 0, 2)
SHARES = (0.1, 0.4, 0.5), (0.3, 0.3, 0.4)
NESTED = set(range(6)), set(range(8))
BITS = (1, 0, 1, 1, 0), (1, 1, 0, 1, 0)


@pytest.mark.parametrize(
    ("measure", "pair", "options", "expected"),
    [
        ("euclidean", POINTS, {}, 4.2426),
        ("manhattan", POINTS, {}, 6),
        ("chebyshev", POINTS, {}, 4),
        ("minkowski", POINTS, {"p": 3}, 4.0412),
        ("minkowski", POINTS, {"p": 1, "weights": [1, 2, 0]}, 6),
        ("canberra", POINTS, {}, 0.6909),
        ("mahalanobis", ((2, 0), (0, 2)), {"covariance": ((2, 1), (1, 2))}, 2.8284),
        ("hamming", BITS, {}, 2),
        ("hamming", ((1, 2, 3), (1, 5, 3)), {}, 1),
        ("set_difference", ({1, 2, 3, 4}, {2, 3, 4}), {}, 1),
        ("bhattacharyya", SHARES, {}, 0.0337),
        ("hellinger", SHARES, {}, 0.1821),
        ("hellinger", ((10, 40, 50), (3, 3, 4)), {}, 0.1821),
        ("levenshtein", ("kitten", "sitting"), {}, 3),
        ("damerau_levenshtein", ("ca", "abc"), {}, 2),
        ("hamming", ("karolin", "kathrin"), {}, 3),
        ("dtw", ((1, 2, 3, 4), (1, 1, 2, 3, 6)), {}, 2),
        ("time_of_day", ("13:00", "14:00"), {"directed": True}, 1),
        ("time_of_day", ("14:00", "13:00"), {"directed": True}, 23),
        ("time_of_day", ("14:00", "13:00"), {}, 1),
        ("time_of_day", (datetime.time(23, 30), 0.5), {}, 1),
    ],
)
def test_worked_distances(measure, pair, options, expected):
    x, y = pair
    assert distances([x], [y], measure, **options).item() == pytest.approx(expected, abs=1e-4)
    assert distances(x, y, measure, **options).item() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("measure", "pair", "options", "expected"),
    [
        ("rbf", POINTS, {"gamma": 0.1}, 0.1653),
        ("cosine", WORDS, {}, 0.3150),
        ("tanimoto", WORDS, {}, 0.1163),
        ("pearson", ((3, 6, 0, 3, 6), (1, 2, 0, 1, 2)), {}, 1),
        ("pearson", (range(-3, 4), [n * n for n in range(-3, 4)]), {}, 0),
        ("pearson", ((1, 2, 3, 5, np.nan), (2, 5, 4, np.nan, 1)), {}, 0.6547),
        ("centred_cosine", ((1, 2, 3, 5, np.nan), (2, 5, 4, np.nan, 1)), {}, 0.0535),
        ("jaccard", NESTED, {}, 0.75),
        ("jaccard", NESTED, {"shrinkage": 6}, 0.375),
        ("jaccard", (["a", "b"], ["b", "c"]), {}, 1 / 3),
        ("jaccard", ([1, 2, 3], [2, 3]), {}, 2 / 3),
        ("dice", NESTED, {}, 0.8571),
        ("matching", BITS, {}, 0.6),
        ("jaro", ("MARTHA", "MARHTA"), {}, 0.9444),
        ("jaro_winkler", ("MARTHA", "MARHTA"), {}, 0.9611),
        ("alignment", ("HEAGAWGHEE", "PAWHEAE"), {"matrix": "BLOSUM62", "gap": -8}, -8),
        ("alignment", ("WC", "WC"), {"matrix": "PAM250"}, 17 + 12),
        ("alignment", ("xxABCyy", "zABCz"), {"mode": "local", "match": 2}, 6),
        ("alignment", (["home", "cart", "pay"], ["home", "pay"]), {}, 1),
        ("levenshtein", ("kitten", "sitting"), {}, 1 / (1 + 3)),
        ("hellinger", SHARES, {}, 1 - 0.1821),
    ],
)
def test_worked_similarities(measure, pair, options, expected):
    x, y = pair
    assert pairwise([x], [y], measure, **options).item() == pytest.approx(expected, abs=1e-4)


def test_distances_can_scale_by_the_largest():
    found = pairwise([[0], [1], [4]], measure="manhattan", scale="max")
    np.testing.assert_allclose(found[0], [1, 0.75, 0])


def test_simrank_on_two_baskets():
    baskets = np.array([[1, 1, 1, 0], [0, 1, 1, 1]])  # sugar, frosting, eggs, flour
    assert pairwise(baskets, measure="simrank")[0, 1] == pytest.approx(0.546584, abs=1e-6)
    items = pairwise(csr_array(baskets.T), measure="simrank")[np.triu_indices(4, 1)]
    np.testing.assert_allclose(items, [0.618634] * 2 + [0.437267] + [0.618634] * 3, atol=1e-6)


def test_simrank_on_a_directed_graph_follows_links_in():
    links = np.array([[0, 1, 1], [0, 0, 0], [0, 0, 0]])
    found = pairwise(links, measure="simrank", bipartite=False)
    np.testing.assert_allclose(found, [[1, 0, 0], [0, 1, 0.8], [0, 0.8, 1]])


@pytest.mark.parametrize(
    ("rounds", "expected"), [(1, 1 / 4), (2, 7 / 16), (3, 17 / 32), (4, 157 / 256)]
)
def test_cosimilarity_round_by_round(rounds, expected):
    rows = [(1, 1, 0, 0), (0, 1, 1, 0), (0, 0, 1, 1)]
    assert pairwise(rows, measure="cosimilarity", rounds=rounds)[0, 1] == pytest.approx(expected)


def test_text_equals_scikit_learn():
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.metrics.pairwise import cosine_similarity

    texts = ["Red tent for two", "a red red stove", "Two tents", "crème brûlée", ""]
    expected = cosine_similarity(TfidfVectorizer().fit_transform(texts))
    np.testing.assert_allclose(pairwise(texts, measure="text"), expected)
    np.testing.assert_allclose(pairwise(texts[:2], texts[2:], "text"), expected[:2, 2:])


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("measure", ["euclidean", "manhattan", "canberra", "cosine", "jaccard"])
@pytest.mark.slow
def test_many_tiles_equal_scipy(measure, form):
    x = np.random.default_rng(0).integers(0, 4, (1_100, 12)).astype(float)
    rows = x > 0 if measure == "jaccard" else x
    expected = cdist(rows, rows, measure.replace("manhattan", "cityblock"))
    np.testing.assert_allclose(distances(form(x), measure=measure), expected, atol=1e-6)
    np.testing.assert_allclose(distances(form(x[:600]), x, measure), expected[:600], atol=1e-6)


def test_hamming_reads_a_sparse_row_s_values():
    assert distances(csr_array([[1, 2, 0], [1, 3, 4]]), measure="hamming")[0, 1] == 2


def test_wide_points_far_from_the_origin_keep_their_digits():
    x = np.random.default_rng(0).random((1_000, 40))
    x[::2] += 1e8
    np.testing.assert_allclose(distances(x, measure="euclidean"), cdist(x, x), rtol=1e-10)


def test_mahalanobis_estimates_the_covariance_as_scipy_does():
    x, y = np.random.default_rng(0).normal(size=(2, 20, 3)) * [1, 1e-3, 50]
    np.testing.assert_allclose(distances(x, y, "mahalanobis"), cdist(x, y, "mahalanobis"))


@pytest.mark.parametrize("shrinkage", [0, 3])
@pytest.mark.parametrize("measure", RATING_MEASURES)
def test_a_rating_measure_means_what_it_does_in_the_engine(measure, shrinkage):
    ratings = random_array((30, 25), density=0.3, format="csr", random_state=0)
    ratings.data = np.ceil(ratings.data * 5)
    found = pairwise(ratings, measure=measure, shrinkage=shrinkage).clip(min=0)
    np.fill_diagonal(found, 0)
    expected = recsim.neighbours(ratings, measure, shrinkage=shrinkage).toarray()
    np.testing.assert_allclose(found, expected, atol=1e-5)
