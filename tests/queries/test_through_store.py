"""From the stored log to a Recommender's answers."""

import logging
import time

import pytest

import recsim
from tests.queries.logs import DAY, searched, visited
from tests.store.helpers import content_of

TENTS = searched("tent", "A") + searched("shelter", "A")


def suggested(answers, query, **options):
    return [entry.id for entry in answers.related_queries(query, **options)]


def test_logged_searches_become_suggestions_and_a_block_acts_at_once(store):
    for user in "ann", "bob", "cy":
        store.log_search("Tent", user=user, clicked=["A"], results=12)
        store.log_search("tent  pegs", user=user, clicked=["B"], results=4)
        store.log_search("tnet", user=user, results=0)
    recsim.rebuild(store)
    with recsim.Recommender(store) as rec:
        assert [entry[::2] for entry in rec.related_queries("TENT")] == [("tent pegs", "queries")]
        assert [entry[::2] for entry in rec.related_queries("tnet", 1)] == [("Tent", "text")]
        assert [entry.id for entry in rec.items_for_query("tent")] == ["A", "B"]
        store.hide_item("A")
        assert [entry.id for entry in rec.items_for_query("tent")] == ["B"]
        store.block_query("Tent Peg")
        assert suggested(rec, "tent") == []
        assert [cluster.queries for cluster in rec.query_clusters()] == [["Tent"]]
        store.unblock_query("Tent Peg")
        assert suggested(rec, "tent") == ["tent pegs"]


def test_held_back_text_is_nowhere_in_a_build_its_answers_or_the_log(
    sqlite_store, build_cache, caplog
):
    secrets = ["zebrafish", "quokka", "ann@example.com", "2025550143", "wombat", "TeNt"]
    rows = TENTS + searched("tent zebrafish", "A", users=2) + searched("TeNt", "A", users=1)
    rows += searched("tent quokka", results=0) + searched("tent wombat", "A")
    rows += searched("tent ann@example.com", "A") + searched("tent 2025550143", "A")
    sqlite_store.add_searches(rows)
    sqlite_store.add_items([{"item": "A", "title": "Dome"}])
    sqlite_store.block_query("tent wombat")
    with caplog.at_level(logging.DEBUG, "recsim"):
        build = recsim.rebuild(sqlite_store)
    assert "5 of 7 queries were held back" in caplog.text

    said = [caplog.text, build]
    with recsim.Recommender(sqlite_store) as rec:
        said += rec.query_clusters()
        for query in {row["query"] for row in rows} | {"zebrafsh", "quoka", "tent wombt"}:
            entries = rec.related_queries(query)
            said += entries + [rec.explain_query(query, entry.id) for entry in entries]
        assert suggested(rec, "tent zebrafish") == ["tent", "shelter"]
        assert rec.explain_query("tent", "tent zebrafish") is None
        cached = [path.read_bytes() for path in build_cache.rglob("*") if path.is_file()]
    everything = b"".join([content_of(sqlite_store, build), *cached, repr(said).encode()])
    assert b"shelter" in everything
    assert [secret for secret in secrets if secret.encode() in everything] == []


def test_the_store_gives_what_fit_gives_however_often_it_is_imported(sqlite_store):
    rows = TENTS + visited("tent", "stove", users=5) + visited("stove", "pan", session="s")
    sqlite_store.add_searches(rows[:12])
    sqlite_store.add_searches(rows)
    sqlite_store.add_searches(rows)
    recsim.rebuild(sqlite_store)
    model = recsim.fit(None, searches=rows)
    with recsim.Recommender(sqlite_store) as rec:
        for query in "tent", "stove", "stovv":
            assert rec.related_queries(query) == model.related_queries(query) != []


def test_a_forgotten_user_no_longer_counts_after_a_rebuild(sqlite_store):
    sqlite_store.add_searches(TENTS + searched("tarp", "A"))
    sqlite_store.forget_user("tarp/A/0")
    recsim.rebuild(sqlite_store)
    with recsim.Recommender(sqlite_store) as rec:
        assert suggested(rec, "tent") == ["shelter"]


@pytest.mark.parametrize(("days", "expected"), [(7, ["shelter"]), (9, ["shelter", "tarp"])])
def test_the_window_leaves_out_old_rows_and_keeps_undated_ones(sqlite_store, days, expected):
    rows = TENTS + searched("tarp", "A", time=int(time.time()) - 8 * DAY)
    config = {"queries": {"window_days": days}}
    assert suggested(recsim.fit(None, config, searches=rows), "tent") == expected
    sqlite_store.add_searches(rows)
    recsim.rebuild(sqlite_store, config)
    with recsim.Recommender(sqlite_store) as rec:
        assert suggested(rec, "tent") == expected


def test_a_window_that_holds_no_row_suggests_nothing():
    rows = visited("tent", "stove")
    assert suggested(recsim.fit(None, {"queries": {"window_days": 1}}, searches=rows), "tent") == []


def test_a_blocked_word_acts_at_once_and_stays_out_of_the_next_build(store):
    store.add_searches(TENTS + searched("tent casino bonus", "A"))
    recsim.rebuild(store)
    with recsim.Recommender(store) as rec:
        assert len(rec.complete_query("ten")) == 2
        store.block_word("Casino")
        store.unblock_query("casino")
        assert suggested(rec, "tent") == ["shelter"]
        assert [entry.id for entry in rec.complete_query("ten")] == ["tent"]
        store.unblock_word("casino")
        assert "tent casino bonus" in suggested(rec, "tent")
    store.block_word(["casino", "poker"])
    assert b"bonus" not in content_of(store, recsim.rebuild(store))


def test_items_for_a_query_take_boosts_and_pins():
    rows = searched("tent", "A", users=4) + searched("tent", "B")
    items = [{"item": item, "brand": item.lower()} for item in "ABC"]
    model = recsim.fit(None, items=items, searches=rows)
    found = model.items_for_query("tent", boost={"brand": {"b": 2}}, pin=["C"])
    assert [entry.id for entry in found] == ["C", "B", "A"]


def test_a_querys_items_hold_one_variant_of_a_product():
    rows = searched("tent", "A1") + searched("tent", "A2") + searched("tent", "B", users=4)
    items = [{"item": item, "parent": item[0]} for item in ("A1", "A2", "B")]
    model = recsim.fit(None, {"catalogue": {"variants_by": "parent"}}, items, rows)
    assert [entry.id[0] for entry in model.items_for_query("tent")] == ["A", "B"]
