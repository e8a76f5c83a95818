"""Scores on events, beside the same protocols written out with `fit` and `recommend`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsim
from tests.evaluation.samples import shopping, tastes

pytestmark = pytest.mark.slow

N = 5
SHOP = shopping()
PURCHASES = SHOP[SHOP.type == "purchase"]


@pytest.fixture(scope="module")
def result():
    return recsim.evaluate(events=SHOP, n=N)


def ndcg(cases):
    """From each list with the items that were wanted."""
    gains = 1 / np.log2(np.arange(N) + 2)
    return np.mean(
        [
            sum(gain for gain, item in zip(gains, listed, strict=False) if item in wanted)
            / gains[: len(wanted)].sum()
            for listed, wanted in cases
        ]
    )


def ids(entries):
    return [entry.id for entry in entries]


def next_orders(date):
    past, later = SHOP[SHOP.time < date.timestamp()], PURCHASES[PURCHASES.time >= date.timestamp()]
    first = later[later.order == later.groupby("user").order.transform("first")]
    return past, first[first.user.isin(past.user)].groupby("user").item.agg(set)


def test_next_orders_score_as_recommend_does(result):
    past, orders = next_orders(result.date)
    model = recsim.fit(None, events=past)
    expected = ndcg((ids(model.recommend(user, N)), wanted) for user, wanted in orders.items())
    assert (result.split, result.goal) == ("order", "purchase")
    assert result.metrics["ndcg"] == pytest.approx(expected)
    assert result.counts["test_users"] == len(orders)
    assert "each known customer's next order" in str(result)


def test_rivals_are_what_their_names_say(result):
    past, orders = next_orders(result.date)
    sales = past.item[past.type == "purchase"].value_counts()
    past = past.assign(sales=past.item.map(sales))

    def own(user):
        counts = past[past.user == user].groupby(["item", "sales"], as_index=False).size()
        counts = counts.sort_values(["size", "sales", "item"], ascending=[False, False, True])
        return counts.item[:N]

    best = sales.sort_index().sort_values(ascending=False, kind="stable").index[:N]
    assert result.rival == "the user's most frequent items"
    assert result.baseline["ndcg"] == pytest.approx(
        ndcg((own(user), wanted) for user, wanted in orders.items()), abs=0.003
    )
    assert result.rivals["all-time bestsellers"]["ndcg"] == pytest.approx(
        ndcg((best, wanted) for wanted in orders)
    )


@pytest.mark.parametrize(
    ("config", "method"),
    [({}, "items"), ({"items": {"measure": "cosine"}}, "items"), ({"als": True}, "als")],
)
def test_sessions_score_as_recommend_does_with_a_history(config, method):
    events = SHOP.drop(columns="user")
    events.loc[events.index[events.time > events.time.quantile(0.9)][::7], "item"] = "new"
    config = config | {"events": {"goal": "purchase"}}
    found = recsim.evaluate(None, config, n=N, events=events, method=method)
    date = found.date.timestamp()
    model, cases = recsim.fit(None, config, events=events[events.time < date]), []
    for _, rows in events.groupby("session"):
        if rows.time.min() >= date:
            views = [(item, "view") for item in rows.item[rows.type == "view"]]
            listed = ids(model.recommend(history=views, n=N, method=method))
            cases.append((listed, set(rows.item[rows.type == "purchase"])))
    assert (found.split, found.counts["test_steps"]) == ("session", len(cases))
    assert found.metrics["ndcg"] == pytest.approx(ndcg(cases))
    assert found.metrics["ndcg"] > 0 or config.keys() > {"events"}


def test_a_given_test_set_counts_repeats_of_the_goal_and_nothing_else():
    is_last = SHOP.session.str.endswith("-3")
    past, test = SHOP[~is_last], SHOP[is_last]
    model = recsim.fit(None, events=past)
    orders = test[test.type == "purchase"].groupby("user").item.agg(set)
    expected = ndcg((ids(model.recommend(user, N)), wanted) for user, wanted in orders.items())
    bare = test.loc[test.type == "purchase", ["user", "item"]]
    for rows in test, bare:
        assert recsim.evaluate(events=past, test=rows, n=N).metrics["ndcg"] == pytest.approx(
            expected
        )


def test_an_item_that_is_sent_back_or_disliked_is_no_hit():
    rows = [("X", "purchase", 2), ("X", "refund", 1), ("Y", "purchase", 1), ("Y", "refund", 1)]
    rows += [("Z", "purchase", 1), ("Z", "dislike", 1)]
    test = pd.DataFrame(rows, columns=["item", "type", "quantity"]).assign(user="u001")
    assert recsim.evaluate(events=SHOP, test=test).counts["test_likes"] == 1


def test_a_test_set_that_may_lie_among_the_events_is_pointed_out():
    events = SHOP[["user", "item", "type"]]
    assert "take them out" in str(recsim.evaluate(events=events, test=events[::5]))


@pytest.mark.parametrize("how", ["newest", "time", "random", "given"])
def test_events_that_mirror_the_ratings_give_nothing_away(how):
    generator = np.random.default_rng(0)
    ratings = tastes().assign(item=generator.integers(400, size=len(tastes())), rating=5)
    ratings = ratings.drop_duplicates(["user", "item"])
    events = ratings[["user", "item", "time"]]
    options = {"test": ratings[::5]} if how == "given" else {"split": how}
    found = recsim.evaluate(ratings, events=pd.concat([events, events]), n=N, **options)
    assert max(own["recall"] for own in [found.metrics, *found.rivals.values()]) < 0.05


def test_ratings_beside_events_are_predicted_too():
    found = recsim.evaluate(tastes(), events=SHOP, split="random")
    assert found.goal == "purchase"
    assert found.metrics["rmse"] < found.baseline["rmse"]


def test_trial_aims_at_the_goal_of_a_build_on_everything():
    events = SHOP[SHOP.user < "u201"]  # Enough buyers, until some are held out.
    late = events.user < "u010"
    events = events.assign(time=events.time + late * 86_400 * 300)
    pinned = recsim.evaluate(None, {"events": {"goal": "purchase"}}, events=events)
    assert recsim.evaluate(events=events) == pinned


def test_events_outside_the_window_play_no_part():
    with pytest.raises(recsim.InputError, match="no ratings, events or searches"):
        recsim.evaluate(None, {"events": {"window_days": 1}}, events=SHOP)


def test_a_store_scores_like_its_events(result, sqlite_store):
    sqlite_store.add_events(SHOP)
    found = recsim.evaluate(sqlite_store, n=N)
    assert (found.counts, found.date) == (result.counts, result.date)
    assert found.metrics == pytest.approx(result.metrics)


ROWS = st.fixed_dictionaries(
    {
        "user": st.sampled_from([None, *"abcdefg"]),
        "item": st.sampled_from("UVWXYZ"),
        "type": st.sampled_from(["view", "purchase", "purchase", "refund", "dislike", "share"]),
        "time": st.none() | st.integers(1_700_000_000, 1_700_000_020),
        "session": st.sampled_from("klmnopqrstuvwxyz"),
    }
)


@given(
    st.lists(ROWS, min_size=1, max_size=120),
    st.sampled_from(["auto", "order", "session", "newest", "time", "random", "given"]),
    st.booleans(),
)
def test_any_log_gets_scores_within_bounds_or_a_message(rows, how, with_ratings):
    events = pd.DataFrame(rows).astype({"time": "Int64"})
    ratings = events.dropna()[["user", "item", "time"]] if with_ratings else None
    options = {"test": events[::3]} if how == "given" else {"split": how}
    try:
        found = recsim.evaluate(ratings, events=events, n=N, **options)
    except recsim.InputError as error:
        message = str(error)
    else:
        message = None
        assert all(0 <= found.metrics[name] <= 1 + 1e-9 for name in ("ndcg", "recall", "coverage"))
    assert message is None or "Too little data" in message or "needs" in message
