"""Neighbourhoods of the items or the users of a ratings matrix."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from recsim.arrays.csr import Csr
from recsim.config.neighbourhood import NeighbourSettings
from recsim.data.ratings import Ratings
from recsim.neighbourhood.kernels.passes import column_lengths
from recsim.neighbourhood.measures import measure_named
from recsim.neighbourhood.user_index import index_users
from recsim.neighbourhood.weighing import entries_for
from recsim.runtime.progress import log
from recsim.runtime.workers import Workers

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Side = Literal["items", "users"]

_WORK_A_THREAD_SECOND = 1e9  # Rough: dense data runs faster, and very sparse data slower.
_LONG_SECONDS = 20


def neighbours_of(
    side: Side, ratings: Ratings, liked: np.ndarray, settings: NeighbourSettings, workers: Workers
) -> Csr:
    from recsim.neighbourhood.search import find_neighbours  # Serving needs none of its SciPy.

    work = estimated_work(side, ratings)
    if (seconds := work / _WORK_A_THREAD_SECOND / workers.threads) > _LONG_SECONDS:
        log.warning(
            f"The {side[:-1]} neighbours will take a while: up to {work:.1e} multiply-adds, "
            f"or about {seconds:,.0f} s on {workers.threads} threads."
        )
    matrix = _matrix_read(ratings, liked, settings)
    return find_neighbours(matrix.T if side == "items" else matrix, settings, workers)


def user_index(
    ratings: Ratings, liked: np.ndarray, settings: NeighbourSettings, workers: Workers
) -> dict[str, Any]:
    return index_users(_matrix_read(ratings, liked, settings), settings, workers.local)


def estimated_work(side: Side, ratings: Ratings) -> int:
    """The multiply-adds of comparing every pair that shares an entry."""
    lengths = np.diff(ratings.indptr)
    if side == "users":
        rows = Csr(ratings.indptr.view(np.uint64), ratings.indices.view(np.uint32), ratings.values)
        lengths = column_lengths(rows, len(ratings.items), Workers(1))
    return int(np.square(lengths, dtype=np.float64).sum())


def _matrix_read(ratings: Ratings, liked: np.ndarray, settings: NeighbourSettings) -> "csr_array":
    keep, values = entries_for(measure_named(settings.measure), ratings.values, liked)
    return ratings.matrix(values, keep)
