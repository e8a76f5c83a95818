from collections import Counter
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsim
from recsim.model import Model
from recsim.ranking import questions
from recsim.ranking.exclusions import Exclusions
from tests.cases import COSINE, F, ids

ITEMS = [
    {"item": "A", "Main Brand": "Fern Vale", "added": "2025-01-31", "tags": ["Sale", "new"]},
    {"item": "B", "Main Brand": " FERN  VALE", "added": "2025-02-01T14:30:00", "tags": ["sale"]},
    {"item": "C", "Main Brand": "Größe", "added": "2025-02-02"},
    {"item": "D", "tags": ["1 1/2"]},
]
SIZE = 300
BRANDS = [f"brand {item % 7}" for item in range(SIZE)]


@pytest.fixture(scope="module")
def small():
    return recsim.fit(F, COSINE, items=ITEMS)


@pytest.fixture(scope="module")
def shop():
    """Synthetic, with repeat purchases, so that lists hold entries of every source."""
    rng = np.random.default_rng(0)
    users = rng.integers(0, 150, 3_000)
    events = pd.DataFrame({"user": users, "item": (users * 2 + rng.zipf(1.4, 3_000)) % 280})
    events = events.assign(type="purchase", time=1_700_000_000 + np.arange(3_000) * 4_000)
    items = pd.DataFrame({"item": range(SIZE), "brand": BRANDS})
    return recsim.fit(None, items=items, events=events)


@pytest.mark.parametrize(
    ("where", "wanted"),
    [
        ({"main_brand": "fern vale"}, "AB"),
        ({"MAIN  BRAND": "GRÖSSE"}, "C"),
        ({"main brand": {"not": "Fern Vale"}}, "CDE"),
        ({"main brand": {"not": ["Fern Vale", "größe"]}}, "DE"),
        ({"tags": {"not": []}}, "ABCDE"),
        ({"tags": {"all": ["SALE"], "not": "New"}}, "B"),
        ({"tags": {"not": {"all": ["sale", "new"]}}}, "BCDE"),
        ({"tags": "11/2"}, ""),
        ({"added": {"min": "2025-02-01"}}, "BC"),
        ({"added": {"max": "2025-02-01"}}, "AB"),
        ({"added": {"max": date(2025, 2, 1)}}, "AB"),
        ({"added": {"max": "31.01.2025"}}, "A"),
        ({"added": {"max": datetime(2025, 2, 1, 14, tzinfo=UTC)}}, "A"),
        ({"added": {"min": pd.Timestamp("2025-02-01 15:00+01:00")}}, "BC"),
        ({"added": {"min": np.datetime64("2025-02-02")}}, "C"),
        ({"added": {"not": {"max": "2025-01-31"}}}, "BCDE"),
        ({"added": date(2025, 1, 31)}, "A"),
    ],
)
def test_where_takes_not_and_dates_in_any_case_and_spacing(small, where, wanted):
    assert sorted(ids(small.recommend(where=where))) == list(wanted)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"where": {"added": {"min": "01.02.2025"}}}, "year first"),
        ({"where": {"tags": {"not": None}}}, r'where\["tags"\]: None is not a value'),
        ({"boost": {"tags": 2}}, "not a mapping"),
        ({"boost": {"tag": {"sale": 2}}}, 'Did you mean "tags"'),
        *[({"boost": {"tags": {"sale": bad}}}, "give a factor") for bad in (0, -1, np.nan, "2")],
        ({"pin": [None]}, "pin: None is not an id"),
    ],
)
def test_a_mistaken_rule_is_named(small, rules, message):
    with pytest.raises(recsim.InputError, match=message):
        small.recommend(**rules)


def test_what_is_hidden_denied_filtered_or_rated_is_never_pinned_or_boosted_in(small):
    model = Model(small.parts, Exclusions(hidden=frozenset("B")))
    rules = {"pin": [*"ABCDE", "unknown"], "boost": {"tags": {"sale": 1000}}}
    entries = model.recommend(
        history=["A"], deny="D", where={"added": {"not": "2025-02-02"}}, **rules
    )
    assert entries == [("E", 0, "pinned")]
    assert ids(model.similar_items("C", pin=["C", "E"], n=1)) == ["E"]


def test_boosts_of_several_values_multiply(small):
    plain = {id_: score for id_, score, _ in small.recommend()}
    boost = {"tags": {"sale": 2, "NEW": 3}, "main brand": {"fern vale": 0.5}}
    lifted = {id_: score / plain[id_] for id_, score, _ in small.recommend(boost=boost)}
    assert lifted == pytest.approx({"A": 3, "B": 1, "C": 1, "D": 1, "E": 1})


@pytest.mark.slow
@given(
    user=st.sampled_from([0, 1, 2, 77, 999]),
    factors=st.dictionaries(st.sampled_from(BRANDS), st.sampled_from([0.01, 0.5, 2, 512])),
    pins=st.lists(st.integers(280, SIZE - 1), max_size=4),
    cap=st.sampled_from([None, 1, 3]),
    n=st.integers(0, 12),
    offset=st.integers(0, 6),
)
def test_the_rules_equal_a_walk_down_the_whole_list(shop, user, factors, pins, cap, n, offset):
    source = shop.parts.item_neighbours
    scored = len(shop.recommend(user, SIZE)) if source.blend and user != 999 else 0
    whole = shop.recommend(user, SIZE, deny=[281])
    if not scored:
        scored = len(shop.recommend(user, SIZE, deny=[281], fallback=False))
    lifted = [(id_, score * factors.get(BRANDS[id_], 1)) for id_, score, _ in whole]
    runs = (sorted(run, key=lambda entry: -entry[1]) for run in (lifted[:scored], lifted[scored:]))
    order = [pin for pin in pins if pin != 281] + [id_ for run in runs for id_, _ in run]
    used, wanted = Counter(), []
    for id_ in dict.fromkeys(order):
        used[BRANDS[id_]] += 1
        wanted += [id_] if used[BRANDS[id_]] <= (cap or SIZE) else []
    rules = {"boost": {"brand": factors}, "pin": pins, "max_per": cap and {"brand": cap}}
    found = shop.recommend(user, n, deny=[281], offset=offset, **rules)
    assert ids(found) == wanted[offset : offset + n]


@pytest.mark.slow
def test_an_item_that_is_pinned_is_not_also_offered_again(shop):
    again = next(entry.id for entry in shop.recommend(1, 50) if entry.source == "again")
    found = ids(shop.recommend(1, 50, pin=again))
    assert (found[0], found.count(again)) == (again, 1)


@pytest.mark.slow
@pytest.mark.parametrize("few", [0, 100])
@pytest.mark.parametrize("users", [None, [7, 999, "3", 7], []])
@pytest.mark.parametrize(
    "rules", [{}, {"max_per": {"brand": 1}}, {"pin": [290], "boost": {"brand": {"brand 1": 3}}}]
)
def test_a_batch_gives_each_user_their_own_list(shop, rules, users, few, monkeypatch):
    monkeypatch.setattr(questions, "_FEW_USERS", few)
    frame = pd.concat(shop.recommend_all(5, users=users, **rules))
    wanted = [
        (user, rank, entry.id, entry.source)
        for user in (range(150) if users is None else dict.fromkeys(map(int, users)))
        for rank, entry in enumerate(shop.recommend(user, 5, **rules), 1)
    ]
    assert list(frame.drop(columns="score").itertuples(index=False, name=None)) == wanted
