"""On a real cluster of separate processes, on the loopback interface."""

import os
import socket
import time

import pandas as pd
import pytest

import recsim
from recsim.errors import ClusterError, InputError
from recsim.runtime import cluster
from recsim.runtime.progress import stage, watching
from recsim.runtime.workers import Workers
from tests.neighbourhood.matrices import assert_identical, forced, random_matrix
from tests.runtime.clusters import kill, local_cluster, wait_until

pytest.importorskip("distributed")


def holders_of_the_shared_value(client):
    holders = client.who_has()
    return [holder for key in holders if key.startswith("_Parcel") for holder in holders[key]]


@pytest.mark.parametrize("measure", ["cosine", "pearson", "damped_cosine"])
@pytest.mark.slow
def test_neighbours_are_identical_to_local_ones(client, measure):
    matrix = random_matrix()
    with forced("panels, then the scan"):
        found = recsim.neighbours(matrix, measure, 9, dask=client.scheduler.address)
    assert_identical(found, recsim.neighbours(matrix, measure, 9))


@pytest.mark.slow
def test_each_worker_gets_the_shared_value_once_and_drops_it_after(client):
    def arrival(shared, block):
        time.sleep(0.05)
        return os.getpid(), shared.setdefault("first block", block)

    arrivals = set(Workers(dask=client).map(arrival, {}, range(40)))
    processes = [process for process, _ in arrivals]
    assert sorted(processes) == sorted(client.run(os.getpid).values())
    wait_until(lambda: not client.who_has())


@pytest.mark.slow
def test_a_model_and_its_lists_are_identical_to_local_ones(client):
    shop = recsim.demo.shop()
    sources = shop.ratings, None, shop.items, shop.searches
    local, remote = recsim.fit(*sources), recsim.fit(*sources, dask=client)
    query = shop.searches["query"].iloc[0]
    assert remote.related_queries(query) == local.related_queries(query)
    for method in ("items", "users"):
        pd.testing.assert_frame_equal(
            pd.concat(remote.recommend_all(method=method, dask=client)),
            pd.concat(local.recommend_all(method=method)),
            check_exact=True,
        )


def test_an_error_in_a_block_reaches_the_caller(client):
    with pytest.raises(ZeroDivisionError):
        list(Workers(dask=client).map(divmod, 1, [1, 0]))


def test_a_worker_killed_in_the_middle_of_a_build_changes_nothing(client):
    matrix, killed = random_matrix(), []

    def kill_one(progress):
        if progress.share_done > 0.1 and not killed:
            killed.append(holders_of_the_shared_value(client)[0])
            kill(client, killed[0])

    with forced("panels, then the scan"), watching(kill_one), stage("neighbours"):
        found = recsim.neighbours(matrix, k=9, dask=client)
    assert killed
    assert_identical(found, recsim.neighbours(matrix, k=9))


@pytest.mark.slow
def test_the_shared_value_is_sent_again_if_its_only_copy_dies(client):
    with Workers(dask=client).sharing(2) as pool:
        (holder,) = holders_of_the_shared_value(client)
        kill(client, holder)
        assert list(pool.map(pow, range(30))) == [2**power for power in range(30)]


def test_a_cluster_without_workers_is_reported(monkeypatch):
    monkeypatch.setattr(cluster, "WAIT_FOR_WORKERS_SECONDS", 0.2)
    with local_cluster(0) as empty, pytest.raises(ClusterError, match="no workers"):
        recsim.neighbours(random_matrix(), dask=empty.scheduler_address)


@pytest.mark.slow
def test_a_scheduler_that_stops_in_the_middle_is_reported():
    with local_cluster(1) as doomed, Workers(dask=doomed.scheduler_address).sharing(2) as pool:
        doomed.close()
        with pytest.raises(ClusterError):
            list(pool.map(pow, range(30)))


def test_a_scheduler_that_cannot_be_reached_is_named(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # Ours, and not listening.
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(ClusterError, match=f"Can't reach a Dask scheduler at {address}"):
            Workers(dask=address)


@pytest.mark.parametrize("dask", ["", True, 8786])
def test_what_is_neither_a_client_nor_an_address_is_refused(dask):
    with pytest.raises(InputError, match=r"neither a distributed\.Client"):
        Workers(dask=dask)
