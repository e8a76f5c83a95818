import os
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

import recsim
from support.servers import SERVERS
from tests.runtime.clusters import local_cluster
from tests.store.helpers import installed

# No deadline: an example may be the one that compiles a kernel.
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    for item in items:
        if "real_data" in item.fixturenames:
            item.add_marker("slow")
        kind = getattr(item, "callspec", None) and item.callspec.params.get("database_url")
        if "server_named" in item.fixturenames and kind != "sqlite":
            item.add_marker("server")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("RECSIM_DATA")
    if not folder:
        pytest.skip("RECSIM_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def _shared_build_cache(tmp_path_factory):
    """For fixtures that outlive one test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECSIM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def build_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("RECSIM_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def server_named():
    """Starts "postgresql", "mariadb" or "mysql" when it is first asked for."""
    with ExitStack() as running:
        yield cache(lambda name: running.enter_context(installed(SERVERS[name])()))


@pytest.fixture(params=["sqlite", *SERVERS])
def database_url(request, server_named, tmp_path_factory):
    """An empty database of each kind."""
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path_factory.mktemp('database')}/shop.db"
    else:
        server = server_named(request.param)
        yield (url := server.new_database())
        server.drop_database(url)


@pytest.fixture
def sqlite_store(tmp_path):
    with recsim.Store(f"sqlite:///{tmp_path}/shop.db") as store:
        store.migrate()
        yield store


@pytest.fixture
def store(database_url):
    with recsim.Store(database_url) as store:
        store.migrate()
        yield store


@pytest.fixture(scope="module")
def shared_client():
    """Its scheduler's threads run in this process, and must not outlast the tests that need it."""
    with (
        local_cluster(2) as workers,
        pytest.importorskip("distributed").Client(workers, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(shared_client):
    shared_client.wait_for_workers(2, timeout=120)
    return shared_client
