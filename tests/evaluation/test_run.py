import json

import numpy as np
import pandas as pd
import pytest

import recsim
from recsim.errors import InputError
from recsim.evaluation import trial
from recsim.evaluation.run import evaluate
from tests.evaluation.samples import tastes


@pytest.fixture(scope="module")
def ratings():
    return tastes()


@pytest.fixture(scope="module")
def halves(ratings):
    strangers = pd.DataFrame(
        [("new", "i001", 5.0, 1_700_000_000), ("u001", "new", 5.0, 1_700_000_000)],
        columns=ratings.columns,
    )
    held = ratings.index % 4 == 0
    return ratings[~held], pd.concat([ratings[held], strangers])


@pytest.fixture(scope="module")
def result(ratings):
    return evaluate(ratings, n=5)


def recall_of(list_for, test):
    likes = test[test.rating >= 3].groupby("user").item.agg(set)
    return np.mean([len(liked & set(list_for(user))) / len(liked) for user, liked in likes.items()])


def test_model_beats_the_baselines_where_tastes_differ(result):
    assert [result.verdict(name) for name in ("rmse", "mae")] == ["better"] * 2
    for name in "ndcg", "recall", "coverage":
        assert result.metrics[name] > 1.2 * result.rivals["all-time bestsellers"][name]


@pytest.mark.parametrize("method", ["items", "users", "als"])
def test_recall_is_that_of_recommend(halves, method):
    train, test = halves
    model = recsim.fit(train, {"als": True})
    expected = recall_of(lambda user: [e.id for e in model.recommend(user, 5, method=method)], test)
    found = evaluate(train, test=test, n=5, method=method)
    assert found.metrics["recall"] == pytest.approx(expected)


def test_bestsellers_are_the_most_liked_unseen_items(halves):
    train, test = halves
    likes = (
        (train.rating >= 3).groupby(train.item).sum().sort_values(ascending=False, kind="stable")
    )

    def popular(user):
        return likes.index.difference(train.item[train.user == user], sort=False)[:5]

    found = evaluate(train, {"items": {"measure": "cosine"}}, test, n=5)
    assert found.rivals["all-time bestsellers"]["recall"] == pytest.approx(recall_of(popular, test))


def test_baseline_is_the_best_rival_whichever_settings_are_scored(ratings, result):
    assert set(result.rivals) == {"all-time bestsellers", "recent bestsellers", "plain cosine"}
    assert (
        result.rival
        == "plain cosine"
        == max(result.rivals, key=lambda name: result.rivals[name]["ndcg"])
    )
    best = result.rivals[result.rival]
    assert best == pytest.approx({name: result.baseline[name] for name in best})
    assert "best simple rival: plain cosine" in str(result)
    assert evaluate(ratings, {"items": {"measure": "jaccard"}}, n=5).rivals == result.rivals


def test_spread_is_that_of_the_lists_that_recommend_gives(halves):
    train, test = halves
    model, users = recsim.fit(train), test.user[test.rating >= 3].unique()
    counts = pd.Series([e.id for user in users for e in model.recommend(user, 5)]).value_counts()
    found = evaluate(train, test=test, n=5).metrics
    assert found["coverage"] == len(counts) / train.item.nunique()
    assert found["concentration"] == counts.iloc[0] / counts.sum()
    assert found["commonest_item"] == counts.iloc[0] / len(users)


def test_errors_are_those_of_predict(halves):
    train, test = halves
    model = recsim.fit(train)
    errors = test.rating - list(map(model.predict, test.user, test.item, strict=True))
    means = test.item.map(train.groupby("item").rating.mean()).fillna(train.rating.mean())
    found = evaluate(train, test=test)
    assert found.metrics["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert found.metrics["mae"] == pytest.approx(np.mean(np.abs(errors)))
    assert found.baseline["mae"] == pytest.approx(np.mean(np.abs(test.rating - means)))
    for side in found.comparisons["rmse"]:
        assert side.low < side.mean < side.high


def test_strangers_are_scored_and_counted(halves):
    train, test = halves
    found = evaluate(train, test=test)
    assert found.counts["unknown_users"] == found.counts["unknown_item_likes"] == 1
    assert found.counts["test_users"] == test[test.rating >= 3].user.nunique()
    assert found.counts["test_likes"] == (test.rating >= 3).sum()


def test_test_rows_among_the_ratings_never_reach_the_build(halves):
    train, test = halves
    apart = evaluate(train, test=test)
    assert evaluate(pd.concat([train, test]), test=test).to_dict() == apart.to_dict()


def test_fallback_never_offers_an_item_that_is_only_held_out():
    train, test = [("a", "X"), ("b", "X"), ("b", "Y")], [("a", "Z"), ("b", "Z")]
    found = evaluate(train + test, test=test)
    assert found.metrics["recall"] == found.baseline["recall"] == 0


def test_held_out_likes_make_nothing_popular():
    train = [("a", "X"), ("b", "X"), ("c", "Y")]
    test = [(f"new{at}", "Y") for at in range(9)]
    found = evaluate(train + test, test=test, n=1)
    assert found.metrics["recall"] == found.baseline["recall"] == 0


def test_held_out_values_play_no_part_in_reading_the_scale(halves):
    train, test = halves
    # On a scale of 100, every training rating would be a dislike.
    high = evaluate(pd.concat([train, test.assign(rating=90.0)]), test=test.assign(rating=90.0))
    assert high.metrics["ndcg"] == evaluate(train, test=test.assign(rating=5.0)).metrics["ndcg"]


def test_held_out_dislike_is_not_a_hit():
    train = [("a", "X", 5), ("b", "X", 4), ("b", "Y", 5), ("b", "Z", 4), ("c", "W", 1)]
    found = evaluate(train, test=[("a", "Y", 1), ("a", "Z", 5)], n=2)
    assert (found.metrics["precision"], found.counts["test_likes"]) == (0.5, 1)


def test_only_dislikes_held_out_leaves_the_rating_errors(halves):
    train, test = halves
    found = evaluate(train, test=test.assign(rating=1.0))
    assert set(found.metrics) == {"rmse", "mae"}
    assert "every held-out rating is a dislike" in str(found)


def test_no_rating_errors_without_ratings_or_without_prediction(ratings):
    assert "rmse" not in evaluate(ratings.drop(columns="rating")).metrics
    assert "rmse" not in evaluate(ratings, {"ratings": False}).metrics


def test_scoring_in_blocks_changes_nothing(ratings, result, monkeypatch):
    monkeypatch.setattr(trial, "_CELLS_AT_ONCE", 35)
    assert evaluate(ratings, n=5) == result


def test_result_prints_and_turns_into_json(result):
    plain = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    low, high = plain["intervals"]["ndcg"]["model"]
    assert low < plain["metrics"]["ndcg"] == result.metrics["ndcg"] < high
    (line,) = (line for line in str(result).splitlines() if line.startswith("NDCG@5"))
    assert f"{result.metrics['ndcg']:.4f}" in line
    assert f"{result.baseline['ndcg']:.4f}" in line
    assert line.endswith(result.verdict("ndcg"))


def test_one_test_user_gives_no_verdict():
    found = evaluate([("a", "X"), ("b", "X"), ("b", "Y")], test=[("a", "Y")])
    assert (found.metrics["ndcg"], found.verdict("ndcg")) == (1, "unclear")
    assert found.to_dict()["intervals"] == {}


def test_store_scores_like_its_rows_and_gets_no_build(ratings, result, sqlite_store):
    store = sqlite_store
    store.add_ratings(ratings)
    assert evaluate(store, n=5) == result
    items = pd.DataFrame({"item": [f"i{at:03}" for at in range(90)], "camp": [*"abc"] * 30})
    store.add_items(items)
    assert evaluate(store, n=5) == evaluate(ratings, n=5, items=items) != result
    assert evaluate(store, n=5, method="content").metrics != result.metrics
    assert store.builds() == []


def test_catalogue_reaches_the_default_ranking(halves):
    train, test = halves
    train = train[train.item != "i000"]
    items = pd.DataFrame({"item": [f"i{at:03}" for at in range(60)], "camp": [*"abc"] * 20})
    model = recsim.fit(train, items=items)
    expected = recall_of(lambda user: [e.id for e in model.recommend(user, 20)], test)
    found = evaluate(train, test=test, items=items)
    assert found.metrics["recall"] == pytest.approx(expected)
    assert found.counts["unknown_item_likes"] == 1


def test_searches_are_scored_alone_or_beside_ratings(ratings):
    searches = recsim.demo.shop().searches
    alone = evaluate(None, searches=searches)
    assert list(alone.metrics) == ["next_query_mrr"]
    assert alone.verdict("next_query_mrr") == "better"
    assert {"ndcg", "next_query_mrr"} < set(evaluate(ratings, searches=searches).metrics)


def test_searches_outside_the_builds_window_are_not_scored(ratings, sqlite_store):
    sqlite_store.add_ratings(ratings)
    sqlite_store.add_searches(recsim.demo.shop().searches)
    assert "next_query_mrr" in evaluate(sqlite_store).metrics
    assert "next_query_mrr" not in evaluate(sqlite_store, {"queries": {"window_days": 7}}).metrics


def test_data_drawn_with_the_same_seed_does_not_decide_the_split(ratings):
    rows = ratings.sort_values(["user", "item"]).drop(columns="time")
    rows["rating"] = np.random.default_rng(0).integers(1, 6, len(rows))
    counts = evaluate(rows, seed=0).counts
    assert counts["test_likes"] / counts["test_ratings"] == pytest.approx(3 / 5, abs=0.1)


@pytest.mark.parametrize(
    ("rows", "test", "reason"),
    [
        ([], None, "no ratings, events or searches"),
        ([("a", "X"), ("a", "Y"), ("b", "X")], None, "scoring takes 5"),
        ([("a", "X")], [], "test set is empty"),
        ([("a", "X")], [("a", "X")], "No row is left"),
    ],
)
def test_too_little_data_says_why(rows, test, reason):
    with pytest.raises(InputError, match=f"Too little data.*{reason}"):
        evaluate(rows, test=test)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "n=0"),
        ({"method": "content"}, "needs a Store"),
        ({"seed": -1}, "seed=-1"),
        ({"method": "item"}, 'Did you mean "items"'),
        ({"split": "time", "test": [("a", "X")]}, "not both"),
    ],
)
def test_wrong_arguments_are_refused(ratings, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(ratings, **options)
