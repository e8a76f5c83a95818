"""How ranked rows are divided: into bands, which run in turn, and blocks, which run together.

A band's rows are compared only with their own band and the earlier ones, and offer each pair to
the earlier row as well. With many bands, most pairs are worked out once instead of twice.
"""

from itertools import pairwise

import numpy as np

_BANDS = 10
_LEAST_BANDED_WORK = 2e8
_MOST_BANDED_K = 1_000  # An accepted offer costs up to k steps.
# A later row looks at every earlier band's row, so those must have this much work for each row.
_BANDED_FROM = 4.0

_LEAST_BLOCK_COST = 5e6
_MOST_BLOCK_COST = 1e8
# A block's keys and its offers, at most.
_MOST_BLOCK_CELLS = 1 << 22


def plan_bands(work: np.ndarray, k: int) -> list[range]:
    """Runs of ranks with about equal work; a single one where offers would not pay."""
    n_rows = len(work)
    done = np.cumsum(work)
    heavy = int(np.count_nonzero(work >= _BANDED_FROM * n_rows))
    if (
        k > _MOST_BANDED_K
        or heavy < 2 * k
        or done[heavy - 1] < max(_LEAST_BANDED_WORK, done[-1] / 3)
    ):
        return [range(n_rows)]
    # The first band must give its rows k neighbours, or they would accept every offer.
    edges = done.searchsorted(np.arange(1, _BANDS) * done[-1] / _BANDS).clip(2 * k, heavy)
    return [range(*run) for run in pairwise(sorted({0, *edges.tolist(), n_rows}))]


def plan_blocks(costs: np.ndarray, cells: np.ndarray, crew_size: int, setup: float) -> list[range]:
    """Runs of rows that get smaller towards the end, so that all workers finish together.

    `costs` (in multiply-adds) and `cells` (of memory) are by row; `setup` is any block's cost.
    """
    cost_before = np.concatenate([[0], np.cumsum(costs)])
    cells_before = np.concatenate([[0], np.cumsum(cells)])
    least = _LEAST_BLOCK_COST + 10 * setup
    blocks, first = [], 0
    while first < len(costs):
        share = (cost_before[-1] - cost_before[first]) / (2 * crew_size)
        cost = max(least, min(share, _MOST_BLOCK_COST))
        last = min(
            cost_before.searchsorted(cost_before[first] + cost),
            cells_before.searchsorted(cells_before[first] + _MOST_BLOCK_CELLS),
            len(costs),
        )
        blocks.append(range(first, last))
        first = blocks[-1].stop
    return blocks
