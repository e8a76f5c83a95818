"""What must not be shown stays out, and others stay fresh, whatever some reads are doing."""

import os
import shutil
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy as sa

import recsim
from recsim.data.vocabulary import Vocabulary
from recsim.serving import watcher
from recsim.store.tables import erasures, exclusions
from support.servers import free_port
from tests.cases import COSINE, F, ids
from tests.store.helpers import OLD, database_of, engine_of, eventually, locked, on, sql

SERVERS = on("postgresql", "mariadb", "mysql")


@pytest.fixture
def built(store):
    store.add_ratings(F)
    recsim.rebuild(store, COSINE)
    return store


def hide_unannounced(store, item):
    """As another process would."""
    database_of(store).write(exclusions.set_hidden, [item], False)


def waiting_reads(url):
    waiting = "pg_locks WHERE NOT granted"
    if "mysql" in url:
        waiting = "information_schema.processlist WHERE state LIKE 'Waiting for table%'"
    return sql(url, f"SELECT count(*) FROM {waiting}")[0][0]


@SERVERS
@pytest.mark.slow
def test_a_hide_arrives_while_reads_hold_the_whole_pool(built, database_url):
    engine = sa.create_engine(database_url, pool_size=3, max_overflow=0)
    with (
        recsim.Recommender(recsim.Store(engine), timeout=60) as rec,
        ThreadPoolExecutor(16) as pool,
    ):
        with locked(database_url, "recsim_ratings"):
            answers = pool.map(rec.recommend, [f"u{number}" for number in range(16)])
            eventually(lambda: waiting_reads(database_url) == 3)
            hide_unannounced(built, "B")
            eventually(lambda: ids(rec.similar_items("A", 1)) == ["C"], seconds=3)
        assert all(answers)
    engine.dispose()


@SERVERS
@pytest.mark.slow
def test_reads_that_time_out_give_their_connections_back(built, database_url):
    engine = sa.create_engine(database_url, pool_size=4, max_overflow=0)
    with recsim.Recommender(recsim.Store(engine), timeout=0.3) as rec:
        with locked(database_url, "recsim_ratings"), ThreadPoolExecutor(16) as pool:
            assert all(pool.map(rec.recommend, [f"u{number}" for number in range(16)]))
            assert not rec.status().database_ok
            # On the server as in the pool, between two probes.
            eventually(lambda: engine.pool.checkedout() == waiting_reads(database_url) == 0, 8)
        eventually(lambda: rec.status().database_ok)
    engine.dispose()


@pytest.mark.slow
def test_a_hide_costs_the_same_after_many_erasures_and_blocks(sqlite_store, monkeypatch):
    def counting(function):
        def counted(*arguments):
            found = function(*arguments)
            handled.extend(arguments[1] if function is look_up else found)
            return found

        return counted

    sqlite_store.add_ratings([*F, *((f"gone {number}", "E") for number in range(20_000))])
    recsim.rebuild(sqlite_store, COSINE | {"users": False})
    monkeypatch.setattr(watcher, "_CHANGES_SECONDS", 60)  # The work is counted here, not timed.
    handled, look_up = [], Vocabulary.positions_of_fingerprints
    with recsim.Recommender(sqlite_store, timeout=0.1) as rec, ThreadPoolExecutor(8) as pool:
        sqlite_store.block_query(f"query {number}" for number in range(1000))
        sqlite_store.forget_user(f"gone {number}" for number in range(100_000))
        sqlite_store.hide_item("B")
        assert set(pool.map(lambda _: rec.similar_items("A")[0].id, range(8))) == {"C"}

        monkeypatch.setattr(erasures, "since", counting(erasures.since))
        monkeypatch.setattr(exclusions, "blocked_queries", counting(exclusions.blocked_queries))
        monkeypatch.setattr(Vocabulary, "positions_of_fingerprints", counting(look_up))
        sqlite_store.hide_item("C")
        sqlite_store.forget_user("u1")
        sqlite_store.block_query("one more")
        assert "C" not in ids(rec.similar_items("A"))
        assert len(handled) == 3
        assert len(rec.exclusions().erased_users) == 100_001


@on("postgresql")
@pytest.mark.slow
def test_a_user_whose_read_never_ends_makes_nobody_else_stale(store, database_url):
    likes = pd.DataFrame([*F, ("slow", "A")], columns=["user_id", "item_id"])
    likes.to_sql("likes", engine_of(database_url), index=False)
    view = "CREATE OR REPLACE VIEW seen AS SELECT user_id, item_id {} AS item_id FROM likes"
    sql(database_url, view.format(""))
    recsim.rebuild(store, COSINE | {"store": {"ratings": "seen"}})
    with recsim.Recommender(store) as rec, ThreadPoolExecutor(24) as pool:
        assert rec.recommend("u1")
        sql(database_url, view.format("|| pg_sleep(60 * (user_id = 'slow')::int)::text"))
        slow = [pool.submit(rec.recommend, "slow", 1) for _ in range(48)]
        for number in range(1000):
            sql(database_url, f"INSERT INTO likes VALUES ('new {number}', 'A')")
            assert "A" not in ids(rec.recommend(f"new {number}"))
            assert rec.status().database_ok
            if all(answer.done() for answer in slow):
                break
        assert {answer.result()[0].id for answer in slow} == {"B"}


def test_a_heavy_users_newest_rows_are_read_and_the_build_has_the_rest(
    store, database_url, monkeypatch
):
    monkeypatch.setattr("recsim.store.histories.MOST_APPLICATION_RATINGS", 20)
    heavy = [("heavy", f"i{number}", OLD + number) for number in range(50)]
    rows = [*heavy, *((user, item, None) for user, item in [*F, ("heavy", "A")])]
    orders = pd.DataFrame(rows, columns=["user_id", "item_id", "time"])
    orders.to_sql("orders", engine_of(database_url), index=False)
    recsim.rebuild(store, COSINE | {"store": {"ratings": "orders"}})
    sql(database_url, f"INSERT INTO orders VALUES ('heavy', 'B', {OLD + 99})")
    with recsim.Recommender(store, timeout=60) as rec:
        assert sorted(ids(rec.recommend("heavy", 100))) == ["C", "D", "E"]
        assert len(rec._watcher.loaded.histories._reader.read("heavy").ratings.items) == 20


def test_an_unknown_allowed_id_makes_no_key_of_the_history_be_read(built, monkeypatch):
    built.add_ratings([("u1", f"new {number}") for number in range(500)])
    with recsim.Recommender(built, timeout=60) as rec:
        view, looked_up = rec._view(), []
        position = view.own_position
        monkeypatch.setattr(
            view, "own_position", lambda key: looked_up.append(key) or position(key)
        )
        assert ids(rec.recommend("u1", allow=["new 7", "never seen", "C"])) == ["C", "never seen"]
        assert len(looked_up) == 3


@on("postgresql", "mariadb", "mysql")
def test_an_id_outside_the_tables_character_set_is_an_unknown_user(server_named, database_url):
    url, charset = database_url, "CHARACTER SET utf8mb3"
    if "postgres" in url:
        url = server_named("postgresql").new_database("ENCODING 'LATIN1' TEMPLATE template0")
        charset = ""
    sql(
        url,
        f"CREATE TABLE likes (user_id varchar(9) {charset}, item_id varchar(9))",
        f"INSERT INTO likes VALUES {str([*F, ('?', 'A')])[1:-1]}",
    )
    with recsim.Store(url, ratings="likes") as store:
        store.migrate()
        recsim.rebuild(store, COSINE)
        with recsim.Recommender(store, timeout=60) as rec:
            assert rec.recommend("🎬") == rec.recommend()
            assert rec.status().problem is None


def test_a_request_checks_for_itself_when_the_poller_has_not_run(sqlite_store, monkeypatch):
    monkeypatch.setattr(watcher, "_POLL_SECONDS", 3600)  # As in a frozen process.
    monkeypatch.setattr(watcher, "_OVERDUE_SECONDS", 0.05)
    sqlite_store.add_ratings(F)
    recsim.rebuild(sqlite_store, COSINE)
    with recsim.Recommender(sqlite_store) as rec:
        assert ids(rec.similar_items("A", 1)) == ["B"]
        hide_unannounced(sqlite_store, "B")
        eventually(lambda: ids(rec.similar_items("A", 1)) == ["C"])


_WSGI = """
import os, recsim
store = recsim.Store(os.environ["RECSIM_DB"])
rec = recsim.Recommender(store)

def application(environ, start_response):
    user = environ["PATH_INFO"][1:]
    store.rate(user, "A")
    best = rec.recommend(user, 1)[0].id
    start_response("200 OK", [])
    return [f"{os.getpid()} {best} {rec.status().database_ok}".encode()]
"""


@contextmanager
def uwsgi(url, folder, options):
    if not (program := shutil.which("uwsgi", path=f"{Path(sys.executable).parent}:{os.defpath}")):
        required = os.environ.get("RECSIM_REQUIRE_SERVERS") == "1"
        (pytest.fail if required else pytest.skip)("uWSGI is not installed")
    (folder / "wsgi.py").write_text(_WSGI)
    address = f"127.0.0.1:{free_port()}"
    arguments = f"--master --processes 2 --die-on-term --need-app --http-socket {address} {options}"
    command = [program, *arguments.split(), "--wsgi-file", folder / "wsgi.py", "-H", sys.prefix]
    with subprocess.Popen(command, env=os.environ | {"RECSIM_DB": url}) as server:
        try:
            yield f"http://{address}"
        finally:
            server.terminate()


@on("sqlite", "postgresql")
@pytest.mark.parametrize("options", ["", "--threads 4"])
@pytest.mark.slow
def test_workers_that_uwsgi_forks_stay_fresh(built, database_url, tmp_path, options):
    def ask(user):
        with suppress(ConnectionError, urllib.error.URLError):
            return opener.open(f"{address}/{user}", timeout=60).read().decode().split()

    def answers_of_both_workers():
        found, deadline = [], time.monotonic() + 60
        while len({worker for worker, *_ in found}) < 2 and time.monotonic() < deadline:
            found += pool.map(ask, [f"new-{time.monotonic_ns()}-{n}" for n in range(16)])
        return {tuple(answer) for _, *answer in found}

    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with uwsgi(database_url, tmp_path, options) as address, ThreadPoolExecutor(8) as pool:
        eventually(lambda: ask("first"), seconds=90)
        assert answers_of_both_workers() == {("B", "True")}
        built.hide_item("B")
        time.sleep(1)  # As long as the manual allows.
        assert answers_of_both_workers() == {("C", "True")}
    assert len(built.ratings()) > 32 + len(F)
