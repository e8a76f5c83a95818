"""Poolers, managed servers' settings, and the application's own Engine."""

import asyncio
import logging
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pandas as pd
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

import recsim
from recsim.store.application import fetching
from recsim.store.connections import database
from support.servers import PASSWORD, PgBouncer
from tests.cases import COSINE, F, ids
from tests.store.helpers import (
    OLD,
    engine_of,
    eventually,
    history,
    installed,
    logged,
    on,
    rebuild_lock,
    snapshot_of,
    sql,
    stored,
)

LISTS = pd.DataFrame({"user": ["a", "a"], "rank": 1, "item": "X"})
ASYNC_DRIVERS = {"sqlite": "aiosqlite", "postgresql": "asyncpg", "mysql": "asyncmy"}


def with_options(url, **options):
    return sa.make_url(url).update_query_dict(options)


@on("postgresql")
@pytest.mark.parametrize("connect", [str, sa.create_engine])
def test_everything_works_through_pgbouncer(database_url, server_named, connect):
    with installed(PgBouncer)(server_named("postgresql"), connections=2) as bouncer:
        given = connect(bouncer.url(sa.make_url(database_url).database))
        with recsim.Store(given) as store, ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: store.migrate(), range(4)))
            store.add_ratings(F)
            list(pool.map(lambda n: store.rate(f"new {n % 50}", "BE"[n // 100]), range(200)))
            recsim.rebuild(store, COSINE)
            with rebuild_lock(store):
                for _ in range(3):
                    with pytest.raises(recsim.RebuildRunningError):
                        recsim.rebuild(store)
            with recsim.Recommender(store, timeout=60) as rec:
                store.rate("u9", "D")
                best = pool.map(lambda _: rec.recommend("u9", 1)[0].source, range(200))
                assert set(best) == {"items"}
                assert store.write_table("best", rec.recommend_all(1)) == 57
            assert sql(database_url, "SELECT * FROM pg_locks WHERE locktype = 'advisory'") == []
        getattr(given, "dispose", str)()


@on("postgresql")
def test_roles_with_other_default_schemas_share_one_rebuild_lock(store, database_url):
    sql(database_url, "CREATE SCHEMA job")
    url = with_options(database_url, options="-csearch_path=job,public")
    with recsim.Store(url) as other, rebuild_lock(store), pytest.raises(recsim.RebuildRunningError):
        recsim.rebuild(other)


@on("postgresql", "mariadb", "mysql")
@pytest.mark.slow
def test_the_rebuild_lock_outlasts_idle_timeouts(store, database_url):
    timeouts = "-cidle_session_timeout=300 -cidle_in_transaction_session_timeout=300"
    hasty = (
        {"options": timeouts}
        if "postgres" in database_url
        else {"init_command": "SET wait_timeout = 1"}
    )
    with recsim.Store(with_options(database_url, **hasty)) as holder:
        with rebuild_lock(holder):
            time.sleep(0.6 if "postgres" in database_url else 1.5)
            with pytest.raises(recsim.RebuildRunningError):
                recsim.rebuild(store)
            holder.rate("its other connections", "were dropped")
        recsim.rebuild(store)


@on("postgresql")
@pytest.mark.slow
def test_a_slow_view_outlasts_the_idle_in_transaction_timeout(store, database_url):
    store.log_search("tent")
    slow = "SELECT 'ann' AS user_id, 'X' AS item_id FROM pg_sleep(0.4)"
    url = with_options(database_url, options="-cidle_in_transaction_session_timeout=200")
    with recsim.Store(url, ratings=slow) as hasty:
        assert len(snapshot_of(hasty, threads=2).ratings) == 1


@on("postgresql")
@pytest.mark.slow
def test_a_snapshot_gives_way_to_ddl_between_its_connections(store, database_url, monkeypatch):
    def frames_after_ddl(*arguments):
        if not altering:
            altering.append(pool.submit(sql, database_url, "ALTER TABLE likes ADD note text"))
            eventually(lambda: sql(database_url, "SELECT 1 FROM pg_locks WHERE NOT granted"))
        return frames(*arguments)

    rows = "SELECT n AS user_id, n AS item_id FROM generate_series(1, 5000) n"
    sql(database_url, f"CREATE TABLE likes AS {rows}")
    frames, altering = fetching.frames, []
    monkeypatch.setattr(fetching, "frames", frames_after_ddl)
    monkeypatch.setattr("recsim.store.dialects.postgres._PAGES_A_BLOCK", 1)
    with recsim.Store(database_url, ratings="likes") as shop, ThreadPoolExecutor(2) as pool:
        reading = pool.submit(snapshot_of, shop, threads=2)
        eventually(lambda: altering and altering[0].done(), seconds=4)
        assert len(reading.result().ratings) == 5000


@on("postgresql", "mariadb", "mysql")
@pytest.mark.slow
def test_a_row_lock_that_is_never_released_gets_a_warning_and_an_error(
    store, database_url, monkeypatch, caplog
):
    monkeypatch.setattr("recsim.store.dialects.base.LOCK_SECONDS", 1)
    monkeypatch.setattr(database, "_WARN_SECONDS", 0.5)
    monkeypatch.setattr(database, "PATIENCE_SECONDS", 1.5)
    with engine_of(database_url).begin() as connection, recsim.Store(database_url) as other:
        store.within(connection).rate("a", "X", 1)
        with (
            caplog.at_level(logging.WARNING),
            pytest.raises(recsim.DatabaseError, match=r"(?i)lock"),
        ):
            other.rate("a", "X", 2)
    assert "Waiting for another transaction" in caplog.text


@on("postgresql")
def test_all_works_under_a_publication_of_all_tables(store, database_url):
    store.write_table("older", LISTS)
    sql(database_url, "ALTER TABLE older REPLICA IDENTITY DEFAULT")  # As release 0.1.0 left it.
    sql(database_url, "CREATE PUBLICATION everything FOR ALL TABLES")
    store.add_ratings(F)
    for name in "best", "best", "older":
        assert store.write_table(name, LISTS) == 2
    store.forget_user("a", "u1")
    recsim.rebuild(store)
    assert sql(database_url, "SELECT * FROM best") == []


@on("mysql")
def test_all_works_where_a_primary_key_is_required(database_url):
    url = with_options(database_url, init_command="SET sql_require_primary_key = ON")
    with recsim.Store(url) as store:
        store.migrate()
        assert [store.write_table("best", LISTS) for _ in range(2)] == [2, 2]
    assert sql(database_url, "SELECT * FROM best") == [("a", 1, "X")] * 2


@on("mariadb", "mysql")
@pytest.mark.parametrize("source", ["orders", "SELECT * FROM orders"])
def test_timestamp_columns_are_read_in_utc(store, database_url, source):
    engine = engine_of(with_options(database_url, init_command="SET time_zone = '-08:00'"))
    shop = recsim.Store(engine, ratings=source)
    shop.forget_user("ann")
    later = int(time.time()) + 2
    sql(
        database_url,
        "CREATE TABLE orders (user_id TEXT, item_id TEXT, created_at TIMESTAMP(3) NULL)",
        f"INSERT INTO orders VALUES ('ann', 'X', from_unixtime({later}.25)), ('bob', 'X', NULL)",
    )
    assert stored(shop) == {("ann", "X"): (None, later + 0.25), ("bob", "X"): (None, None)}
    assert history(shop, "ann") == [("X", None, later * 10**6 + 250_000)]


@on("postgresql", "mariadb", "mysql")
@pytest.mark.parametrize("event", ["connect", "checkout"])
def test_what_a_listener_sets_without_a_commit_stays_set(store, database_url, event):
    is_postgres = "postgres" in database_url
    setting = "SELECT set_config('shop.name', 'de', false)" if is_postgres else "SET @shop = 'de'"
    engine = sa.create_engine(database_url)

    @sa.event.listens_for(engine, event)
    def configure(driver, *_):
        with driver.cursor() as cursor:
            cursor.execute(setting)
            cursor.execute("SELECT count(*) FROM recsim_state")

    shop = recsim.Store(engine)
    shop.rate("a", "X")
    engine.dispose()
    assert len(history(shop, "a")) == 1
    with engine.connect() as connection:
        asked = "SHOW shop.name" if is_postgres else "SELECT @shop"
        assert connection.exec_driver_sql(asked).scalar() == "de"
    engine.dispose()


def test_a_database_in_sql_ascii_takes_any_id(server_named):
    server = server_named("postgresql")
    url = server.new_database("ENCODING 'SQL_ASCII' TEMPLATE template0")
    with recsim.Store(url) as store:
        store.migrate()
        store.rate("zoé", "🎬")
        store.add_ratings([("zoé", "é"), ("noël", "🎬")])
        store.log_search("café", "zoé")
        assert set(stored(store)) == {("zoé", "🎬"), ("zoé", "é"), ("noël", "🎬")}
        assert logged(store) == [("café", "", 1)]
    server.drop_database(url)


@pytest.mark.parametrize("how", ["Store(op.get_bind().engine)", "Store(url).within(op.get_bind())"])
def test_migrating_inside_the_applications_revision(database_url, tmp_path, how):
    (tmp_path / "versions").mkdir()
    (tmp_path / "env.py").write_text(
        "from alembic import context\n"
        "context.configure(**context.config.attributes)\n"
        "with context.begin_transaction(): context.run_migrations()\n"
        "assert context.get_context()\n"
    )
    (tmp_path / "versions" / "first.py").write_text(
        "import recsim\nfrom alembic import op\n"
        f"revision, down_revision, url = 'theirs', None, {database_url!r}\n"
        f"def upgrade():\n    recsim.{how}.migrate()\n"
        "    op.execute('CREATE TABLE theirs (id int)')\n"
    )
    with engine_of(database_url).begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(tmp_path))
        command.upgrade(config, "head")
    assert sql(database_url, "SELECT * FROM alembic_version") == [("theirs",)]
    assert sql(database_url, "SELECT * FROM theirs") == []
    with recsim.Store(database_url) as store:
        store.rate("a", "X")


@on("postgresql")
@pytest.mark.parametrize("source", ["likes", "SELECT * FROM likes"])
def test_the_application_may_change_its_table(store, database_url, source):
    sql(database_url, "CREATE TABLE likes AS SELECT 1 AS user_id, 2 AS item_id")
    with recsim.Store(database_url, ratings=source) as shop:
        for change in "ADD note text", "ALTER item_id TYPE bigint", "DROP note":
            for _ in range(7):  # The driver prepares a statement at its fifth use.
                assert len(shop.ratings()) == len(history(shop, "1")) == 1
            sql(database_url, f"ALTER TABLE likes {change}")
        assert len(shop.ratings()) == len(history(shop, "1")) == 1


def test_the_first_login_to_mysql_works(server_named):
    server = server_named("mysql")
    url = sa.make_url(server.new_database()).set(username="newcomer")
    server.run(f"CREATE USER newcomer IDENTIFIED BY '{PASSWORD}'")
    server.run("GRANT ALL ON *.* TO newcomer")
    with recsim.Store(url) as store:
        assert store.schema_version() is None
    server.drop_database(url)


def async_engine(url, driver=None, **options):
    url = sa.make_url(url)
    backend = url.get_backend_name()
    return create_async_engine(
        url.set(drivername=f"{backend}+{driver or ASYNC_DRIVERS[backend]}"), **options
    )


@pytest.mark.parametrize(
    ("database_url", "driver"),
    [("sqlite", None), ("postgresql", None), ("postgresql", "psycopg"), ("mariadb", None)],
    indirect=["database_url"],
)
def test_an_async_engine_gives_a_store_whose_writes_join_its_sessions(database_url, driver):
    def write(session):
        joined = store.within(session)
        joined.rate("u9", "B", 4, time=OLD)
        joined.add_ratings([(f"crowd {n}", "Z") for n in range(3000)])
        joined.log_search("tent", "u9", ["A", "B"])
        joined.hide_item("C")
        joined.forget_user("u6")
        assert history(joined, "u9") == [("B", 4, OLD * 10**6)]

    async def handle(end):
        async with AsyncSession(engine) as session:
            with pytest.raises(recsim.InputError, match="run_sync"):
                store.within(session)
            await session.run_sync(write)
            await end(session)
        await engine.dispose()

    with recsim.Store(engine := async_engine(database_url, driver)) as store:
        store.migrate()
        store.add_ratings(F)
        recsim.rebuild(store, COSINE)
        with recsim.Recommender(store, timeout=60) as rec:
            for end, best in (AsyncSession.rollback, []), (AsyncSession.commit, ["A"]):
                asyncio.run(handle(end))
                assert ids(rec.recommend("u9", fallback=False)) == best


def test_an_async_engine_is_refused_where_its_url_does_not_say_all():
    elsewhere = {"server_settings": {"search_path": "de"}, "statement_cache_size": 0}
    with pytest.raises(recsim.InputError, match=r"miss its server_settings\."):
        recsim.Store(async_engine("postgresql://ann@127.0.0.1/shop", connect_args=elsewhere))


@contextmanager
def open_write(path, driver):
    if driver == "sqlite3":
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute("UPDATE recsim_state SET word = word")
            yield
    else:
        with engine_of(f"sqlite:///{path}").begin() as connection:
            connection.exec_driver_sql("UPDATE recsim_state SET word = word")
            yield


@pytest.mark.parametrize("driver", ["sqlite3", "sqlalchemy"])
@pytest.mark.slow
def test_sqlite_waits_for_another_threads_write_but_not_for_this_ones(
    sqlite_store, tmp_path, driver
):
    def hold():
        with open_write(tmp_path / "shop.db", driver):
            holding.set()
            time.sleep(1.5)

    with (
        open_write(tmp_path / "shop.db", driver),
        pytest.raises(recsim.DatabaseError, match="within"),
    ):
        sqlite_store.rate("a", "X")
    holding = threading.Event()
    threading.Thread(target=hold).start()
    holding.wait()
    sqlite_store.rate("b", "X")
    assert list(stored(sqlite_store)) == [("b", "X")]
