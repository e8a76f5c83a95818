"""Whole new processes on the demo shop, from launch to exit, with and without compiled code."""

import compileall
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import recsim
from benchmarks.harness import best_of, show

ANSWER = (
    "import recsim; recsim.Recommender(recsim.Store('sqlite:///recsim.db')).recommend('user-17')"
)
PROGRAMS = {
    "Recommender": ["-c", ANSWER],
    "recsim recommend": ["-m", "recsim", "recommend", "user-17"],
}
LOAD_ALL = "import recsim.runtime.jit.dispatcher as jit; jit.Kernel.may_postpone = False; " + ANSWER


def seconds(folder: Path, arguments: list[str], *, cold: bool = False, runs: int = 1) -> float:
    def run() -> None:
        code = tempfile.mkdtemp(dir=folder) if cold else str(folder / "code")
        caches = {"NUMBA_CACHE_DIR": code, "RECSIM_CACHE": code}
        command = [sys.executable, *arguments]
        subprocess.run(
            command, cwd=folder, env=os.environ | caches, check=True, capture_output=True
        )

    return best_of(run, runs)[1]


def main() -> None:
    compileall.compile_dir(recsim.__path__[0], quiet=1)  # As pip does.
    shop = recsim.demo.shop()
    with tempfile.TemporaryDirectory() as folder:
        timed = partial(seconds, Path(folder))
        with recsim.Store(f"sqlite:///{folder}/recsim.db") as store:
            store.migrate()
            for subject in "items", "ratings", "searches":
                getattr(store, f"add_{subject}")(getattr(shop, subject))
        first, second = (timed(["-m", "recsim", "rebuild"]) for _ in range(2))
        show("compiling in the first rebuild, s", first - second, f"later ones take {second:.1f} s")
        timed(["-c", LOAD_ALL])
        for name, program in PROGRAMS.items():
            show(f"{name}, nothing compiled, s", timed(program, cold=True, runs=3), at_most=3)
            show(f"{name}, compiled, s", timed(program, runs=3), at_most=0.9)


if __name__ == "__main__":
    main()
