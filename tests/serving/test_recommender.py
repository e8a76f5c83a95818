import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import sqlalchemy as sa

import recsim
from recsim.serving import loading, watcher
from recsim.store.tables import builds
from tests.cases import COSINE, F, ids, pairs
from tests.store.helpers import (
    database_of,
)


@pytest.fixture
def rec(store):
    store.add_ratings(F)
    recsim.rebuild(store, COSINE)
    with recsim.Recommender(store, timeout=60) as recommender:  # A busy machine is no outage.
        yield recommender


def in_another_process(database_url, code):
    script = f"import recsim, sys; store = recsim.Store(sys.argv[1]); {code}"
    subprocess.run([sys.executable, "-c", script, str(database_url)], check=True)


def test_before_any_build_the_error_says_to_rebuild(store):
    with recsim.Recommender(store) as rec:
        with pytest.raises(recsim.NotBuiltError, match="recsim rebuild"):
            rec.recommend("u1")
        assert rec.status().build is None
        store.add_ratings(F)
        build = recsim.rebuild(store, COSINE)
        assert pairs(rec.recommend("u1", 1)) == [("C", 0.9107)]
        assert rec.status().build.id == build.id
        assert 0 <= rec.status().age_seconds < 60


def test_a_new_user_needs_no_rebuild(rec, store):
    store.rate("u9", "B")
    assert pairs(rec.recommend("u9", fallback=False)) == [("A", 0.8660), ("C", 0.3333)]
    assert pairs(rec.similar_users("u9")) == [("u1", 0.7071), ("u4", 0.7071), ("u2", 0.5774)]
    assert pairs(rec.recommend("u9", 1, method="users")) == [("A", 1.9916)]
    exported = pd.concat(rec.recommend_all(1))
    assert exported.item[exported.user == "u9"].tolist() == ["A"]


def test_a_new_dislike_or_a_removed_rating_counts_at_once(rec, store):
    store.rate("u7", "A", -1)
    assert rec.recommend("u7", fallback=False) == []
    assert "A" not in ids(rec.recommend("u7"))
    store.remove_rating("u1", "B")
    assert pairs(rec.recommend("u1", 1)) == [("B", 0.8660)]


def test_a_seen_or_hidden_item_that_the_build_lacks_is_not_offered(rec, store):
    store.rate("u1", "X")
    store.hide_item("Y")
    assert ids(rec.recommend("u1", allow=["X", "Y", "Z"])) == ["Z"]


def test_hidden_item_stays_hidden_after_rollback(rec, store):
    recsim.rebuild(store, COSINE)
    store.hide_item("B")
    store.rollback()
    assert ids(rec.similar_items("A", 1)) == ["C"]
    assert "B" not in ids(rec.recommend("u3") + rec.recommend("nobody", allow=["B"]))
    exported = pd.concat(rec.similar_items_all())
    assert "B" not in {*exported.item, *exported.neighbour}


def test_an_erased_user_is_on_no_path_even_after_rollback(rec, store):
    store.forget_user("u5")
    for step in lambda: None, lambda: recsim.rebuild(store, COSINE), store.rollback:
        step()
        assert "u5" not in ids(rec.similar_users("u3"))
        assert rec.similar_users("u5") == rec.recommend("u5", fallback=False) == []
        assert ids(rec.recommend("u3", method="users", fallback=False)) == ["B"]
        assert "u5" not in set(pd.concat(rec.recommend_all()).user)


def test_a_forgotten_item_is_gone_at_once(rec, store):
    store.forget_item("C")
    assert "C" not in ids(rec.recommend("u1", allow=["C", "D"]) + rec.similar_items("A"))
    assert pairs(rec.explain("u3", "B")) == [("A", 0.8660)]
    assert rec.recommend(history=["C"], fallback=False) == []
    assert rec.similar_items("C", fallback=False) == []


def test_an_explanation_adds_up_without_naming_a_hidden_item(rec, store):
    store.hide_item("C")
    assert pairs(rec.explain("u3", "B")) == [("A", 0.8660), (None, 0.3333)]
    assert pairs(rec.recommend("u3", 1)) == [("B", 1.1994)]


def test_every_thread_sees_each_hide_at_once_while_builds_are_swapped(rec, store):
    store.hide_item([f"sold-out-{number}" for number in range(5_000)])
    with ThreadPoolExecutor(9) as pool:
        rebuilds = pool.submit(lambda: [recsim.rebuild(store, COSINE) for _ in range(3)])
        for change, best in [(store.hide_item, "C"), (store.show_item, "B")] * 10:
            change("B")
            assert set(pool.map(lambda _: rec.similar_items("A")[0].id, range(8))) == {best}
        rebuilds.result()


def test_a_build_published_during_start_up_is_the_one_served(sqlite_store, monkeypatch):
    sqlite_store.add_ratings(F)
    builds = [recsim.rebuild(sqlite_store)]

    def publish_once(parts):
        if len(builds) == 1:
            builds.append(recsim.rebuild(sqlite_store))

    monkeypatch.setattr(loading, "warm_up", publish_once)
    with recsim.Recommender(sqlite_store) as rec:
        assert rec.parts is not None
        assert rec.status().build.id == builds[1].id


@pytest.mark.slow
def test_no_request_waits_for_the_build_of_another_process(sqlite_store, tmp_path, monkeypatch):
    sqlite_store.add_ratings(F)
    first = recsim.rebuild(sqlite_store, COSINE)
    with recsim.Recommender(sqlite_store) as rec:
        loaded = threading.Event()
        monkeypatch.setattr(loading, "warm_up", lambda parts: loaded.wait())
        monkeypatch.setattr(watcher, "OWN_LOAD_SECONDS", 3600)
        in_another_process(f"sqlite:///{tmp_path}/shop.db", "recsim.rebuild(store)")
        sqlite_store.hide_item("B")
        assert pairs(rec.similar_items("A", 1)) == [("C", 0.5774)]
        assert rec.status().build.id == first.id
        loaded.set()
        rec.refresh()
        assert rec.status().build.id == first.id + 1


@pytest.mark.slow
def test_changes_by_another_process_arrive_without_a_request(rec, database_url):
    in_another_process(database_url, "store.hide_item('B')")
    time.sleep(1)
    assert ids(rec.similar_items("A", 1)) == ["C"]


def test_a_damaged_build_is_reported_and_the_loaded_one_serves_on(rec, store):
    broken = builds.publish(
        database_of(store), [b"not a model" * 9], format=1, revision=0, info=store.builds()[0].info
    )
    with pytest.raises(recsim.DamagedBuildError):
        rec.refresh()
    store.hide_item("B")
    assert ids(rec.similar_items("A", 1)) == ["C"]
    assert rec.status().build.id != broken.id
    assert "not a recsim model" in rec.status().problem
    store.rollback()
    assert rec.status().problem is None


def test_a_closed_recommender_refuses_to_answer(rec):
    rec.close()
    with pytest.raises(recsim.RecsimError, match="closed"):
        rec.recommend("u1")


def test_an_id_of_the_other_type_names_the_same_user(store, tmp_path):
    rows = "".join(f"{user.replace('u1', '7')},{item}\n" for user, item in F)
    (tmp_path / "f.csv").write_text(f"user,item\n{rows}")
    store.add_ratings(tmp_path / "f.csv")
    recsim.rebuild(store, COSINE)
    with recsim.Recommender(store) as rec:
        assert pairs(rec.recommend(7, fallback=False)) == [("C", 0.9107)]


def test_histories_come_from_the_table_that_the_nightly_config_named(store, database_url):
    engine = sa.create_engine(database_url, poolclass=sa.NullPool)
    pd.DataFrame(F, columns=["user_id", "item_id"]).to_sql("orders", engine, index=False)
    recsim.rebuild(store, COSINE | {"store": {"ratings": "orders"}})
    with recsim.Recommender(store) as rec, engine.connect() as connection:
        connection.execute(sa.text("INSERT INTO orders VALUES ('u9', 'B')"))
        connection.commit()
        assert pairs(rec.recommend("u9", 1)) == [("A", 0.8660)]

        connection.execute(sa.text("ALTER TABLE orders RENAME TO moved"))
        connection.commit()
        assert pairs(rec.recommend("u3", 1)) == [("B", 1.1994)]
        store.hide_item("B")
        assert ids(rec.recommend("u3", 1)) == ["D"]
        assert not rec.status().database_ok

    orders = sa.table("moved", sa.column("user_id"), sa.column("item_id"))
    recsim.rebuild(recsim.Store(engine, ratings=sa.select(orders)))
    with pytest.raises(recsim.ConfigError, match="same `ratings=`"):
        recsim.Recommender(store)


@pytest.mark.parametrize("connect", [str, sa.create_engine])
def test_a_database_in_memory_serves_live_answers(connect):
    store = recsim.Store(connect("sqlite://"))
    store.migrate()
    store.add_ratings(F)
    recsim.rebuild(store, COSINE)
    with recsim.Recommender(store) as rec:
        store.rate("u9", "B")
        store.hide_item("A")
        assert pairs(rec.recommend("u9", 1)) == [("C", 0.3333)]


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
@pytest.mark.slow
def test_forked_workers_answer_like_the_parent_while_builds_are_published(rec, store):
    users = [f"u{number % 7}" for number in range(200)]
    serial = [rec.recommend(user) for user in users]
    last_build = rec.status().build.id + 2

    def serve():
        deadline = time.monotonic() + 60
        with ThreadPoolExecutor(8) as pool:
            while time.monotonic() < deadline and list(pool.map(rec.recommend, users)) == serial:
                if rec.status().build.id == last_build:
                    return 0 if rec.status().database_ok else 2
        return 1

    workers = []
    for _ in range(2):
        if (pid := os.fork()) == 0:
            try:
                os._exit(serve())
            finally:
                os._exit(3)
        workers.append(pid)
    recsim.rebuild(store, COSINE)
    recsim.rebuild(store, COSINE)
    assert [os.waitpid(pid, 0)[1] for pid in workers] == [0, 0]
    assert [rec.recommend(user) for user in users] == serial


def test_the_cache_holds_one_private_copy_and_heals_itself(sqlite_store, build_cache):
    sqlite_store.add_ratings(F)
    for _ in range(2):
        recsim.rebuild(sqlite_store, COSINE)
        recsim.Recommender(sqlite_store).close()
    (copy,) = build_cache.rglob("*.recsim")
    assert copy.stat().st_mode & 0o077 == copy.parent.stat().st_mode & 0o077 == 0
    copy.unlink()
    copy.write_bytes(b"cut short")
    with recsim.Recommender(sqlite_store) as rec:
        assert pairs(rec.recommend("u1", 1)) == [("C", 0.9107)]


def test_serving_needs_no_writable_cache(sqlite_store, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("RECSIM_CACHE", str(tmp_path / "file" / "cache"))
    sqlite_store.add_ratings(F)
    recsim.rebuild(sqlite_store, COSINE)
    with recsim.Recommender(sqlite_store) as rec:
        assert pairs(rec.recommend("u1", 1)) == [("C", 0.9107)]
