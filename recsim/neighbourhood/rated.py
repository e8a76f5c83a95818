"""Neighbourhoods of the items or the users of a ratings matrix."""

from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from recsim.config.neighbourhood import NeighbourSettings
from recsim.data.graph import Graph
from recsim.data.ratings import Ratings
from recsim.neighbourhood.live import UserIndex
from recsim.neighbourhood.measures import measure_named
from recsim.neighbourhood.rows import Rows, column_lengths
from recsim.neighbourhood.search import find_neighbours
from recsim.neighbourhood.weighing import entries_for
from recsim.runtime.workers import Workers

Side = Literal["items", "users"]


def neighbours_of(
    side: Side, ratings: Ratings, liked: np.ndarray, settings: NeighbourSettings, workers: Workers
) -> Graph:
    matrix = _matrix_read(ratings, liked, settings)
    return find_neighbours(matrix.T if side == "items" else matrix, settings, workers)


def user_index(ratings: Ratings, liked: np.ndarray, settings: NeighbourSettings) -> UserIndex:
    return UserIndex.of(_matrix_read(ratings, liked, settings), settings)


def estimated_work(side: Side, ratings: Ratings) -> int:
    """The multiply-adds of comparing every pair that shares an entry."""
    lengths = np.diff(ratings.indptr)
    if side == "users":
        rows = Rows(ratings.indptr.view(np.uint64), ratings.indices.view(np.uint32), ratings.values)
        lengths = column_lengths(rows, len(ratings.items), Workers(1))
    return int(np.square(lengths, dtype=np.float64).sum())


def _matrix_read(ratings: Ratings, liked: np.ndarray, settings: NeighbourSettings) -> csr_array:
    keep, values = entries_for(measure_named(settings.measure), ratings.values, liked)
    return ratings.matrix(values, keep)
