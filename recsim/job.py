"""The nightly rebuild: read, build, check, publish."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from recsim.build import archive, checking
from recsim.build.checking import Info
from recsim.build.contents import BuildContents
from recsim.build.fitting import fit_build
from recsim.config import Config, ConfigSource, load_config
from recsim.data.vocabulary import UNKNOWN, Vocabulary
from recsim.errors import BuildRefusedError, DatabaseError
from recsim.ranking.view import BuildView
from recsim.runtime.progress import Progress, log, stage, watching
from recsim.runtime.workers import Workers
from recsim.store.builds import Build
from recsim.store.configured import checked_store, snapshot_for, source_for
from recsim.store.loading import clear_cache, exclusions_of, load_build
from recsim.store.store import Store


def rebuild(
    store: Store, config: ConfigSource = None, force: bool = False, *, dask: Any = None
) -> Build:
    """Build from the store's data and publish, in one step that readers never see half of.

    A build that fails the check is refused unless `force` is set. `dask` is a client or the
    address of a scheduler.
    """
    store, config = checked_store(store), load_config(config)

    def check(parts: BuildContents, info: Info) -> None:
        live = next((build for build in store.builds() if build.live), None)
        if problems := " ".join(
            checking.problems(parts, info, live.info if live else None, config)
        ):
            if not force:
                raise BuildRefusedError(
                    f"{problems} Nothing was published. "
                    "If this is intended, use force=True or --force."
                )
            log.warning("Publishing by force. %s", problems)

    return _run(store, config, check, Workers(config.threads, dask))


def purge(store: Store, config: ConfigSource = None) -> Build | None:
    """Take erased users out of the stored builds now: rebuild, and drop every older build.

    The settings default to the live build's. Returns None where there is no build to replace.
    """
    state = checked_store(store).live_state()
    if state.build is None:
        store.drop_builds_before(state.revision)
        return None
    config = load_config(state.build.info["settings"] if config is None else config)
    expected = BuildView(load_build(store, state.build), exclusions_of(state)).count_ratings()

    def check(parts: BuildContents, info: Info) -> None:
        """No build will be left to roll back to, so only the erasures may explain a loss."""
        if (found := info["counts"]["ratings"]) < (1 - config.job.max_loss) * expected:
            raise BuildRefusedError(
                f"The build has {found:,} ratings, where {expected:,} should be left. Nothing was "
                "published or purged. If this is intended, rebuild by force and purge again."
            )

    build = _run(store.as_built(state.build), config, check, Workers(config.threads))
    clear_cache(store, keep=build)
    store.drop_builds_before(build.revision)
    return build


def _run(
    store: Store, config: Config, check: Callable[[BuildContents, Info], None], workers: Workers
) -> Build:
    seconds: dict[str, float] = {}

    def record(progress: Progress) -> None:
        if progress.seconds is not None:
            seconds[progress.stage] = round(progress.seconds, 3)

    with store.rebuild_lock(), _then_pruning(store, config):
        with watching(record):
            parts, revision = _build(store, config, workers)
        source = source_for(store, config).ratings_source
        info = checking.describe(parts) | {"stages": seconds, "application_ratings": source}
        check(parts, info)
        with stage("publishing"):
            pieces = archive.pack(parts.sections)
            build = store.publish(pieces, format=archive.FORMAT, revision=revision, info=info)
    log.info("Published build %s. Feedback: %s", build.id, info["feedback_description"])
    return build


@contextmanager
def _then_pruning(store: Store, config: Config) -> Iterator[None]:
    """After a failure too, as old builds hold erased users. It never changes the outcome."""
    try:
        yield
    finally:
        try:
            store.prune_builds(config.job.keep_builds, config.job.keep_days)
        except DatabaseError as error:
            log.warning("Older builds are left for the next run to prune. %s", error)


def _build(store: Store, config: Config, workers: Workers) -> tuple[BuildContents, int]:
    with stage("reading"):
        read = snapshot_for(store, config)
    parts = fit_build(read.ratings, config, read.catalogue, read.searches, read.blocked, workers)
    return parts.with_item_numbers(_by_number(store, parts.items)), read.revision


def _by_number(store: Store, items: Vocabulary) -> np.ndarray:
    keys, numbers = store.item_numbers()
    positions = np.full(numbers.max(initial=0) + 2, UNKNOWN, np.int32)
    positions[numbers] = items.positions(keys)
    return positions
