import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def recsim(*arguments, folder, **environment):
    command, environment = [sys.executable, "-m", "recsim", *arguments], os.environ | environment
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_after_compile_a_rebuild_and_its_answers_compile_nothing(tmp_path):
    code = Path(json.loads(recsim("compile", "--json", folder=tmp_path).stdout)["folder"])
    assert all(file.stat().st_mode & 0o004 for file in code.glob("*.nbc"))
    demo = recsim("demo", folder=tmp_path)
    assert (demo.returncode, "Compiling" in demo.stderr) == (0, False)


def test_compile_fails_where_it_could_keep_nothing(tmp_path):
    run = recsim("compile", folder=tmp_path, NUMBA_CACHE_DIR="/dev/null/code")
    assert (run.returncode, "Can't write to /dev/null/code" in run.stderr) == (2, True)
