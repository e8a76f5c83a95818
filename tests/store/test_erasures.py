from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

import recsim
from recsim import job
from recsim.data.ids import fingerprint
from recsim.store.connections import changes
from tests.store.helpers import (
    OLD,
    database_of,
    dump,
    engine_of,
    history,
    live_state,
    logged,
    publish,
    snapshot_of,
    soon,
    stored,
)

RATINGS = [("private", "rare", 5, OLD), ("private", "X", 1, None), ("bob", "X", 4, OLD)]
SEARCHES = [
    ("my illness", "X", "private", None, OLD),
    ("tent", "X", "private"),
    ("tent", "X", "bob"),
]


def fill(store):
    return store.add_ratings(RATINGS), store.add_searches(SEARCHES)


def test_old_rows_never_bring_a_user_back(store, database_url):
    fill(store)
    store.forget_user("private")
    assert [report.erased for report in fill(store)] == [2, 2]
    store.rate("private", "X", 3, time=OLD)
    store.log_search("my illness", user="private", time=OLD)
    assert stored(store) == {("bob", "X"): (4, OLD)}
    assert logged(store) == [("tent", "X", 1)]
    assert "private" not in dump(database_url)
    assert "illness" not in dump(database_url)


def test_a_person_who_returns_starts_afresh_and_can_leave_again(store):
    fill(store)
    store.forget_user("private")
    store.rate("private", "Y", 2)
    ahead_of_the_clock = [("private", "Z", 3, soon() + 3600)]
    store.add_ratings(RATINGS + ahead_of_the_clock)
    assert sorted(item for item, _, _ in history(store, "private")) == ["Y", "Z"]
    for _ in range(2):
        store.forget_user("private")
        assert store.add_ratings(ahead_of_the_clock).erased == 1


def test_a_user_can_be_forgotten_before_their_rows_arrive(sqlite_store):
    sqlite_store.forget_user("private", "bob")
    assert [report.erased for report in fill(sqlite_store)] == [3, 3]


def test_an_erasure_spares_a_query_that_is_being_logged(store, database_url):
    store.add_searches([(f"query {number}", "X", "bob") for number in range(100)])
    store.log_search("tent", user="private")
    with ThreadPoolExecutor(1) as pool, engine_of(database_url).begin() as connection:
        store.within(connection).log_search("tent", user="bob")
        erasure = pool.submit(store.forget_user, "private")
        wait([erasure], timeout=0.5)
    erasure.result()
    assert ("tent", "", 1) in logged(store)


def test_a_forgotten_item_takes_its_title_and_clicks_along(store):
    fill(store)
    store.add_items([("X", "A title")])
    store.forget_item("X")
    fill(store)
    assert list(stored(store)) == [("private", "rare")]
    assert logged(store) == []
    assert store.items().empty


def test_the_live_state_has_the_erasures_that_its_build_lacks(store):
    publish(store)
    store.forget_user("ann")
    older = live_state(store)
    publish(store)
    store.forget_item("X")
    assert live_state(store).exclusions[-2:] == (frozenset(), {fingerprint("X")})
    assert live_state(store, older.build.revision).exclusions.erased_users == {fingerprint("ann")}
    store.rollback()
    assert live_state(store).exclusions.erased_users == {fingerprint("ann")}


def test_hiding_and_blocking_are_changes_that_can_be_undone(store):
    steps = [
        (lambda: store.hide_item(7, ["a", "A", "a "]), {"7", "a", "A", "a "}, set()),
        (lambda: store.hide_item("7"), {"7", "a", "A", "a "}, set()),
        (lambda: store.show_item("7", "a", "unknown"), {"A", "a "}, set()),
        (lambda: store.block_query(" Tent  PEGS", "x"), {"A", "a "}, {"tent pegs", "x"}),
        (lambda: store.unblock_query("X"), {"A", "a "}, {"tent pegs"}),
        (lambda: (store.show_item("A"), store.hide_item("A", 7)), {"7", "A", "a "}, {"tent pegs"}),
    ]
    state = live_state(store)
    for step, hidden, blocked in steps:
        revision, count = live_state(store).revision, changes.count()
        step()
        state = live_state(store, earlier=state)
        assert state == live_state(store)
        assert state.exclusions[:2] == (hidden, blocked)
        assert state.revision == live_state(store).revision > revision
        assert changes.count() > count
    assert snapshot_of(store).blocked == {"tent pegs"}


def test_dropping_builds_clears_the_sqlite_files(sqlite_store, tmp_path):
    def files():
        return b"".join(map(Path.read_bytes, tmp_path.glob("shop.db*")))

    sqlite_store.add_ratings([(f"user-{number}", "X") for number in range(5000)])
    fill(sqlite_store)
    publish(sqlite_store, b"private" * 50_000)
    sqlite_store.forget_user("private")
    build = publish(sqlite_store)
    assert b"private" in files()
    job._drop_builds_before(database_of(sqlite_store), build.revision)
    assert b"private" not in files()
    assert b"illness" not in files()


def test_a_frame_is_not_taken_for_its_column_names(sqlite_store):
    fill(sqlite_store)
    users = sqlite_store.ratings()[["user"]]
    for call in sqlite_store.forget_user, sqlite_store.hide_item, sqlite_store.block_query:
        with pytest.raises(recsim.InputError, match="one column"):
            call(users)
    assert live_state(sqlite_store).revision == 0
    sqlite_store.forget_user(users["user"])
    assert stored(sqlite_store) == {}
