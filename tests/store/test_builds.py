import signal
import subprocess
import sys
import time
from datetime import UTC, datetime

import numpy as np
import pytest

import recsim
from recsim.store.connections import changes
from recsim.store.tables import builds
from tests.store.helpers import (
    content_of,
    database_of,
    live_state,
    publish,
    rebuild_lock,
    sql,
)


def kept(store):
    return [build.id for build in store.builds()]


def test_a_build_comes_back_byte_for_byte(store):
    noise = np.random.default_rng(0).random(400_000)
    pieces = [b"\0'\\", np.empty((0, 3)), noise, memoryview(b"end")]
    build = builds.publish(
        database_of(store), pieces, format=3, revision=0, info={"é": [1.5, None]}
    )
    assert content_of(store, build) == b"\0'\\" + noise.tobytes() + b"end"
    assert store.builds() == [build] == [live_state(store).build]
    assert (build.live, build.size, build.format) == (True, noise.nbytes + 6, 3)
    assert build.info == {"é": [1.5, None]}
    assert 0 <= (datetime.now(UTC) - build.created).total_seconds() < 600


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(builds, "_CHUNK_BYTES", 4)


def test_a_damaged_chunk_is_noticed(store, database_url, small_chunks):
    for damage in (
        "UPDATE recsim_chunks SET data = substr(data, 1, 2) WHERE start = 4",
        "DELETE FROM recsim_chunks WHERE start = 4",
        "DELETE FROM recsim_chunks WHERE start = 96",
    ):
        build = publish(store, bytes(range(100)))
        assert content_of(store, build) == bytes(range(100))
        sql(database_url, damage)
        with pytest.raises(recsim.DamagedBuildError, match=f"Build {build.id} is damaged"):
            content_of(store, build)


def test_half_a_build_is_never_seen_and_is_pruned(store, database_url, small_chunks):
    def pieces():
        yield bytes(200)
        raise KeyboardInterrupt

    first = publish(store)
    with pytest.raises(KeyboardInterrupt):
        builds.publish(database_of(store), pieces(), format=1, revision=0, info={})
    assert store.builds() == [first]
    database_of(store).write(builds.prune, 5, 5)
    assert sql(database_url, "SELECT DISTINCT build_id FROM recsim_chunks") == [(first.id,)]


def test_a_build_pruned_half_way_does_not_go_live(sqlite_store, small_chunks):
    def pieces():
        yield bytes(200)
        database_of(sqlite_store).write(builds.prune, 5, 5)
        yield bytes(200)

    first = publish(sqlite_store)
    with pytest.raises(recsim.DatabaseError, match="pruned"):
        builds.publish(database_of(sqlite_store), pieces(), format=1, revision=0, info={})
    assert sqlite_store.builds() == [first]


def test_a_build_of_older_data_does_not_replace_the_live_one(sqlite_store):
    newer = publish(sqlite_store, revision=2)
    with pytest.raises(recsim.DatabaseError, match="newer data"):
        publish(sqlite_store, revision=1)
    assert sqlite_store.builds() == [newer]


def test_rollback_never_returns_to_a_build_that_was_rolled_back(store):
    with pytest.raises(recsim.NotBuiltError):
        store.rollback()
    good, _bad = publish(store), publish(store)
    assert store.rollback() == good
    assert changes.made_live(good.token)
    last = publish(store)
    assert changes.made_live(last.token)
    database_of(store).write(builds.prune, 2, 7)
    assert kept(store) == [last.id, good.id]
    assert store.rollback() == good
    with pytest.raises(recsim.NotBuiltError, match="stays live"):
        store.rollback()


def test_pruning_and_dropping_spare_the_live_build(store):
    database_of(store).write(builds.drop_before, 5)
    made = [publish(store, revision=revision).id for revision in (1, 2, 3, 4)]
    store.rollback(), store.rollback()
    database_of(store).write(builds.drop_before, 4)
    assert kept(store) == [made[3], made[1]]
    database_of(store).write(builds.prune, 5, 1e-12)
    assert kept(store) == [made[1]]


def test_the_rebuild_lock_frees_itself_when_its_holder_dies(store, database_url):
    script = (
        "import recsim, sys\n"
        "from recsim.store.tables.builds import rebuild_lock\n"
        "with rebuild_lock(recsim.Store(sys.argv[1])._database):\n"
        "    print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, database_url], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(recsim.RebuildRunningError), rebuild_lock(store):
            pass
        store.rate("writers", "carry on")
        holder.send_signal(signal.SIGKILL)
    for _ in range(500):  # A server takes a moment to notice.
        try:
            with rebuild_lock(store):
                break
        except recsim.RebuildRunningError:
            time.sleep(0.02)
    with rebuild_lock(store):
        pass
