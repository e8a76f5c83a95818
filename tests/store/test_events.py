import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import count

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import recsim
from recsim.files.collect import collect_events
from recsim.limits import RECENT_EVENTS
from recsim.store.bulk import importing
from recsim.store.histories import HistoryReader
from recsim.store.store import storage_of
from tests.store.helpers import NEW, OLD, counts, dump, engine_of, snapshot_of, soon, sql, tracked

COLUMNS = ["user", "item", "type", "time", "order", "session", "quantity", "price"]
EVENTS = st.tuples(
    st.sampled_from("ab"),
    st.sampled_from("XY"),
    st.sampled_from(["view", "purchase", "shared"]),
    st.sampled_from([None, OLD]),
    st.sampled_from([None, "A-1"]),
).filter(lambda event: event[3] or not event[4])  # A line would take its time from its order.


def test_the_log_equals_a_plain_counter(store):
    examples, everything = count(), Counter()

    @settings(suppress_health_check=list(HealthCheck), max_examples=20)
    @given(st.lists(st.lists(EVENTS, min_size=1, max_size=8), min_size=1, max_size=4))
    def check(imports):
        own = f"{next(examples)}"
        for rows in imports:
            rows = [(own + user, *rest) for user, *rest in rows]
            if len(rows) == 1 and rows[0][3]:
                store.track(*rows[0][:3], time=rows[0][3], order=rows[0][4])
                everything.update(rows)
                continue
            new = Counter(rows) - everything
            report = store.add_events(rows, columns=COLUMNS[:5])
            assert counts(report) == (new.total(), 0, len(rows) - new.total())
            everything.update(new)

    check()
    assert Counter(tracked(store, *COLUMNS[:5])) == everything


def test_a_tracked_event_comes_back_but_for_its_sessions_id(store, database_url):
    store.track(7, "X", order="é'\\%s?", session="secret", quantity=0.1, price=29.9, time=OLD)
    store.track(None, "Y", "AddToCart", session="secret", time=OLD + 1)
    store.track(7, "X", quantity=-2, time=OLD + 2)
    store.track(7, "Y")
    events = store.events()
    assert list(events) == COLUMNS
    assert tracked(store, "user", "item", "type", "order", "quantity", "price") == [
        (7, "X", "purchase", "é'\\%s?", 0.1, 29.9),
        (None, "Y", "cart", None, None, None),
        (7, "X", "refund", None, 2, None),
        (7, "Y", "view", None, None, None),
    ]
    assert events.session[0] == events.session[1] != "secret"
    assert "secret" not in dump(database_url)
    assert abs(events.time[3].timestamp() - time.time()) < 600
    assert counts(store.add_events(events)) == (0, 0, 4)


@pytest.mark.parametrize(
    "event",
    [
        {"user": None},
        {"item": ""},
        {"quantity": 0},
        {"quantity": "many"},
        {"price": -1},
        {"order": "\0"},
        {"time": "soon"},
    ],
)
def test_a_bad_event_is_refused(sqlite_store, event):
    with pytest.raises(recsim.InputError):
        sqlite_store.track(**{"user": "a", "item": "X"} | event)
    assert list(sqlite_store.events()) == COLUMNS
    assert sqlite_store.events().empty


def test_types_are_limited(sqlite_store, monkeypatch):
    monkeypatch.setattr("recsim.store.tables.events.MAX_EVENT_TYPES", 2)
    for type_ in "first", "second", "first", "view":
        sqlite_store.track("a", "X", type_)
    with pytest.raises(recsim.LimitError, match="third"):
        sqlite_store.track("a", "X", "third")


def test_equal_events_that_are_tracked_at_once_all_count(store):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: store.track("a", "X", "new type", time=OLD), range(24)))
    assert len(store.events()) == 24


def test_events_join_the_applications_transaction(store, database_url):
    with engine_of(database_url).connect() as connection:
        for end, rows in (connection.rollback, 0), (connection.commit, 2):
            store.within(connection).track("a", "X", "shared", order=1)
            store.within(connection).add_events([("a", "Y", "printed")])
            end()
            assert len(store.events()) == rows


def random_events(rows, seed):
    random = np.random.default_rng(seed)

    def some(prefix, distinct, share):
        ids = np.char.add(prefix, random.integers(distinct, size=rows).astype(str)).astype(object)
        return np.where(random.random(rows) < share, ids, None)

    return pd.DataFrame(
        {
            "user": some("u", 300, 0.8),
            "item": random.integers(40, size=rows),
            "type": random.choice(["view", "cart", "zoomed", "asked"], rows),
            "time": random.choice([np.nan, OLD, NEW], rows),
            "order": some("ö", 5000, 0.3),
            "session": some("s", 3, 1),
            "quantity": random.choice([np.nan, 1.5], rows),
        }
    )


def rows_of(log):
    users = [*log.users.ids(), None]
    ids = (
        [users[at] for at in log.user],
        log.items.ids(log.item),
        [log.types[at] for at in log.type],
    )
    numbers = log.time, log.order, log.session, np.nan_to_num(log.quantity)
    return Counter(zip(*ids, *(column.tolist() for column in numbers), strict=True))


def test_large_imports_and_their_snapshot_equal_the_log_in_memory(store, monkeypatch):
    monkeypatch.setattr(importing, "_ROWS_A_BLOCK", 5000)
    whole = random_events(12_000, 1)
    assert (
        sum(store.add_events(part).added for part in (whole[:7000], whole, whole[3000:])) == 12_000
    )
    expected = collect_events(whole)
    for threads in 1, 3:
        found = snapshot_of(store, threads=threads).events
        assert (found.types, found.users.ids()) == (expected.types, expected.users.ids())
        assert rows_of(found) == rows_of(expected)
    assert Counter(store.events().order.dropna()) == Counter(whole.order.dropna())


def test_a_snapshot_has_each_users_events_together_and_no_empty_column(sqlite_store):
    assert snapshot_of(sqlite_store).events is None
    sqlite_store.add_events(
        [("a", "X", "view", NEW), ("b", "X", "view", NEW), ("a", "Y", "view", OLD)]
    )
    log = snapshot_of(sqlite_store).events
    assert (log.user.tolist(), log.item.tolist()) == ([0, 0, 1], [1, 0, 0])
    assert log.order is log.session is log.quantity is None


def test_the_window_and_pruning_spare_events_without_a_time(store):
    store.add_events(
        [("a", "old", "view", OLD), ("b", "new", "view", soon()), ("c", "any", "view", None)]
    )
    log = snapshot_of(store, events={"window_days": 30}).events
    assert (log.users.ids(), log.items.ids()) == (["b", "c"], ["any", "new"])
    assert store.prune_events(timedelta(days=30)) == 1
    assert tracked(store, "item") == [("any",), ("new",)]


def test_an_import_reports_its_columns_and_gives_titles_only_where_they_lack(store, tmp_path):
    (file := tmp_path / "orders.csv").write_text(
        "InvoiceNo,StockCode,Description,Quantity,CustomerID,Country\n"
        "1,X,Their tent,2,ann,FR\n1,Y,Stove,1,ann,FR\n2,Z,Lamp,0,,FR\n"
    )
    store.add_items([{"item": "X", "title": "Our tent"}, {"item": "Y", "price": 9}])
    report = store.add_events(file)
    assert (report.added, report.passed_over) == (2, {"a quantity of 0": 1})
    assert (report.columns["item"], report.ignored) == ("StockCode", ["Country"])
    assert store.titles(["X", "Y", "Z"]) == {"X": "Our tent", "Y": "Stove"}
    assert store.items().price[1] == 9


def test_a_request_reads_only_the_newest_events(store):
    store.add_events([("a", f"i{n}", "view", OLD + n) for n in range(RECENT_EVENTS)])
    read = HistoryReader(storage_of(store)).read
    assert not read("a").events.has_more
    store.track("a", "X", "a new type")
    events = read("a").events
    assert (len(events.time), events.has_more) == (RECENT_EVENTS, True)
    assert events.time.min() == (OLD + 1) * 10**6
    assert events.types[events.type[events.time.argmax()]] == "a new type"


def test_plain_sql_cannot_part_an_event_from_its_key(store, database_url):
    store.track("a", "X")
    for change in "user_id = 9", "time = time + 1":
        with pytest.raises(sa.exc.DBAPIError):
            sql(database_url, f"UPDATE recsim_events SET {change}")


def test_plays_are_remembered_as_counts(sqlite_store):
    for column, kind in ("plays", "counts"), ("stars", "stars"):
        rows = [{"user": n // 3, "item": n % 5, column: 3 + n % 3} for n in range(30)]
        sqlite_store.add_ratings(rows)
        config = {"items": {"measure": "cosine"}}
        assert recsim.rebuild(sqlite_store, config, force=True).info["feedback"] == kind


LINES = [
    (1, 7, "X", 2, 9.5, "2024-05-01 10:00:00", "paid"),
    (1, 7, "Y", 1, 3, "2024-05-01 10:00:00", "paid"),
    (2, None, "X", 1, 9.5, "2024-05-02 10:00:00", "paid"),
    (3, 7, "X", -1, 9.5, "2024-05-03 10:00:00", "paid"),
    (4, 7, "Z", 1, 1, "2024-05-04 10:00:00", "cancelled"),
    (5, 7, "W", 0, 1, "2024-05-05 10:00:00", "paid"),
    (6, 8, "Y", 1, 3, "2024-05-06 10:00:00", "refunded"),
]


@pytest.fixture
def engine(store, database_url):
    names = ["order_id", "customer_id", "sku", "quantity", "unit_price", "created_at", "status"]
    lines = pd.DataFrame(LINES, columns=names).astype(
        {"customer_id": "Int64", "created_at": "M8[s]"}
    )
    lines.to_sql("order_lines", engine := engine_of(database_url), index=False)
    return engine


@pytest.mark.parametrize(
    "columns", [None, "*", "order_id, customer_id, sku, quantity, unit_price, created_at"]
)
def test_the_applications_lines_are_read_as_their_import_would_be(engine, sqlite_store, columns):
    query = f"SELECT {columns or '*'} FROM order_lines"
    theirs = recsim.Store(engine, events=query if columns else "order_lines")
    sqlite_store.add_events(pd.read_sql(query, engine).astype({"customer_id": "Int64"}))
    assert Counter(tracked(theirs, *COLUMNS)) == Counter(tracked(sqlite_store, *COLUMNS))
    assert rows_of_requests(theirs) == rows_of_requests(sqlite_store) != {}
    for user in 7, 8, 9:
        exported = (
            sorted(map(sorted_items, own.export_user(user)["events"]))
            for own in (theirs, sqlite_store)
        )
        assert next(exported) == next(exported)
    for write in (
        lambda: theirs.track(7, "X"),
        lambda: theirs.add_events([]),
        lambda: theirs.prune_events(OLD),
    ):
        with pytest.raises(recsim.InputError, match="never writes"):
            write()


def sorted_items(row):
    return json.dumps(row, sort_keys=True)


def rows_of_requests(store):
    found = Counter()
    for user in "7", "8", "ann":
        if own := HistoryReader(storage_of(store)).read(user).events:
            types = [own.types[at] for at in own.type]
            found.update(zip(types, own.time, own.order, own.session, own.quantity, strict=True))
    return found


def test_the_applications_lines_obey_erasures_and_the_window(engine):
    theirs = recsim.Store(engine, events="order_lines")
    days = (pd.Timestamp.now() - pd.Timestamp("2024-05-05")).days
    assert snapshot_of(theirs, events={"window_days": days}).events.users.ids() == [8]
    theirs.forget_user(8)
    theirs.forget_item("X")
    assert tracked(theirs, "user", "item") == [(7, "Y")]
    assert rows_of_requests(theirs).total() == 1


def test_guests_alone_are_a_log_and_the_first_user_is_noticed(engine, database_url):
    sql(database_url, "DELETE FROM order_lines WHERE customer_id IS NOT NULL")
    theirs = recsim.Store(engine, events="order_lines")
    read = HistoryReader(storage_of(theirs)).read
    assert (tracked(theirs, "user", "order"), read("7").events) == ([(None, "2")], None)
    sql(database_url, "UPDATE order_lines SET customer_id = 7")
    assert read("7").events.items == ["X"]


def test_a_history_is_read_at_once_only_where_nothing_could_make_it_wait(store):
    store.rate("ann", "tent", 4)
    store.track("ann", "lamp")
    reader = HistoryReader(storage_of(store))
    slow, quick = reader.read("ann"), reader.read_at_once("ann")
    if storage_of(store).database.engine.name != "sqlite":
        assert quick is None
        return
    assert (quick.ratings.ratings.tolist(), quick.events.items) == ([4], slow.events.items)
    store.track("ann", "lamp", "a type whose name takes another read")
    assert reader.read_at_once("ann") is None
    assert len(reader.read("ann").events.items) == len(reader.read_at_once("ann").events.items) == 2
