"""Serving where the disk and the account are not what a laptop has."""

import os
from pathlib import Path

import pytest

import recsim
from tests.cases import COSINE, F, pairs


@pytest.fixture
def built(sqlite_store):
    sqlite_store.add_ratings(F)
    recsim.rebuild(sqlite_store, COSINE)
    return sqlite_store


@pytest.mark.parametrize("content", [b"", bytes(1 << 20)], ids=["cut short", "overwritten"])
def test_a_cache_file_that_is_changed_while_in_use_is_loaded_again(built, build_cache, content):
    with recsim.Recommender(built) as rec:
        for _ in range(2):
            assert pairs(rec.recommend("u1", 1)) == [("C", 0.9107)]
            (copy,) = build_cache.rglob("*.recsim")
            copy.write_bytes(content)
        assert pairs(rec.recommend("u1", 1)) == [("C", 0.9107)]


def test_a_user_with_no_home_and_no_passwd_entry_is_served(built, monkeypatch, tmp_path):
    for name in "HOME", "XDG_CACHE_HOME", "RECSIM_CACHE":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "getuid", lambda: 1_234_567)
    monkeypatch.chdir(tmp_path)
    with recsim.Recommender(built) as rec:
        assert pairs(rec.recommend("u1", 1)) == [("C", 0.9107)]
    assert not Path("~").exists()
