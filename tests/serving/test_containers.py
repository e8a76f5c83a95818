"""Serving where the disk and the account are not what a laptop has."""

import os
import subprocess
import sys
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


_KERNEL = """
from recsim.runtime.compiled import kernel

@kernel
def double(number):
    return 2 * number

print(double(21), sum(double.stats.cache_hits.values()))
"""
_FULL_DISK = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
"""


@pytest.mark.slow
def test_a_full_or_damaged_cache_of_compiled_code_fails_no_call(tmp_path):
    def run(before=""):
        command = [sys.executable, "-Bc", f"{before}\nimport module"]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    (tmp_path / "module.py").write_text(_KERNEL)
    assert run(_FULL_DISK) == run() == ["42", "0"]
    for pattern in "*.nbi", "*.nbc":
        (file,) = tmp_path.rglob(pattern)
        file.write_bytes(b"")
        assert [run(), run()] == [["42", "0"], ["42", "1"]]
