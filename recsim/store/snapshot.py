"""All that a build needs, as it stood at one moment."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from recsim.build.coded import CodedTable
from recsim.data.catalogue import Catalogue
from recsim.data.events import EventLog
from recsim.data.future import believable
from recsim.data.ratings import Ratings, ratings_frame
from recsim.data.searches import SearchLog
from recsim.runtime.cluster import Cluster
from recsim.runtime.workers import Workers
from recsim.store import schema
from recsim.store.application import reading as application
from recsim.store.bulk import event_log, matrix, scattering
from recsim.store.connections.remote import RemoteReaders, remote_readers
from recsim.store.storage import Storage
from recsim.store.tables import exclusions, items, searches, state
from recsim.store.tables.keys import Texts

if TYPE_CHECKING:
    import pandas as pd

    from recsim.build.population import Population
    from recsim.config import Config
    from recsim.config.queries import QuerySettings


class Snapshot(NamedTuple):
    ratings: Ratings
    events: EventLog | None
    revision: int
    catalogue: Catalogue | None
    searches: SearchLog | None
    blocked: frozenset[str]


class ScatteredSnapshot(NamedTuple):
    everyone: "Population"
    revision: int
    catalogue: Catalogue | None
    searches: SearchLog | None
    blocked: frozenset[str]


def take(storage: Storage, config: "Config", *, with_searches: bool = True) -> Snapshot:
    storage, workers = storage.as_configured(config.store), Workers(config.threads)

    def read(moment: _Moment) -> Callable[[], Snapshot]:
        rest = moment.rest(config.queries if with_searches else None)
        finish = moment.interactions(config.events.window_start(), workers)
        return lambda: Snapshot._make([*finish(), *rest])

    return _read(storage, workers, read)()


def scatter(storage: Storage, config: "Config", cluster: Cluster) -> ScatteredSnapshot:
    """The ratings and events end up on the cluster. At most, they pass through this process."""
    from recsim.build.population import more_items
    from recsim.build.sharding import sharded

    def read(moment: _Moment) -> tuple[Any, ...]:
        windows = {"ratings": None, "events": config.events.window_start()}
        with remote_readers(storage.database, moment.connections[0], cluster) as readers:
            tables = [moment.scattered(*window, cluster, readers) for window in windows.items()]
        return *tables, moment.has_counts(), moment.rest(config.queries)

    storage = storage.as_configured(config.store)
    ratings, events, has_counts, rest = _read(storage, Workers(1), read)
    everyone = sharded(ratings, events, more_items(*rest[1:3]), config.events.guests(), cluster)
    return ScatteredSnapshot(everyone._replace(has_counts=has_counts), *rest)


def interactions(
    storage: Storage, events_since: int | None, workers: Workers
) -> tuple[Ratings, EventLog | None]:
    return _read(storage, workers, lambda moment: moment.interactions(events_since, workers))()


def all_ratings(storage: Storage) -> "pd.DataFrame":
    """As they were written: in double precision, and with times that lie too far ahead."""
    arrange = _read(storage, Workers(), lambda moment: moment.ratings(np.float64))
    return ratings_frame(arrange(Workers()))


def all_events(storage: Storage, since: int | None = None) -> "pd.DataFrame":
    return event_log.frame(
        _read(storage, Workers(), lambda moment: moment.events(since, whole=True))
    )


class _Moment:
    """Connections that see the same data. What needs no database is left for a later call."""

    def __init__(self, storage: Storage, connections: list[sa.Connection]) -> None:
        self.connections, self._applications = connections, storage.applications()
        self.texts = cache(partial(Texts, connections[0]))

    def ratings(self, precision: type) -> Callable[[Workers], Ratings]:
        if table := self._applications.get("ratings"):
            whole = application.ratings(table, self.connections)
            return lambda _: whole
        return matrix.read(self.connections, self.texts, precision)

    def events(self, since: int | None, *, whole: bool = False) -> event_log.EventColumns | None:
        if table := self._applications.get("events"):
            return application.events(table, self.connections, since, whole=whole)
        return event_log.read(self.connections, self.texts, since, whole=whole)

    def scattered(
        self, name: str, since: int | None, cluster: Cluster, readers: RemoteReaders | None
    ) -> CodedTable | None:
        if table := self._applications.get(name):
            return application.scattered(table, self.connections, since, cluster)
        return scattering.read(
            getattr(schema, name), self.connections, self.texts, since, cluster, readers
        )

    def has_counts(self) -> bool:
        is_own = "ratings" not in self._applications
        return is_own and bool(state.get(self.connections[0], "counts").number)

    def rest(self, queries: "QuerySettings | None") -> tuple[Any, ...]:
        """The last four fields of a snapshot."""
        connections, connection = self.connections, self.connections[0]
        return (
            state.get(connection, "revision").number,
            items.read(connection),
            searches.read(connections, self.texts, queries.window_start()) if queries else None,
            exclusions.blocked_queries(connection),
        )

    def interactions(
        self, since: int | None, workers: Workers
    ) -> Callable[[], tuple[Ratings, EventLog | None]]:
        arrange, events = self.ratings(np.float32), self.events(since)
        counts = self.has_counts()

        def finish() -> tuple[Ratings, EventLog | None]:
            found = arrange(workers)
            times = None if found.times is None else believable(found.times)
            return replace(found, times=times, counts=counts), events.log() if events else None

        return finish


def _read[Result](storage: Storage, workers: Workers, work: Callable[[_Moment], Result]) -> Result:
    return storage.database.read_in_parallel(
        lambda connections: work(_Moment(storage, connections)), workers.threads
    )
