"""The nightly rebuild: read, build, check, publish."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from recsim.build import archive, checking
from recsim.build.checking import Info
from recsim.build.contents import BuildContents
from recsim.build.fitting import fit_parts, prepare
from recsim.config import Config, ConfigSource, load_config
from recsim.errors import BuildRefusedError, DatabaseError
from recsim.ranking.exclusions import ExcludedPositions
from recsim.runtime.progress import Progress, log, stage, watching
from recsim.runtime.workers import Workers
from recsim.store import export, snapshot
from recsim.store.build_cache import clear_cache, load_build
from recsim.store.connections.database import Database
from recsim.store.storage import Storage
from recsim.store.store import Store, storage_of
from recsim.store.tables import builds, exclusions, keys
from recsim.store.tables.builds import Build

if TYPE_CHECKING:
    from distributed import Client


def rebuild(
    store: Store,
    config: ConfigSource = None,
    force: bool = False,
    *,
    dask: "Client | str | None" = None,
) -> Build:
    """Build from the store's data and publish, in one step that readers never see half of.

    A build that fails the check is refused unless `force` is set. `dask` is a client or the
    address of a scheduler.

    >>> assert recsim.rebuild(store, {"items": {"measure": "jaccard"}}).live
    """
    storage, config = storage_of(store), load_config(config)

    def check(parts: BuildContents, info: Info) -> None:
        live = storage.database.read(builds.live)
        if problems := " ".join(
            checking.problems(parts, info, live.info if live else None, config)
        ):
            if not force:
                raise BuildRefusedError(
                    f"{problems} Nothing was published. "
                    "If this is intended, use force=True or --force."
                )
            log.warning("Publishing by force. %s", problems)

    return _run(storage, config, check, Workers(config.threads, dask))


def purge(store: Store, config: ConfigSource = None) -> Build | None:
    """Take erased users out of the stored builds now: rebuild, and drop every older build.

    The settings default to the live build's. Returns None where there is no build to replace.

    >>> assert [recsim.purge(store)] == store.builds()
    """
    storage = storage_of(store)
    database = storage.database
    revision, live, excluded, *_ = database.read(exclusions.live_state)
    if live is None:
        _drop_builds_before(database, revision)
        return None
    config = load_config(live.info["settings"] if config is None else config)
    expected = ExcludedPositions(load_build(database, live)[0], excluded).count_ratings()

    def check(parts: BuildContents, info: Info) -> None:
        """No build will be left to roll back to, so only the erasures may explain a loss."""
        if (found := info["counts"]["ratings"]) < (1 - config.job.max_loss) * expected:
            raise BuildRefusedError(
                f"The build has {found:,} ratings, where {expected:,} should be left. Nothing was "
                "published or purged. If this is intended, rebuild by force and purge again."
            )

    build = _run(storage.as_built(live), config, check, Workers(config.threads))
    clear_cache(database, keep=build)
    _drop_builds_before(database, build.revision)
    return build


def _drop_builds_before(database: Database, revision: int) -> None:
    database.write(builds.drop_before, revision)
    database.write(export.delete_erased, 0)
    database.scrub()


def _run(
    storage: Storage, config: Config, check: Callable[[BuildContents, Info], None], workers: Workers
) -> Build:
    database, seconds = storage.database, dict[str, float]()

    def record(progress: Progress) -> None:
        if progress.seconds is not None:
            seconds[progress.stage] = round(progress.seconds, 3)

    with builds.rebuild_lock(database), _then_pruning(database, config):
        with watching(record):
            parts, revision, events = _build(storage, config, workers)
        source = storage.as_configured(config.store).described()
        info: Info = checking.describe(parts) | {"stages": seconds} | source
        if events:
            info["counts"]["events"] = events
        check(parts, info)
        with stage("publishing"):
            pieces = archive.pack(parts.sections)
            build = builds.publish(database, pieces, archive.FORMAT, revision, info)
    log.info("Published build %s. Feedback: %s", build.id, info["feedback_description"])
    return build


@contextmanager
def _then_pruning(database: Database, config: Config) -> Iterator[None]:
    """After a failure too, as old builds hold erased users. It never changes the outcome."""
    try:
        yield
    finally:
        try:
            database.write(builds.prune, config.job.keep_builds, config.job.keep_days)
        except DatabaseError as error:
            log.warning("Older builds are left for the next run to prune. %s", error)


def _build(storage: Storage, config: Config, workers: Workers) -> tuple[BuildContents, int, int]:
    """Also the store's revision, and the number of events."""
    with stage("reading"):
        read = snapshot.take(storage, config)
    logs = read.catalogue, read.searches, read.blocked
    training = prepare(read.ratings, config, *logs, workers, events=read.events)
    revision, events = read.revision, len(read.events or ())
    del read  # The event log is a third of the job's memory, and is needed no more.
    parts = fit_parts(training)
    positions = storage.database.read(keys.item_positions, parts.items)
    return parts.with_item_numbers(positions), revision, events
