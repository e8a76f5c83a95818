"""A build on a real cluster of separate processes equals the local one."""

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa

import recsim
from recsim.build import archive, sharding
from recsim.neighbourhood import blockwise
from recsim.prediction import predictor
from recsim.runtime.progress import watching
from recsim.sources import together
from recsim.sources.blend import fitting
from recsim.store.build_cache import load_build
from recsim.store.bulk import buffers
from recsim.store.connections import remote
from tests.runtime.clusters import kill
from tests.store.helpers import database_of

pytestmark = pytest.mark.slow

ITEMS_ONLY = {"users": False, "ratings": False}
COSINE = ITEMS_ONLY | {"items": {"measure": "cosine"}}
MEASURES = ["cosine", "pearson", "adjusted_cosine", "jaccard", "bm25", "llr", "timeline"]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Three or four of each kind, and samples that are less than everything."""
    monkeypatch.setattr(sharding, "_MOST_ROWS", 3_000)
    monkeypatch.setattr(buffers, "_LARGEST_PIECE", 80_000)
    monkeypatch.setattr(blockwise, "_LEAST_ENTRIES", 1)
    monkeypatch.setattr(fitting, "_MOST_LEARNING_ROWS", 4_000)
    monkeypatch.setattr(together, "_MOST_VISIT_ROWS", 4_000)
    monkeypatch.setattr(predictor, "_MOST_EXACT_WORK", 0)


@pytest.fixture(scope="module")
def shop():
    shop = recsim.demo.shop()
    users = shop.ratings["user"].unique()[:400]
    ratings, events = (
        rows[rows["user"].isin(users)].copy() for rows in (shop.ratings, shop.events)
    )
    events["session"] = events["user"] + events["time"].dt.strftime("%F")
    events.loc[events["user"].isin(users[::3]), "user"] = None
    events.loc[events["user"].isin(users[1:40:3]), "user"] = "0"
    items = shop.items.assign(parent=np.arange(len(shop.items)) // 2)
    return ratings[:9_000], events[:12_000], items


def assert_same_builds(store, config, client):
    builds = [recsim.rebuild(store, config, force=True, dask=dask) for dask in (None, client)]
    local, remote = (load_build(database_of(store), build)[0].sections for build in builds)
    for key in "counts", "notes", "lists":
        assert builds[1].info[key] == builds[0].info[key]
    arrays = zip(archive.arrays_in(local), archive.arrays_in(remote), strict=True)
    for (name, ours), (other_name, theirs) in arrays:
        assert (name, ours.dtype) == (other_name, theirs.dtype)
        rounding = 1e-6 if ours.dtype.kind == "f" else 0
        np.testing.assert_allclose(theirs, ours, rounding, rounding / 1000, err_msg=name)


def test_the_default_build_of_ratings(sqlite_store, shop, client):
    sqlite_store.add_ratings(shop[0])
    sqlite_store.add_items(shop[2])
    assert_same_builds(sqlite_store, {}, client)


def test_the_default_build_of_events_with_guests_variants_and_ratings(store, shop, client):
    store.add_ratings(shop[0][:500])
    store.add_events(shop[1])
    store.add_items(shop[2])
    config = {"events": {"anonymous_users": ["0"]}, "catalogue": {"variants_by": "parent"}}
    assert_same_builds(store, config, client)


@pytest.mark.parametrize("measure", MEASURES)
def test_a_named_measure_for_items_and_users(sqlite_store, shop, client, measure):
    sqlite_store.add_ratings(shop[0])
    settings = {"measure": measure, "k": 12, "min_support": 2}
    users = settings if measure != "timeline" else False
    assert_same_builds(sqlite_store, {"items": settings, "users": users, "ratings": False}, client)


def test_predictions_from_users_and_als_without_times(sqlite_store, shop, client):
    sqlite_store.add_ratings(shop[0].drop(columns="time"))
    config = {"ratings": {"neighbours": "users"}, "als": {"factors": 4}, "threads": 1}
    assert_same_builds(sqlite_store, config, client)


def test_the_applications_tables_with_repeats_and_an_erased_user(sqlite_store, shop, client):
    engine, (ratings, events, _) = database_of(sqlite_store).engine, shop
    again = ratings[:300].assign(stars=1)
    rows = pd.concat([ratings, again], ignore_index=True)
    with engine.begin() as connection:
        connection.execute(
            sa.text("CREATE TABLE reviews (id INTEGER PRIMARY KEY, user, item, stars, time)")
        )
        rows.to_sql("reviews", connection, if_exists="append", index=False)
        events.to_sql("log", connection, index=False)
    sqlite_store.forget_user(ratings["user"].iloc[400])
    config = ITEMS_ONLY | {"store": {"ratings": "reviews", "events": "log"}}
    assert_same_builds(sqlite_store, config, client)


@pytest.mark.parametrize("rows", [[], [("ann", "tent")], [("ann", "tent", 5), ("bob", "tent", 1)]])
def test_next_to_no_data(sqlite_store, client, rows):
    sqlite_store.add_items([("tent", "Dome tent"), ("tarp", "Tent roof")])
    if rows:
        sqlite_store.add_ratings(rows)
    assert_same_builds(sqlite_store, {}, client)


@pytest.mark.parametrize("stage", ["sharding", "item neighbours", "collecting"])
def test_a_workers_death_costs_only_time(sqlite_store, shop, client, stage):
    sqlite_store.add_ratings(shop[0])
    killed = []

    def kill_one(progress):
        if progress.stage == stage and not killed and (holders := client.who_has()):
            killed.append(next(own[0] for own in holders.values() if own))
            kill(client, killed[0])

    with watching(kill_one):
        assert_same_builds(sqlite_store, COSINE, client)
    assert killed


def test_the_workers_read_the_jobs_snapshot_where_the_database_can_share_it(
    store, shop, client, monkeypatch
):
    def read_after_a_write(self, works):
        store.rate("latecomer", "sku-1", 5)
        pieces.append(len(works))
        return read(self, works)

    read, pieces = remote.RemoteReaders.read, []
    monkeypatch.setattr(remote.RemoteReaders, "read", read_after_a_write)
    store.add_ratings(shop[0])
    store.rate("latecomer", "sku-2", 5)
    build = recsim.rebuild(store, COSINE, dask=client)
    assert build.info["counts"]["ratings"] == len(shop[0]) + 1
    assert len(pieces) == (database_of(store).engine.name in ("sqlite", "postgresql"))
    assert not any(client.run(lambda: len(remote._readers)).values())


def test_the_job_reads_for_workers_that_have_another_file_at_that_path(
    sqlite_store, shop, client, monkeypatch, caplog
):
    sqlite_store.add_ratings(shop[0])
    monkeypatch.setattr(type(database_of(sqlite_store).dialect), "place_of", lambda *_: "afar")
    caplog.set_level("INFO", "recsim")
    assert_same_builds(sqlite_store, COSINE, client)
    assert "the job reads for them" in caplog.text
