import logging
import os
import socket
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

import recsim
from recsim.store.bulk import matrix
from support.servers import SERVERS
from tests.store.helpers import (
    database_of,
    engine_of,
    history,
    logged,
    rebuild_lock,
    snapshot_of,
    sql,
    stored,
)


@pytest.mark.slow
def test_concurrent_writers_lose_nothing_and_see_no_error(store):
    def write(number):
        for step in range(12):
            store.rate(f"u{step}", f"i{number}", step)
            store.log_search(f"q{step}", user=f"u{step}", clicked=[f"i{step}"], time=1e9)
            if step % 4 == number:
                store.add_ratings([(f"u{user}", "bulk") for user in range(12)])
                store.log_search(f"q{step + 1}", user="leaver")
                store.forget_user("leaver")
                store.hide_item(step)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    store.forget_user("leaver")
    assert len(stored(store)) == 12 * 5
    assert logged(store) == sorted((f"q{step}", f"i{step}", 4) for step in range(12))


def test_a_writer_outwaits_the_drivers_timeout(sqlite_store, tmp_path):
    engine = engine_of(f"sqlite:///{tmp_path}/shop.db", connect_args={"timeout": 0.01})
    with engine.connect() as connection:
        sqlite_store.within(connection).rate("first", "X")
        threading.Timer(0.3, connection.commit).start()
        recsim.Store(engine).rate("second", "X")
    assert len(stored(sqlite_store)) == 2


@pytest.mark.parametrize("threads", [1, 2])
def test_a_snapshot_is_one_moment(store, monkeypatch, threads):
    def scan_after_a_write(*arguments):
        writer = threading.Thread(
            target=store.add_ratings, args=[[(u, "X", 2) for u in range(300)]]
        )
        writer.start()
        writer.join()
        return scan(*arguments)

    store.add_ratings([(user, "X", 1) for user in range(200)])
    scan = matrix.scan
    monkeypatch.setattr(matrix, "scan", scan_after_a_write)
    assert snapshot_of(store, threads=threads).ratings.values.tolist() == [1] * 200


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_parent_and_child_write_on_their_own_connections(store):
    def write(user):
        for item in range(20):
            store.rate(user, item)
            assert len(history(store, user)) == item + 1

    store.rate("before", 0)
    if (child := os.fork()) == 0:
        try:
            write("child")
            store.close()
            os._exit(0)
        finally:
            os._exit(1)
    write("parent")
    assert os.waitpid(child, 0)[1] == 0
    assert len(stored(store)) == 41


@pytest.mark.parametrize("name", SERVERS)
def test_a_store_outlives_its_server(server_named, name):
    server_named(name)  # Skips where it isn't installed.
    with SERVERS[name]() as server, recsim.Store(url := server.new_database()) as store:
        store.migrate()
        store.rate("a", "X")
        sql(url, "CREATE TABLE likes AS SELECT 'a' AS user_id, 'X' AS item_id")
        theirs = recsim.Store(database_of(store).engine, ratings="likes")
        calls = [lambda: history(store, "a"), lambda: history(theirs, "a"), store.ratings]
        assert [len(call()) for call in calls] == [1, 1, 1]
        with rebuild_lock(store):
            server.kill()
            for call in [*calls, lambda: store.rate("b", "X")]:
                with pytest.raises(recsim.DatabaseError, match="failed"):
                    call()
        server.start()
        assert [len(call()) for call in calls] == [1, 1, 1]
        server.restart()
        assert [len(call()) for call in calls] == [1, 1, 1]


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_snapshot_that_cannot_be_shared_is_read_alone(store, database_url):
    store.rate("a", "X")
    sql(database_url, "CREATE FUNCTION pg_export_snapshot(int = 0) RETURNS int RETURN 1 / $1")
    with recsim.Store(f"{database_url}?options=-csearch_path%3Dpublic,pg_catalog") as other:
        assert len(snapshot_of(other, threads=2).ratings) == 1


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:{password}@127.0.0.1:{port}/shop",
        "postgresql://ann@127.0.0.1:{port}/shop?password={password}",
        "mariadb://ann:{password}@127.0.0.1:{port}/shop",
        "mysql://ann:{password}@127.0.0.1:{port}/shop?colour=red",
        "postgresql://ann:x@{password}@127.0.0.1:{port}/shop",
        "postgresql://ann:{password}/shop",
        "postgresql+nodriver://ann:{password}@127.0.0.1:{port}/shop",
        "postgresql+psycopg_async://ann:{password}@127.0.0.1:{port}/shop",
        "oracle://ann:{password}@127.0.0.1:{port}/shop",
        "sqlite://ann:{password}@127.0.0.1/shop",
        "host=127.0.0.1 password={password}",
    ],
)
def test_no_password_shows(url, closed_port, caplog):
    password, shown = "hunter2", []
    with caplog.at_level(logging.DEBUG, "recsim"), pytest.raises(recsim.RecsimError) as raised:
        store = recsim.Store(url.format(password=password, port=closed_port))
        shown.append(repr(store))
        store.builds()
    shown += [caplog.text, *traceback.format_exception(raised.value)]
    assert password not in "".join(shown)


@pytest.mark.parametrize("password", ["x@y=z", "x@y/z=", "x@y?z=", "x@y@z"])
def test_a_password_split_at_its_at_sign_is_refused(password):
    with pytest.raises(recsim.InputError, match="%40"):
        recsim.Store(f"postgresql://ann:{password}@127.0.0.1/shop")


def test_an_engine_with_a_split_password_is_refused_but_an_at_sign_elsewhere_is_not():
    pytest.importorskip("psycopg")
    with pytest.raises(recsim.InputError, match="%40"):
        recsim.Store(sa.create_engine("postgresql+psycopg://ann:x@y@127.0.0.1/shop"))
    store = recsim.Store("postgresql://ann@shop:x@127.0.0.1/shop?application_name=a@b")
    assert repr(store).endswith(":***@127.0.0.1/shop')")


def test_what_is_not_a_database_gets_a_clear_error(tmp_path):
    (tmp_path / "notes.db").write_text("Not a database at all. " * 100)
    for path in "notes.db", "missing/shop.db", ".":
        with pytest.raises(recsim.DatabaseError, match=str(tmp_path)):
            recsim.Store(f"sqlite:///{tmp_path}/{path}").migrate()
    for database in None, "shop.db", sa.create_engine("sqlite://").connect():
        with pytest.raises(recsim.InputError, match="sqlite:///"):
            recsim.Store(database)


def test_a_full_disk_is_a_clear_error_and_loses_nothing(tmp_path):
    engine = sa.create_engine(f"sqlite:///{tmp_path}/shop.db", poolclass=sa.StaticPool)
    store = recsim.Store(engine)
    store.migrate()
    store.rate(-1, 0)
    with engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA max_page_count = 60")
    with pytest.raises(recsim.DatabaseError, match="full"):
        store.add_ratings([(user, item) for user in range(100) for item in range(300)])
    assert list(stored(store)) == [(-1, 0)]
