"""What a request, an export and a worker cost as the data grows."""

import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import recsim
from tests.cases import COSINE, F

USERS = 100_000


def chain(users):
    """User i likes items i and i + 1."""
    user = np.repeat(np.arange(users), 2)
    return pd.DataFrame({"user": user, "item": user + np.tile([0, 1], users)}).astype(str)


def peak_bytes(function):
    function()
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("method", ["items", "users"])
@pytest.mark.slow
def test_unrelated_users_and_items_change_neither_an_answer_nor_its_cost(sqlite_store, method):
    sqlite_store.add_ratings(F)
    recsim.rebuild(sqlite_store, COSINE)
    with recsim.Recommender(sqlite_store) as rec:
        before = rec.recommend("u3", 2, method=method)
        sqlite_store.add_ratings(chain(2 * USERS))
        recsim.rebuild(sqlite_store, COSINE)
        after, peak = peak_bytes(lambda: rec.recommend("u3", 2, method=method))
    assert after == before
    assert peak < USERS  # Less than a byte an item.


def test_an_export_comes_in_pieces_that_equal_the_single_calls():
    model = recsim.fit(chain(USERS), COSINE)
    frames = list(model.recommend_all(2))
    assert max(map(len, frames)) <= USERS
    exported = pd.concat(frames).set_index("user")
    assert len(exported) == 2 * USERS
    for user in map(str, range(0, USERS, 4999)):
        rows = exported.loc[user, ["item", "score", "source"]]
        assert list(rows.itertuples(index=False, name=None)) == model.recommend(user, 2)


@pytest.mark.skipif(not Path("/proc/self/smaps").exists(), reason="needs Linux's memory maps")
@pytest.mark.slow
def test_workers_share_one_copy_of_a_build(sqlite_store, tmp_path):
    sqlite_store.add_ratings(chain(USERS))
    build = recsim.rebuild(sqlite_store, COSINE)
    script = (
        "import recsim, sys; r = recsim.Recommender(recsim.Store(sys.argv[1])); input('ready\\n')"
    )
    command = [sys.executable, "-c", script, f"sqlite:///{tmp_path}/shop.db"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    workers = [subprocess.Popen(command, **pipes) for _ in range(4)]
    assert [worker.stdout.readline() for worker in workers] == [b"ready\n"] * 4
    maps = [part for worker in workers for part in psutil.Process(worker.pid).memory_maps()]
    shares = [part.pss for part in maps if part.path.endswith(".recsim")]
    for worker in workers:
        worker.communicate(b"\n")
    assert len(shares) == 4
    assert sum(shares) == pytest.approx(build.size, rel=0.1)
