import numpy as np
import pandas as pd
import pytest

import recsim
from tests.cases import ids
from tests.ranking.catalogue.outfitter import ITEMS, orders

pytestmark = pytest.mark.slow
BY_PARENT = {"catalogue": {"variants_by": "Parent"}}
VARIANTS = [
    item | {"item": f"{item['item']}/{size}", "parent": item["item"], "size": size}
    for item in ITEMS
    for size in "LMS"
]


def sized_orders():
    """Most customers take M."""
    events = orders()
    sizes = np.array(list("MMMSL"))[events.user.str[1:].astype(int) % 5]
    return events.assign(item=events.item + "/" + sizes)


def products(entries):
    return [(id_.split("/")[0], pytest.approx(score, rel=1e-4)) for id_, score, _ in entries]


@pytest.fixture(scope="module")
def model():
    return recsim.fit(None, BY_PARENT, VARIANTS, events=sized_orders())


@pytest.fixture
def rec(sqlite_store):
    sqlite_store.add_events(sized_orders())
    sqlite_store.add_items(VARIANTS)
    recsim.rebuild(sqlite_store, BY_PARENT)
    with recsim.Recommender(sqlite_store) as recommender:
        yield recommender


def test_evidence_is_pooled_as_if_products_had_been_bought():
    config = {"items": {"measure": "cosine"}}
    pooled = recsim.fit(None, config | BY_PARENT, VARIANTS, events=sized_orders())
    plain = recsim.fit(None, config, ITEMS, events=orders())

    def same(ours, theirs):
        return dict(products(ours)) == {id_: score for id_, score, _ in theirs}

    assert same(pooled.recommend("u3", 200), plain.recommend("u3", 200))
    for method in "items", "content":
        ours = pooled.similar_items("tent-3/S", 15, method=method, fallback=False)
        assert dict(products(ours)) == dict(
            products(pooled.similar_items("tent-3/M", 15, method=method, fallback=False))
        )
    assert same(
        pooled.similar_items("tent-3/S", 50, fallback=False),
        plain.similar_items("tent-3", 50, fallback=False),
    )
    assert same(
        pooled.recommend(None, 99, history=["pan-1/S"]),
        plain.recommend(None, 99, history=["pan-1"]),
    )


@pytest.mark.parametrize(
    "rules",
    [
        {},
        {"pin": ["tent-3/L", "pan-2/S", "pan-2/L"]},
        {"max_per": {"size": 20}},
        {"boost": {"size": {"S": 2}}},
    ],
)
def test_a_list_has_one_variant_of_each_product_and_no_sibling(model, rules):
    for entries in (
        model.similar_items("tent-3/S", 200, **rules),
        model.bought_together("tent-3/S", 200, **rules),
    ):
        found = [product for product, _ in products(entries)]
        assert sorted(found) == sorted({item["item"] for item in ITEMS} - {"tent-3"})


def test_the_variant_is_an_eligible_one_the_most_boosted_and_then_the_most_chosen(model):
    def sizes(**rules):
        return {id_[-1] for id_ in ids(model.recommend(None, 5, **rules))}

    assert sizes() == {"M"}
    assert sizes(where={"size": "L"}) == {"L"}
    assert sizes(boost={"size": {"S": 1.1}}) == {"S"}
    assert sizes(boost={"size": {"S": 9}}, where={"size": {"not": ["s", "m"]}}) == {"L"}


def test_a_customer_is_offered_their_own_variant_again(model, rec, tmp_path):
    model.save(tmp_path / "model")
    for asked in recsim.Model.load(tmp_path / "model"), rec:
        again = [entry.id for entry in asked.recommend("u3", 60) if entry.source == "again"]
        assert (
            {id_[-1] for id_ in again} == {id_[-1] for id_ in ids(asked.buy_again("u3"))} == {"S"}
        )
        assert {id_[-1] for id_ in ids(asked.explain("u3", again[0])) if id_} == {"S"}
        batch = pd.concat(asked.recommend_all(60))
        assert batch[batch.user == "u3"].item.tolist() == ids(asked.recommend("u3", 60))


def test_the_latest_rating_of_any_variant_is_the_products(sqlite_store):
    ratings = [("a", "tent-0/S", 5, 1_700_000_000), ("a", "tent-0/M", 1, 1_700_000_009)]
    ratings += [("b", "tent-0/L", 5, 1_700_000_000), ("b", "pan-0/L", 5, 1_700_000_000)]
    sqlite_store.add_ratings(ratings)
    sqlite_store.add_items(VARIANTS)
    config = BY_PARENT | {"items": {"measure": "cosine"}, "dislike_below": 3}
    recsim.rebuild(sqlite_store, config)
    with recsim.Recommender(sqlite_store) as live:
        for asked in live, recsim.fit(ratings, config, VARIANTS):
            assert asked.recommend("a", fallback=False) == []
            assert ids(asked.recommend(history={"tent-0/S": 5}, fallback=False)) == ["pan-0/L"]


def test_variants_come_and_go_without_a_rebuild(rec):
    store, before = rec.store, products(rec.similar_items("tent-3/S"))
    best = rec.recommend(None, 1)[0].id.split("/")[0]
    store.add_items(
        [{"item": f"{own}/XL", "parent": own, "size": "XL"} for own in ("tent-3", best)]
    )
    store.hide_item(*(f"{best}/{size}" for size in "LMS"))
    assert ids(rec.recommend(None, 1)) == [f"{best}/XL"]
    store.show_item(f"{best}/S")
    assert products(rec.similar_items("tent-3/XL")) == before

    store.add_items([VARIANTS[0] | {"item": f"new/{size}", "parent": "new"} for size in "SM"])
    assert [id_ for id_ in ids(rec.recommend(None, 200)) if "new" in id_] == ["new/M"]
    alike = ids(rec.similar_items("new/S", 200))
    assert (alike[0].split("/")[0], "new/M" in alike) == ("tent-0", False)


def test_an_item_that_changes_its_parent_changes_its_product(rec):
    rec.store.update_item("tent-3/L", parent=None)  # It has the product's position.
    rec.store.update_item("pan-0/S", parent="tent-3")
    everything = ids(rec.recommend(None, 200))
    assert len(everything) == len(ITEMS) + 1
    assert {"tent-3/L", "tent-3/M"} <= set(everything)
    assert {"tent-3/M", "tent-3/S"}.isdisjoint(ids(rec.similar_items("pan-0/S", 200)))


def test_a_column_that_the_items_lack_is_named():
    with pytest.raises(recsim.ConfigError, match='Did you mean "parent"'):
        recsim.fit(None, {"catalogue": {"variants_by": "parents"}}, VARIANTS)


def test_an_evaluation_scores_products():
    config = {"items": {"measure": "cosine"}}
    events = sized_orders().sample(frac=1, random_state=0)
    events["item"] = events.item.str[:-1] + np.resize(list("LMS"), len(events))
    pooled = recsim.evaluate(None, config | BY_PARENT, items=VARIANTS, events=events)
    plain = recsim.evaluate(None, config, items=ITEMS, events=orders())
    assert pooled.metrics["recall"] == pytest.approx(plain.metrics["recall"], abs=0.05)


def test_an_added_item_may_use_a_word_that_no_product_counts(sqlite_store):
    items = [(f"p{n}{size}", f"P{n}", f"Tent model{n} {size}") for n in range(6) for size in "SM"]
    sqlite_store.add_items(pd.DataFrame(items, columns=["item", "parent", "title"]))
    sqlite_store.add_ratings([("ann", "p0S"), ("ann", "p1M")])
    recsim.rebuild(sqlite_store, {"catalogue": {"variants_by": "parent"}})
    sqlite_store.add_items([{"item": "new", "parent": "N", "title": "Tent model0 S M new"}])
    with recsim.Recommender(sqlite_store) as rec:
        assert rec.similar_items("new", 1)[0].id.startswith("p0")
        sqlite_store.add_items(
            pd.DataFrame(items[2:], columns=["item", "parent", "title"]), replace=True
        )
        assert ids(rec.rerank("stranger", ["unknown", "p0S", "p2S"])) == ["unknown", "p2S"]
