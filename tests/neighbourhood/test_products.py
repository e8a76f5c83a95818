import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from recsim.arrays.csr import Csr
from recsim.neighbourhood.moments import NEW_USER, Timelines
from recsim.neighbourhood.products import largest_of_product, two_hops
from recsim.neighbourhood.regression import regression_neighbours
from recsim.runtime.workers import Workers


@given(st.integers(0, 999), st.integers(1, 80), st.integers(1, 90))
def test_the_largest_entries_equal_a_dense_products(seed, size, k):
    random = np.random.default_rng(seed)
    left, right = random.integers(-3, 4, (2, size, size)) * (random.random((2, size, size)) < 0.3)
    factors = random.integers(1, 3, size)
    found = largest_of_product(
        Csr.of(csr_array(left)), Csr.of(csr_array(right)), factors, k, Workers(2)
    )
    for row, exact in enumerate(left @ right * factors):
        wanted = sorted(exact.nonzero()[0], key=lambda column: -abs(exact[column]))[:k]
        assert [own.tolist() for own in found.row(row)] == [wanted, exact[wanted].tolist()]


def test_two_hops_link_the_ends_of_a_chain():
    chain = Csr.of(csr_array([[0, 1, 0], [1, 0, 1], [0, 1, 0]]))
    found = two_hops(chain, 5, 5, Workers(1)).to_scipy().toarray()
    assert (found > 0).tolist() == [[0, 0, 1], [0, 0, 0], [1, 0, 0]]


def test_without_an_order_the_regression_is_a_ridge_of_each_item_on_all():
    random = np.random.default_rng(0)
    baskets = np.array([random.choice(12, 4, replace=False) for _ in range(200)])
    matrix = np.eye(12)[baskets].sum(axis=1)
    distances = np.append(np.tile([NEW_USER, 0, 0, 0], 200), NEW_USER).astype(np.uint8)
    timelines = Timelines(baskets.ravel().astype(np.uint32), distances)
    found = regression_neighbours(timelines, matrix.sum(axis=0), False, 12, Workers(2))
    gram, apart = matrix.T @ matrix, 1 - np.eye(12)
    exact = np.linalg.solve(gram + 10 * gram.diagonal().mean() * np.eye(12), gram * apart / 2)
    assert found.to_scipy().toarray() == pytest.approx(exact * apart, abs=1e-6)
