"""An event counts in the very next call."""

import pandas as pd
import pytest

import recsim
from tests.cases import COSINE, F, ids, pairs
from tests.store.helpers import OLD, engine_of, sql


@pytest.fixture
def rec(store):
    store.add_events([(user, item, "purchase") for user, item in F])
    recsim.rebuild(store, COSINE)
    with recsim.Recommender(store, timeout=60) as recommender:
        yield recommender


def test_a_tracked_event_counts_at_once_in_single_and_whole_lists(rec, store):
    store.track("u9", "B")
    assert pairs(rec.recommend("u9", fallback=False)) == [("A", 0.8660), ("C", 0.3333)]
    store.track("u9", "A", "dislike")
    assert ids(rec.recommend("u9", fallback=False)) == ["C"]
    exported = pd.concat(rec.recommend_all(1))
    assert exported.item[exported.user == "u9"].tolist() == ["C"]


def test_a_disliked_item_that_the_build_lacks_is_not_offered(rec, store):
    store.track("u1", "X", "dislike")
    assert ids(rec.recommend("u1", allow=["X", "Y"])) == ["Y"]


def test_events_older_than_the_builds_window_do_not_count_live_either(sqlite_store):
    sqlite_store.add_events([*((*pair, "view", None) for pair in F), ("u9", "B", "view", OLD)])
    recsim.rebuild(sqlite_store, COSINE | {"events": {"window_days": 30}})
    with recsim.Recommender(sqlite_store) as rec:
        assert rec.recommend("u9", fallback=False) == []
        assert "u9" not in set(pd.concat(rec.recommend_all()).user)


def test_order_lines_that_the_nightly_config_named_are_live_beside_own_ratings(store, database_url):
    lines = pd.DataFrame(F, columns=["customer_id", "sku"]).assign(order_id=range(len(F)))
    lines.to_sql("order_lines", engine_of(database_url), index=False)
    build = recsim.rebuild(store, COSINE | {"store": {"events": "order_lines"}})
    assert build.info["counts"]["events"] == len(F)
    with recsim.Recommender(store, timeout=60) as rec:
        sql(database_url, "INSERT INTO order_lines VALUES ('u9', 'B', 99)")
        store.rate("u9", "A", -1)
        assert ids(rec.recommend("u9", fallback=False)) == ["C"]
    with pytest.raises(recsim.InputError, match="never be used"):
        store.track("u9", "C")


@pytest.mark.slow
def test_the_learned_ranking_answers_from_a_store_as_from_memory(sqlite_store):
    shop = recsim.demo.shop()
    sqlite_store.add_ratings(shop.ratings)
    sqlite_store.add_events(events := shop.events)
    recsim.rebuild(sqlite_store)
    model = recsim.fit(shop.ratings, events=events)
    with recsim.Recommender(sqlite_store, timeout=60) as rec:
        exported = pd.concat(rec.recommend_all(5)).groupby("user").item.agg(list)
        for user in (f"user-{number}" for number in range(1, 600, 20)):
            assert ids(rec.recommend(user, 5)) == ids(model.recommend(user, 5)) == exported[user]
