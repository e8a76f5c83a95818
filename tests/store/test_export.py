from concurrent.futures import ThreadPoolExecutor
from uuid import UUID

import pandas as pd
import pytest

import recsim
from tests.store.helpers import sql


def lists(*owners, item="X"):
    return pd.DataFrame({"owner": owners, "rank": 1, "item": item, "score": 0.1})


def test_an_export_keeps_ids_exact_and_replaces_the_last(store, database_url):
    assert store.write_table("Best", [lists(1, 2)]) == 2
    owners = ["007", "7", "abc", "ABC", "abc ", "🎬\t\\N'"]
    frames = lists(*owners[:3], item=None), lists(*owners[3:], item=None)
    assert store.write_table("Best", frames) == 6
    name = '"Best"' if "postgres" in database_url else "Best"
    assert set(sql(database_url, f"SELECT * FROM {name}")) == {(o, 1, None, 0.1) for o in owners}
    assert sql(database_url, f"SELECT owner FROM {name} WHERE owner = 'abc'") == [("abc",)]
    assert store.write_table("Best", []) == 0
    assert sql(database_url, f"SELECT * FROM {name}") == []


def test_uuids_and_wide_integers_survive(store, database_url):
    item = UUID(int=7)
    assert store.write_table("best", [lists(2**63)]) == 1
    store.write_table(
        "best", [lists(1, item=item), lists(2**63, item=item), lists(10**30, item=item)]
    )
    found = {
        (str(owner), str(own)) for owner, own in sql(database_url, "SELECT owner, item FROM best")
    }
    assert found == {(str(owner), str(item)) for owner in (1, 2**63, 10**30)}


def test_only_recsims_own_export_is_replaced(store, database_url):
    store.write_table("best", [lists("a")])
    sql(
        database_url, "DROP TABLE best", "CREATE TABLE best (id int)", "INSERT INTO best VALUES (1)"
    )
    sql(database_url, "CREATE VIEW a_view AS SELECT * FROM best")
    for name in "best", "a_view", "recsim_ratings", "best; --", "", "recsim_export_staging":
        with pytest.raises(recsim.InputError, match="name"):
            store.write_table(name, [lists("a")])
    assert sql(database_url, "SELECT * FROM best") == [(1,)]


def test_a_failed_export_leaves_the_last_one(store, database_url):
    def frames():
        yield lists("new")
        store.rate("the frames", "may use the store")
        raise KeyboardInterrupt

    store.write_table("best", [lists("old")])
    with pytest.raises(KeyboardInterrupt):
        store.write_table("best", frames())
    assert sql(database_url, "SELECT owner FROM best") == [("old",)]


def test_readers_of_a_view_always_see_one_whole_export(store, database_url):
    frames = [lists(*range(200)), lists(*range(200))]
    store.write_table("best", frames)
    sql(database_url, "CREATE VIEW shown AS SELECT owner FROM best")
    with ThreadPoolExecutor(2) as pool:
        exports = [pool.submit(store.write_table, "best", frames) for _ in range(4)]
        while not all(export.done() for export in exports):
            assert sql(database_url, "SELECT count(*) FROM shown") == [(400,)]
    assert [export.result() for export in exports] == [400] * 4


def test_one_frame_needs_no_list(sqlite_store):
    assert sqlite_store.write_table("best", lists(1, 2, 3)) == 3
