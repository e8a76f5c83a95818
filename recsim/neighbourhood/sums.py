"""One row against all others: its columns, each times the row's value, added up."""

from typing import Any, NamedTuple

import numpy as np

from recsim.neighbourhood.columns import Dense
from recsim.neighbourhood.formulas import COUNT, POWERS, XX, XY, YY, X, Y
from recsim.neighbourhood.prefetch import prefetch
from recsim.neighbourhood.rows import Rows
from recsim.runtime.compiled import kernel, step

# Dense columns are added this many at a time, so that the sums are read and written less often.
GROUP = 8
# Up to this byte value, a group's products add up within 16 bits.
SMALL = 90
_AHEAD = 8


class Groups(NamedTuple):
    """For each level, the dense columns that wait for their group to fill."""

    sizes: np.ndarray
    starts: np.ndarray
    values: np.ndarray
    weights: np.ndarray

    @classmethod
    def empty(cls, levels: int) -> "Groups":
        shape = (levels, GROUP)
        return cls(
            np.zeros(levels, np.int64), np.zeros(shape, np.uint64), np.zeros(shape), np.zeros(shape)
        )


@kernel
def add_sparse(
    indices: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    columns: Rows,
    reach: int,
    sums: np.ndarray,
) -> None:
    """Add the sparse part of a row's columns, for the ranks below `reach`."""
    planes = len(sums)
    for entry in range(-2 * _AHEAD, len(indices)):
        # Columns lie all over memory: ask early for where one starts, then for its entries.
        if entry + 2 * _AHEAD < len(indices):
            prefetch(columns.indptr, indices[entry + 2 * _AHEAD])
            prefetch(weights, indices[entry + 2 * _AHEAD])
        if 0 <= entry + _AHEAD < len(indices):
            soon = columns.indptr[indices[entry + _AHEAD]]
            prefetch(columns.indices, soon)
            prefetch(columns.indices, soon + np.uint64(16))
            prefetch(columns.values, soon)
        if entry < 0:
            continue
        column = indices[entry]
        x = np.float64(values[entry])
        weighted = x * weights[column]
        for at in range(columns.indptr[column], columns.indptr[column + 1]):
            rank = columns.indices[at]
            if rank >= reach:
                break
            y = np.float64(columns.values[at])
            sums[XY, rank] += weighted * y
            if planes > COUNT:
                sums[COUNT, rank] += 1.0
                if planes > X:
                    sums[X, rank] += x
                    sums[XX, rank] += x * x
                    sums[Y, rank] += y
                    sums[YY, rank] += y * y


@kernel
def add_dense(
    indices: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    dense: Dense,
    small: bool,
    reach: int,
    groups: Groups,
    sums: np.ndarray,
) -> int:
    """Add the dense part of a row's columns, for the ranks below `reach`. Returns its height."""
    top = 0
    for entry in range(len(indices)):
        column = indices[entry]
        level = dense.levels[column]
        if level == 0:
            continue
        top = max(top, level)
        slot = groups.sizes[level]
        start = dense.starts[column]
        prefetch(dense.cells, start)
        prefetch(dense.cells, start + np.uint64(64))
        groups.starts[level, slot] = start
        groups.values[level, slot] = values[entry]
        groups.weights[level, slot] = weights[column]
        groups.sizes[level] += 1
        if slot + 1 == GROUP:
            _add_group(dense, small, groups, level, reach, sums)
    for level in range(1, top + 1):
        if groups.sizes[level]:
            _add_group(dense, small, groups, level, reach, sums)
    return min(dense.heights[top], reach)


@kernel
def _add_group(
    dense: Dense, small: bool, groups: Groups, level: int, reach: int, sums: np.ndarray
) -> None:
    height = np.uint64(min(dense.heights[level], reach))
    size = groups.sizes[level]
    groups.sizes[level] = 0
    s = groups.starts[level]
    for slot in range(size, GROUP):
        s[slot] = s[0]
    starts = (s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7])
    for plane in range(len(sums)):
        x_power, y_power = POWERS[plane]
        f = (
            _factor(groups, level, 0, size, x_power, plane),
            _factor(groups, level, 1, size, x_power, plane),
            _factor(groups, level, 2, size, x_power, plane),
            _factor(groups, level, 3, size, x_power, plane),
            _factor(groups, level, 4, size, x_power, plane),
            _factor(groups, level, 5, size, x_power, plane),
            _factor(groups, level, 6, size, x_power, plane),
            _factor(groups, level, 7, size, x_power, plane),
        )
        if not small and plane == XY:
            _add_floats(dense.cells, starts, f, height, sums[plane])
        elif y_power == 0:
            _add_small(dense.cells, starts, f, 0, height, sums[plane])
        elif y_power == 1:
            _add_small(dense.cells, starts, f, 1, height, sums[plane])
        else:
            _add_small(dense.cells, starts, f, 2, height, sums[plane])


@step
def _factor(groups, level, slot, size, power, plane):
    if slot >= size:
        return 0.0
    x = groups.values[level, slot]
    if plane == XY:
        return x * groups.weights[level, slot]
    return 1.0 if power == 0 else x if power == 1 else x * x


@step
def _add_floats(
    cells: np.ndarray, starts: Any, factors: Any, height: Any, sums: np.ndarray
) -> None:
    for rank in range(height):
        total = sums[rank]
        for slot in range(GROUP):
            total += factors[slot] * cells[starts[slot] + rank]
        sums[rank] = total


@step
def _add_small(
    cells: np.ndarray, starts: Any, factors: Any, power: int, height: Any, sums: np.ndarray
) -> None:
    for rank in range(height):
        total = np.uint16(0)
        for slot in range(GROUP):
            cell = cells[starts[slot] + rank]
            y = np.uint16(cell)
            raised = np.uint16(cell != 0) if power == 0 else y if power == 1 else np.uint16(y * y)
            total = np.uint16(total + np.uint16(factors[slot]) * raised)
        sums[rank] += total
