"""The nightly rebuild: read, build, check, publish."""

import mmap
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from recsim.build import archive, checking
from recsim.build.archive import StoredSection
from recsim.build.checking import Info
from recsim.build.contents import BuildContents, item_numbers_section
from recsim.build.fitting import fit_sections, prepare
from recsim.build.preparing import training_of
from recsim.config import Config, ConfigSource, load_config
from recsim.data.histories import Histories
from recsim.errors import BuildRefusedError, DatabaseError
from recsim.ranking.exclusions import ExcludedPositions
from recsim.runtime.cluster import Cluster, despite_deaths
from recsim.runtime.progress import Progress, log, stage, watching
from recsim.runtime.workers import Workers
from recsim.sources.protocol import Training
from recsim.store import export, snapshot
from recsim.store.build_cache import clear_cache, load_build
from recsim.store.connections.database import Database
from recsim.store.storage import Storage
from recsim.store.store import Store, storage_of
from recsim.store.tables import builds, exclusions, experiments, keys, state
from recsim.store.tables.builds import Build

if TYPE_CHECKING:
    from distributed import Client


class _Built(NamedTuple):
    parts: BuildContents
    pieces: Iterable[Any]  # Of its archive.
    revision: int  # The store's, when its data was read.
    events: int
    sample: Histories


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
    _drop_builds_before(database, min((b.revision for b in rebuilt.values()), default=revision))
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


def _drop_builds_before(database: Database, revision: int) -> None:
    database.write(builds.drop_before, revision)
    database.write(export.delete_erased, 0)
    database.scrub()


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

    with builds.rebuild_lock(database), _then_pruning(database, config, name), ExitStack() as stack:
        with watching(record):
            if workers.dask is None:
                parts, pieces, revision, events, sample = _build(storage, config, workers)
            else:
                file = stack.enter_context(TemporaryFile())
                parts, pieces, revision, events, sample = _build_on_dask(
                    storage, config, workers, file
                )
        source = storage.as_configured(config.store).described()
        info: Info = checking.describe(parts, sample) | {"stages": seconds} | source
        if events:
            info["counts"]["events"] = events
        check(parts, info)
        with stage("publishing"):
            build = builds.publish(database, pieces, archive.FORMAT, revision, info, name)
    reading = "" if info["feedback"] == "events" else f" Feedback: {info['feedback_description']}"
    log.info("Published build %s.%s", build.id, reading)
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


def _build(storage: Storage, config: Config, workers: Workers) -> _Built:
    with stage("reading"):
        read = snapshot.take(storage, config)
    logs = read.catalogue, read.searches, read.blocked
    training = prepare(read.ratings, config, *logs, workers, events=read.events)
    revision, events = read.revision, len(read.events or ())
    del read  # The event log is a third of the job's memory, and is needed no more.
    parts = BuildContents(_sections(storage, training))
    return _Built(
        parts, archive.pack(parts.sections), revision, events, checking.sampled_histories(training)
    )


def _build_on_dask(storage: Storage, config: Config, workers: Workers, file: IO[bytes]) -> _Built:
    """The build goes to a file piece by piece, and from there to the store."""

    def attempt(cluster: Cluster) -> tuple[int, int, Histories]:
        with stage("reading"):
            read = snapshot.scatter(storage, config, cluster)
        logs = read.catalogue, read.searches, read.blocked
        with stage("sharding"):
            training = training_of(
                read.everyone, config, *logs, Workers(config.threads, cluster.client)
            )
        revision, events = read.revision, read.everyone.events
        del read  # This frees the workers' copy of the rows as they were read.
        sections, sample = _sections(storage, training), checking.sampled_histories(training)
        del training
        with stage("collecting"):
            file.seek(0)
            file.writelines(archive.pack(sections))
            file.truncate()
        return revision, events, sample

    facts = despite_deaths(workers.dask, attempt)
    mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    file.seek(0)
    pieces = iter(partial(file.read, 1 << 20), b"")  # Through the map, all would end up in memory.
    return _Built(BuildContents(archive.unpack(mapped, "The build", check=False)), pieces, *facts)


def _sections(storage: Storage, training: Training) -> list[StoredSection]:
    sections = fit_sections(training)
    positions = storage.database.read(keys.item_positions, training.core.items)
    return [*sections, item_numbers_section(positions)]
