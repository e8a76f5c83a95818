import math
import tracemalloc
from itertools import count, permutations
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import recsim
from recsim.data.times import NO_TIME
from recsim.files.collect import collect_ratings
from recsim.store import schema
from recsim.store.bulk import importing, matrix, spool
from recsim.store.histories import HistoryReader
from recsim.store.store import storage_of
from recsim.store.tables import keys
from tests.store.helpers import (
    NEW,
    OLD,
    counts,
    database_of,
    history,
    snapshot_of,
    soon,
    sql,
    stored,
)

AWKWARD = ["007", "7", "NA", "1e3", "abc", "ABC", "abc ", "ábc", "🎬", "a'b\"\\%s?:x", "é" * 256]

ROWS = st.tuples(
    st.sampled_from("ab"),
    st.sampled_from("XY"),
    st.sampled_from([None, 0.0, -1.0, math.pi]),
    st.sampled_from([None, OLD, NEW]),
)


def apply(expected, user, item, rating, time):
    def rank(rating, time):
        return rating is not None, time or -math.inf

    if (user, item) not in expected or rank(rating, time) >= rank(*expected[user, item]):
        expected[user, item] = rating, time


def test_the_rules_equal_a_plain_dict(store):
    examples = count()

    @settings(suppress_health_check=list(HealthCheck))
    @given(st.lists(st.lists(ROWS, min_size=1, max_size=6), min_size=1, max_size=4))
    def check(imports):
        own, expected = f"{next(examples)}", {}
        for rows in imports:
            rows, before = [(own + user, *rest) for user, *rest in rows], dict(expected)
            for row in rows:
                apply(expected, *row)
            if len(rows) == 1 and rows[0][3] is not None:
                store.rate(*rows[0])
                continue
            added = len(expected) - len(before)
            updated = sum(expected[pair] != old for pair, old in before.items())
            assert counts(store.add_ratings(rows)) == (added, updated, len(rows) - added - updated)
        assert expected == {
            (user, item): (rating, None if time == NO_TIME else time / 1e6)
            for user in (own + "a", own + "b")
            for item, rating, time in history(store, user)
        }
        everything.update(expected)

    everything = {}
    check()
    assert stored(store) == everything


def test_repeats_are_not_summed_and_a_view_leaves_an_opinion(store):
    rows = [("a", "X", 5, 20), ("a", "X", 2, 10)]
    assert counts(store.add_ratings(rows)) == (1, 0, 1)
    assert counts(store.add_ratings(rows)) == (0, 0, 2)
    store.rate("a", "X")
    assert stored(store) == {("a", "X"): (5, 20)}


def test_a_rating_without_a_time_is_made_now(store):
    store.rate("a", "X", 3)
    age = pd.Timestamp.now("UTC") - store.ratings().time[0]
    assert 0 <= age.total_seconds() < 600


def test_ids_stay_exact(store):
    store.add_ratings([(key, key, 1) for key in AWKWARD])
    for key in AWKWARD:
        store.rate(key, "7", 2)
    assert stored(store).keys() == {(user, item) for user in AWKWARD for item in (user, "7")}
    assert {item for item, _, _ in history(store, "abc ")} == {"abc ", "7"}


def test_an_impossible_id_finds_nothing(store):
    store.rate("a", "X")
    for key in "a\0", "\ud800", "a" * 100_000, "":
        assert history(store, key) == []
        assert not store.remove_rating(key, "X")
        assert store.titles([key]) == {}


def test_a_packed_history_names_items_by_numbers_that_are_never_reused(store):
    store.add_ratings([("a", f"i{item}", item, OLD) for item in range(3000)] + [("A", "last")])
    database = database_of(store)
    before = database.read(keys.find, schema.items, ["last"])
    store.forget_item("last")
    store.rate("A", "new", time=NEW)
    number_of = database.read(keys.find, schema.items, ["new", *(f"i{n}" for n in range(3000))])
    assert number_of["new"] > before["last"]
    read = HistoryReader(storage_of(store)).read
    found = zip(*read("a").ratings[:3], strict=True)
    assert set(found) == {(number_of[f"i{item}"], item, OLD * 10**6) for item in range(3000)}
    assert np.isnan(read("A").ratings.ratings).tolist() == [True]
    assert read("A", ["new", "i1", "\0"]).asked_about == {
        number_of[key]: key for key in ("new", "i1")
    }


def test_removing_a_rating(store):
    store.add_ratings([(1, "X"), (1, "Y"), (2, "Z")])
    assert [store.remove_rating("2", "Z"), store.remove_rating(2, "Z")] == [True, False]
    ratings = snapshot_of(store).ratings
    assert (ratings.users.ids(), ratings.items.ids(), ratings.times) == ([1], ["X", "Y"], None)


def test_the_first_write_fixes_the_type_until_it_is_changed(store):
    item = UUID(int=5)
    store.rate(7, item)
    store.add_ratings([("8", str(item)), (10**30, item)])
    assert list(stored(store)) == [(7, item), (8, item), (10**30, item)]
    with pytest.raises(recsim.InputError, match=r"'007'.*set_id_kinds"):
        store.rate("007", item)
    with pytest.raises(recsim.InputError, match="007"):
        store.add_ratings([("007", item)])
    store.set_id_kinds(user="text")
    store.rate("007", item)
    with pytest.raises(recsim.InputError, match="'007' can't come back as integer"):
        store.set_id_kinds(user="integer", item="text")
    assert next(iter(stored(store))) == ("007", item)


@pytest.mark.parametrize("row", [(None, "X"), ("", "X"), ("a", "X", math.inf), ("a" * 513, "X")])
def test_a_bad_single_write_is_refused(sqlite_store, row):
    with pytest.raises(recsim.InputError):
        sqlite_store.rate(*row)
    assert stored(sqlite_store) == {}


def test_a_bad_row_stops_the_import_unless_skipped(sqlite_store, tmp_path):
    (file := tmp_path / "ratings.csv").write_bytes(b"user;item;rating\r\na;X;4\r\n\r\nb;X;four\r\n")
    with pytest.raises(recsim.InputError, match=r"line 4.*rating"):
        sqlite_store.add_ratings(file)
    assert stored(sqlite_store) == {}
    report = sqlite_store.add_ratings(file, skip_bad_rows=True)
    assert (report.added, [row.value for row in report.skipped]) == (1, ["four"])


def test_an_import_that_fails_half_way_leaves_nothing(store, database_url, monkeypatch):
    def interrupt(share):
        if share > 0.5:
            raise KeyboardInterrupt

    monkeypatch.setattr(importing, "_ROWS_A_BLOCK", 2500)
    monkeypatch.setattr(importing, "advance", interrupt)
    with pytest.raises(KeyboardInterrupt):
        store.add_ratings([(row // 10, row % 10) for row in range(10_000)])
    assert sql(database_url, "SELECT count(*) FROM recsim_users") == [(0,)]
    store.rate("text after all", "X")
    assert len(stored(store)) == 1


def test_the_source_is_read_before_any_lock_is_taken(store):
    def rows():
        yield "a", "X"
        store.forget_user("somebody")  # It would wait for the import for ever.
        yield "b", "X"

    assert store.add_ratings(rows()).added == 2


def test_an_empty_source_changes_nothing(sqlite_store):
    for add in sqlite_store.add_ratings, sqlite_store.add_items, sqlite_store.add_searches:
        assert counts(add([])) == (0, 0, 0)
    assert list(sqlite_store.ratings()) == ["user", "item", "rating", "time"]


def random_ratings(rows, seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "user": random.integers(3000, size=rows),
            "item": random.integers(60, size=rows).astype(str),
            "rating": random.choice([np.nan, 0, 2.5, 1e-30], rows),
            "time": random.choice([np.nan, OLD, NEW], rows),
        }
    )


def test_large_imports_and_their_snapshot_equal_the_rules_in_memory(store, monkeypatch):
    monkeypatch.setattr(importing, "_ROWS_A_BLOCK", 5000)
    monkeypatch.setattr(matrix, "_ENTRIES_A_BLOCK", 1000)
    first, second = random_ratings(12_000, 1), random_ratings(8000, 2)
    # All new but one row, which a sample will miss.
    third = pd.concat([random_ratings(3000, 3).assign(item=lambda f: f.item + "x"), first[77:78]])
    added = sum(store.add_ratings(frame).added for frame in (first, second, third))
    expected = collect_ratings(pd.concat([first, second, third]))
    assert added == len(expected)
    for threads in 1, 3:
        found = snapshot_of(store, threads=threads).ratings
        assert (found.users.ids(), found.items.ids()) == (
            expected.users.ids(),
            expected.items.ids(),
        )
        for name in "indptr", "indices", "values", "times":
            np.testing.assert_array_equal(
                getattr(found, name), getattr(expected, name), strict=True
            )


@pytest.mark.slow
def test_an_import_holds_a_block_in_memory_and_not_the_source(sqlite_store, monkeypatch):
    monkeypatch.setattr(importing, "_ROWS_A_BLOCK", 5000)
    monkeypatch.setattr(spool, "_BYTES_IN_MEMORY", 1)
    monkeypatch.setattr("recsim.files.reader.BATCH_ROWS", 5000)
    peaks = []
    for frame in [random_ratings(rows, 0) for rows in (10, 10_000, 60_000)]:
        tracemalloc.start()
        sqlite_store.add_ratings(frame)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 2 * peaks[1]


def test_rows_whose_ids_are_gone_are_passed_over(store, database_url):
    store.add_ratings([("a", "X"), ("a", "Y"), ("b", "X"), ("c", "Z")])
    sql(
        database_url,
        "DELETE FROM recsim_users WHERE id = 2",
        "DELETE FROM recsim_items WHERE id = 3",
    )
    assert list(stored(store)) == [("a", "X"), ("a", "Y")]


def test_no_room_for_the_temporary_file_is_a_clear_error(sqlite_store, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "_BYTES_IN_MEMORY", 1)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    with pytest.raises(recsim.FileError, match="TMPDIR"):
        sqlite_store.add_ratings([("a", "X")])


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE recsim_ratings SET rating = 1",
        "UPDATE recsim_ratings SET time = 1",
        "UPDATE recsim_ratings SET item_id = item_id + 65536",
        "UPDATE recsim_ratings SET packed = substr(packed, 1, 20)",
        "INSERT INTO recsim_ratings SELECT 7, item_id, packed FROM recsim_ratings",
        "UPDATE recsim_searches SET count = 9",
        "UPDATE recsim_searches SET time = time + 1",
        "UPDATE recsim_searches SET user_id = -2",
    ],
)
def test_plain_sql_that_would_be_ignored_is_refused(store, database_url, change):
    store.add_ratings([("a", item, 5, OLD) for item in range(200)])
    store.log_search("tent")
    with pytest.raises(sa.exc.DBAPIError), database_of(store).engine.begin() as connection:
        connection.exec_driver_sql(change)
    sql(database_url, "DELETE FROM recsim_ratings WHERE item_id > 1")
    assert (stored(store), history(store, "a")) == ({("a", 0): (5, OLD)}, [("0", 5, OLD * 10**6)])


def test_no_future_date_outranks_a_live_write(store):
    mistaken = [("a", "X", 5, "2099-01-01"), ("a", "Y", 5, soon() + 3600)]
    store.add_ratings(mistaken)
    store.rate("a", "X", 1)
    store.rate("a", "Y", 1)
    store.add_ratings(mistaken[:1])
    store.rate(*mistaken[0])
    assert store.ratings().rating.tolist() == [1, 1]


def test_repeats_rank_alike_in_sql_and_in_memory(store):
    ascending = [None, "2099-01-01", "2100-01-01", "1950-01-01", "1969-12-31", OLD, OLD + 1, soon()]
    rows = [
        (f"{first} {second}", "X", place, ascending[place])
        for first, second in permutations(range(len(ascending)), 2)
        for place in (first, second)
    ]
    store.add_ratings(rows[::2])
    store.add_ratings(rows[1::2])
    store.add_ratings([(user, "Y", *rest) for user, _, *rest in rows])
    assert all(rating == int(max(user.split())) for (user, _), (rating, _) in stored(store).items())


def test_a_build_takes_a_far_future_date_for_no_date(sqlite_store):
    sqlite_store.add_ratings([("a", "X", 5, "2099-01-01"), ("a", "Y", 5, OLD)])
    assert snapshot_of(sqlite_store).ratings.times.tolist() == [NO_TIME, OLD * 10**6]
    assert sqlite_store.ratings().time[0].year == 2099
