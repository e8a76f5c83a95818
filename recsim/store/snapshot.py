"""All that a build needs, as it stood at one moment."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from recsim.data.catalogue import Catalogue
from recsim.data.ratings import Ratings
from recsim.data.searches import SearchLog
from recsim.runtime.workers import Workers
from recsim.store import exclusions, items, matrix, searches, state
from recsim.store.application import ApplicationRatings
from recsim.store.database import Database
from recsim.store.keys import AllKeys

_MOST_CONNECTIONS = 4  # The database has other work too.


class Snapshot(NamedTuple):
    ratings: Ratings
    catalogue: Catalogue | None
    searches: SearchLog | None
    blocked: frozenset[str]
    revision: int


def exact_ratings(database: Database, application: ApplicationRatings | None) -> Ratings:
    """Own ratings in double precision, as they were written."""
    workers = Workers()
    if application is not None:
        return database.read_in_parallel(application.read, _connections(workers))

    def read(connections: list[sa.Connection]) -> matrix.Unsorted:
        return matrix.read(connections, AllKeys(connections[0]), precision=float)

    return matrix.arrange(database.read_in_parallel(read, _connections(workers)), workers)


def _connections(workers: Workers) -> int:
    return min(workers.threads, _MOST_CONNECTIONS)


def take(
    database: Database,
    application: ApplicationRatings | None,
    searches_since: int | None,
    with_searches: bool,
    workers: Workers,
) -> Snapshot:
    def read(connections: list[sa.Connection]) -> Callable[[], Snapshot]:
        connection = connections[0]
        ids = AllKeys(connection)
        rest = partial(
            Snapshot,
            revision=state.get(connection, "revision").number,
            blocked=exclusions.blocked_queries(connection),
            catalogue=items.read(connection),
            searches=searches.read(connections, ids, searches_since) if with_searches else None,
        )
        if application is not None:
            return partial(rest, application.read(connections))
        unsorted = matrix.read(connections, ids)
        # Sorting needs no database, so it waits until the transaction has ended.
        return lambda: rest(matrix.arrange(unsorted, workers))

    return database.read_in_parallel(read, _connections(workers))()
