import numpy as np
import pytest

from recsim.arrays.csr import Csr
from recsim.neighbourhood.overlap import without_overlap
from recsim.runtime.workers import Workers


def discounted(rows, overlap):
    indptr = np.cumsum([0, *map(len, rows)])
    indices = np.array([item for row in rows for item in row], np.int32)
    scores = np.array([score for row in rows for score in row.values()], np.float32)
    graph = without_overlap(Csr(indptr, indices, scores), overlap, Workers(2))
    return [list(zip(*graph.row(x), strict=True)) for x in range(len(rows))]


def test_a_neighbour_that_repeats_a_better_one_falls_behind():
    # Item 2 has three quarters of item 1's scores, so it loses 0.5 * 8 * 0.75 = 3 in row 0.
    rows = [{1: 8, 2: 6, 3: 4}, {2: 3, 4: 1}, {}, {}, {}]
    assert discounted(rows, 0.5)[0] == [(1, 8), (3, 4), (2, 3)]


def test_a_neighbour_that_is_wholly_explained_goes_and_explains_nothing():
    rows = [{1: 8, 2: 6, 3: 4}, {2: 1}, {3: 1}, {}]
    assert discounted(rows, 1)[0] == [(1, 8), (3, 4)]


def test_a_discounted_neighbour_discounts_by_what_is_left_of_it():
    # Item 2 keeps 6 - 0.25 * 8 = 4, and so takes 0.25 * 4 off item 3.
    rows = [{1: 8, 2: 6, 3: 3}, {2: 1}, {3: 1}, {}]
    assert discounted(rows, 0.25)[0] == [(1, 8), (2, 4), (3, 2)]


def test_only_the_best_fifty_neighbours_discount():
    rows = [{y: 100 - y for y in range(1, 61)}, *[{}] * 60]
    rows[50], rows[51] = {59: 1}, {60: 1}
    found = dict(discounted(rows, 0.1)[0])
    assert (found[59], found[60]) == (pytest.approx(41 - 5), 40)
