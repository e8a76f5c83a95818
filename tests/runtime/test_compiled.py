"""Each test starts new processes, with a cache of their own and one small kernel."""

import os
import subprocess
import sys

import psutil
import pytest

pytestmark = pytest.mark.slow

_STEP = """
from recsim.runtime.compiled import step
FACTOR = {}

@step
def scaled(number):
    return FACTOR * number
"""
_KERNEL = """
from recsim.runtime.compiled import kernel
from steps import scaled

@kernel
def total(count):
    result = 0
    for number in range(count):
        result += scaled(number)
    return result
"""
_OPENING = """
import os, sys, time, psutil
from kernels import total
from recsim.runtime.jit.dispatcher import compiling_in_background

def say(count=7):
    answer, stats = total(count), total.stats
    how = "compiled" if stats.cache_misses else "loaded" if stats.cache_hits else "uncompiled"
    print(answer, how, flush=True)

def start():
    with compiling_in_background():
        total(0)

def wait_for_code():
    while not total.signatures:
        assert total(7) == 42
        time.sleep(0.02)
"""
_FULL_DISK = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
"""
# Root may write anywhere, so it becomes another user, once Python's own files have been read.
_AS_ANOTHER_USER = """
from numba.core.registry import cpu_target
cpu_target.target_context.refresh()
import recsim.runtime.jit.cache as cache
total._cache._stamp
os.environ["HOME"] = "/nonexistent"
cache.folders()[:] = [cache.Path("code/recsim")]
if os.getuid() == 0:
    os.setuid(65534)
assert cache.writable_folder() is None
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "steps.py").write_text(_STEP.format(2))
    (tmp_path / "kernels.py").write_text(_KERNEL)

    def run(script, cache="code"):
        own = {"NUMBA_CACHE_DIR": cache, "XDG_CACHE_HOME": cache, "TMPDIR": str(tmp_path)}
        command = [sys.executable, "-Bc", _OPENING + script]
        options = {"cwd": tmp_path, "env": os.environ | own, "text": True, "timeout": 100}
        return subprocess.check_output(command, **options).splitlines()

    return run


def test_a_full_or_damaged_cache_fails_no_call(run, tmp_path):
    assert run(_FULL_DISK + "say()") == run("say()") == ["42 compiled"]
    (file,) = tmp_path.rglob("*.nbc")
    content = file.read_bytes()
    file.write_bytes(content[:2_000] + bytes(100) + content[2_100:])
    assert run("say()") + run("say()") == ["42 compiled", "42 loaded"]


def test_a_change_in_another_file_that_is_inlined_replaces_the_code(run, tmp_path):
    run("say()")
    (tmp_path / "steps.py").write_text(_STEP.format(3))
    assert run("say()") == ["63 compiled"]
    assert len(list(tmp_path.rglob("*.nbc"))) == 1


def test_another_user_loads_the_code_from_a_read_only_folder(run, tmp_path):
    run("say()")
    tmp_path.chmod(0o755)
    (tmp_path / "code/recsim").chmod(0o555)
    assert run(_AS_ANOTHER_USER + "say()") == ["42 loaded"]


def test_calls_are_answered_while_another_process_compiles_also_in_a_fork(run):
    script = """
start(), say()
if (child := os.fork()) == 0:
    wait_for_code(), say(), sys.exit()
assert os.waitpid(child, 0)[1] == 0
wait_for_code(), say()
"""
    assert run(script) == ["42 uncompiled", "42 loaded", "42 loaded"]


def test_a_long_call_waits_for_the_code(run):
    assert run("start(), say(10**9)") == [f"{10**9 * (10**9 - 1)} loaded"]


def test_if_the_compiler_dies_the_process_compiles_for_itself(run):
    script = "start(), psutil.Process().children()[0].kill(), wait_for_code(), say()"
    assert run(script) == ["42 compiled"]


def test_the_compiler_ends_with_the_process(run):
    (compiler,) = run("start(), print(psutil.Process().children()[0].pid)")
    assert not psutil.pid_exists(int(compiler))


@pytest.mark.parametrize("program", ["/usr/bin/uwsgi", "/nonexistent/python"])
def test_without_a_python_to_start_the_process_compiles_at_once(run, program):
    script = f"sys.executable = {program!r}; start(); print(len(total.signatures))"
    assert run(script) == ["1"]


def test_without_a_writable_cache_a_temporary_folder_is_used_and_removed(run, tmp_path):
    script = "start(), say(), wait_for_code(), say()"
    assert run(script, cache="/dev/null/code") == ["42 uncompiled", "42 loaded"]
    assert not list(tmp_path.glob("recsim-*"))
