"""All that a build needs, as it stood at one moment."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import sqlalchemy as sa

from recsim.data.catalogue import Catalogue
from recsim.data.future import believable
from recsim.data.ratings import Ratings
from recsim.data.searches import SearchLog
from recsim.runtime.workers import Workers
from recsim.store.application import reading as application
from recsim.store.bulk import matrix
from recsim.store.storage import Storage
from recsim.store.tables import exclusions, items, searches, state
from recsim.store.tables.keys import Texts, TextsOf

if TYPE_CHECKING:
    from recsim.config import Config


class Snapshot(NamedTuple):
    ratings: Ratings
    revision: int
    catalogue: Catalogue | None
    searches: SearchLog | None
    blocked: frozenset[str]


def take(storage: Storage, config: "Config", *, with_searches: bool = True) -> Snapshot:
    storage, workers = storage.reading_from(config.store.ratings or None), Workers(config.threads)
    queries = config.queries if with_searches else None

    def read(connections: list[sa.Connection]) -> Callable[[], Snapshot]:
        connection = connections[0]
        texts = cache(partial(Texts, connection))
        rest = (
            state.get(connection, "revision").number,
            items.read(connection),
            searches.read(connections, texts, queries.window_start()) if queries else None,
            exclusions.blocked_queries(connection),
        )
        arrange = _read_ratings(storage, np.float32, connections, texts)
        return lambda: Snapshot(_believable(arrange(workers)), *rest)

    return storage.database.read_in_parallel(read, workers.threads)()


def ratings(storage: Storage, workers: Workers, *, as_written: bool = False) -> Ratings:
    """`as_written` keeps double precision, and times that lie too far ahead to believe."""
    read = partial(_read_ratings, storage, np.float64 if as_written else np.float32)
    found = storage.database.read_in_parallel(read, workers.threads)(workers)
    return found if as_written else _believable(found)


def _believable(found: Ratings) -> Ratings:
    return found if found.times is None else replace(found, times=believable(found.times))


def _read_ratings(
    storage: Storage, precision: type, readers: list[sa.Connection], texts: TextsOf | None = None
) -> Callable[[Workers], Ratings]:
    if storage.application is None:
        return matrix.read(readers, texts or partial(Texts, readers[0]), precision)
    whole = application.ratings(storage.application, readers)
    return lambda _: whole
