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
from recsim.store.tables import builds, exclusions, experiments, keys, state
from recsim.store.tables.builds import Build

if TYPE_CHECKING:
    from distributed import Client


def rebuild(
    store: Store,
    config: ConfigSource = None,
    force: bool = False,
    *,
    dask: "Client | str | None" = None,
    name: str = builds.DEFAULT,
) -> Build:
    """Build from the store's data and publish, in one step that readers never see half of.

    A build that fails the check is refused unless `force` is set. `dask` is a client or the
    address of a scheduler. A build of another `name` is live beside the default one.

    >>> assert recsim.rebuild(store, {"items": {"measure": "jaccard"}}).live
    """
    storage, config = storage_of(store), load_config(config)
    name = builds.checked_name(name)

    def check(parts: BuildContents, info: Info) -> None:
        live = storage.database.read(builds.live, name)
        if problems := " ".join(
            checking.problems(parts, info, live.info if live else None, config)
        ):
            if not force:
                raise BuildRefusedError(
                    f"{problems} Nothing was published. "
                    "If this is intended, use force=True or --force."
                )
            log.warning("Publishing by force. %s", problems)

    return _run(storage, config, check, Workers(config.threads, dask), name)


def purge(store: Store, config: ConfigSource = None) -> Build | None:
    """Take erased users out of the stored builds now: rebuild, and drop every older build.

    Each name is rebuilt with its live build's settings, or the default one with `config`.
    Returns the new default build, or None where there was none to replace.

    >>> assert [recsim.purge(store)] == store.builds()
    """
    storage = storage_of(store)
    database = storage.database
    revision, rebuilt = database.read(state.get, "revision").number, {}
    for live in database.read(builds.all_live):
        is_given = config is not None and live.name == builds.DEFAULT
        settings = load_config(config if is_given else live.info["settings"])
        rebuilt[live.name] = _rebuild_without_erased(storage, live, settings)
    for build in rebuilt.values():
        clear_cache(database, keep=build)
    database.write(
        builds.drop_before, min((b.revision for b in rebuilt.values()), default=revision)
    )
    database.write(export.delete_erased, 0)
    database.scrub()
    return rebuilt.get(builds.DEFAULT)


def _rebuild_without_erased(storage: Storage, live: Build, config: Config) -> Build:
    database = storage.database
    excluded = database.read(exclusions.live_state, None, None, live.name).exclusions
    expected = ExcludedPositions(load_build(database, live)[0], excluded).count_ratings()

    def check(parts: BuildContents, info: Info) -> None:
        """No build will be left to roll back to, so only the erasures may explain a loss."""
        if (found := info["counts"]["ratings"]) < (1 - config.job.max_loss) * expected:
            raise BuildRefusedError(
                f"The build has {found:,} ratings, where {expected:,} should be left. Nothing was "
                "published or purged. If this is intended, rebuild by force and purge again."
            )

    return _run(storage.as_built(live), config, check, Workers(config.threads), live.name)


def _run(
    storage: Storage,
    config: Config,
    check: Callable[[BuildContents, Info], None],
    workers: Workers,
    name: str,
) -> Build:
    database, seconds = storage.database, dict[str, float]()

    def record(progress: Progress) -> None:
        if progress.seconds is not None:
            seconds[progress.stage] = round(progress.seconds, 3)

    with builds.rebuild_lock(database), _then_pruning(database, config, name):
        with watching(record):
            parts, revision, events = _build(storage, config, workers)
        source = storage.as_configured(config.store).described()
        info: Info = checking.describe(parts) | {"stages": seconds} | source
        if events:
            info["counts"]["events"] = events
        check(parts, info)
        with stage("publishing"):
            pieces = archive.pack(parts.sections)
            build = builds.publish(database, pieces, archive.FORMAT, revision, info, name)
    log.info("Published build %s. Feedback: %s", build.id, info["feedback_description"])
    return build


@contextmanager
def _then_pruning(database: Database, config: Config, name: str) -> Iterator[None]:
    """After a failure too, as old builds hold erased users. It never changes the outcome."""
    try:
        yield
    finally:
        try:
            database.write(builds.prune, config.job.keep_builds, config.job.keep_days, name)
            database.write(experiments.prune)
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
