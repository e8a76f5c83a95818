"""How events become likes, for the named measures as for the default."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsim
from recsim.data.events import KNOWN_TYPES, RecentEvents
from tests.cases import COSINE, F, ids

START = 1_600_000_000
ROW = st.tuples(st.sampled_from("AB"), st.sampled_from(KNOWN_TYPES), st.integers(1, 3))


def frame(rows, columns="user item type"):
    return pd.DataFrame(rows, columns=columns.split())


def is_liked(rows, item):
    own = [(kind, quantity) for other, kind, quantity in rows if other == item]
    kinds, stock = {kind for kind, _ in own}, 0
    for kind, quantity in own:
        stock = max(0, stock + quantity * ((kind == "purchase") - (kind == "refund")))
    return "dislike" not in kinds and bool(stock or kinds & {"view", "cart", "wishlist"})


@given(st.lists(ROW, min_size=1, max_size=8))
def test_an_item_is_liked_if_something_positive_is_left_of_it(rows):
    timed = [("u", *row, START + at) for at, row in enumerate(rows)]
    parts = recsim.fit(None, COSINE, events=frame(timed, "user item type quantity time")).parts
    liked = parts.items.ids(parts.histories.of(0, 0).liked_items())
    assert liked == [item for item in "AB" if is_liked(rows, item)]


def test_for_a_named_measure_a_pair_with_positive_events_is_one_bare_rating():
    events = [(user, item, kind) for user, item in F for kind in ("view", "view", "purchase")]
    events += [("u1", "D", "refund"), ("u2", "E", "dislike"), ("u3", "E", "remove_from_cart")]
    ours, theirs = recsim.fit(None, COSINE, events=frame(events)), recsim.fit(F, COSINE)
    for item in "ABCDE":
        assert ours.similar_items(item) == theirs.similar_items(item)
    assert ours.similar_users("u1") == theirs.similar_users("u1")


def test_a_rating_outranks_events():
    ratings = [("a", "X", 1), ("a", "Y", 5), ("b", "X", 5), ("b", "Z", 4)]
    parts = recsim.fit(ratings, events=frame([("a", "X", "purchase"), ("a", "Y", "dislike")])).parts
    assert parts.items.ids(parts.histories.of(0, 0).liked_items()) == ["Y"]


@pytest.mark.parametrize("config", [None, COSINE])
@pytest.mark.parametrize("column", ["order", "session"])
def test_guests_say_what_goes_together_and_are_no_users(config, column):
    rows = [(f"{at}", item) for at, items in enumerate(["AB", "AB", "CD"]) for item in items]
    model = recsim.fit(None, config, events=frame(rows, f"{column} item"))
    assert ids(model.similar_items("A", fallback=False)) == ["B"]
    assert len(model.parts.users) == 0


def test_an_account_that_stands_for_guests_is_named_and_can_be_parted():
    rows = [("0", f"{side}-{order % 150}", order) for order in range(300) for side in "LR"]
    rows += [(f"user-{user}", "other", 1_000 + user) for user in range(9)]
    events = frame(rows, "user item order")
    assert 'anonymous_users = ["0"]' in recsim.fit(None, events=events).parts.notes[0]
    parted = recsim.fit(None, {"events": {"anonymous_users": [0]}}, events=events)
    assert ids(parted.similar_items("L-7", fallback=False)) == ["R-7"]
    assert parted.parts.notes == []
    assert parted.recommend("0") == parted.recommend("stranger")


def test_a_build_reads_only_the_events_in_its_window():
    now = pd.Timestamp.now("UTC")
    rows = [("a", "X", now), ("a", "Y", now), ("a", "Z", now - pd.Timedelta(days=40))]
    model = recsim.fit(None, {"events": {"window_days": 30}}, events=frame(rows, "user item time"))
    assert ids(model.similar_items("X", fallback=False)) == ["Y"]


def test_a_catalogue_that_matches_nothing_is_named_with_the_column_that_would():
    items = pd.DataFrame({"item": [1, 2], "code": ["A", "B"], "title": ["Tent", "Mug"]})
    assert 'Its column "code" would match' in recsim.fit(F, items=items).parts.notes[0]


def test_items_from_before_the_newest_events_stay_seen():
    model = recsim.fit(None, events=frame(F, "user item"))
    view, one = model._view(), np.ones(1, np.int64)
    newest = ["view"], view.parts.items.positions(["D"]), one * 0, one, one, one, np.ones(1, "f4")
    for has_more, seen in (False, ["D"]), (True, ["A", "B", "D"]):
        history = view.history_of(
            [], view.user_position("u1"), events=RecentEvents(*newest, has_more)
        )
        assert view.parts.items.ids(history.items) == seen
        assert view.parts.items.ids(history.liked_items()) == ["D"]
