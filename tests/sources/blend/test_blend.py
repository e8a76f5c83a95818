"""The default ranking, on synthetic shops whose habits are known."""

import numpy as np
import pandas as pd
import pytest

import recsim
from recsim.build import archive
from tests.cases import F, ids
from tests.shoppers import HOUR, START, walkers

pytestmark = pytest.mark.slow
LEAN = {"users": False, "ratings": False}
DAY = 24 * HOUR


def shop(users=500, seed=0):
    """Everyone buys one coffee again and again, and a machine once, after viewing it twice."""
    random, rows = np.random.default_rng(seed), []
    for user in range(users):
        time, coffee = START + DAY * random.integers(100), f"coffee-{random.integers(20)}"
        for machine in random.choice(60, 4, replace=False):
            steps = [(f"machine-{machine}", "view"), (f"poster-{random.integers(60)}", "share")]
            steps += [(f"machine-{machine}", "cart"), (f"machine-{machine}", "purchase")]
            for item, kind in [*steps, (coffee, "purchase")]:
                time += HOUR * random.integers(1, 30)
                rows.append((f"user-{user}", item, kind, time))
    return pd.DataFrame(rows, columns=["user", "item", "type", "time"])


@pytest.fixture(scope="module")
def model():
    return recsim.fit(None, LEAN, events=shop())


def test_what_is_in_the_cart_comes_first_and_what_was_bought_once_does_not(model):
    best = model.recommend(history=[("machine-1", "view"), ("machine-1", "cart")])[0]
    assert (best.id, best.source) == ("machine-1", "again")
    bought = [("coffee-3", "purchase"), ("machine-1", "cart"), ("machine-1", "purchase")]
    entries = model.recommend(history=bought, n=3)
    assert (entries[0].id, entries[0].source) == ("coffee-3", "again")
    assert "machine-1" not in ids(entries)


def test_a_type_that_never_leads_to_the_goal_brings_no_item_back(model):
    assert "poster-1" not in ids(model.recommend(history=[("poster-1", "share")], n=1_000))


def test_include_seen_false_offers_only_untouched_items(model):
    touched = set(shop().query("user == 'user-1'").item)
    assert touched & set(ids(model.recommend("user-1")))
    assert not touched & set(ids(model.recommend("user-1", 1_000, include_seen=False)))


def test_nothing_is_offered_again_where_nobody_repeats():
    walks = walkers().assign(type="purchase")
    entries = recsim.fit(None, LEAN, events=walks).recommend(3, n=1_000)
    assert set(ids(entries)) == set(walks.item) - set(walks.item[walks.user == 3])


def test_rated_and_disliked_items_are_never_offered_again():
    events = shop()
    coffees = events[events.item.str.startswith("coffee")].groupby("user").item.first()
    events.loc[len(events)] = "user-2", coffees["user-2"], "dislike", START
    model = recsim.fit([("user-1", coffees["user-1"], 5)], LEAN, events=events)
    offered = [
        coffees[user] in ids(model.recommend(user, 1_000))
        for user in ("user-1", "user-2", "user-3")
    ]
    assert offered == [False, False, True]


@pytest.mark.parametrize("options", [{}, {"fallback": False}, {"include_seen": True}])
def test_every_entry_has_an_explanation_that_adds_up(model, options):
    for asker in {"user": "user-1"}, {"user": None, "history": ["machine-7"]}, {"user": "stranger"}:
        for entry in model.recommend(n=200, **asker, **options):
            parts = model.explain(item=entry.id, **asker)
            assert sum(part.score for part in parts) == pytest.approx(
                entry.score, rel=1e-3, abs=1e-7
            )


def test_batches_equal_single_lists(model):
    frame = pd.concat(model.recommend_all(n=150))
    for user in "user-0", "user-499":
        rows = frame[frame.user == user][["item", "score", "source"]]
        assert list(rows.itertuples(index=False, name=None)) == model.recommend(user, 150)


def test_caps_list_no_repeat_twice():
    events = shop(users=250)
    items = pd.DataFrame({"item": events.item.unique()})
    items["kind"] = items.item.str.partition("-")[0]
    entries = recsim.fit(None, LEAN, items, events=events).recommend(
        "user-1", 6, max_per={"kind": 2}
    )
    assert len(set(ids(entries))) == len(entries) == 6


def test_threads_and_row_order_change_no_byte(model):
    other = recsim.fit(None, LEAN | {"threads": 1}, events=shop().sample(frac=1, random_state=0))
    ours, theirs = (archive.arrays_in(each.parts.sections) for each in (model, other))
    assert [array.tobytes() for _, array in ours] == [array.tobytes() for _, array in theirs]


def test_the_build_says_what_it_learned(model):
    said = " ".join(model.parts.item_neighbours.learned)
    assert "a user's next purchase" in said
    assert 'offered again after "purchase", "view", "cart".' in said
    accuracy = model.parts.item_neighbours.accuracy
    assert accuracy["low"] > accuracy["rival_ndcg"] > 0


def test_the_goal_can_be_another_type():
    config = LEAN | {"events": {"goal": "Share"}}
    assert recsim.fit(None, config, events=shop(100)).recommend()[0].id.startswith("poster")
    absent = recsim.fit(None, {"events": {"goal": "lease"}}, events=shop(5))
    assert "no such positive event" in absent.parts.notes[0]


def test_the_order_of_a_history_counts_where_the_data_has_one():
    walks = walkers()
    path = walks.item[:6].tolist()
    timed, untimed = recsim.fit(walks, LEAN), recsim.fit(walks.drop(columns="time"), LEAN)
    assert ids(timed.recommend(history=path, n=3)) != ids(timed.recommend(history=path[::-1], n=3))
    assert untimed.recommend(history=path) == untimed.recommend(history=path[::-1])


def test_strangers_get_what_sells_now_whatever_a_wrong_date_says():
    rows = [(user, "old" if user < 300 else "new", None, START + DAY * user) for user in range(400)]
    rows += [(user, f"other-{user % 50}", None, time + 9) for user, _, _, time in rows]
    rows += [(f"wrong-{user}", "misdated", None, "2099-01-01") for user in range(30)]
    assert ids(recsim.fit(rows, LEAN).recommend(n=1)) == ["new"]


def test_an_item_with_no_history_is_reached_by_its_content():
    titles = {"A": "red tent", "B": "stove", "C": "lamp", "D": "mat", "E": "cup", "N": "blue tent"}
    entries = recsim.fit(F, items=list(titles.items())).recommend(history=["A"], fallback=False)
    assert "N" in ids(entries)


def test_a_few_new_accounts_cannot_plant_a_similar_item():
    random = np.random.default_rng(0)
    rows = [(user, "hit", None, START + user * HOUR) for user in range(1_100)]
    rows += [(user, f"other-{random.integers(10)}", None, time + 60) for user, _, _, time in rows]
    rows += [(user + 2_000, f"other-{user % 10}", None, START) for user in range(9_000)]
    for user in range(-10, 0):
        rows += [
            (user, "hit", None, START + 99 * DAY),
            (user, "planted", None, START + 99 * DAY + 5),
        ]
    assert "planted" not in ids(recsim.fit(rows, LEAN).similar_items("hit", 10))


def test_only_the_newest_rows_of_a_huge_account_are_weighed():
    bot = pd.DataFrame({"user": -1, "item": np.arange(200_000)})
    model = recsim.fit(pd.concat([walkers().drop(columns="time"), bot]))
    assert np.diff(model.parts.histories.activity.indptr).max() == 5_000
    assert model.recommend(-1) == []


@pytest.mark.parametrize("entry", [("A", 5), ("A",), ("A", " "), ("A", "view", 1)])
def test_a_history_entry_that_is_no_id_or_pair_is_refused(model, entry):
    with pytest.raises(recsim.InputError, match="history: "):
        model.recommend(history=[entry])


def test_postage_is_never_offered_though_every_order_has_it():
    rows = [
        {"user": user, "item": item, "order": f"{user}-{day}", "time": START + day * DAY}
        for user in range(60)
        for day in range(3)
        for item in ("post", f"tea-{user % 5}", f"cup-{(user + day) % 7}")
    ]
    lists = {}
    for title in "Postage", "Posy of roses":
        model = recsim.fit(None, events=rows, items=[("post", title), ("tea-1", "Green tea")])
        asked = model.recommend(1, 3), model.recommend(n=3), model.similar_items("tea-1", 3)
        lists[title] = [*map(ids, asked), next(model.recommend_all(3))["item"].tolist()]
    assert not any("post" in listed for listed in lists["Postage"])
    assert all("post" in listed for listed in lists["Posy of roses"])
