import time
from datetime import timedelta

import pandas as pd
import pytest

import recsim
from recsim.data.searches import ABSENT
from tests.store.helpers import (
    NEW,
    OLD,
    counts,
    dump,
    logged,
    snapshot_of,
)


def log(*rows):
    return pd.DataFrame(rows, columns=["query", "item", "user", "time"])


def test_overlapping_logs_count_each_search_once(store):
    monday, tuesday, friday = [("tent", "A", "ann", OLD + day) for day in range(3)]
    anonymous = "Tent ", None, None, None
    first = log(monday, tuesday, tuesday, anonymous, anonymous)
    assert counts(store.add_searches(first)) == (3, 0, 2)
    assert counts(store.add_searches(first)) == (0, 0, 5)
    assert counts(store.add_searches(log(tuesday, friday, *[anonymous] * 3))) == (1, 1, 3)
    assert logged(store) == [("Tent ", "", 3), ("tent", "A", 1), ("tent", "A", 1), ("tent", "A", 2)]


def test_an_aggregated_log_keeps_its_counts(sqlite_store):
    rows = [{"query": "tent", "item": "A", "count": count} for count in (5, 2**31 - 1)]
    sqlite_store.add_searches([*rows, {"query": "tent", "item": "B", "count": 4}])
    assert logged(sqlite_store) == [("tent", "A", 2**31 - 1), ("tent", "B", 4)]


def test_a_logged_search_is_a_row_a_click(store, database_url):
    long = "é" * 1000
    store.log_search("tent", user="ann", clicked=["A", "B"], results=12, session="secret")
    store.log_search(long, results=0)
    found = snapshot_of(store).searches
    rows = pd.DataFrame({n: getattr(found, n) for n in ("user", "session", "time", "results")})
    anonymous, known = rows.drop_duplicates().sort_values("user").itertuples()
    assert (anonymous.user, anonymous.session, anonymous.results) == (ABSENT, ABSENT, 0)
    assert min(known.user, known.session) >= 0
    assert known.results == 12
    assert logged(store) == [("tent", "A", 1), ("tent", "B", 1), (long, "", 1)]
    assert "secret" not in dump(database_url)


def test_a_search_logged_twice_counts_twice_but_not_its_import(store):
    for _ in range(2):
        store.log_search("tent", user="ann", clicked="A", time=OLD)
    store.add_searches(log(("tent", "A", "ann", OLD)))
    assert logged(store) == [("tent", "A", 2)]


def test_the_window_and_pruning_spare_rows_without_a_time(store, database_url):
    rows = ("stale", "A", "ann", OLD), ("fresh", "B", None, NEW), ("timeless", None, None, None)
    store.add_searches(log(*rows, ("fresh", "A", "ann", OLD)))
    kept = [("fresh", "B", 1), ("timeless", "", 1)]
    assert logged(store, queries={"window_days": int(time.time() - NEW) // 86_400 + 1}) == kept
    assert store.prune_searches(NEW) == 2
    assert logged(store) == kept
    assert "stale" not in dump(database_url)
    assert store.prune_searches(timedelta(days=1)) == 1


def test_a_number_of_days_is_not_taken_for_a_time(sqlite_store):
    with pytest.raises(recsim.InputError, match="timedelta"):
        sqlite_store.prune_searches(90)


def test_a_negative_or_endless_age_deletes_nothing(sqlite_store):
    sqlite_store.log_search("tent")
    with pytest.raises(recsim.InputError, match="negative"):
        sqlite_store.prune_searches(timedelta(days=-90))
    assert sqlite_store.prune_searches(timedelta.max) == 0
    assert logged(sqlite_store) == [("tent", "", 1)]
