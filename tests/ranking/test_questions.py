import math
import tracemalloc
import uuid
from decimal import Decimal

import pandas as pd
import pytest

import recsim
from tests.cases import COSINE, F, ids, pairs


@pytest.fixture(scope="module")
def model():
    items = pd.DataFrame(
        {
            "item": ["B", "D", "E"],
            "tags": [["toy"], ["toy", "sale"], ["book"]],
            "price": [5, 7.5, None],
            "new": [True, False, True],
        }
    )
    return recsim.fit(F, COSINE, items=items)


@pytest.mark.parametrize(
    ("where", "wanted"),
    [
        *[({"new": spelt}, "BE") for spelt in (True, 1, "True", "true")],
        ({"price": [Decimal("5.00"), Decimal("7.50")]}, "BD"),
    ],
)
def test_a_value_matches_in_any_spelling(model, where, wanted):
    assert ids(model.recommend(where=where)) == list(wanted)


@pytest.mark.parametrize(
    "arguments",
    [
        {"deny": pd.DataFrame({"item": ["A"]})},
        {"history": pd.Series({"A": 5, "B": 4})},
        {"where": {"new": None}},
        {"method": ["items"]},
    ],
)
def test_an_argument_that_would_be_misread_is_refused(model, arguments):
    with pytest.raises(recsim.InputError):
        model.recommend(**arguments)


def test_a_cap_that_cannot_be_filled_reaches_past_a_long_run_of_one_value():
    items = pd.DataFrame({"item": range(500), "shelf": [0] * 498 + [1, 2]})
    model = recsim.fit(None, {"content": False}, items=items)
    assert ids(model.recommend(max_per={"shelf": 2})) == [0, 1, 498, 499]


def test_an_empty_log_gives_no_suggestions_but_one_that_is_turned_off_says_so(model):
    assert model.related_queries("tent") == model.items_for_query("tent") == []
    with pytest.raises(recsim.NotBuiltError, match="queries = false"):
        recsim.fit(F, {"queries": False}).related_queries("tent")


def test_seen_items_do_not_return(model):
    assert pairs(model.recommend("u1", 3, fallback=False)) == [("C", 0.9107)]


def test_a_filter_comes_before_the_cut(model):
    assert pairs(model.recommend("u3", 1, deny=["B"], fallback=False)) == [("D", 0.5774)]


def test_a_short_list_is_filled_with_items_marked_popular(model):
    entries = [(entry.id, entry.source) for entry in model.recommend("u1", 3)]
    assert entries == [("C", "items"), ("D", "popular"), ("E", "popular")]


def test_an_unknown_user_gets_popular_items(model):
    assert model.recommend("nobody", 2) == [
        ("A", pytest.approx(4 / 6), "popular"),
        ("B", 0.5, "popular"),
    ]
    assert model.recommend("nobody", fallback=False) == model.similar_users("nobody") == []


@pytest.mark.parametrize(
    ("rules", "wanted"),
    [
        ({"where": {"tags": {"all": ["toy", "sale"]}}}, "D"),
        ({"where": {"tags": ["book", "sale"]}}, "DE"),
        ({"where": {"tags": "toy", "new": True}}, "B"),
        ({"where": {"price": 5.0}}, "B"),
        ({"where": {"price": {"min": 5.5}}}, "D"),
        ({"where": {"price": {"min": 5, "max": 7.5}}}, "BD"),
        ({"where": {"tags": []}}, ""),
        ({"where": {}}, "BDE"),
        ({"allow": []}, ""),
        ({"allow": ["Z", "E", "Y", "A"]}, "EYZ"),
        ({"allow": ["Z", "E"], "where": {"new": True}}, "E"),
        ({"max_per": {"tags": 1}}, "BE"),
    ],
)
def test_the_fallback_follows_the_rules(model, rules, wanted):
    assert ids(model.recommend("u3", 3, **rules)) == list(wanted)


def test_explain_gives_each_past_items_share(model):
    assert pairs(model.explain("u3", "B")) == [("A", 0.8660), ("C", 0.3333)]
    assert pairs(model.recommend("u3", 1)) == [("B", 1.1994)]
    assert model.explain("u3", "never-seen") == model.explain("nobody", "B") == []


def test_a_history_ignores_unknown_items_and_never_gets_them_back(model):
    entries = model.recommend(history=["B", "never-seen"], fallback=False)
    assert pairs(entries) == [("A", 0.8660), ("C", 0.3333)]
    assert ids(model.recommend(history=["never-seen"], allow=["never-seen", "E"])) == ["E"]


def test_one_id_stands_for_a_list_of_one():
    model = recsim.fit([("a", "tent"), ("a", "peg"), ("b", "t")])
    assert ids(model.recommend(history="tent", deny="t")) == ["peg"]


def test_the_user_based_score_sums_the_neighbours_who_like_the_item(model):
    # u3 = AC: u1 and u4 are at 1/2 and u2 at 2/sqrt(6), all with B; u5 is at 1/2, with D.
    entries = model.recommend("u3", method="users", fallback=False)
    assert pairs(entries) == [("B", 1 + 2 / math.sqrt(6)), ("D", 0.5)]
    assert pairs(model.similar_users("u3", 2)) == [("u2", 2 / math.sqrt(6)), ("u1", 0.5)]


def test_one_shared_item_is_not_a_cosine_of_one():
    ratings = [("a", "X", 5), ("a", "Y", 4), ("b", "X", 1), ("b", "Z", 2)]
    assert pairs(recsim.fit(ratings, COSINE).similar_users("a")) == [("b", 0.3492)]
    strict = {"users": {"measure": "cosine", "min_support": 2}}
    assert recsim.fit(ratings, strict).similar_users("a") == []


@pytest.mark.parametrize("method", ["items", "users"])
def test_a_dislike_is_seen_and_lifts_nothing(method):
    model = recsim.fit([*((*row, None) for row in F), ("u7", "A", -1)], COSINE)
    assert model.recommend("u7", fallback=False, method=method) == []
    assert model.recommend(history={"A": -1}, fallback=False, method=method) == []
    assert "A" not in ids(model.recommend("u7", method=method))


def test_a_zero_is_a_rating():
    model = recsim.fit([("a", "X", 0), ("b", "X", 4), ("b", "Y", 2), ("c", "Z", 0)], COSINE)
    entries = model.recommend("a")
    assert sorted(ids(entries)) == ["Y", "Z"]
    assert all(math.isfinite(entry.score) for entry in entries)


def test_one_heavy_buyer_makes_nothing_popular():
    model = recsim.fit([("a", "X")] * 2000 + [(user, "Y") for user in "bcd"])
    assert ids(model.recommend("nobody")) == ["Y", "X"]


@pytest.mark.parametrize("config", [None, COSINE])
def test_an_obscure_item_does_not_top_the_list(config):
    ratings = [(f"u{user}", item, 4) for user in range(50) for item in "ABP"]
    ratings += [("z", "A", 5), ("z", "R", 5), ("asker", "A", 5), ("asker", "B", 4)]
    assert ids(recsim.fit(ratings, config).recommend("asker")) == ["P", "R"]


def test_newer_likes_count_for_more():
    ratings = [("a", "X", None, None), ("a", "P", None, None)]
    ratings += [("b", "Y", None, None), ("b", "Q", None, None)]
    ratings += [("c", "X", None, 1_600_000_000), ("c", "Y", None, 1_700_000_000)]
    model = recsim.fit(ratings, COSINE)
    newer, older = model.recommend("c")
    assert (newer.id, older.id) == ("Q", "P")
    assert newer.score == pytest.approx(1 / math.sqrt(2))
    assert older.score < newer.score


def test_uuids_come_back_as_uuids():
    named = {name: uuid.UUID(int=number) for number, name in enumerate({*sum(F, ())})}
    model = recsim.fit([(named[user], named[item]) for user, item in F], COSINE)
    assert pairs(model.recommend(named["u1"], fallback=False)) == [(named["C"], 0.9107)]
    assert model.recommend(str(named["u1"])) == model.recommend(named["u1"])
    assert set(pd.concat(model.recommend_all()).item) <= set(named.values())


def test_integer_ids_tie_by_value_and_answer_to_their_text():
    model = recsim.fit([(1, 10), (1, 9), (1, 100), (2, 100)], COSINE)
    assert ids(model.recommend(2)) == ids(model.recommend("2")) == ids(model.recommend(2.0))
    assert ids(model.recommend(2)) == [9, 10]


def test_an_unrated_item_gets_content_neighbours_before_popular_ones():
    items = [("A", "red tent"), ("B", "blue stove"), ("new", "large red tent")]
    model = recsim.fit(F, items=pd.DataFrame(items, columns=["item", "title"]))
    entries = [(entry.id, entry.source) for entry in model.similar_items("new", 2)]
    assert entries == [("A", "content"), ("B", "popular")]
    assert ids(model.recommend("u3", method="content", fallback=False)) == ["new"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n": -1}, "n=-1 is too small"),
        ({"n": 2.5}, "not a whole number"),
        ({"n": 10**9}, "past the limit"),
        ({"method": "user"}, 'Did you mean "users"'),
        ({"method": "als"}, r"Add an \[als\] table"),
        ({"where": {"tag": "toy"}}, 'Did you mean "tags"'),
        ({"where": {"price": {"minimum": 1}}}, 'Did you mean "min"'),
        ({"where": {"price": {"min": "cheap"}}}, "not a number"),
        ({"where": "toy"}, "not a mapping"),
        ({"deny": [None]}, "deny: None is not an id"),
        ({"history": ["A"]}, "not both"),
    ],
)
def test_a_mistaken_argument_is_named(model, arguments, message):
    with pytest.raises(recsim.RecsimError, match=message):
        model.recommend("u1", **arguments)


def test_a_model_of_nothing_gives_empty_lists():
    model = recsim.fit(None)
    assert model.recommend("a") == model.similar_items("x") == model.similar_users("a") == []
    assert pd.concat(model.recommend_all()).empty


def test_huge_filters_are_not_kept():
    model = recsim.fit(F, items=[{"item": "A", "code": "x"}])
    tracemalloc.start()
    for turn in range(5):
        model.recommend("u5", where={"code": [f"{turn}-{at}" for at in range(5_000)]})
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 100_000
