import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recsim.model import ranking
from recsim.model.recency import DISLIKE


@given(st.integers(0, 999), st.integers(1, 300), st.integers(0, 40), st.sampled_from([0.003, 0.3]))
def test_neighbour_sums_equal_a_dense_product(seed, size, n, density):
    rng = np.random.default_rng(seed)
    # Small whole numbers add up exactly, and give many ties.
    dense = (rng.integers(1, 4, (size, size)) * (rng.random((size, size)) < density)).astype("f4")
    graph = sparse.csr_array(dense)
    items = np.flatnonzero(rng.random(size) < 0.1).astype(np.int32)
    levels = rng.choice(np.array([0, 1, DISLIKE], np.uint8), len(items))
    weights = np.array([1, 0.5], np.float32)
    eligible = rng.random(size) < 0.8
    board = ranking.Board.for_items(size)

    best, scores = ranking.rank_neighbours(
        graph.indptr, graph.indices, graph.data, weights, items, levels, eligible, items, n, *board
    )

    liked = levels != DISLIKE
    totals = weights[levels[liked]] @ dense[items[liked]]
    wanted = [y for y in range(size) if totals[y] > 0 and eligible[y] and y not in items]
    wanted = sorted(wanted, key=lambda y: -totals[y])[:n]
    assert best.tolist() == wanted
    assert scores.tolist() == totals[wanted].tolist()
    assert not board.totals.any()
