"""From a stored build to mapped arrays, through a local copy that a machine's workers share."""

import os
import time
import weakref
from collections.abc import Callable, Iterator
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
from recsim.store.tables.builds import Build, all_live, contents

_WAIT_FOR_COPY_SECONDS = 120
_ABANDONED_SECONDS = 7 * 24 * 3600


def load_build(database: Database, build: Build) -> tuple[BuildContents, Callable[[], bool]]:
    """A published build as it was stored, and what tells whether its arrays are still intact."""
    if build.live:
        try:
            with _sole_copy(database, build) as copy:
                return _mapped(database, build, copy), _WatchedFile(copy).is_unchanged
        except OSError as error:
            log.warning("Can't use the build cache, so this process keeps its own copy: %s", error)
    content = bytearray()
    for chunk in contents(database, build):
        content += chunk
    return BuildContents.unpack(content, f"Build {build.id}"), lambda: True


def clear_cache(database: Database, keep: Build) -> None:
    """Remove this machine's copies of the store's builds that are not live."""
    with suppress(OSError), _sole_copy(database, keep):
        pass


class _WatchedFile:
    """Reading a mapped file that has been cut short kills the process. Removing it does no harm."""

    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)
        self._opened = os.fstat(self._file)

    def is_unchanged(self) -> bool:
        now, then = os.fstat(self._file), self._opened
        return now.st_size == then.st_size and now.st_mtime_ns == then.st_mtime_ns


def _mapped(database: Database, build: Build, copy: Path) -> BuildContents:
    with suppress(FileNotFoundError, DamagedBuildError):
        return BuildContents.map(copy)
    with replacing(copy) as temporary:
        temporary.touch(mode=0o600)  # It holds users' histories.
        with temporary.open("wb") as file:
            file.writelines(contents(database, build))
    return BuildContents.map(copy)


@contextmanager
def _sole_copy(database: Database, build: Build) -> Iterator[Path]:
    """Its path, under a lock. Copies of the store's builds that are not live are then removed."""
    identity = database.read(state.get, "identity").word  # Random, and fixed for one store.
    folder = Path(os.environ.get("RECSIM_CACHE") or _users_cache(), "builds")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(folder / f"{identity}.lock", timeout=_WAIT_FOR_COPY_SECONDS, mode=0o600):
        yield folder / f"{identity}-{build.token}.recsim"
        wanted = [build.token, *(own.token for own in database.read(all_live))]
        for path in folder.glob("*.recsim"):
            with suppress(OSError):
                abandoned = time.time() - path.stat().st_mtime > _ABANDONED_SECONDS
                is_wanted = path.stem.removeprefix(f"{identity}-") in wanted
                if not is_wanted and (identity in path.name or abandoned):
                    path.unlink()


def _users_cache() -> Path:
    with suppress(RuntimeError, KeyError):
        if (folder := user_cache_path("recsim")).is_absolute():
            return folder
    raise OSError("this user has no home folder. Name a folder in RECSIM_CACHE.")
