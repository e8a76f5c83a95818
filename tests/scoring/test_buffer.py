import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recsim.arrays.csr import Csr
from recsim.scoring.buffer import ScoreBuffer
from recsim.scoring.terms import Terms


@given(st.integers(0, 999), st.integers(1, 300), st.integers(0, 40), st.sampled_from([0.003, 0.3]))
@pytest.mark.slow
def test_the_sum_of_signed_terms_equals_a_dense_product(seed, size, n, density):
    rng = np.random.default_rng(seed)
    terms, totals = [], np.zeros(size)
    for _ in range(3):
        # Small whole numbers add up exactly, and give many ties.
        dense = rng.integers(-2, 4, (size, size)) * (rng.random((size, size)) < density)
        rows = np.flatnonzero(rng.random(size) < 0.1).astype(np.int32)
        weights = rng.choice(np.array([1, 0.5, 0, -1], np.float32), len(rows))
        terms.append(Terms(Csr.of(sparse.csr_array(dense)), rows, weights))
        totals += weights @ dense[rows]
    eligible, buffer = rng.random(size) < 0.8, ScoreBuffer(size)

    best, scores, _ = buffer.best(terms, eligible, rows, n, True)

    wanted = [y for y in range(size) if totals[y] > 0 and eligible[y] and y not in rows]
    wanted = sorted(wanted, key=lambda y: -totals[y])[:n]
    assert best.tolist() == wanted
    assert scores.tolist() == totals[wanted].tolist()
    assert not buffer.totals.any()
