import pandas as pd

from tests.store.helpers import counts, snapshot_of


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
