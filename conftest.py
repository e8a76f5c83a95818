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
