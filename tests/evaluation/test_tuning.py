import tomllib
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import recsim
from recsim.evaluation import tuning
from recsim.evaluation.inputs import read_inputs
from tests.cases import F
from tests.evaluation.samples import shopping
from tests.shoppers import walkers

WALKS = walkers()


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Each trial takes one second, however slow the machine is."""
    clock, score = SimpleNamespace(now=0), tuning.TrialBuild

    def timed(*arguments):
        clock.now += 1
        return score(*arguments)

    monkeypatch.setattr(tuning, "TrialBuild", timed)
    monkeypatch.setattr(tuning, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def next_purchase_ndcg(config):
    fresh = walkers(seed=1)
    last = np.arange(len(fresh)) % 14 >= 12
    return recsim.evaluate(fresh[~last], config, fresh[last]).metrics["ndcg"]


def test_tuned_settings_beat_poor_ones_on_fresh_data_of_the_same_kind():
    poor = {"items": {"measure": "cosine", "k": 2}}
    config = recsim.tune(WALKS, 6, config=poor)
    assert next_purchase_ndcg(config) > 1.03 * next_purchase_ndcg(poor)
    assert recsim.Config(**tomllib.loads(config.to_toml())) == config


@pytest.mark.slow
def test_leads_found_in_noise_are_hardly_ever_kept():
    noises = np.random.default_rng(0).integers(200, size=(10, 3_000, 2))
    results = [
        tuning.search_settings(pd.DataFrame(rows, columns=["user", "item"]), 14) for rows in noises
    ]
    assert sum("to chance" in result.summary for result in results) >= 3
    assert sum(result.config != recsim.Config() for result in results) <= 1


@pytest.mark.parametrize(("budget", "trials"), [(3, 2), (6, 5), (20, 7)])
def test_the_search_tries_what_its_budget_allows(budget, trials, clock):
    result = tuning.search_settings(WALKS, budget)
    assert len(result.trials) == clock.now == trials
    assert f"Tried {clock.now} settings on 600 users" in result.summary


def test_a_poor_starting_point_is_replaced_and_other_tables_are_kept():
    items = {"measure": "cosine", "k": 1, "min_support": 2}
    config = recsim.tune(WALKS, 4, config={"users": False, "items": items})
    assert config.items.min_support == 2
    assert config.items.measure == "auto"
    assert config.items.k > 1
    assert config.users is None


def test_every_trial_keeps_min_support():
    result = tuning.search_settings(WALKS, 20, config={"items": {"min_support": 3}})
    assert [trial.items["min_support"] for trial in result.trials] == [3] * 7


@pytest.mark.parametrize(("confirmed", "measure"), [(0.1, "bm25"), (0, "auto")])
def test_a_challenger_wins_only_if_the_other_users_confirm_it(confirmed, measure):
    usual = np.random.default_rng(0).random(200)
    challenger = tuning.Trial({"measure": "bm25"}, usual + np.tile([0.1, confirmed], 100))
    result = tuning._choose(recsim.Config(), [tuning.Trial({}, usual), challenger], 1, "NDCG")
    assert result.config.items.measure == measure


@pytest.mark.slow
def test_events_are_tuned_on_their_own_protocol():
    result = tuning.search_settings(
        None, 4, events=shopping(), config={"items": {"measure": "dice"}}
    )
    assert '"order" split' in result.summary
    assert result.config == recsim.Config(items={})  # Only the default offers repeats.


def test_guests_sessions_are_sampled_whole(monkeypatch):
    monkeypatch.setattr(tuning, "_LEAST_ROWS", len(WALKS) // 2)
    monkeypatch.setattr(tuning, "_ROWS_A_BUDGET_SECOND", 0)
    data = read_inputs(None, WALKS.rename(columns={"user": "session"}), None, recsim.Config()).data
    lengths = np.unique(tuning._sampled(data, 1).log.session, return_counts=True)[1]
    assert set(lengths) == {14}
    assert 250 < len(lengths) < 350


def test_a_store_gives_what_its_ratings_give(sqlite_store):
    sqlite_store.add_ratings(WALKS)
    assert recsim.tune(sqlite_store, 12) == recsim.tune(WALKS, 12)


def test_a_large_data_set_is_sampled_by_user(monkeypatch):
    monkeypatch.setattr(tuning, "_LEAST_ROWS", len(WALKS) // 2)
    monkeypatch.setattr(tuning, "_ROWS_A_BUDGET_SECOND", 0)
    assert 250 < len(tuning.search_settings(WALKS, 3).trials[0].ndcg) < 350


@pytest.mark.parametrize("ratings", [F, [], None])
def test_too_little_data_leaves_the_default(ratings):
    result = tuning.search_settings(ratings)
    assert result.config == recsim.Config()
    assert "too few users" in result.summary


@pytest.mark.parametrize("budget", [0, -1, float("nan"), "60"])
def test_a_budget_must_be_a_positive_number(budget):
    with pytest.raises(recsim.InputError, match="budget_seconds="):
        recsim.tune(WALKS, budget)
