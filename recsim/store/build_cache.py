"""From a stored build to mapped arrays, through a local copy that a machine's workers share."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from recsim.build.contents import BuildContents
from recsim.errors import DamagedBuildError
from recsim.runtime.files import replacing
from recsim.runtime.progress import log
from recsim.store.connections.database import Database
from recsim.store.tables import state
from recsim.store.tables.builds import Build, contents

_WAIT_FOR_COPY_SECONDS = 120
_ABANDONED_SECONDS = 7 * 24 * 3600


def load_build(database: Database, build: Build) -> BuildContents:
    """A published build as it was stored, without what has been hidden or erased since."""
    if build.live:
        try:
            return _from_cache(database, build)
        except OSError as error:
            log.warning("Can't use the build cache, so this process keeps its own copy: %s", error)
    content = bytearray()
    for chunk in contents(database, build):
        content += chunk
    return BuildContents.unpack(content, f"Build {build.id}")


def clear_cache(database: Database, keep: Build) -> None:
    """Remove this machine's copies of the store's other builds."""
    with suppress(OSError), _sole_copy(database, keep):
        pass


def _from_cache(database: Database, build: Build) -> BuildContents:
    with _sole_copy(database, build) as copy:
        with suppress(FileNotFoundError, DamagedBuildError):
            return BuildContents.map(copy)
        with replacing(copy) as temporary:
            temporary.touch(mode=0o600)  # It holds users' histories.
            with temporary.open("wb") as file:
                file.writelines(contents(database, build))
        return BuildContents.map(copy)


@contextmanager
def _sole_copy(database: Database, build: Build) -> Iterator[Path]:
    """Its path, under a lock. A process that has mapped a removed copy goes on reading it."""
    identity = database.read(state.get, "identity").word  # Random, and fixed for one store.
    folder = Path(os.environ.get("RECSIM_CACHE") or user_cache_path("recsim"), "builds")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(folder / f"{identity}.lock", timeout=_WAIT_FOR_COPY_SECONDS, mode=0o600):
        yield (copy := folder / f"{identity}-{build.token}.recsim")
        for path in folder.glob("*.recsim"):
            with suppress(OSError):
                abandoned = time.time() - path.stat().st_mtime > _ABANDONED_SECONDS
                if path != copy and (identity in path.name or abandoned):
                    path.unlink()
