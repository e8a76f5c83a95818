import numpy as np
import pandas as pd
import pytest

import recsim
from recsim.data.ids import fingerprint
from recsim.evaluation.segments import segments
from recsim.ranking.exclusions import Exclusions
from tests.similarity.tastes import ITEMS, RATINGS, SEARCHES, TASTES, taste_of


@pytest.fixture(scope="module")
def model():
    return recsim.fit(RATINGS, items=ITEMS, searches=SEARCHES)


@pytest.mark.parametrize("of", ["items", "users", "queries"])
@pytest.mark.slow
def test_planted_tastes_are_found(model, of):
    found = segments(model, of)
    placed = found.assignment.query("cluster >= 0")
    tastes = placed.iloc[:, 0].map(taste_of).groupby(placed["cluster"])
    assert sorted(tastes.unique().map(list)) == [[taste] for taste in sorted(TASTES)]
    for each in found.clusters:
        assert each.size == tastes.size()[each.id]
        assert each.silhouette > 0.2
        assert set(map(taste_of, each.typical)) == {tastes.first()[each.id]}


@pytest.mark.parametrize(
    "method", ["kmedoids", "agglomerative", "spectral", "density", "coclustering"]
)
def test_every_method_finds_them(model, method):
    found = segments(model, "items", None if method == "density" else 3, method)
    assert sorted(taste_of(each.typical[0]) for each in found.clusters) == sorted(TASTES)


def test_a_sample_chooses_k_for_everyone(model, monkeypatch):
    monkeypatch.setattr("recsim.evaluation.segments._ROWS_TO_CHOOSE_K", 45)
    assert [each.size for each in segments(model, "users").clusters] == [30, 30, 30]


def test_an_unrated_item_is_placed_by_content_or_not_at_all(model):
    found = segments(model, "items", 3)
    labels = found.assignment.set_index("item")["cluster"]
    assert labels["camp new"] == labels["camp 0"]
    assert labels["odd one"] == -1
    assert found.unplaced == 1


def test_the_typical_member_is_the_central_one():
    baskets = {"a": "AB", "b": "ABC", "c": "BC", "d": "AC"}
    model = recsim.fit([(user, item) for user, items in baskets.items() for item in items])
    (only,) = segments(model, "users", 1, typical=1).clusters
    assert only.typical == ["b"]
    assert np.isnan(only.silhouette)


def test_dislikes_put_nobody_together():
    rows = [("a", "A", 1), ("b", "A", 1), ("c", "A", -1)]
    assert segments(recsim.fit(rows), "users", 1).assignment["cluster"].tolist() == [0, 0, -1]


def test_what_was_withdrawn_is_never_shown(model):
    gone = Exclusions(
        hidden=frozenset(["camp 0"]),
        blocked=frozenset(["camp gear"]),
        erased_users=frozenset([fingerprint("camp fan 0")]),
        erased_items=frozenset([fingerprint("camp 1")]),
    )
    withdrawn = {"items": {"camp 0", "camp 1"}, "users": {"camp fan 0"}, "queries": {"camp gear"}}
    for of, expected in withdrawn.items():
        before = set(segments(model, of, 3).assignment.iloc[:, 0])
        found = segments(recsim.Model(model.parts, gone), of, 3, typical=1_000)
        assert before - set(found.assignment.iloc[:, 0]) == expected
        assert expected.isdisjoint(member for each in found.clusters for member in each.typical)


def test_a_build_with_nothing_to_group():
    model = recsim.fit(None, items=pd.DataFrame({"item": ["a"], "title": ["Tent"]}))
    assert segments(model, "items").unplaced == 1
    assert segments(model, "users").clusters == []
    with pytest.raises(recsim.NotBuiltError, match="query log"):
        segments(model, "queries")
    with pytest.raises(recsim.InputError, match='Did you mean "items"'):
        segments(model, "item")


def test_wrong_arguments_say_what_to_do(model):
    with pytest.raises(recsim.InputError, match=r"recsim\.fit"):
        segments(RATINGS)
    with pytest.raises(recsim.InputError, match="by cosine"):
        segments(model, measure="jaccard")


@pytest.mark.slow
@pytest.mark.parametrize("config", [{}, {"catalogue": {"variants_by": "parent"}}])
def test_segments_and_the_report_outlast_a_changing_catalogue(sqlite_store, tmp_path, config):
    shop = recsim.demo.shop()
    sqlite_store.add_events(shop.events[:3000])
    sqlite_store.add_items(shop.items.assign(parent=shop.items.index // 2))
    recsim.rebuild(sqlite_store, config), recsim.rebuild(sqlite_store, config)
    sqlite_store.add_items([{"item": "new", "title": "Light dome tent"}])
    sqlite_store.hide_item("sku-1")
    with recsim.Recommender(sqlite_store) as rec:
        clustered = set(recsim.segments(rec, k=3).assignment["item"])
    assert clustered == set(shop.items["item"]) - {"sku-1"}
    page = recsim.write_report(sqlite_store, tmp_path / "report.html").read_text()
    assert any(title in page for title in shop.items["title"])
