import multiprocessing
import subprocess
import sys
import warnings

import numpy as np
import pytest
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

import recsim
from recsim.build.fitting import fit_build
from recsim.config.als import AlsSettings
from recsim.data.histories import History
from recsim.files.collect import collect_ratings
from tests.evaluation.samples import tastes

SETTINGS = AlsSettings(factors=8, regularization=3, alpha=5, iterations=4, seed=7)
HISTORY = np.array([0, 3, 4, 9], np.int32)


def fit_factors(ratings, settings, threads):
    config = recsim.Config(als=settings, dislike_below=3, threads=threads)
    return fit_build(ratings, config).need("als")


def liking(items):
    return History(-1, items, np.zeros(len(items), np.uint8), None)


def scores_for(factors, items):
    return factors.terms(liking(items)).matrix.values


@pytest.fixture(scope="module")
def ratings():
    return collect_ratings(tastes())


@pytest.fixture(scope="module")
def factors(ratings):
    return fit_factors(ratings, SETTINGS, threads=2)


@pytest.fixture(scope="module")
def theirs(ratings):
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(
            factors=8, regularization=3, alpha=5, iterations=4, random_state=7, num_threads=1
        )
        model.fit(csr_matrix(ratings.matrix(keep=ratings.values >= 3)), show_progress=False)
    return model


def test_new_user_is_folded_in_as_implicit_does_it(factors, theirs):
    row = np.zeros((1, len(factors.items)), np.float32)
    row[0, HISTORY] = 1
    expected = theirs.item_factors @ theirs.recalculate_user(0, csr_matrix(row))
    assert scores_for(factors, HISTORY) == pytest.approx(expected, abs=1e-4)


def test_similarities_are_implicits(factors, theirs):
    items, scores = theirs.similar_items(3, N=10)
    assert factors.similar(3).matrix.values[items] == pytest.approx(scores, abs=1e-5)


def test_contributions_add_up_to_the_score(factors):
    total = factors.explain(liking(HISTORY), 6)[1].sum()
    assert total == pytest.approx(scores_for(factors, HISTORY)[6], rel=1e-5)


def test_threads_change_nothing_and_fitting_is_silent(ratings, factors, capfd, recwarn):
    alone = fit_factors(ratings, SETTINGS, threads=1)
    assert np.array_equal(alone.items, factors.items)
    assert capfd.readouterr() == ("", "")
    assert not recwarn


def test_empty_history_scores_nothing(factors):
    assert not scores_for(factors, HISTORY[:0]).any()


def test_item_that_nobody_likes_is_like_nothing():
    ratings = collect_ratings([("a", "X", 5), ("a", "Y", 5), ("b", "X", 4), ("b", "Z", 1)])
    factors = fit_factors(ratings, AlsSettings(), threads=1)
    assert not factors.similar(2).matrix.values.any()
    assert factors.similar(0).matrix.values[2] == scores_for(factors, HISTORY[:1])[2] == 0


def test_defaults_find_the_obvious_in_tiny_data():
    baskets = ["AB", "AB", "AB", "A", "CD", "CD", "CD", "CD", "CD"]
    rows = [(user, item) for user, basket in enumerate(baskets) for item in basket]
    (best,) = recsim.fit(rows, {"als": True}).recommend(3, 1, method="als")
    assert (best.id, best.source) == ("B", "als")
    assert best.score > 0.1


@pytest.mark.slow
def test_serving_needs_no_implicit(tmp_path):
    recsim.fit(tastes(), {"als": SETTINGS.model_dump()}).save(tmp_path / "model")
    code = (
        "import sys, recsim\n"
        "best = recsim.Model.load(sys.argv[1]).recommend('u001', method='als')[0]\n"
        "assert best.source == 'als' and 'implicit' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "model"], check=True)


@pytest.mark.slow
def test_a_forked_child_fits_again(ratings, factors):
    def fit_again():
        assert np.array_equal(fit_factors(ratings, SETTINGS, threads=2).items, factors.items)

    child = multiprocessing.get_context("fork").Process(target=fit_again, daemon=True)
    with warnings.catch_warnings(action="ignore"):
        child.start()
    child.join(60)
    assert child.exitcode == 0
