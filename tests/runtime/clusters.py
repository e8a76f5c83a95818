"""A real Dask cluster of separate processes, on the loopback interface."""

import os
import signal
import time

import pytest


def local_cluster(n_workers):
    return pytest.importorskip("distributed").LocalCluster(
        n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def kill(client, address):
    os.kill(client.run(os.getpid, workers=[address])[address], signal.SIGKILL)
    wait_until(lambda: address not in client.nthreads())
