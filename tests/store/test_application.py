from datetime import UTC, datetime
from uuid import UUID

import pytest
import sqlalchemy as sa
from sqlalchemy.orm import Session

import recsim
from recsim import job
from recsim.data.times import NO_TIME
from recsim.store.connections import changes
from recsim.store.histories import HistoryReader
from recsim.store.store import storage_of
from tests.store.helpers import (
    NEW,
    OLD,
    database_of,
    engine_of,
    history,
    live_state,
    publish,
    rebuild_lock,
    snapshot_of,
    soon,
    sql,
    stored,
)

REVIEWS = [
    (7, "X", 5, NEW),
    (7, "X", 2, OLD),
    (7, "X", None, NEW + 1),
    (7, "Y", 1, None),
    (7, "Y", 3, None),
    (8, "Y", None, OLD),
    (None, "Y", 4, OLD),
]
EXPECTED = {(7, "X"): (5, NEW), (7, "Y"): (3, None), (8, "Y"): (None, OLD)}

reviews = sa.Table(
    "reviews",
    sa.MetaData(),
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("customer_id", sa.Integer),
    sa.Column("sku", sa.String(20)),
    sa.Column("stars", sa.Integer),
    sa.Column("created_at", sa.DateTime),
)


def insert(engine, rows):
    def moment(time):
        return time and datetime.fromtimestamp(time, UTC).replace(tzinfo=None)

    names = reviews.c.keys()[1:]
    with engine.begin() as connection:
        values = [dict(zip(names, [*row[:3], moment(row[3])], strict=True)) for row in rows]
        connection.execute(reviews.insert(), values)


@pytest.fixture
def engine(store, database_url):
    engine = engine_of(database_url)
    reviews.create(engine)
    return engine


def histories(store, *users):
    return {
        (user, item): (rating, None if time == NO_TIME else time / 1e6)
        for user in users
        for item, rating, time in history(store, str(user))
    }


def test_each_kind_of_source_follows_the_rules_for_repeats(engine):
    text = (
        "SELECT customer_id AS who, sku AS what, stars AS mark, created_at FROM reviews "
        "WHERE sku NOT LIKE '%:no?%' -- comment"
    )
    sources = "reviews", reviews, text, sa.text("SELECT * FROM reviews"), sa.select(*reviews.c[1:])
    stores = [recsim.Store(engine, ratings=source) for source in sources]
    assert all(stored(store) == histories(store, 7) == {} for store in stores)
    insert(engine, REVIEWS)
    for store in stores:
        assert stored(store) == EXPECTED
        assert histories(store, 7, 8, 9, "07", "ann", 2**40, 10**30, "9" * 5000) == EXPECTED


def test_a_table_read_in_blocks_equals_its_rows(engine, database_url, monkeypatch):
    monkeypatch.setattr("recsim.store.dialects.sqlite._ROWS_A_BLOCK", 70)
    monkeypatch.setattr("recsim.store.dialects.postgres._PAGES_A_BLOCK", 1)
    skus = ["007", "null", '1,"2"\\', "é🎬"]
    insert(
        engine, [(n % 23 - 5, skus[n % 4], n % 7 or None, n % 3 * OLD or None) for n in range(600)]
    )
    sql(
        database_url,
        "UPDATE reviews SET stars = 9 WHERE id < 300",  # On PostgreSQL, these move to the end.
        "CREATE VIEW a_view AS SELECT * FROM reviews",
        "CREATE TABLE numbers AS SELECT id * 1000000000000000 AS user_id, id AS item_id, "
        "stars / 4e0 AS rating, 1500000000 + stars AS time FROM reviews",
    )
    by_key = "SELECT * FROM reviews ORDER BY id LIMIT 1000"
    for name, rows in {
        "reviews": by_key,
        "a_view": "SELECT * FROM a_view",
        "numbers": "SELECT * FROM numbers",
    }.items():
        expected = stored(recsim.Store(engine, ratings=rows))
        with monkeypatch.context() as patch, recsim.Store(database_url, ratings=name) as store:
            if name != "a_view" and "mysql" not in database_url:
                patch.delattr("recsim.store.application.fetching.rows")
            assert stored(store) == expected != {}


def test_a_collation_does_not_mix_two_users(engine):
    insert(engine, [(1, "abc", 1, OLD), (2, "ABC", 2, OLD), (3, "abc ", 3, OLD)])
    store = recsim.Store(engine, ratings="SELECT sku AS user_id, customer_id AS item FROM reviews")
    assert history(store, "abc") == [("1", None, NO_TIME)]


def test_typed_columns_give_their_own_ids(engine):
    columns = sa.Column("user_id", sa.Uuid), sa.Column("item_id", sa.Numeric(10, 0))
    (likes := sa.Table("likes", sa.MetaData(), *columns)).create(engine)
    with engine.begin() as connection:
        connection.execute(likes.insert().values(user_id=UUID(int=1), item_id=5))
    if engine.name == "postgresql":
        assert list(stored(recsim.Store(engine, ratings="likes"))) == [(UUID(int=1), 5)]
    store = recsim.Store(engine, ratings=sa.select(likes))
    assert list(stored(store)) == [(UUID(int=1), 5)]
    assert list(histories(store, UUID(int=1), "ann")) == [(UUID(int=1), "5")]


def test_uuids_kept_as_hex_are_uuids_in_a_table_given_by_name(engine):
    ann, bob, tent = (UUID(int=number, version=4) for number in range(3))
    digest = "900150983cd24fb0d6963f7d28e17f72"
    as_hex = sa.Uuid(native_uuid=False)
    for name, type_, item in [
        ("uuids", as_hex, tent),
        ("texts", sa.String(32), tent.hex),
        ("digests", sa.CHAR(32), digest),
    ]:
        columns = sa.Column("user_id", as_hex), sa.Column("item_id", type_)
        (likes := sa.Table(name, sa.MetaData(), *columns)).create(engine)
        with engine.begin() as connection:
            connection.execute(likes.insert().values([(ann, item), (bob, item)]))
        store = recsim.Store(engine, ratings=name)
        store.forget_user(bob)
        assert list(stored(store)) == [(ann, item)]
        assert list(histories(store, ann, bob, "cy")) == [(ann, str(item))]


def test_binary_ids_are_refused(engine):
    columns = sa.Column("user_id", sa.LargeBinary), sa.Column("item_id", sa.Integer)
    (likes := sa.Table("likes", sa.MetaData(), *columns)).create(engine)
    with engine.begin() as connection:
        connection.execute(likes.insert().values(user_id=b"\xff", item_id=5))
    with pytest.raises(recsim.InputError, match="is not an id"):
        recsim.Store(engine, ratings="likes").ratings()


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_sqlite_finds_a_table_in_any_letter_case(engine):
    insert(engine, REVIEWS)
    assert stored(recsim.Store(engine, ratings="Reviews")) == EXPECTED


@pytest.mark.parametrize("source", ["reviews", "SELECT * FROM reviews", sa.select(reviews)])
def test_rows_dated_ahead_leave_with_their_item_or_user(engine, source):
    ahead = int(soon()) + 3600
    insert(engine, [(7, "X", 1, ahead), (8, "Y", 1, ahead), (9, "Z", 1, ahead), (9, "X", 1, None)])
    store = recsim.Store(engine, ratings=source)
    store.forget_item("X", "unknown")
    store.forget_user(8, "ann", 2**40, 10**30)
    store.forget_user("bob")
    assert stored(store) == histories(store, 7, 8, 9) == {(9, "Z"): (1, ahead)}


def test_the_table_brings_no_forgotten_id_back(engine):
    insert(engine, [*REVIEWS, (7, "ahead of the clock", 1, soon()), (8, "Z", 1, OLD)])
    store = recsim.Store(engine, ratings="reviews")
    store.forget_user(7)
    recsim.Store(engine).forget_item("Z")
    assert stored(store) == histories(store, 7, 8) == {(8, "Y"): (None, OLD)}
    assert snapshot_of(store).ratings.users.ids() == [8]
    insert(engine, [(7, "X", None, later := int(soon()) + 60)])
    assert (
        stored(store) == histories(store, 7, 8) == {(7, "X"): (None, later), (8, "Y"): (None, OLD)}
    )


def test_a_plain_store_finds_the_table_through_the_live_build(engine, store):
    def built_from(source):
        return publish(store, info=storage.reading_from(ratings=source).described())

    storage = storage_of(store)
    insert(engine, [(7, "ahead of the clock", 1, soon() + 3600), (8, "X", 1, OLD)])
    assert storage.as_built(built_from(None)).applications() == {}
    with pytest.raises(recsim.ConfigError, match="same `ratings=`"):
        storage.as_built(built_from(sa.select(reviews)))
    store.forget_user(9)
    build = built_from("reviews")
    store.forget_user(7)
    assert [
        len(HistoryReader(storage.as_built(build)).read(user).ratings.items) for user in "78"
    ] == [0, 1]


def test_nothing_writes_to_the_table(engine, database_url):
    insert(engine, REVIEWS)
    store = recsim.Store(engine, ratings="reviews")
    for write in store.rate, store.remove_rating, lambda *row: store.add_ratings([row]):
        with pytest.raises(recsim.InputError, match="never writes"):
            write(7, "X")
    store.forget_user(7)
    assert sql(database_url, "SELECT count(*) FROM reviews") == [(len(REVIEWS),)]


def test_a_bad_source_says_what_is_wrong(engine):
    insert(engine, [*REVIEWS, (7, "", 1, OLD)])
    for source, message in {
        "missing": "no such table",
        "SELECT sku, customer_id AS who FROM reviews": "which is which",
        "SELECT nonsense FROM reviews": "nonsense",
        "reviews": r"application's ratings.*is empty",
    }.items():
        with pytest.raises(recsim.RecsimError, match=message):
            recsim.Store(engine, ratings=source).ratings()
    assert len(history(recsim.Store(engine, ratings="reviews"), "7")) == 2


@pytest.mark.parametrize("begin", [sa.Engine.connect, Session])
def test_writes_join_the_applications_transaction(engine, store, database_url, begin):
    with begin(engine) as transaction:
        joined = recsim.Store(engine).within(transaction)
        for end, rows in (transaction.rollback, 0), (transaction.commit, 1):
            joined.rate(7, "X", 5)
            transaction.execute(reviews.insert().values(sku="X"))
            joined.add_ratings([(7, item) for item in range(3000)])
            with pytest.raises(recsim.InputError):
                joined.log_search("tent", user="not an integer")
            joined.hide_item("X")
            assert (len(history(joined, "7")), history(store, "7")) == (3001, [])
            count = changes.count()
            end()
            assert changes.count() > count
            assert len(history(store, "7")) == 3001 * rows
            assert len(live_state(store).exclusions.hidden) == rows
            assert sql(database_url, "SELECT count(*) FROM reviews") == [(rows,)]
        with pytest.raises(recsim.InputError, match="can't join"):
            recsim.rebuild(joined)


def test_an_autocommitting_engine_still_gets_transactions_and_stays_as_it_is(store, database_url):
    def failing(connection):
        connection.execute(sa.text("UPDATE recsim_state SET number = 99 WHERE name = 'revision'"))
        raise KeyboardInterrupt

    engine = sa.create_engine(
        database_url, isolation_level="AUTOCOMMIT", pool_size=1, max_overflow=0
    )
    with recsim.Store(engine) as own, rebuild_lock(own):
        own.rate("a", "X")
        with pytest.raises(KeyboardInterrupt):
            own._database.write(failing)
        assert (live_state(own).revision, len(history(own, "a")), len(own.ratings())) == (0, 1, 1)
    with engine.connect() as connection:
        with pytest.raises(recsim.InputError, match="autocommits"):
            own.within(connection).rate("b", "X")
        connection.execute(sa.text("DELETE FROM recsim_ratings"))
        assert stored(store) == {}
    engine.dispose()


def test_an_engine_that_skips_rollbacks_keeps_no_part_of_a_failed_write(store, database_url):
    options = {"isolation_level": "AUTOCOMMIT", "skip_autocommit_rollback": True}
    own = recsim.Store(engine := sa.create_engine(database_url, **options))
    own.rate("ann", 1)
    with pytest.raises(recsim.InputError):
        own.rate("bob", "not an integer")
    own.rate("ann", 2)
    assert sql(database_url, "SELECT count(*) FROM recsim_users") == [(1,)]
    engine.dispose()


@pytest.mark.parametrize("autocommit", [True, False])
def test_sqlites_own_autocommit_setting_loses_no_write(sqlite_store, tmp_path, autocommit):
    url = f"sqlite:///{tmp_path}/shop.db"
    engine = sa.create_engine(url, connect_args={"autocommit": autocommit})
    store = recsim.Store(engine)
    store.rate("a", "X")
    assert list(stored(sqlite_store)) == [("a", "X")]
    job._drop_builds_before(database_of(store), 0)
    with engine.begin() as connection:
        assert connection.connection.driver_connection.autocommit is autocommit
        if autocommit:
            with pytest.raises(recsim.InputError, match="autocommits"):
                store.within(connection).rate("b", "X")
        else:
            store.within(connection).rate("b", "X")
    assert len(stored(sqlite_store)) == len(stored(store)) == (1 if autocommit else 2)
    engine.dispose()


def test_only_a_store_opened_by_url_turns_on_wal(tmp_path):
    url = f"sqlite:///{tmp_path}/shop.db"
    store = recsim.Store(engine_of(url))
    store.migrate()
    store.rate("a", "X")
    assert sql(url, "PRAGMA journal_mode") == [("delete",)]
    assert len(recsim.Store(url).ratings()) == 1
    assert sql(url, "PRAGMA journal_mode") == [("wal",)]


def test_a_write_that_the_live_build_would_never_read_is_refused(engine, store, database_url):
    insert(engine, REVIEWS)
    recsim.rebuild(store, {"store": {"ratings": "reviews"}})
    for write in store.rate, store.remove_rating, lambda *row: store.add_ratings([row]):
        with pytest.raises(recsim.InputError, match="never be used"):
            write(7, "X")
    with recsim.Store(database_url, ratings="recsim_ratings") as own:
        own.add_ratings(REVIEWS[:-1])
    recsim.rebuild(store)
    store.rate(9, "X")
    assert len(stored(store)) == 4
