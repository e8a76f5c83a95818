"""The command that compiles ahead of time."""

import compileall
import logging
import os
import tempfile
from pathlib import Path

import typer

from recsim.cli.options import Json
from recsim.cli.output import say, show
from recsim.errors import FileError

commands = typer.Typer()


@commands.command("compile")
def compile_(as_json: Json = False) -> None:
    """Compile for serving and rebuilding now, as when an image is built, so that no run waits."""
    from recsim.runtime.jit import cache
    from recsim.runtime.jit.dispatcher import Kernel
    from recsim.runtime.progress import log

    os.umask(0o022)  # Another user will read the result.
    if cache.writable_folder() != (folder := cache.folders()[0]):
        raise FileError(f"Can't write to {folder}. Set NUMBA_CACHE_DIR to a folder that you can.")
    Kernel.may_postpone = False
    log.setLevel(logging.ERROR)
    say("Compiling. This takes up to a minute.")
    compileall.compile_dir(Path(__file__).parents[1], quiet=2)  # Not every installer does.
    _rehearse_a_shop()
    _rehearse_the_measures()
    if cache.write_errors:
        raise FileError(cache.write_errors[0])
    files = list(folder.glob("*.nbc"))
    for file in files:
        if not file.stat().st_mode & 0o004:
            file.chmod(0o644)
    show({"folder": str(folder), "kernels": len(files)}, f"Compiled into {folder}.", as_json)


def _rehearse_a_shop() -> None:
    """Kernels are compiled for the types that they meet, so the surest list is a real run."""
    from recsim import demo, job, model
    from recsim.store.store import Store

    shop = demo.shop()
    with tempfile.TemporaryDirectory() as folder, Store(f"sqlite:///{folder}/shop.db") as store:
        store.migrate()
        for subject in "items", "ratings", "events", "searches":
            getattr(store, f"add_{subject}")(getattr(shop, subject))
        job.rebuild(store)
    config = {"als": {"iterations": 1}, "ratings": {"neighbours": "users"}}
    fitted = model.fit(shop.ratings, config, shop.items, shop.searches, events=shop.events)
    next(fitted.recommend_all())
    model.fit(shop.ratings[["user", "item"]])
    model.fit(shop.ratings, {"items": {"measure": "timeline"}})
    for measure in "cosine", "centred_cosine":
        model.fit(shop.ratings, {"items": {"measure": measure}, "users": {"measure": measure}})


def _rehearse_the_measures() -> None:
    """Large data is compared in dense blocks, with a kernel for each type of value and of cell."""
    import numpy as np
    from scipy.sparse import csr_array

    from recsim.neighbourhood.search import neighbours

    stars = csr_array(np.random.default_rng(0).integers(0, 6, (1_000, 1_000)))
    for measure in "cosine", "damped_cosine", "centred_cosine":
        neighbours(stars, measure)
    neighbours(stars / 3, "cosine")
