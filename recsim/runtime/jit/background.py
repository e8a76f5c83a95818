"""Compiling in a second process, which leaves the code in the cache.

A thread would share the GIL with requests, and could be neither forked nor stopped while in LLVM.
This module doesn't import Numba, so a process that only waits for its turn stays small.
"""

import atexit
import importlib
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

_MOST_SECONDS = 120  # After this, it is taken to be stuck.


def can_start() -> bool:
    """Not where Python is embedded in another program, such as uWSGI, or frozen into one."""
    return os.name == "posix" and Path(sys.executable or "").name.lower().startswith("python")


class CompilerProcess:
    """Makes calls that compile. It ends with this process, at the latest."""

    def __init__(self, calls: Sequence[Callable[[], object]], folder: Path) -> None:
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, folder],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
        self._owner, self._deadline = os.getpid(), time.monotonic() + _MOST_SECONDS
        assert process.stdin
        assert process.stdout
        self._output = process.stdout
        os.set_blocking(self._output.fileno(), False)
        atexit.register(self._stop)
        threading.Thread(target=process.wait, name="recsim-compiler", daemon=True).start()
        with process.stdin as pipe:
            pipe.write(pickle.dumps(calls))

    def is_running(self) -> bool:
        """Its end of the pipe closes as it ends, which a fork of this process can see too."""
        with suppress(OSError, ValueError):
            return time.monotonic() < self._deadline and self._output.read(1 << 16) != b""
        return False

    def _stop(self) -> None:
        self._output.close()
        if os.getpid() == self._owner:
            self._process.kill()
            self._process.wait()


def _compile_what_is_sent(folder: Path) -> None:
    import fcntl

    calls = sys.stdin.buffer.read()
    # A server's workers start together. One compiles, and the others then find it done.
    with suppress(OSError):
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX)
    importlib.import_module("recsim.runtime.jit.cache").folders().insert(0, folder)
    for call in pickle.loads(calls):
        call()


if __name__ == "__main__":
    _compile_what_is_sent(Path(sys.argv[1]))
