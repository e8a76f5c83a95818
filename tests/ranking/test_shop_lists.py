import shutil
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

import recsim
from tests.fixtures.released import FOLDER

pytestmark = pytest.mark.slow
START = datetime(2025, 1, 1, tzinfo=UTC)
NAMED = {"items": {"measure": "cosine"}}


def ids(entries):
    return [entry.id for entry in entries]


def event(user, item, day, type="purchase", order=None):
    time = START + timedelta(days=day)
    return {"user": user, "item": item, "type": type, "time": time, "order": order}


def campers():
    """They compare two tents, and buy one with pegs. Others buy a bestseller alone."""
    for user in range(30):
        tent = ["dome", "tunnel"][user % 2]
        yield from (event(f"u{user}", item, user, "view") for item in ("dome", "tunnel"))
        yield from (event(f"u{user}", item, user + 0.01, order=user) for item in (tent, "pegs"))
        yield event(f"u{user}", "socks", user + 3, order=100 + user)


def regulars():
    """Coffee every 30 days, filters every 90, and one kettle. Ann's coffee is due on day 360."""
    for user in range(20):
        yield event(f"u{user}", "kettle", user)
        yield from (event(f"u{user}", "coffee", day) for day in range(user, 361, 30))
        yield from (event(f"u{user}", "filters", day) for day in range(user, 361, 90))
    yield event("ann", "kettle", 200)
    yield from (event("ann", "coffee", day) for day in (270, 300, 330))
    yield from (event("ann", "filters", day) for day in (85, 175, 265, 355))


@pytest.fixture(scope="module")
def shop():
    return recsim.demo.shop()


@pytest.fixture(scope="module")
def model(shop):
    return recsim.fit(None, items=shop.items, events=shop.events)


@pytest.fixture
def live(sqlite_store):
    sqlite_store.add_events([*regulars(), *campers()])
    recsim.rebuild(sqlite_store)
    with recsim.Recommender(sqlite_store) as rec:
        yield rec


@pytest.mark.parametrize("config", [None, NAMED])
@pytest.mark.parametrize(
    ("dropped", "source"), [([], "orders"), (["time"], "orders"), (["order"], "visits")]
)
def test_what_is_bought_together_is_neither_a_rival_nor_from_another_order(config, dropped, source):
    model = recsim.fit(None, config, events=pd.DataFrame(campers()).drop(columns=dropped))
    entries = model.bought_together("dome", fallback=False)
    assert [(entry.id, entry.source) for entry in entries] == [("pegs", source)]


def test_orders_that_each_customer_numbers_from_one_stay_apart():
    rows = [("ann", "tent"), ("ann", "pegs"), ("bob", "pan"), ("bob", "lid")]
    model = recsim.fit(None, events=[event(*row, 0, order=1) for row in rows])
    assert ids(model.bought_together("tent", fallback=False)) == ["pegs"]


def test_with_only_views_the_catalogue_tells_complements_from_rivals(shop):
    views = shop.events.query("type == 'view'").drop(columns=["order", "quantity", "price"])
    product = dict(zip(shop.items["item"], shop.items["tags"].str[0], strict=True))

    def rivals(model):
        items = shop.items["item"][:144]
        return sum(product[model.bought_together(own, 1)[0].id] == product[own] for own in items)

    with_catalogue = rivals(recsim.fit(None, items=shop.items, events=views))
    assert with_catalogue < rivals(recsim.fit(None, events=views)) / 4


def test_an_unsold_item_borrows_the_complements_of_its_like(shop, model):
    product = dict(zip(shop.items["item"], shop.items["tags"].str[0], strict=True))
    offered = [product[item] for item in ids(model.bought_together("sku-145", 5))]
    assert product["sku-145"] == "tent"
    assert {"tent pegs"} <= set(offered) <= {"tent pegs", "sleeping bag", "sleeping mat"}


def test_a_carts_scores_are_the_sums_of_its_items_and_of_their_explanations(model):
    cart = ["sku-1", "sku-7", "sku-1", "unknown"]
    alone = [
        {e.id: e.score for e in model.bought_together(own, 200, fallback=False)} for own in cart
    ]
    entries = model.bought_together(cart)
    assert not set(cart) & set(ids(entries))
    for id_, score, _ in entries:
        parts = {cart[at]: alone[at][id_] for at in (0, 1) if id_ in alone[at]}
        assert score == pytest.approx(sum(parts.values()))
        assert {e.id: e.score for e in model.explain_together(cart, id_)} == pytest.approx(parts)


def test_one_busy_account_cannot_plant_a_complement():
    honest = [event(f"u{n}", item, 0, order=n) for n in range(100) for item in ("tent", "pegs")]
    planted = [event("bot", item, 1, order=n) for n in range(200) for item in ("tent", "junk")]
    assert recsim.fit(None, events=honest + planted).bought_together("tent")[0].id == "pegs"


@pytest.mark.parametrize("config", [None, NAMED])
def test_what_is_due_leads_what_was_bought_more_often_and_nothing_durable_follows(config):
    model = recsim.fit(None, config, events=list(regulars()))
    assert ids(model.buy_again("ann")) == ["coffee", "filters"]
    assert ids(model.buy_again("ann", fallback=False)) == ["coffee"]
    assert model.explain_again("ann", "coffee") == pytest.approx((3, 30, 30, True))
    assert model.explain_again("ann", "kettle") is None
    assert model.buy_again("stranger") == []


def test_a_charge_on_every_order_is_in_no_list():
    titles = [("p", "Postage & Packing"), ("b", "Shipping box"), ("t", "Tape")]
    events = [event("ann", item, day, order=day) for day in (0, 30) for item in "pbt"]
    model = recsim.fit(None, items=titles, events=events)
    assert ids(model.bought_together("t")) == ["b"]
    assert ids(model.buy_again("ann")) == ids(model.trending()) == ["b", "t"]


def test_one_purchase_falls_due_only_where_most_buyers_come_back():
    events = [event(f"u{n}", item, 0) for n in range(10) for item in ("soap", "towel")]
    events += [event(f"u{n}", "soap", 30) for n in range(8)] + [event("u0", "towel", 30)]
    model = recsim.fit(None, events=events)
    assert ids(model.buy_again("u9")) == ["soap", "towel"]
    assert ids(model.buy_again("u9", fallback=False)) == ["soap"]


def test_without_times_the_most_bought_leads():
    rows = pd.DataFrame(regulars()).drop(columns="time").query("user != 'ann'")
    model = recsim.fit(None, events=rows)
    assert ids(model.buy_again("u0", fallback=False)) == ["coffee", "filters"]
    assert model.explain_again("u0", "filters") == (5, None, None, True)


def test_buying_again_follows_the_live_history(live):
    live.store.add_events([event("ann", "coffee", 360), event("cy", "coffee", 331)])
    assert live.buy_again("ann", fallback=False) == []
    assert ids(live.buy_again("cy", fallback=False)) == ["coffee"]
    live.store.add_events([event("cy", "coffee", 335, "refund")])
    live.store.track("ann", "filters", "dislike")
    assert (live.buy_again("cy"), ids(live.buy_again("ann"))) == ([], ["coffee"])


@pytest.mark.parametrize("config", [None, NAMED])
@pytest.mark.parametrize("as_events", [True, False])
def test_this_weeks_seller_leads_last_seasons_and_one_users_obsession(config, as_events):
    rows = [event(f"u{n}", "sledge", n / 10) for n in range(100)]
    rows += [event(f"u{n}", "parasol", 110 + n / 2) for n in range(10)]
    rows += [event("fan", "gnome", 112 + n / 10) for n in range(30)]
    frame = pd.DataFrame(rows)
    if as_events:
        model = recsim.fit(None, config, events=frame)
    else:
        model = recsim.fit(frame[["user", "item", "time"]], config)
    assert [(entry.id, entry.source) for entry in model.trending()] == [
        ("parasol", "trending"),
        ("gnome", "trending"),
        ("sledge", "popular"),
    ]


def test_trending_within_a_filter_or_with_a_boost_follows_from_the_whole_list(shop, model):
    whole = model.trending(200, fallback=False)
    assert len(whole) > 100
    assert sorted(whole, key=lambda entry: -entry.score) == whole
    camping = set(shop.items.query("category == 'camping'")["item"])
    expected = [entry for entry in whole if entry.id in camping]
    assert model.trending(20, where={"category": "camping"}) == expected[:20]
    boosted = model.trending(20, boost={"category": {"camping": 1e4}})
    assert ids(boosted) == ids(expected[:20])


def test_reranking_scores_as_recommend_does_and_returns_every_id(model):
    best = model.recommend("user-17", 4, fallback=False)
    given = ["z", *ids(best)[::-1], "a", best[0].id]
    assert model.rerank("user-17", given) == [*best, ("z", 0, "given"), ("a", 0, "given")]
    assert ids(model.rerank("stranger", given)) == given[:-1]
    assert ids(model.rerank("user-17", given, deny=["z", best[0].id], pin=best[3].id)) == [
        *(best[at].id for at in (3, 1, 2)),
        "a",
    ]
    assert model.rerank("user-17", []) == []


@pytest.mark.parametrize("include_seen", [None, True, False])
@pytest.mark.parametrize("config", [None, NAMED])
def test_an_items_audience_is_what_asking_for_each_user_gives(shop, model, config, include_seen):
    model = recsim.fit(shop.ratings, config) if config else model
    for item in "sku-1", "sku-26":
        expected = {
            user: entry.score
            for user in model.parts.users.ids()
            for entry in model.recommend(user, 1, [item], fallback=False, include_seen=include_seen)
        }
        found = model.users_for_item(item, 40, include_seen=include_seen)
        assert [e.score for e in found] == pytest.approx(sorted(expected.values())[:-41:-1])
        assert [e.score for e in found] == pytest.approx([expected[e.id] for e in found])


def test_an_audience_obeys_lists_of_users_and_a_new_item_has_one(model):
    first, second, third = ids(model.users_for_item("sku-145", 3))
    assert ids(model.users_for_item("sku-145", 2, deny=[first, "stranger"])) == [second, third]
    assert ids(model.users_for_item("sku-145", allow=[third, "stranger"])) == [third]
    assert model.users_for_item("unknown") == []


def test_an_audience_loses_whoever_was_erased_or_has_settled_the_item_since(live):
    erased, buyer, critic, merged, *others = ids(live.users_for_item("coffee", 8))
    live.store.forget_user(erased)
    live.store.track(buyer, "coffee", "purchase")
    live.store.track(critic, "coffee", "dislike")
    live.store.merge_users(merged, into="somebody")
    live.refresh()
    assert ids(live.users_for_item("coffee", 4)) == others


def test_no_list_shows_a_hidden_item(live):
    def shown():
        frames = *live.bought_together_all(), *live.buy_again_all()
        return [
            "coffee" in ids(live.bought_together("kettle", pin="coffee")),
            "coffee" in ids(live.explain_together("coffee", "kettle")),
            "coffee" in ids(live.buy_again("ann")),
            "coffee" in ids(live.trending()),
            "coffee" in ids(live.rerank("stranger", ["coffee"])),
            "unbuilt" in ids(live.rerank("ann", ["unbuilt"])),
            bool(live.explain_again("ann", "coffee")),
            bool(live.users_for_item("coffee")),
            *("coffee" in frame.to_numpy() for frame in frames),
        ]

    live.store.add_events([event("u1", item, 1, order="x") for item in ("kettle", "coffee")])
    recsim.rebuild(live.store)
    live.refresh()
    assert shown() == [True] * 10
    for item in "coffee", "unbuilt":
        live.store.hide_item(item)
    live.refresh()
    assert shown() == [False] * 10


def test_exports_hold_the_single_lists(model):
    rules = {"where": {"price": {"max": 30}}, "fallback": False}
    for frames, single in [
        (model.bought_together_all(3, **rules), model.bought_together),
        (model.buy_again_all(3, **rules), model.buy_again),
    ]:
        frame = pd.concat(frames)
        assert len(frame) > 50
        for subject, rows in frame.groupby(frame.columns[0]):
            assert list(map(tuple, rows.iloc[:, 2:].to_numpy())) == single(subject, 3, **rules)


@pytest.mark.parametrize("columns", [["user", "item"], ["user", "item", "stars", "time"]])
def test_ratings_alone_give_every_list_but_repeats(shop, columns):
    model = recsim.fit(shop.ratings[columns])
    assert len(model.bought_together("sku-1", 5, fallback=False)) == 5
    assert model.bought_together("sku-1")[-1].source == "items"
    assert len(model.trending(fallback=False)) == len(model.users_for_item("sku-1")) == 10
    assert model.buy_again("user-17") == []


def test_a_build_without_any_history_answers(shop):
    model = recsim.fit(None, items=shop.items)
    assert model.bought_together("sku-1", fallback=False) == model.users_for_item("sku-1") == []
    assert len(model.trending()) == 10


def test_a_build_by_the_first_release_gives_every_list(tmp_path):
    with recsim.Store(f"sqlite:///{shutil.copy(FOLDER / '0.1.0.sqlite', tmp_path)}") as store:
        store.migrate()
        with recsim.Recommender(store) as rec:
            best = rec.recommend("user-17", 3)
            assert rec.rerank("user-17", ids(best)[::-1]) == best
            assert "user-17" in ids(rec.users_for_item(best[0].id, 600))
            assert rec.bought_together(best[0].id)[0].source == "items"
            assert rec.trending() == rec.recommend("stranger")
            store.add_events([event("user-17", best[0].id, day) for day in (300, 330)])
            assert ids(rec.buy_again("user-17")) == [best[0].id]


@pytest.mark.parametrize("include_seen", [None, True, False])
@pytest.mark.parametrize("method", ["items", "users", "content"])
def test_reranking_everything_gives_the_scores_of_recommend(shop, model, method, include_seen):
    options = {"method": method, "include_seen": include_seen, "where": {"price": {"max": 99}}}
    options["boost"] = {"brand": {"Oakmere": 3}}
    for user in "user-1", "user-2", "user-17":
        entries = model.rerank(user, shop.items["item"], **options)
        expected = model.recommend(user, 200, fallback=False, **options)
        assert set(entries[: len(expected)]) == set(expected)
        assert len(entries) == (shop.items["price"] <= 99).sum()
        assert {entry.source for entry in entries[len(expected) :]} <= {"given"}


def test_an_item_added_since_the_build_is_in_every_list_that_can_know_it(shop, sqlite_store):
    store = sqlite_store
    store.add_items(shop.items)
    store.add_events(shop.events)
    recsim.rebuild(store)
    with recsim.Recommender(store) as rec:
        store.add_items(shop.items[:1].assign(item="twin"))
        store.add_events([event("cy", "twin", day) for day in (100, 130)])
        rec.refresh()
        assert ids(rec.bought_together("twin", 3)) == ids(rec.bought_together("sku-1", 3))
        assert ids(rec.explain_together("twin", "sku-4")) == ["twin"]
        assert ids(rec.buy_again("cy")) == ["twin"]
        assert ids(rec.rerank("cy", ["sku-99", "sku-4"])) == ["sku-4", "sku-99"]
        campers = shop.events[shop.events["item"].isin(shop.items["item"][:24])]["user"]
        audience = ids(rec.users_for_item("twin"))
        assert len(audience) == 10
        assert set(audience) <= set(campers)


def test_variants_are_pooled_and_a_customer_is_offered_their_own_size():
    items = [{"item": f"{own}-{size}", "parent": own} for own in ("sock", "boot") for size in "SL"]
    bought = [("ann", "sock-S"), ("ann", "boot-S"), ("bob", "sock-L"), ("cy", "sock-L")]
    events = [event(*row, day, order=day) for row in bought for day in (0, 30)]
    model = recsim.fit(None, {"catalogue": {"variants_by": "parent"}}, items, events=events)
    assert ids(model.bought_together("boot-L")) == ["sock-L"]
    assert ids(model.trending()) == ["sock-L", "boot-S"]
    assert set(ids(model.buy_again("ann"))) == {"sock-S", "boot-S"}
    assert set(ids(model.users_for_item("boot-L", include_seen=False))) == {"bob", "cy"}
    small, large, unknown = model.rerank("bob", ["?", "boot-S", "boot-L"])
    assert (small.id, large.id, unknown.id) == ("boot-S", "boot-L", "?")
    assert small.score == large.score > 0
