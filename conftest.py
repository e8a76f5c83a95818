"""The docstrings' examples run in an empty folder, with `recsim` imported."""

import pytest

import recsim


@pytest.fixture(autouse=True)
def _docstring_examples(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        folder = request.getfixturevalue("tmp_path")
        patch = request.getfixturevalue("monkeypatch")
        patch.chdir(folder)
        patch.setenv("RECSIM_CACHE", str(folder))
        doctest_namespace["recsim"] = recsim
        baskets = {"ann": "tent stove", "bob": "tent stove lamp", "cy": "tent"}
        doctest_namespace["ratings"] = [(u, i) for u, own in baskets.items() for i in own.split()]
        if request.node.name.startswith(("recsim.store", "recsim.serving", "recsim.job")):
            doctest_namespace["store"] = request.getfixturevalue("_example_store")


@pytest.fixture
def _example_store(doctest_namespace):
    """shop.db, with the `ratings` above, one title and a build."""
    with recsim.Store("sqlite:///shop.db") as store:
        store.migrate()
        store.add_ratings(doctest_namespace["ratings"])
        store.add_items([("tent", "Dome tent")])
        recsim.rebuild(store, {"content": False})
        yield store
