import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsim
from recsim.errors import NotBuiltError
from recsim.prediction import baselines, predictor
from tests.evaluation.samples import movielens, tastes

SIDES = ["items", "users"]


@pytest.fixture(scope="module")
def ratings():
    return tastes(users=45, items=24, each=10).drop(columns="time")


@pytest.fixture(scope="module")
def model(ratings):
    return recsim.fit(ratings)


def penalty_of(rows):
    squares = np.nansum((rows - np.nanmean(rows, 1, keepdims=True)) ** 2)
    within = min((squares + 8) / (np.isfinite(rows).sum() - len(rows) + 10), 0.95)
    return within / (1 - within)


def by_the_formulas(table, side, k):
    """Every user's estimate for every item, from a dense table of stars with NaN for gaps."""
    rated = ~np.isnan(table)
    mean, spread = np.nanmean(table), np.nanstd(table)
    standard = np.nan_to_num((table - mean) / spread)
    counts = rated.sum(0)
    fame = np.log1p(counts) - np.average(np.log1p(counts), weights=counts)
    personal = np.zeros(table.shape)
    for _ in range(3):
        bias = ((standard - personal) * rated).sum(0) / (
            counts + penalty_of((table - mean).T / spread)
        )
        traits = np.column_stack([np.ones(len(bias)), bias, fame])
        for user, own in enumerate(rated):
            normal = traits[own].T @ traits[own] + np.diag(
                [penalty_of((table - mean) / spread), 20, 60]
            )
            habits = np.linalg.solve(normal, traits[own].T @ (standard[user] - bias)[own])
            personal[user] = traits @ habits
    residuals = (standard - bias - personal) * rated

    turn = np.transpose if side == "items" else np.asarray
    rows, has = turn((residuals + 0.4) * rated), turn(rated).astype(float)
    norms, shared = np.linalg.norm(rows, axis=1), has @ has.T
    similar = rows @ rows.T / np.outer(norms, norms) * shared / (shared + 10)
    np.fill_diagonal(similar, 0)
    weights = np.where(similar >= np.sort(similar)[:, [-k]], similar.clip(0), 0) ** 2
    shifts = turn(weights @ turn(residuals) / (weights @ has + 0.03))
    return np.clip(mean + spread * (bias + personal + shifts), 1, 5)


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.slow
def test_predictions_follow_the_formulas(ratings, side):
    table = ratings.pivot(index="user", columns="item", values="rating")
    model = recsim.fit(ratings, {"ratings": {"neighbours": side, "k": 6}})
    found = [[model.predict(user, item) for item in table.columns] for user in table.index]
    assert np.array(found) == pytest.approx(by_the_formulas(table.to_numpy(), side, 6), abs=1e-4)


@pytest.mark.parametrize("side", SIDES)
def test_threads_change_nothing(ratings, side, monkeypatch):
    monkeypatch.setattr(baselines, "_RATINGS_A_BLOCK", 50)
    table = ratings.pivot(index="user", columns="item", values="rating")
    one, three = (
        recsim.fit(ratings, {"threads": threads, "ratings": {"neighbours": side, "k": 6}})
        for threads in (1, 3)
    )
    found = [one.predict(user, "i000") for user in table.index]
    assert found == [three.predict(user, "i000") for user in table.index]
    assert found == pytest.approx(by_the_formulas(table.to_numpy(), side, 6)[:, 0], abs=1e-4)


@pytest.mark.parametrize("side", SIDES)
def test_new_users_ratings_count_at_once(side):
    model = recsim.fit(tastes(), {"ratings": {"neighbours": side}})
    fan = {"i000": 5, "i003": 5, "i006": 5, "i001": 1, "i004": 1, "i007": 1}
    foe = {item: 6 - stars for item, stars in fan.items()}
    assert model.predict(None, "i009", history=fan) > model.predict(None, "i009", history=foe) + 0.3


def test_unknown_ids_get_what_is_known(ratings, model):
    assert model.predict("nobody", "nothing") == pytest.approx(ratings.rating.mean())
    means = ratings.groupby("item").rating.mean()
    assert model.predict("nobody", means.idxmax()) > model.predict("nobody", means.idxmin())
    kind, harsh = ({"i000": stars, "i001": stars} for stars in (5, 1))
    assert model.predict(None, "new", history=kind) > model.predict(None, "new", history=harsh)


def test_bare_events_play_no_part(ratings, model):
    everything = pd.merge(ratings[["user"]].drop_duplicates(), ratings[["item"]][:9], how="cross")
    with_views = recsim.fit(pd.concat([ratings, everything]))
    for item in ratings.item.unique():
        assert with_views.predict("u001", item) == model.predict("u001", item)


def test_stray_value_counts_as_the_end_of_the_scale(ratings):
    stray, top = (
        recsim.fit(ratings.assign(rating=ratings.rating.mask(ratings.index == 0, value)))
        for value in (1e12, 5)
    )
    assert stray.predict("u000", "i005") == top.predict("u000", "i005")


def test_estimates_move_with_the_scale(ratings, model):
    percent = recsim.fit(ratings.assign(rating=ratings.rating * 20))
    assert percent.predict("u002", "i004") == pytest.approx(20 * model.predict("u002", "i004"))


def test_pure_noise_is_not_taken_for_habits():
    noise = tastes(users=600, each=5).drop(columns="time")
    noise["rating"] = np.random.default_rng(0).integers(2, 6, len(noise))
    test = noise[::5]
    assert recsim.evaluate(noise, test=test).metrics["rmse"] < 1.03 * test.rating.std()


def test_constant_ratings_predict_that_constant(ratings):
    assert recsim.fit(ratings.assign(rating=4.0)).predict("u001", "i002") == 4


@pytest.mark.parametrize("value", [np.nan, 1.0])
def test_plain_events_have_nothing_to_predict(ratings, value):
    with pytest.raises(NotBuiltError, match="ratings with values"):
        recsim.fit(ratings.assign(rating=value)).predict("u001", "i002")


@given(
    st.dictionaries(st.integers(0, 30), st.none() | st.floats(-1e6, 1e6)),
    st.integers(0, 30),
)
def test_any_history_gets_an_estimate_on_the_scale(model, history, item):
    history = {f"i{key:03}": value for key, value in history.items()}
    assert 1 <= model.predict(None, f"i{item:03}", history=history) <= 5


def test_movielens_error_is_below_that_of_the_best_neighbourhood_peer(real_data):
    frame = movielens(real_data)
    held = frame.index % 5 == 4
    assert recsim.evaluate(frame[~held], test=frame[held]).metrics["rmse"] <= 0.848


def test_sampling_long_histories_costs_little_accuracy(real_data, monkeypatch):
    frame = movielens(real_data)
    held = frame.index % 5 == 0
    exact = recsim.evaluate(frame[~held], test=frame[held]).metrics["rmse"]
    monkeypatch.setattr(predictor, "_MOST_EXACT_WORK", 0)
    sampled = recsim.evaluate(frame[~held], test=frame[held]).metrics["rmse"]
    assert 0 < abs(sampled - exact) < 0.005
