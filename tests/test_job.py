import logging

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa

import recsim
from recsim import job
from recsim.build import fitting
from recsim.build.archive import StoredSection
from tests.cases import COSINE, F, pairs
from tests.store.helpers import (
    content_of,
    rebuild_lock,
)

STARS = [(f"u{user}", f"i{(user + step) % 9}", 3 + step) for user in range(12) for step in range(3)]


def live_id(store):
    return next(build.id for build in store.builds() if build.live)


def test_a_build_records_its_counts_settings_and_stages(store):
    store.add_ratings(F)
    build = recsim.rebuild(store, COSINE)
    assert build.info["counts"] == {"ratings": 12, "users": 6, "items": 5, "covered_items": 4}
    assert build.info["settings"] == COSINE
    assert {"reading", "item neighbours", "user neighbours"} <= build.info["stages"].keys()
    assert [(kept.id, kept.info) for kept in store.builds()] == [(build.id, build.info)]


def test_the_library_logs_and_never_prints(store, capfd, caplog):
    store.add_ratings(F)
    with caplog.at_level(logging.INFO, "recsim"):
        recsim.rebuild(store)
    assert "Published build" in caplog.text
    assert capfd.readouterr() == ("", "")


def test_an_empty_build_is_refused(store):
    with pytest.raises(recsim.BuildRefusedError, match="empty"):
        recsim.rebuild(store)
    assert store.builds() == []


def test_a_build_that_lost_most_ratings_needs_force(store):
    store.add_ratings(STARS)
    first = recsim.rebuild(store)
    for user, item, _ in STARS[6:]:
        store.remove_rating(user, item)
    with pytest.raises(recsim.BuildRefusedError, match=r"has 6 ratings, and the live one has 36"):
        recsim.rebuild(store)
    assert live_id(store) == first.id
    assert recsim.rebuild(store, force=True).id == live_id(store) != first.id


def test_a_build_that_lost_its_coverage_is_refused(store):
    store.add_ratings(STARS)
    recsim.rebuild(store)
    with pytest.raises(recsim.BuildRefusedError, match="0 items with a neighbour"):
        recsim.rebuild(store, {"items": {"measure": "cosine", "min_support": 50}})


def test_another_kind_of_feedback_is_refused_unless_the_config_names_it(store):
    store.add_ratings(STARS)
    recsim.rebuild(store)
    store.add_ratings([(user, item, 1 if rating > 3 else -1) for user, item, rating in STARS])
    with pytest.raises(recsim.BuildRefusedError, match="looks like thumbs, and was stars"):
        recsim.rebuild(store)
    assert recsim.rebuild(store, {"feedback": "thumbs"}).info["feedback"] == "thumbs"


def test_a_build_with_non_finite_scores_is_refused(store, monkeypatch):
    def spoilt(training):
        parts = fitting.fit_parts(training)
        graph = parts.item_neighbours.neighbours
        content = {"neighbours": graph._replace(values=graph.values * np.inf)}
        return [*parts.sections, StoredSection("items", 1, content)]

    monkeypatch.setattr(job, "fit_sections", spoilt)
    store.add_ratings(F)
    with pytest.raises(recsim.BuildRefusedError, match=r"non-finite .* items\.neighbours"):
        recsim.rebuild(store)


def test_only_the_last_few_builds_are_kept(store):
    store.add_ratings(F)
    made = [recsim.rebuild(store, {"job": {"keep_builds": 2}}).id for _ in range(4)]
    assert [build.id for build in store.builds()] == [made[3], made[2]]


def test_a_second_rebuild_is_turned_away(store):
    store.add_ratings(F)
    with rebuild_lock(store), pytest.raises(recsim.RebuildRunningError):
        recsim.rebuild(store)


def test_rollback_brings_back_the_earlier_answers(store):
    store.add_ratings(F)
    recsim.rebuild(store, COSINE)
    with recsim.Recommender(store) as rec:
        store.rate("u6", "A")
        assert rec.similar_items("E", fallback=False) == []
        recsim.rebuild(store, COSINE)
        assert pairs(rec.similar_items("E", fallback=False)) == [("A", 0.4472)]
        store.rollback()
        assert rec.similar_items("E", fallback=False) == []


def test_purge_leaves_no_trace_in_builds_or_the_cache(store, build_cache):
    store.add_ratings([*F, ("private-person", "A"), ("private-person", "E")])
    recsim.rebuild(store, COSINE)
    recsim.rebuild(store, COSINE)
    recsim.Recommender(store).close()

    def copies():
        stored = [content_of(store, build) for build in store.builds()]
        return stored + [path.read_bytes() for path in build_cache.rglob("*.recsim")]

    assert [b"private-person" in content for content in copies()] == [True] * 3
    store.forget_user("private-person")
    assert recsim.purge(store).info["settings"] == COSINE
    assert [b"private-person" in content for content in copies()] == [False]


def test_purge_reads_the_table_that_the_build_came_from_and_keeps_builds_if_that_fails(
    sqlite_store, tmp_path
):
    engine = sa.create_engine(f"sqlite:///{tmp_path}/shop.db", poolclass=sa.NullPool)
    tomorrow = pd.Timestamp.now() + pd.Timedelta(days=1)  # As when local times are taken for UTC.
    orders = pd.DataFrame(F, columns=["user", "item"]).assign(time=tomorrow)
    orders.to_sql("orders", engine, index=False)
    recsim.rebuild(recsim.Store(engine, ratings="orders"))
    sqlite_store.forget_user("u1", "u2", "u3", "u4")
    purged = recsim.purge(sqlite_store)
    assert purged.info["counts"]["ratings"] == 3

    orders[:0].to_sql("orders", engine, index=False, if_exists="replace")
    with pytest.raises(recsim.BuildRefusedError, match="0 ratings, where 3 should be left"):
        recsim.purge(sqlite_store)
    assert live_id(sqlite_store) == purged.id


def test_a_shops_first_reviews_do_not_stop_its_rebuilds(sqlite_store):
    sqlite_store.add_events([("ann", "tent", "view"), ("bob", "tent", "purchase")])
    kinds = [recsim.rebuild(sqlite_store).info["feedback"]]
    for user, stars in ("ann", 2), ("bob", 5):
        sqlite_store.rate(user, "tent", stars)
        kinds.append(recsim.rebuild(sqlite_store).info["feedback"])
    assert (kinds[0], kinds[-1]) == ("events", "stars")
    with pytest.raises(recsim.InputError, match="call rate"):
        sqlite_store.track("ann", "tent", 5)
