import pandas as pd
import pytest

import recsim


@pytest.fixture(scope="module")
def shop():
    return recsim.demo.shop()


@pytest.fixture(scope="module")
def model(shop):
    return recsim.fit(shop.ratings, items=shop.items, searches=shop.searches)


def test_the_shop_is_the_same_every_time(shop):
    for frame, again in zip(shop, recsim.demo.shop(), strict=True):
        pd.testing.assert_frame_equal(frame, again)


def test_a_few_items_have_no_ratings(shop):
    assert set(shop.items["item"]) - set(shop.ratings["item"]) == {
        f"sku-{number}" for number in range(145, 154)
    }
    assert shop.items["item"].is_unique


def test_neighbours_share_a_category(shop, model):
    category = dict(zip(shop.items["item"], shop.items["category"], strict=True))
    alike = [
        category[e.id] == category[item] for item in category for e in model.similar_items(item, 3)
    ]
    assert sum(alike) > 0.9 * len(alike)


def test_a_tent_leads_to_camping_gear(model):
    assert {"tent pegs", "sleeping bag"} <= {entry.id for entry in model.related_queries("tent")}


def test_the_events_tell_of_the_same_purchases_as_the_ratings(shop):
    events = shop.events
    pd.testing.assert_frame_equal(events, recsim.demo.shop().events)
    assert set(events.type) == {"view", "cart", "purchase", "refund"}
    bought = events[events.type == "purchase"]
    known = bought.dropna(subset="user")
    assert set(zip(known.user, known.item, strict=True)) == set(
        zip(shop.ratings.user, shop.ratings.item, strict=True)
    )
    assert bought.user.isna().any()
    assert known.duplicated(["user", "item"]).any()
    assert set(events.order[events.type == "refund"]) <= set(bought.order)
