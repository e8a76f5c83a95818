"""The rules of a list, for every method, from a Model and from a Recommender alike."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsim
from tests.cases import ids

USERS = [f"u{number}" for number in range(60)]
ITEMS = [f"i{number:02}" for number in range(40)]
BRAND = {item: "abc"[number % 3] for number, item in enumerate(ITEMS)}
PRICE = {item: number for number, item in enumerate(ITEMS)}
CONFIG = {"feedback": "stars", "als": {"factors": 4}, "items": {"k": 6}, "users": {"k": 4}}

users = st.sampled_from([*USERS, "stranger"])
items = st.sampled_from([*ITEMS, "novelty"])
some_items = st.lists(items, max_size=25)
every_method = pytest.mark.parametrize("method", ["items", "users", "als", "content"])
item_methods = pytest.mark.parametrize("method", ["items", "als", "content"])


@pytest.fixture(scope="module")
def ratings():
    rng = np.random.default_rng(3)
    rows = [
        (user, item, rng.choice([1, 3, 4, 5, 5, None]), int(rng.integers(1.6e9, 1.7e9)))
        for user in USERS
        for item in rng.choice(ITEMS[:37], rng.integers(1, 9), replace=False).tolist()
    ]
    return pd.DataFrame(rows, columns=["user", "item", "rating", "time"]).astype({"rating": float})


@pytest.fixture(scope="module")
def catalogue():
    words = ["tent", "stove", "lamp", "rope", "boot", "map", "cup"]
    titles = [f"{words[number % 7]} {words[number % 5]}" for number in range(len(ITEMS))]
    return pd.DataFrame(
        {"item": ITEMS, "title": titles, "brand": BRAND.values(), "price": PRICE.values()}
    )


@pytest.fixture(scope="module")
def model(ratings, catalogue):
    return recsim.fit(ratings, CONFIG, items=catalogue)


@pytest.fixture(scope="module")
def recommender(ratings, catalogue, tmp_path_factory):
    store = recsim.Store(f"sqlite:///{tmp_path_factory.mktemp('contract')}/shop.db")
    store.migrate()
    store.add_ratings(ratings)
    store.add_items(catalogue)
    recsim.rebuild(store, CONFIG)
    with recsim.Recommender(store) as recommender:
        yield recommender


def seen_by(ratings, user):
    return set(ratings.item[ratings.user == user])


@every_method
@given(user=users)
def test_the_whole_list_is_every_unseen_item_once_and_best_first(model, ratings, method, user):
    entries = model.recommend(user, n=100, method=method)
    assert sorted(ids(entries)) == sorted(set(ITEMS) - seen_by(ratings, user))
    assert {entry.source for entry in entries} <= {method, "popular"}
    assert entries == sorted(entries, key=lambda e: (e.source == "popular", -e.score, e.id))
    own = [entry for entry in entries if entry.source == method]
    assert model.recommend(user, n=100, method=method, fallback=False) == own


@every_method
@given(user=users, n=st.integers(0, 45), offset=st.integers(0, 45))
def test_a_page_is_a_slice_of_the_whole_list(model, method, user, n, offset):
    whole = model.recommend(user, n=100, method=method)
    assert model.recommend(user, n, method=method, offset=offset) == whole[offset : offset + n]


@every_method
@given(user=users, n=st.integers(1, 12), allow=some_items, deny=some_items)
def test_allow_and_deny_come_before_the_cut(model, method, user, n, allow, deny):
    whole = [*model.recommend(user, n=100, method=method), ("novelty", 0.0, "popular")]
    wanted = [entry for entry in whole if entry[0] in allow and entry[0] not in deny]
    assert model.recommend(user, n, allow, deny, method=method) == wanted[:n]


@every_method
@given(user=users, brands=st.sets(st.sampled_from("abcz")), most=st.integers(0, 45))
def test_where_comes_before_the_cut(model, method, user, brands, most):
    whole = model.recommend(user, n=100, method=method)
    wanted = [entry for entry in whole if BRAND[entry.id] in brands and PRICE[entry.id] <= most]
    where = {"brand": brands, "price": {"max": most}}
    assert model.recommend(user, 5, where=where, method=method) == wanted[:5]


@every_method
@given(user=users, n=st.integers(0, 8), cap=st.integers(1, 3))
def test_a_cap_keeps_the_best_of_each_value(model, method, user, n, cap):
    counts, wanted = Counter(), []
    for entry in model.recommend(user, n=100, method=method):
        counts[BRAND[entry.id]] += 1
        if counts[BRAND[entry.id]] <= cap:
            wanted.append(entry)
    assert model.recommend(user, n, max_per={"brand": cap}, method=method) == wanted[:n]


@every_method
@given(user=users)
def test_an_explanation_adds_up_to_the_score(model, method, user):
    for entry in model.recommend(user, n=4, method=method, fallback=False):
        parts = model.explain(user, entry.id, method)
        assert sum(part.score for part in parts) == pytest.approx(entry.score, abs=1e-4)


@every_method
@given(user=users)
def test_include_seen_offers_likes_again_but_no_dislike(model, ratings, method, user):
    disliked = seen_by(ratings[ratings.rating == 1], user)
    offered = ids(model.recommend(user, n=100, method=method, include_seen=True))
    assert sorted(offered) == sorted(set(ITEMS) - disliked)


@every_method
def test_a_visitor_gets_scored_items_outside_the_basket(model, method):
    entries = model.recommend(history=["i03", "i11", "novelty", "i03"], n=100, method=method)
    assert entries[0].source == method
    assert sorted(ids(entries)) == sorted(set(ITEMS) - {"i03", "i11"})


@every_method
def test_a_recommender_answers_as_the_model_does(model, recommender, method):
    for user in USERS:
        assert recommender.recommend(user, method=method) == model.recommend(user, method=method)


@every_method
@pytest.mark.parametrize("fallback", [True, False])
@pytest.mark.parametrize("answerer", ["model", "recommender"])
def test_the_batch_equals_the_single_calls(request, answerer, method, fallback):
    answerer = request.getfixturevalue(answerer)
    rules = {"n": 30, "method": method, "fallback": fallback, "where": {"brand": ["a", "b"]}}
    wanted = [
        (user, rank, *entry)
        for user in sorted(USERS)
        for rank, entry in enumerate(answerer.recommend(user, **rules), 1)
    ]
    frame = pd.concat(answerer.recommend_all(**rules))
    assert list(frame.columns) == ["user", "rank", "item", "score", "source"]
    assert list(frame.itertuples(index=False, name=None)) == wanted


@item_methods
@given(item=items, n=st.integers(0, 45), deny=some_items)
def test_similar_items_follow_the_same_rules(model, method, item, n, deny):
    whole = model.similar_items(item, n=100, method=method)
    assert sorted(ids(whole)) == sorted(set(ITEMS) - {item})
    wanted = [entry for entry in whole if entry.id not in deny]
    assert model.similar_items(item, n, deny=deny, method=method) == wanted[:n]
    assert item not in ids(model.similar_items(item, allow=[item], method=method))


@every_method
def test_a_hidden_item_leaves_and_the_rest_move_up(recommender, method):
    before = recommender.recommend("u1", n=11, method=method)
    recommender.store.hide_item(before[0].id)
    try:
        assert recommender.recommend("u1", method=method) == before[1:]
        assert recommender.explain("u1", before[0].id, method) == []
        assert before[0].id not in set(pd.concat(recommender.recommend_all(50, method=method)).item)
    finally:
        recommender.store.show_item(before[0].id)
    assert recommender.recommend("u1", n=11, method=method) == before


@every_method
def test_a_saved_model_answers_the_same(model, tmp_path, method):
    model.save(tmp_path / "shop.recsim")
    loaded = recsim.Model.load(tmp_path / "shop.recsim")
    for user in USERS[:10]:
        assert loaded.recommend(user, method=method) == model.recommend(user, method=method)
        assert loaded.predict(user, "i01") == model.predict(user, "i01")


def test_neighbour_batches_equal_the_single_calls(recommender):
    for frames, subjects, single in [
        (recommender.similar_items_all(3), ITEMS, recommender.similar_items),
        (recommender.similar_users_all(3), sorted(USERS), recommender.similar_users),
    ]:
        wanted = [(one, rank, *e) for one in subjects for rank, e in enumerate(single(one, 3), 1)]
        assert list(pd.concat(frames).itertuples(index=False, name=None)) == wanted
