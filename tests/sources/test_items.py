import numpy as np
import pandas as pd
import pytest

import recsim
from recsim.neighbourhood import time_evidence
from tests.cases import F, ids, pairs
from tests.shoppers import HOUR, START, walkers

LEAN = {"users": False, "ratings": False}
WALKS = walkers()
ROWS = np.arange(len(WALKS))
BY_USER = WALKS.sort_values(["user", "item"])
BY_ITEM = WALKS.sort_values(["item", "user"])
SHUFFLED = WALKS.sample(frac=1, random_state=0)
IMPORTS = {
    "one time": WALKS.assign(time=START),
    "user by user, fast": BY_USER.assign(time=START + ROWS / 1_000),
    "user by user, slow": BY_USER.assign(time=START + ROWS),
    "user by user, in batches": BY_USER.assign(time=START + ROWS // 100),
    "item by item, slow": BY_ITEM.assign(time=START + ROWS),
    "item by item, in batches": BY_ITEM.assign(time=START + ROWS // 100),
    "in no order": SHUFFLED.assign(time=START + ROWS),
    "random days": SHUFFLED.assign(time=START + ROWS % 7 * 24 * HOUR),
    "random times": SHUFFLED.assign(time=WALKS.time.to_numpy()),
}


def fit(ratings, **items):
    return recsim.fit(ratings, LEAN | {"items": items})


def lists(model, users=range(20)):
    return [model.recommend(user) for user in users]


def ndcg(train, test):
    return recsim.evaluate(train, LEAN, test).metrics["ndcg"]


@pytest.fixture(params=["whole", "sampled"])
def _evidence(request, monkeypatch):
    if request.param == "sampled":
        monkeypatch.setattr(time_evidence, "_SAMPLE_SIZE", len(WALKS) // 2)


@pytest.mark.usefixtures("_evidence")
@pytest.mark.parametrize("measure", ["auto", "timeline"])
@pytest.mark.parametrize("name", IMPORTS)
def test_times_that_record_an_import_give_the_lists_of_no_times(name, measure):
    untimed, found = (
        fit(rows, measure=measure) for rows in (WALKS[["user", "item"]], IMPORTS[name])
    )
    if measure == "timeline" or " by " in name or name == "one time":
        assert lists(found) == lists(untimed)
    else:  # An order that means nothing is for learning to find out.
        pairs = zip(lists(found), lists(untimed), strict=True)
        assert np.mean([len({*ids(one)} & {*ids(other)}) for one, other in pairs]) > 7


@pytest.mark.usefixtures("_evidence")
@pytest.mark.parametrize(
    "times",
    [WALKS.time, ROWS % 14, START + 60 * ROWS],
    ids=["hours", "step numbers", "one shopper at a time"],
)
def test_times_that_record_behaviour_are_used(times):
    rows = WALKS.assign(time=times)
    assert fit(rows, b=0.3).parts.item_neighbours.measure == "timeline"
    assert "next choice" in fit(rows).parts.item_neighbours.learned[0]


@pytest.mark.parametrize(
    "timed",
    [ROWS >= 0, WALKS.user % 2 == 0, ROWS % 14 > 6, ROWS % 3 > 0],
    ids=["all rows", "half of the users", "newer rows", "scattered rows"],
)
def test_times_on_some_rows_predict_the_next_purchase_better_than_none(timed):
    last = ROWS % 14 == 13
    train, test = WALKS.assign(time=WALKS.time.where(timed))[~last], WALKS[last]
    assert ndcg(train, test) > 1.1 * ndcg(train.drop(columns="time"), test)


def test_likes_after_an_import_are_newer_than_all_of_it():
    later = pd.DataFrame({"user": 0, "item": [1_000], "time": START + 100 * HOUR})
    model = fit(pd.concat([IMPORTS["item by item, slow"], later]))
    user = model.parts.users.positions(["0"])[0]
    assert sorted(model.parts.histories.of(user, user).levels) == [0] + [1] * 14


@pytest.mark.usefixtures("_evidence")
@pytest.mark.parametrize("overlap", [0, 1])
def test_row_order_names_and_threads_change_no_score(overlap):
    def scores(frame, threads, name):
        config = LEAN | {"threads": threads, "items": {"k": 200, "overlap": overlap}}
        model = recsim.fit(frame, config)
        return [sorted(each.score for each in model.similar_items(name(x), 20)) for x in range(30)]

    tied = WALKS.assign(time=WALKS.time // (3 * HOUR) * 3 * HOUR)
    renamed = tied.assign(user=tied.user * 7 % 601, item=999 - tied.item).iloc[::-1]
    assert scores(tied, 1, int) == scores(renamed, 3, lambda item: 999 - item)


@pytest.mark.parametrize("items", [{}, {"overlap": 1.5}, {"measure": "timeline"}])
def test_explanations_add_up(items):
    model = fit(WALKS, **items)
    for entry in model.recommend(3):
        assert sum(part.score for part in model.explain(3, entry.id)) == pytest.approx(entry.score)


def test_a_named_measure_weighs_a_history_by_its_exact_times():
    rows = [(user, item, None, START + (item == "C") / 1_000) for user, item in F]
    model = fit(rows, measure="cosine")
    assert pairs(model.explain("u3", "B")) == [("A", 0.8660 / 2), ("C", 0.3333)]
    assert pairs(fit(rows, measure="cosine", recency=0).recommend("u3", 1)) == [("B", 1.1994)]


def test_a_timeline_without_times_is_damped_cosine():
    assert pairs(fit(F, measure="timeline").similar_items("A", 1)) == [("B", 0.5428)]


def test_what_is_liked_lately_outranks_what_was_liked_as_often_long_ago():
    rows = [
        (user, item, None, START + HOUR * (2 * user + step))
        for user in range(100)
        for step, item in enumerate(["A", "old" if user < 50 else "recent"])
    ]
    (_, recent, _), (_, old, _) = entries = fit(rows).recommend(history=["A"], n=2)
    assert ids(entries) == ["recent", "old"]
    assert recent > 1.2 * old
    assert len({entry.score for entry in fit(rows, trend=0).recommend(history=["A"], n=2)}) == 1


def test_a_bestseller_is_a_better_bet_but_a_companion_is_more_similar():
    rows = [(user, "bestseller") for user in range(200)]
    rows += [(user, "A") for user in range(20)] + [(user, "companion") for user in range(8)]
    model = fit(rows, b=0.1)
    assert ids(model.recommend(history=["A"], n=2)) == ["bestseller", "companion"]
    assert ids(model.similar_items("A", 2)) == ["companion", "bestseller"]


@pytest.mark.parametrize("items", [{}, {"b": 0.3}])
def test_dumped_settings_build_the_same_ranking(items):
    config = recsim.Config(items=items, **LEAN)
    assert lists(recsim.fit(WALKS, config.model_dump())) == lists(recsim.fit(WALKS, config))


def test_a_given_key_overrides_the_automatic_value():
    assert (
        lists(fit(WALKS, window=2)) != lists(fit(WALKS, fade=0.4)) == lists(fit(WALKS, window=40))
    )
    assert "sets window, so the ranking is the formula" in fit(WALKS, window=2).parts.notes[0]


def test_a_key_that_can_have_no_effect_is_named():
    assert "trend had no effect: the times" in fit(F, measure="timeline", trend=2).parts.notes[0]
    assert "b had no effect: the measure" in fit(F, measure="cosine", b=1).parts.notes[0]


def test_well_known_films_have_their_sequels_nearby(real_data):
    model = fit(real_data / "ml-latest-small/ratings.csv")
    sequels = {"1": "3114", "260": "1196", "858": "1221", "1214": "1200", "4993": "5952"}
    for film, sequel in sequels.items():
        assert sequel in ids(model.similar_items(film, 3))
