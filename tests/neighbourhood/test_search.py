import tracemalloc

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from recsim import neighbours
from recsim.config.neighbourhood import NeighbourSettings
from recsim.errors import LimitError
from recsim.neighbourhood.pairs import pair_scorer
from recsim.neighbourhood.search import find_neighbours
from recsim.runtime.workers import Workers
from tests.neighbourhood.brute_force import MEASURE_NAMES, all_scores, assert_best_k
from tests.neighbourhood.matrices import (
    PATHS,
    VALUES,
    assert_identical,
    forced,
    random_matrix,
    spread_over_tiles,
)

ON_VALUES = ["cosine", "pearson", "centred_cosine", "adjusted_cosine", "tanimoto"]
MEASURES_AND_VALUES = [
    (measure, values)
    for measure in MEASURE_NAMES
    for values in (VALUES if measure in ON_VALUES else ["events", "thumbs and zeros"])
]


def assert_right_on_every_path(matrix, measure, k, shrinkage=0, min_support=1):
    found = neighbours(matrix, measure, k, shrinkage, min_support, threads=1)
    assert_best_k(found, all_scores(matrix, measure, shrinkage, min_support), k)
    for path in PATHS:
        with forced(path):
            for given_as, threads in (matrix, 3), (matrix.tocsc(), 2):
                assert_identical(
                    neighbours(given_as, measure, k, shrinkage, min_support, threads), found
                )


@pytest.mark.parametrize(("measure", "values"), MEASURES_AND_VALUES)
@pytest.mark.slow
def test_a_measure_is_its_formula_on_every_path(measure, values):
    assert_right_on_every_path(random_matrix(values, (100, 40)), measure, k=7)


@pytest.mark.parametrize("measure", MEASURE_NAMES)
@pytest.mark.parametrize("values", ["half stars", "thumbs and zeros"])
@pytest.mark.slow
def test_shrinkage_and_support_count_the_shared_columns(measure, values):
    assert_right_on_every_path(random_matrix(values, (80, 40), 1), measure, 5, 2.5, 3)


@given(
    measure=st.sampled_from(MEASURE_NAMES),
    values=st.sampled_from(list(VALUES)),
    shape=st.tuples(st.integers(2, 70), st.integers(1, 20)),
    seed=st.integers(0, 1000),
    density=st.sampled_from([0.02, 0.3, 50]),
    k=st.integers(1, 80),
    shrinkage=st.sampled_from([0, 0.5]),
    min_support=st.integers(1, 2),
)
@pytest.mark.slow
def test_any_small_matrix(measure, values, shape, seed, density, k, shrinkage, min_support):
    matrix = random_matrix(values, shape, seed, density)
    assert_right_on_every_path(matrix, measure, k, shrinkage, min_support)


@pytest.mark.parametrize("measure", ["cosine", "pearson", "damped_cosine"])
def test_columns_in_several_tiles(measure):
    assert_right_on_every_path(spread_over_tiles(random_matrix(shape=(70, 40))), measure, 5)


@pytest.mark.parametrize("measure", ["cosine", "pearson"])
@pytest.mark.parametrize("values", ["half stars", "large stars"])
def test_long_rows_do_not_overflow_narrow_sums(measure, values):
    assert_right_on_every_path(random_matrix(values, (8, 5000), density=50), measure, 5)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("k", [1, 30, 700])
@pytest.mark.slow
def test_many_candidates_with_many_ties(path, k):
    matrix = random_matrix("events", (1300, 12), density=0.5)
    dense = matrix.toarray().astype(float)
    shared, lengths = dense @ dense.T, dense.sum(axis=1)
    scores = (2 * shared / np.maximum(lengths + lengths[:, None], 1)).astype(np.float32)
    np.fill_diagonal(scores, 0)
    with forced(path):
        found = neighbours(matrix, "dice", k)
    best = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(found.indices, best[np.take_along_axis(scores, best, 1) > 0])


@pytest.mark.parametrize("measure", MEASURE_NAMES)
def test_the_order_of_rows_and_columns_changes_no_score(measure):
    matrix = random_matrix()
    random = np.random.default_rng(0)
    rows, columns = (random.permutation(size) for size in matrix.shape)
    expected = neighbours(matrix, measure, len(rows)).toarray()[rows][:, rows]
    with forced("panels, then the scan"):
        found = neighbours(matrix[rows][:, columns], measure, len(rows))
    np.testing.assert_array_equal(found.toarray(), expected)


def test_damped_cosine_takes_its_exponents_from_the_settings():
    matrix = random_matrix("events")
    settings = NeighbourSettings(measure="damped_cosine", k=9, a=1, b=0.1, g=2)
    found = find_neighbours(matrix, settings, Workers(1)).to_scipy()
    assert_best_k(found, all_scores(matrix, "damped_cosine", a=1, b=0.1, g=2), 9)


@pytest.mark.parametrize("measure", MEASURE_NAMES)
@pytest.mark.slow
def test_pair_scores_keep_their_sign(measure):
    matrix = random_matrix("thumbs and zeros", (40, 30))
    x, y = np.arange(0, 40, 2), np.arange(39, -1, -1)
    expected = all_scores(matrix, measure, 1.5)[x][:, y]
    np.testing.assert_allclose(pair_scorer(matrix, measure, 1.5)(x, y), expected, atol=1e-6)


@pytest.mark.parametrize("measure", MEASURE_NAMES)
@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (1, 1), (4, 4)])
def test_a_matrix_without_shared_columns_gives_no_neighbours(measure, shape):
    found = neighbours(csr_array(np.eye(*shape)), measure)
    assert (found.shape, found.nnz) == ((shape[0], shape[0]), 0)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
@pytest.mark.parametrize("measure", ["cosine", "pearson", "tanimoto"])
def test_extreme_values_neither_overflow_nor_vanish(measure, scale):
    matrix = random_matrix("reals", (30, 20), density=0.5) * np.float32(scale)
    assert_right_on_every_path(matrix, measure, 5)


def chain_of_users(bot_likes):
    """100,000 users, of whom user i likes items i and i + 1, and a bot."""
    users = np.arange(100_000)
    rows = np.concatenate([users, users, np.full(bot_likes, len(users))])
    columns = np.concatenate([users, users + 1, np.arange(bot_likes)])
    return csr_array((np.ones(len(rows), np.float32), (rows, columns)))


@pytest.mark.parametrize("bot_likes", [0, 20_000])
@pytest.mark.parametrize("side", ["users", "items"])
@pytest.mark.slow
def test_memory_is_never_rows_by_rows(side, bot_likes):
    matrix = chain_of_users(bot_likes)
    neighbours(random_matrix())  # Compiling takes memory of its own.
    tracemalloc.start()
    found = neighbours(matrix if side == "users" else matrix.T, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 250e6
    assert found[[50_000]].indices.tolist() == [49_999, 50_001]
    assert found[[50_000]].data.tolist() == [0.5, 0.5]


def test_a_graph_too_large_for_memory_is_refused_with_a_k_that_fits(monkeypatch):
    memory = psutil.virtual_memory()._replace(total=4 * 10**9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    with pytest.raises(LimitError, match=r"about 200 GB, .* has 4 GB\. Use k=2,000 or less"):
        neighbours(csr_array(np.ones((100_000, 1))), k=100_000)
