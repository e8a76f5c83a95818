"""Loading the live build in the background, and trying again after a failure."""

import time
from collections.abc import Callable
from typing import NamedTuple

from recsim.errors import DamagedBuildError
from recsim.ranking.exclusions import Exclusions
from recsim.ranking.view import BuildView
from recsim.ranking.warming import warm_up
from recsim.runtime.progress import log
from recsim.serving.background import BackgroundCall
from recsim.serving.histories import LiveHistories
from recsim.store.build_cache import load_build
from recsim.store.storage import Storage
from recsim.store.tables.builds import Build

LOAD_SECONDS = 600
_RETRY_SECONDS = 1
_RETRY_DAMAGED_SECONDS = 60


class LoadedBuild(NamedTuple):
    build: Build
    view: BuildView
    histories: LiveHistories
    is_intact: Callable[[], bool]


class BuildLoad:
    """One attempt, which starts at once. `problem` is why it failed, or the attempt before it."""

    def __init__(self, storage: Storage, build: Build, problem: str | None) -> None:
        self.build, self.problem = build, problem
        here = not storage.database.shares_across_threads
        self.call = BackgroundCall(self._load, storage, here=here)

    def is_due_again(self) -> bool:
        error = self.call.error
        if self.call.wait(0) and not error:
            return False
        pause = _RETRY_DAMAGED_SECONDS if isinstance(error, DamagedBuildError) else _RETRY_SECONDS
        return time.monotonic() > self.call.started + (pause if error else LOAD_SECONDS)

    def _load(self, storage: Storage) -> LoadedBuild:
        try:
            histories = LiveHistories(storage.as_built(self.build), self.build.info["settings"])
            parts, is_intact = load_build(storage.database, self.build)
            warm_up(parts)
        except Exception as error:
            if self.problem != str(error):
                log.error("Could not load build %s. %s", self.build.id, error)
            self.problem = str(error)
            raise
        return LoadedBuild(self.build, BuildView(parts, Exclusions()), histories, is_intact)
