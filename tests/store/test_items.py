from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pandas as pd
import pytest

import recsim
from recsim.store.tables import items
from tests.store.helpers import counts, live_state, snapshot_of


def test_items_merge_by_column(store):
    first = [{"item": 2, "title": "Crème 🎬\t\\N", "tags": ["a", "b"]}, {"item": 10, "price": 1.5}]
    assert counts(store.add_items(first)) == (2, 0, 0)
    assert counts(store.add_items(first)) == (0, 0, 2)
    second = pd.DataFrame({"item": [2, 10, 3], "price": [7.5, None, 1.0]})
    assert counts(store.add_items(second)) == (1, 1, 1)
    items = store.items().set_index("item")
    assert items.price.to_dict() == {2: 7.5, 3: 1.0, 10: 1.5}
    assert items.tags[2] == ["a", "b"]
    assert store.titles(["2", "10", "unknown"]) == {"2": "Crème 🎬\t\\N"}


def test_the_last_of_an_items_rows_wins(sqlite_store):
    rows = [{"item": "A", "title": "old", "brand": "x"}, {"item": "A", "title": "new"}]
    sqlite_store.add_items(rows)
    catalogue = snapshot_of(sqlite_store).catalogue
    assert (catalogue.keys, catalogue.columns) == (["A"], {"title": ["new"], "brand": ["x"]})


def test_more_items_than_one_statement_holds(store):
    titles = {f"sku-{number}": f"Thing {number}" for number in range(10_050)}
    assert store.add_items(titles.items()).added == len(titles)
    assert store.titles(titles) == titles
    assert len(snapshot_of(store).ratings.items) == 0


def test_without_items_there_is_no_catalogue(sqlite_store):
    assert snapshot_of(sqlite_store).catalogue is None
    assert sqlite_store.items().empty


def cells_of(store):
    rows = store.items().set_index("item").to_dict("index")
    return {
        item: {k: v for k, v in row.items() if v is not None and v == v}
        for item, row in rows.items()
    }


def test_an_update_sets_and_clears_cells_under_their_stored_names(store):
    store.add_items([{"item": "A", "title": "Tent", "In Stock": True, "promotion": "May"}])
    store.update_item("A", in_stock=False, promotion=None, added=date(2025, 1, 31), tags="a|b")
    store.update_item("B", Title="Peg", IN_STOCK=True)
    assert cells_of(store) == {
        "A": {"title": "Tent", "In Stock": False, "added": "2025-01-31", "tags": ["a", "b"]},
        "B": {"title": "Peg", "In Stock": True},
    }


@pytest.mark.parametrize(
    "cells", [{"size": {"a": 1}}, {"price": float("inf")}, {"title": ["a"]}, {"item": "B"}, {"": 1}]
)
def test_a_bad_update_is_named_and_stores_nothing(sqlite_store, cells):
    with pytest.raises(recsim.InputError, match=f'"{next(iter(cells))}": .* Nothing was stored'):
        sqlite_store.update_item("A", brand="x", **cells)
    assert sqlite_store.items().empty


def test_a_full_feed_withdraws_and_clears_what_it_lacks(store):
    store.add_items([{"item": item, "title": item, "promotion": "May"} for item in "ABC"])
    feed = [{"item": "A", "title": "A"}, {"item": "D", "title": "D"}, {"item": "B", "title": "B"}]
    report = store.add_items([*feed, {"item": "B", "promotion": "May"}], replace=True)
    assert (report.added, report.withdrawn) == (1, 1)
    assert cells_of(store) == {
        "A": {"title": "A"},
        "B": {"title": "B", "promotion": "May"},
        "D": {"title": "D"},
    }
    store.update_item("C", price=1)
    assert "C" not in cells_of(store)
    assert store.add_items([{"item": "C"}]).added == 1
    assert cells_of(store)["C"] == {"title": "C", "promotion": "May", "price": 1}


@pytest.mark.parametrize("feed", [[("A", "Changed")], []])
def test_a_feed_that_lacks_most_items_is_refused_unless_forced(store, feed):
    store.add_items([(item, "Tent") for item in "ABC"])
    with pytest.raises(recsim.InputError, match=r"of the catalogue's 3 items.*force=True"):
        store.add_items(feed, replace=True)
    assert store.items().title.tolist() == ["Tent"] * 3
    assert store.add_items(feed, replace=True, force=True).withdrawn == 3 - len(feed)


def test_a_first_feed_with_other_ids_than_the_events_is_refused(sqlite_store):
    sqlite_store.track("ann", "A")
    with pytest.raises(recsim.InputError, match="none of the items"):
        sqlite_store.add_items([("sku-A", "Tent")], replace=True)


def test_what_changes_nothing_wakes_no_worker(sqlite_store):
    feed = [{"item": "A", "title": "Tent", "price": 5}]
    sqlite_store.add_items(feed, replace=True)
    revision = live_state(sqlite_store).revision
    sqlite_store.add_items(feed, replace=True)
    sqlite_store.update_item("A", price=5)
    assert live_state(sqlite_store).revision == revision


def test_updates_from_several_threads_are_all_kept(store):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda at: store.update_item("A", **{f"a{at}": at}), range(12)))
    assert cells_of(store) == {"A": {f"a{at}": at for at in range(12)}}


def test_an_import_under_way_holds_up_no_hide(store, database_url, monkeypatch):
    if database_url.startswith("sqlite"):
        pytest.skip("SQLite has one writer at a time")
    finish = items._Writer.finish

    def hide_first(writer):
        pool.submit(store.hide_item, "B").result(timeout=20)
        return finish(writer)

    monkeypatch.setattr(items._Writer, "finish", hide_first)
    with ThreadPoolExecutor(1) as pool:
        store.add_items([("A", "Tent")], replace=True)
    assert live_state(store).exclusions.hidden == {"B"}
