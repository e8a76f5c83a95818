"""Which rows go into panels, and how the work is divided. Only speed depends on it.

Costs are in nanoseconds of one core.
"""

import numpy as np

from recsim.neighbourhood.kernels.dense_blocks import count_tiles
from recsim.runtime.simd import LINE_BYTES, MASK_BITS

# In a panel.
_LINE = {1: 2.0, 2: 2.8, 6: 6.5}  # By the number of planes.
_ROW_OF_A_TILE = {1: 50.0, 2: 70.0, 6: 150.0}
_CLEARED_LINE = 2.0
_COPIED_ENTRY = 3.0
# In the sparse scan.
_MULTIPLY_ADD = {1: 1.3, 2: 1.8, 6: 6.0}
_TOUCHED_SUM = {1: 2.5, 2: 4.0, 6: 12.0}
_SWEPT_SUM = {1: 0.6, 2: 1.0, 6: 4.0}
_VISITED_COLUMN = 20.0
_NEIGHBOUR = 20.0

# Panels that save less are not worth compiling.
_LEAST_SAVING = 1e8
_LEAST_BLOCK_COST = 2e6
_MOST_BLOCK_COST = 2e8
_MOST_BLOCK_CELLS = 1 << 19
_MOST_TASK_SUMS = 1 << 24
_GOLDEN_RATIO = 1.618034


def count_long_rows(
    lengths: np.ndarray, work: np.ndarray, width: int, planes: int, cell: np.dtype
) -> int:
    """How many of the first ranks are compared faster in panels. The arrays go by rank."""
    later_rows = np.arange(len(lengths), 0, -1)
    later_entries = np.cumsum(lengths[::-1])[::-1]
    later_share = np.cumsum(work[::-1])[::-1] / work.sum()
    # The sparse scan would work out each pair twice.
    saved = 2 * _scan_costs(work * later_share, later_rows, planes) + _VISITED_COLUMN * lengths
    panel = (
        _LINE[planes] * later_entries
        + _ROW_OF_A_TILE[planes] * count_tiles(width) * later_rows
        + _CLEARED_LINE * width
    )
    savings = np.cumsum(saved - panel * cell.itemsize / LINE_BYTES)
    count = int(savings.argmax()) + 1
    if savings[count - 1] < _LEAST_SAVING + _COPIED_ENTRY * later_entries[0]:
        return 0
    return min(count + -count % MASK_BITS, len(lengths))


def plan_panels(n_long: int, n_rows: int, planes: int) -> list[tuple[range, range]]:
    """Runs of long ranks, each with a run of the ranks from there on.

    The order is scattered: if ever better neighbours came later, rows would accept every offer.
    """
    firsts = np.arange(0, n_long, MASK_BITS)
    firsts = firsts[np.argsort(np.arange(len(firsts)) * _GOLDEN_RATIO % 1)]
    span = _MOST_TASK_SUMS // (MASK_BITS * planes)
    return [
        (range(n_long)[first : first + MASK_BITS], range(n_rows)[start : start + span])
        for first in firsts.tolist()
        for start in range(first, n_rows, span)
    ]


def plan_scan(work: np.ndarray, room: np.ndarray, planes: int, pool_size: int) -> list[np.ndarray]:
    """The ranks of each block of the sparse scan.

    A block's rows have room for about as many neighbours, since their shortlists are equally wide.
    """
    bits = np.frexp(room)[1].astype(np.int8)
    ranks = np.argsort(-bits, kind="stable")
    costs = _scan_costs(work, len(work), planes) + _NEIGHBOUR * room
    runs = plan_blocks(
        costs[ranks], np.exp2(bits[ranks], dtype=float), pool_size, planes * len(work)
    )
    return [ranks[run.start : run.stop] for run in runs]


def plan_blocks(costs: np.ndarray, cells: np.ndarray, pool_size: int, setup: float) -> list[range]:
    """Runs of rows that get smaller towards the end, so that all workers finish together.

    `costs` and `cells` (of memory, never rising) are by row; `setup` is any block's own cost.
    """
    cost_before = np.concatenate([[0], np.cumsum(costs)])
    least = _LEAST_BLOCK_COST + 20 * setup
    blocks, first = [], 0
    while first < len(costs):
        share = (cost_before[-1] - cost_before[first]) / (2 * pool_size)
        cost = max(least, min(share, _MOST_BLOCK_COST))
        last = min(
            cost_before.searchsorted(cost_before[first] + cost),
            first + 1 + _MOST_BLOCK_CELLS // max(int(cells[first]), 1),
            len(costs),
        )
        blocks.append(range(first, last))
        first = blocks[-1].stop
    return blocks


def _scan_costs(work: np.ndarray, n_rows: np.ndarray | int, planes: int) -> np.ndarray:
    scoring = np.minimum(_TOUCHED_SUM[planes] * work, _SWEPT_SUM[planes] * n_rows)
    return _MULTIPLY_ADD[planes] * work + scoring
