import numpy as np
import pytest

from recsim.data.times import NO_TIME
from recsim.metrics.splits import HeldOut, after_cut


@pytest.mark.parametrize(
    ("times", "held"),
    [
        ([1, 2, 3, 4, 5, NO_TIME], [4]),
        ([1, 1, 2, 2, 2], [2, 3, 4]),
        ([7, 7, 7], []),
        ([NO_TIME], []),
    ],
)
def test_time_cut_keeps_equal_times_together(times, held):
    assert np.flatnonzero(after_cut(np.array(times))).tolist() == held


def test_blocks_hold_whole_cases():
    held = HeldOut.of(np.array([4, 4, 7, 9, 9]), np.arange(5), np.ones(5))
    blocks = [(b.users.tolist(), b.indptr.tolist(), b.items.tolist()) for b in held.blocks(2)]
    assert blocks == [([4, 7], [0, 2, 3], [0, 1, 2]), ([9], [0, 2], [3, 4])]
