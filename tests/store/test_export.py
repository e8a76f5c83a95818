import re
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from uuid import UUID

import pandas as pd
import pytest

import recsim
from tests.store.helpers import engine_of, on, sql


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


@pytest.mark.parametrize("id_of", [str, int, lambda number: UUID(int=number)])
def test_erasure_reaches_every_export(store, database_url, id_of):
    one, two = id_of(1), id_of(2)
    store.write_table("best", pd.DataFrame({"user": [one, two, two], "item": [two, one, two]}))
    for name, subject in ("fellows", "user"), ("alike", "item"):
        store.write_table(name, pd.DataFrame({subject: [one, two], "neighbour": [two, one]}))
    sql(database_url, "CREATE TABLE theirs AS SELECT * FROM best")

    def sizes():
        names = "best", "fellows", "alike", "theirs"
        return [len(sql(database_url, f"SELECT * FROM {name}")) for name in names]

    store.forget_user(one, "never there", 10**30)
    assert sizes() == [2, 0, 2, 3]
    store.forget_item(one)
    assert sizes() == [1, 0, 0, 3]


def test_an_export_leaves_out_those_who_were_erased_while_it_was_made(store, database_url):
    store.forget_user("returned")
    store.rate("returned", "X")
    frame = pd.DataFrame({"user": ["leaver", "returned"], "item": "X"})
    store.forget_user("leaver")
    store.write_table("best", frame)
    assert sql(database_url, "SELECT * FROM best") == [("returned", "X")]

    sql(database_url, "INSERT INTO best VALUES ('leaver', 'X')")  # As release 0.1.0 left it.
    recsim.purge(store)
    assert sql(database_url, "SELECT * FROM best") == [("returned", "X")]


@on("postgresql", "mariadb", "mysql")
def test_open_transactions_neither_hold_an_export_up_nor_fail(store, database_url):
    store.write_table("best", lists("old").assign(flag=True))
    engine = engine_of(database_url, isolation_level="REPEATABLE READ")
    with engine.begin() as reader, engine.begin() as older:
        reader.exec_driver_sql("SELECT * FROM best")
        older.exec_driver_sql("SELECT * FROM recsim_state")
        store.write_table("best", lists("new").assign(flag=True))
        assert sql(database_url, "SELECT owner FROM best") == [("new",)]
        for connection in reader, older:
            assert connection.exec_driver_sql("SELECT owner FROM best").all() == [("old",)]


@on("postgresql", "mariadb", "mysql")
@pytest.mark.slow
def test_readers_go_on_while_an_export_with_other_columns_waits(store, database_url):
    store.write_table("best", lists("old"))
    with ThreadPoolExecutor(1) as pool, engine_of(database_url).begin() as reader:
        reader.exec_driver_sql("SELECT * FROM best")
        export = pool.submit(store.write_table, "best", lists("new").assign(title="Tent"))
        for _ in range(10):
            assert not wait([export], 0.05).done
            assert sql(database_url, "SELECT owner FROM best") == [("old",)]
    assert export.result() == 1
    assert sql(database_url, "SELECT owner, title FROM best") == [("new", "Tent")]


def test_the_manuals_query_works_as_written(store, database_url):
    manual = (Path(__file__).parents[2] / "docs" / "databases.md").read_text()
    (query,) = re.findall(r"```sql\n(SELECT .*? recommendations .*?)```", manual, re.DOTALL)
    rows = {"user": ["ann", "ann", "bob"], "rank": [2, 1, 1], "item": list("XYZ"), "score": 0.5}
    store.write_table("recommendations", pd.DataFrame(rows))
    assert sql(database_url, query) == [("Y", 0.5), ("X", 0.5)]
