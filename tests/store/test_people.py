"""Merging, exporting and erasing all of a person's rows."""

import json

import pandas as pd
import pytest

import recsim
from tests.cases import COSINE, F, ids
from tests.store.helpers import NEW, OLD, content_of, dump, logged, soon, sql, stored, tracked

RATINGS = [
    ("cookie-9", "A", 2, NEW),
    ("cookie-9", "C", None, NEW),
    ("ann", "A", 5, OLD),
    ("ann", "C", 4, OLD),
]
EVENTS = [
    {"user": "cookie-9", "item": "A", "type": "view"},
    {"user": "ann", "item": "A", "type": "view"},
    {"user": "cookie-9", "item": "B", "type": "purchase", "order": "secret order", "time": OLD},
]
SEARCHES = [{"query": "my illness", "user": "cookie-9", "item": "B", "time": OLD}]


def fill(store):
    return store.add_ratings(RATINGS), store.add_events(EVENTS), store.add_searches(SEARCHES)


def test_a_visitors_rows_follow_them_and_old_files_add_nothing(store, database_url):
    fill(store)
    store.merge_users("cookie-9", "ann", "never seen", into="ann")
    for _ in range(2):
        assert stored(store) == {("ann", "A"): (2, NEW), ("ann", "C"): (4, OLD)}
        assert tracked(store, "user", "item", "order") == [
            ("ann", "A", None),
            ("ann", "A", None),
            ("ann", "B", "secret order"),
        ]
        assert store.export_user("ann")["searches"][0]["query"] == "my illness"
        assert "cookie-9" not in dump(database_url)
        assert [(report.added, report.erased) for report in fill(store)] == [(0, 0)] * 3


def test_late_rows_go_to_the_heir_and_later_ones_start_afresh(store):
    store.merge_users("cookie-9", into="ann")
    store.merge_users("ann", into="annie")
    store.add_events([("cookie-9", "A", "view", OLD), ("cookie-9", "C", "view", soon())])
    store.track("cookie-9", "B", time=NEW)
    store.rate("cookie-9", "A", 3, time=OLD)
    assert tracked(store, "user", "item") == [("annie", "A"), ("annie", "B"), ("cookie-9", "C")]
    assert list(stored(store)) == [("annie", "A")]

    store.merge_users("cookie-9", into="bob")  # On a shared computer.
    assert store.add_events([("cookie-9", "A", "view", OLD)]).erased == 1
    assert tracked(store, "user") == [("annie",), ("annie",), ("bob",)]


def test_a_merged_id_leaves_every_build_and_goes_with_the_person(store, database_url):
    store.add_ratings([*F, ("cookie-9", "A"), ("cookie-9", "B")])
    store.add_events(EVENTS)
    store.add_searches(SEARCHES)
    recsim.rebuild(store, COSINE)
    with recsim.Recommender(store, timeout=60) as rec:
        assert "cookie-9" in ids(rec.similar_users("u1"))
        store.write_table("fellows", rec.similar_users_all())
        store.merge_users("cookie-9", into="ann")
        assert "cookie-9" not in ids(rec.similar_users("u1") + rec.similar_users("ann"))
        assert rec.recommend("cookie-9", fallback=False) == []
        assert ids(rec.recommend("ann", fallback=False)) == ["C"]
    assert "cookie-9" not in repr(sql(database_url, "SELECT * FROM fellows"))
    store.forget_user("ann")
    assert [report.added for report in fill(store)] == [0, 0, 0]
    assert b"cookie-9" not in content_of(store, recsim.purge(store))
    assert not any(word in dump(database_url) for word in ("cookie-9", "secret order", "illness"))


def test_an_export_has_all_of_one_person_and_nothing_of_others(store):
    store.rate(7, 1, 4.1, time=OLD)
    store.rate(8, 1)
    store.track(7, 2, "shared", session="secret", order=17, quantity=0.1, price=2, time=OLD)
    store.add_events([(7, 1, "view")])
    store.log_search("tent", 7, session="secret", time=OLD)
    store.write_table("best", pd.DataFrame({"user": [7, 8], "item": 3, "score": 0.5}))
    store.write_table("fellows", pd.DataFrame({"user": [7, 8], "rank": 1, "neighbour": [8, 7]}))
    found = json.loads(json.dumps(store.export_user("7"), allow_nan=False))
    then, session = "2017-07-14T02:40:00+00:00", store.events().session[1]
    bare = dict.fromkeys(["time", "order", "session", "quantity", "price"])
    assert found == {
        "user": 7,
        "ratings": [{"item": 1, "rating": 4.1, "time": then}],
        "events": [
            bare | {"item": 1, "type": "view"},
            {
                "item": 2,
                "type": "shared",
                "time": then,
                "order": "17",
                "session": session,
                "quantity": 0.1,
                "price": 2,
            },
        ],
        "searches": [
            {
                "query": "tent",
                "item": None,
                "time": then,
                "session": session,
                "results": None,
                "count": 1,
            }
        ],
        "exports": {"best": [{"item": 3, "score": 0.5}], "fellows": [{"rank": 1}]},
    }
    for nobody in 9, "\0":
        assert not any(list(store.export_user(nobody).values())[1:])


@pytest.mark.parametrize("subject", ["user", "item"])
def test_erasure_covers_events_for_good(store, database_url, subject):
    rows = [
        ("private", "private", "purchase", soon() + 3600, "secret order"),
        ("bob", "X", "view", OLD, None),
    ]
    store.add_events(rows, columns=["user", "item", "type", "time", "order"])
    getattr(store, f"forget_{subject}")("private")
    assert store.add_events(rows, columns=["user", "item", "type", "time", "order"]).erased == 1
    store.track("private", "private", time=OLD)
    assert tracked(store, "user", "item") == [("bob", "X")]
    assert "secret order" not in dump(database_url)
    store.track("private", "private")
    assert len(store.events()) == 2


def test_what_a_user_did_before_logging_in_goes_with_them(store):
    events = [
        {"user": user, "item": item, "session": session, "time": OLD}
        for user, item, session in [
            (None, "before", "hers"),
            ("ann", "after", "hers"),
            (None, "a stranger's", "another"),
            ("ann", "after", "unknown"),
            *[(None, "a crowd's", "unknown")] * 1001,
        ]
    ]
    searches = [{"query": "my illness", "session": "hers"}, {"query": "tent", "session": "another"}]
    for _ in range(2):
        store.add_events(events)
        store.add_searches(searches)
        store.forget_user("ann")
        assert set(tracked(store, "item")) == {("a stranger's",), ("a crowd's",)}
        assert logged(store) == [("tent", "", 1)]


def test_a_builds_notes_stop_naming_an_erased_user(sqlite_store):
    sqlite_store.add_events([*F, *(("private", f"i{n % 50}") for n in range(2000))])
    assert "private" in repr(recsim.rebuild(sqlite_store, COSINE).info)
    sqlite_store.forget_user("private")
    assert "private" not in repr(sqlite_store.builds()[0].info)
