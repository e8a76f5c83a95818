"""Neighbourhoods of the items or the users of a ratings matrix."""

from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from recsim.arrays.csr import Csr
from recsim.config.neighbourhood import NeighbourSettings
from recsim.data.ratings import LikedRatings, Ratings
from recsim.neighbourhood.blockwise import neighbours_among
from recsim.neighbourhood.kernels.passes import column_lengths
from recsim.neighbourhood.measures import measure_named
from recsim.neighbourhood.user_index import index_users
from recsim.neighbourhood.weighing import entries_for
from recsim.runtime.progress import log
from recsim.runtime.shards import Shards
from recsim.runtime.workers import Workers

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Side = Literal["items", "users"]

_WORK_A_THREAD_SECOND = 1e9  # Rough: dense data runs faster, and very sparse data slower.
_LONG_SECONDS = 20


def neighbours_of(
    side: Side, rows: Shards[LikedRatings], settings: NeighbourSettings, workers: Workers
) -> Shards[Csr]:
    work = estimated_work(rows.map(itemgetter(0)))[side]
    threads = rows.cluster.threads if rows.cluster else workers.threads
    if (seconds := work / _WORK_A_THREAD_SECOND / threads) > _LONG_SECONDS:
        log.warning(
            f"The {side[:-1]} neighbours will take a while: up to {work:.1e} multiply-adds, "
            f"or about {seconds:,.0f} s on {threads} threads."
        )
    matrix = rows.map(partial(_matrix_read, settings))
    return neighbours_among("columns" if side == "items" else "rows", matrix, settings, workers)


def user_index(
    rows: Shards[LikedRatings], settings: NeighbourSettings, workers: Workers
) -> dict[str, Any]:
    return index_users(rows.map(partial(_matrix_read, settings)), settings, workers.local)


def estimated_work(ratings: Shards[Ratings]) -> dict[Side, float]:
    """The multiply-adds of comparing every pair that shares an entry."""
    among_items, by_item = ratings.total(_lengths)
    return {"items": among_items, "users": np.square(by_item, dtype=np.float64).sum()}


def _lengths(ratings: Ratings) -> tuple[float, np.ndarray]:
    rows = Csr(ratings.indptr, ratings.indices, ratings.values).unsigned()
    by_item = column_lengths(rows, len(ratings.items), Workers(1))
    return np.square(rows.lengths(), dtype=np.float64).sum(), by_item


def _matrix_read(settings: NeighbourSettings, rows: LikedRatings) -> "csr_array":
    keep, values = entries_for(measure_named(settings.measure), rows.ratings.values, rows.liked)
    return rows.ratings.matrix(values, keep)
