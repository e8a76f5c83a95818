"""From a stored build to mapped arrays, through a local copy that a machine's workers share."""

import os
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from recsim.build.contents import BuildContents
from recsim.errors import DamagedBuildError
from recsim.ranking.view import Exclusions
from recsim.runtime.files import replacing
from recsim.runtime.progress import log
from recsim.store.builds import Build
from recsim.store.exclusions import LiveState
from recsim.store.store import Store

_SUFFIX = ".recsim"
_WAIT_FOR_COPY_SECONDS = 120
_ABANDONED_SECONDS = 7 * 24 * 3600


def load_build(store: Store, build: Build) -> BuildContents:
    """A published build as it was stored, without what has been hidden or erased since."""
    if build.live:
        try:
            return _from_cache(store, build, store.identity())
        except OSError as error:
            log.warning("Can't use the build cache, so this process keeps its own copy: %s", error)
    content = bytearray()
    for chunk in store.build_chunks(build):
        content += chunk
    return BuildContents.unpack(content, f"Build {build.id}")


def exclusions_of(state: LiveState) -> Exclusions:
    return Exclusions(state.hidden, state.blocked, state.erased_users, state.erased_items)


def clear_cache(store: Store, keep: Build) -> None:
    """Remove this machine's copies of the store's other builds."""
    identity = store.identity()
    with suppress(OSError), _lock(identity):
        _remove_others(identity, _copy_of(identity, keep))


def _from_cache(store: Store, build: Build, identity: str) -> BuildContents:
    copy = _copy_of(identity, build)
    copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _lock(identity):
        try:
            parts = BuildContents.map(copy)
        except (FileNotFoundError, DamagedBuildError):
            with replacing(copy) as temporary:
                temporary.touch(mode=0o600)  # It holds users' histories.
                with temporary.open("wb") as file:
                    file.writelines(store.build_chunks(build))
            parts = BuildContents.map(copy)
        _remove_others(identity, copy)
    return parts


def _remove_others(identity: str, keep: Path) -> None:
    """A process that has mapped a removed file goes on reading it."""
    for path in keep.parent.glob(f"*{_SUFFIX}"):
        with suppress(OSError):
            abandoned = time.time() - path.stat().st_mtime > _ABANDONED_SECONDS
            if path != keep and (identity in path.name or abandoned):
                path.unlink()


def _folder() -> Path:
    return Path(os.environ.get("RECSIM_CACHE") or user_cache_path("recsim"), "builds")


def _copy_of(identity: str, build: Build) -> Path:
    return _folder() / f"{identity}-{build.token}{_SUFFIX}"


def _lock(identity: str) -> FileLock:
    return FileLock(_folder() / f"{identity}.lock", timeout=_WAIT_FOR_COPY_SECONDS, mode=0o600)
