import numpy as np
import pytest
from scipy.sparse import csr_array

from recsim.config.neighbourhood import NeighbourSettings
from recsim.model.overlap import without_overlap
from recsim.neighbourhood.search import find_neighbours
from recsim.runtime.workers import Workers


@pytest.mark.parametrize(("k", "overlap"), [(3, 0.5), (20, 4), (130, 1.5)])
def test_each_neighbour_discounts_those_after_it(k, overlap):
    random = np.random.default_rng(k)
    values = random.random((150, 40), np.float32) * (random.random((150, 40)) < 0.3)
    values[5] = 0
    graph = find_neighbours(csr_array(values), NeighbourSettings(measure="cosine", k=k), Workers())
    discounted = without_overlap(graph, overlap, Workers(2))

    for x in range(150):
        left, expected = dict(zip(*graph.row(x), strict=True)), {}
        for place, z in enumerate(graph.row(x)[0]):
            expected[z] = max(left[z], 0)
            items, scores = (column[:100] for column in graph.row(z))
            for y, share in zip(items, scores / scores.sum(), strict=True):
                if y in left and place < 50:
                    left[y] -= expected[z] * overlap * share
        items, scores = discounted.row(x)
        assert (scores > 0).all()
        assert (np.diff(scores) <= 0).all()
        found = dict.fromkeys(expected, 0) | dict(zip(items, scores, strict=True))
        assert found == pytest.approx(expected, abs=1e-5)
