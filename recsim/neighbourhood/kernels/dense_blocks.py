"""Comparing the longest rows with all shorter ones, a dense panel at a time.

A panel holds a few long rows, as one cache line for each column. Another row is compared with all
of them at once, by adding up the lines of its own columns in vector registers. Each pair is worked
out once, and offered to both its rows. Columns come in tiles, so that a panel stays in the cache.
"""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from recsim.arrays.csr import Csr
from recsim.arrays.top_k import key_of, score_of
from recsim.neighbourhood.kernels.formulas import COUNT, XX, XY, YY, Formula, X, Y, score
from recsim.neighbourhood.kernels.passes import copied_runs
from recsim.neighbourhood.kernels.selection import Shortlists, admit
from recsim.neighbourhood.weighing import Weighed
from recsim.runtime.compiled import bare_kernel, inlined, read_only, step
from recsim.runtime.simd import (
    LINE_BYTES,
    MASK_BITS,
    add_lanes,
    lowest_bit,
    plus_line,
    prefetch,
    reaching,
    zero_lanes,
)
from recsim.runtime.workers import Workers

TILE_COLUMNS = 1 << 16
_MOST_BYTE_CELL = 64  # Past this, sums of 16 bits would have to be emptied too often.
_LONGEST_RUN = 256  # Lines that stay in the first cache, for the next planes.
_AHEAD = np.uint64(40)
_ONE = np.uint64(1)


class Tiled(NamedTuple):
    """The rows by rank, cut into tiles of columns."""

    formula: Formula
    rows: Csr  # Row `tile * len(order) + rank`, with 16-bit indices within the tile.
    weights: np.ndarray  # By column.
    run: int  # How many lines may be added up before the lanes are emptied.
    order: np.ndarray
    x_terms: np.ndarray
    y_terms: np.ndarray

    @classmethod
    def of(cls, weighed: Weighed, order: np.ndarray, cell: np.dtype, workers: Workers) -> Tiled:
        rows = weighed.rows
        cuts = np.empty((count_tiles(len(weighed.weights)) + 1, len(order)), np.uint64)
        _find_cuts(rows, order, cuts)
        lengths = np.diff(cuts.view(np.int64), axis=0).ravel()
        tiled = copied_runs(rows, cuts[:-1].ravel(), lengths, np.uint16, workers)
        run = _LONGEST_RUN
        if cell == np.uint8:
            run = min(run, np.iinfo(np.uint16).max // int(tiled.values.max()) ** 2)
        terms = read_only(weighed.x_terms[order]), read_only(weighed.y_terms[order])
        return cls(weighed.formula, tiled, weighed.weights, run, order, *terms)


class Task(NamedTuple):
    """Pairs of a long row and a later one, with the keys that offers to each must beat."""

    long: range
    later: range
    long_floors: np.ndarray
    later_floors: np.ndarray
    k: int
    cell: np.dtype


class _Panel(NamedTuple):
    first: int  # The rank of its first row.
    lines: np.ndarray
    lists: Shortlists  # A line for each of its rows.
    least: np.ndarray  # The scores of their floors.
    sums: np.ndarray  # Of one later row, for the formula.
    scores: np.ndarray


class _Later(NamedTuple):
    first: int
    floors: np.ndarray
    sums: np.ndarray  # By row, plane and lane. With one tile, a single row serves for all.
    offered_ranks: np.ndarray
    offered_keys: np.ndarray


def count_tiles(width: int) -> int:
    return -(-width // TILE_COLUMNS)


def cell_type(weighed: Weighed) -> np.dtype:
    """The narrowest type that holds a value times its column's weight."""
    values = weighed.rows.values
    if values.dtype != np.uint8:
        return values.dtype
    most = int(values.max())
    small = most <= _MOST_BYTE_CELL and most**2 * len(weighed.weights) < 1 << 32
    return np.dtype(np.uint8 if small and (weighed.weights == 1).all() else np.float32)


def compare(job: tuple[Tiled, list[np.ndarray]], task: Task) -> list[tuple[np.ndarray, np.ndarray]]:
    """The pairs that beat their rows' floors, as arrays of ranks and of the keys offered them.

    The job's list holds spare working memory: fresh pages would take a tenth of a task's time.
    """
    tiled, spare = job
    lanes, width = LINE_BYTES // task.cell.itemsize, len(tiled.weights)
    tiles, planes, n_later = count_tiles(width), tiled.formula.planes, len(task.later)
    memory, (lines, sums, ranks, keys) = _carve(
        spare,
        ((min(width, TILE_COLUMNS), lanes), task.cell),
        (
            (n_later if tiles > 1 else 1, planes, lanes),
            np.uint32 if task.cell == np.uint8 else np.float64,
        ),
        ((n_later * lanes,), np.uint32),
        ((n_later * lanes,), np.uint64),
    )
    sums.fill(0)
    later = _Later(task.later.start, task.later_floors, sums, ranks, keys)
    offers = []
    for first in task.long[::lanes]:
        floors = task.long_floors[first - task.long.start :][:lanes]
        lists = Shortlists.empty(len(floors), task.k)
        lists.floors[:] = floors
        least, scores = np.zeros((2, MASK_BITS), np.float32)
        panel = _Panel(first, lines, lists, least, np.empty((planes, lanes)), scores)
        offered = _compare_panel(tiled, tiles, panel, later)
        offers.append((ranks[:offered].copy(), keys[:offered].copy()))
        lanes_of_keys, slots = lists.keys.nonzero()
        offers.append(((first + lanes_of_keys).astype(np.uint32), lists.keys[lanes_of_keys, slots]))
    spare.append(memory)
    return offers


def _carve(spare: list[np.ndarray], *kinds: tuple[Any, Any]) -> tuple[np.ndarray, list[np.ndarray]]:
    """A piece of memory, and arrays of these shapes and types in it, each starting a cache line."""
    sizes = [math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in kinds]
    needed = sum(sizes) + LINE_BYTES * len(sizes)
    memory = np.empty(0, np.uint8)
    with suppress(IndexError):
        memory = spare.pop()
    if len(memory) < needed:
        memory = np.empty(needed, np.uint8)
    arrays, start = [], 0
    for (shape, dtype), size in zip(kinds, sizes, strict=True):
        start += -(memory.ctypes.data + start) % LINE_BYTES
        arrays.append(memory[start : start + size].view(dtype).reshape(shape))
        start += size
    return memory, arrays


@bare_kernel
def _find_cuts(rows: Csr, order: np.ndarray, cuts: np.ndarray) -> None:
    """Where each tile starts in each row, by bisection."""
    for rank in range(len(order)):
        low, end = rows.indptr[order[rank]], rows.indptr[order[rank] + 1]
        cuts[0, rank], cuts[-1, rank] = low, end
        for tile in range(1, len(cuts) - 1):
            high = end
            while low < high:
                middle = (low + high) >> _ONE
                before = rows.indices[middle] < tile * TILE_COLUMNS
                low, high = (middle + _ONE, high) if before else (low, middle)
            cuts[tile, rank] = low


@bare_kernel
def _compare_panel(tiled: Tiled, tiles: int, panel: _Panel, later: _Later) -> int:
    """Returns the number of offers made to the later rows."""
    for lane in range(len(panel.lists.floors)):
        panel.least[lane] = score_of(panel.lists.floors[lane])
    offered = 0
    for tile in range(tiles):
        indptr = tiled.rows.indptr[tile * len(tiled.order) :]
        _fill(tiled, indptr, tiled.weights[tile * TILE_COLUMNS :][:TILE_COLUMNS], panel)
        for rank in range(max(later.first, panel.first + 1), later.first + len(later.floors)):
            sums = later.sums[rank - later.first if tiles > 1 else 0]
            if tiles > 1:
                for at in range(0, sums.size, sums.shape[1] // 4):
                    prefetch(sums, sums.size + at)  # The next row's.
            start, end = indptr[rank], indptr[rank + 1]
            while start < end:
                stop = min(start + np.uint64(tiled.run), end)
                _add_lines(tiled.rows, start, stop, panel.lines, sums)
                start = stop
            if tile == tiles - 1:
                for at in range(sums.size):
                    panel.sums.flat[at], sums.flat[at] = sums.flat[at], 0
                offered = _offer_pairs(tiled, rank, panel, later, offered)
    return offered


@inlined
def _fill(tiled: Tiled, indptr: np.ndarray, weights: np.ndarray, panel: _Panel) -> None:
    lines = panel.lines
    for at in range(len(weights) * lines.shape[1]):
        lines.flat[at] = 0
    for lane in range(len(panel.lists.floors)):
        for at in range(indptr[panel.first + lane], indptr[panel.first + lane + 1]):
            column = tiled.rows.indices[at]
            cell = tiled.rows.values[at] * weights[column]
            # A stored zero has its sign bit set, which tells it from no entry.
            lines[column, lane] = cell if cell != 0 else -0.0


@inlined
def _add_lines(rows: Csr, start: int, stop: int, lines: np.ndarray, sums: np.ndarray) -> None:
    """Three planes a loop at most, since no more fit in the registers."""
    xy = count = x = xx = y = yy = zero_lanes(lines)
    if len(sums) == 1:
        for at in range(start, stop):
            xy = plus_line(xy, rows.values[at], lines, _column_at(rows, at, lines), 1)
    elif len(sums) == 2:
        for at in range(start, stop):
            xy = plus_line(xy, rows.values[at], lines, _column_at(rows, at, lines), 1)
            count = plus_line(count, 1, lines, rows.indices[at], 0)
        add_lanes(sums[COUNT], count)
    else:
        for at in range(start, stop):
            xy = plus_line(xy, rows.values[at], lines, _column_at(rows, at, lines), 1)
            y = plus_line(y, 1, lines, rows.indices[at], 1)
            yy = plus_line(yy, 1, lines, rows.indices[at], 2)
        add_lanes(sums[Y], y)
        add_lanes(sums[YY], yy)
        for at in range(start, stop):
            count = plus_line(count, 1, lines, rows.indices[at], 0)
            x = plus_line(x, rows.values[at], lines, rows.indices[at], 0)
            xx = plus_line(xx, rows.values[at] * rows.values[at], lines, rows.indices[at], 0)
        add_lanes(sums[COUNT], count)
        add_lanes(sums[X], x)
        add_lanes(sums[XX], xx)
    add_lanes(sums[XY], xy)


@step
def _column_at(rows: Csr, at: int, lines: np.ndarray) -> int:
    """Also asks for the line of an entry to come."""
    soon = rows.indices[min(at + _AHEAD, np.uint64(len(rows.indices) - 1))]
    prefetch(lines, soon * np.uint64(lines.shape[1]))
    return rows.indices[at]


@inlined
def _offer_pairs(tiled: Tiled, rank: int, panel: _Panel, later: _Later, offered: int) -> int:
    """Score a row against the panel's earlier rows, and offer each pair both ways."""
    first, sums, scores = panel.first, panel.sums, panel.scores
    last = min(first + len(panel.lists.floors), rank)
    earlier = ~np.uint64(0) >> np.uint64(MASK_BITS - (last - first))
    order = tiled.order[first:last]

    score(tiled.formula, sums, np.int64(0), tiled.x_terms[rank], tiled.y_terms[first:last], scores)
    floor = later.floors[rank - later.first]
    passed = reaching(scores, 0, score_of(floor)) & earlier
    while passed:
        lane = lowest_bit(passed)
        passed &= passed - _ONE
        key = key_of(scores[lane], order[lane])
        later.offered_ranks[offered], later.offered_keys[offered] = rank, key
        offered += key > floor

    if not tiled.formula.symmetric:
        terms = tiled.x_terms[first:last]
        score(tiled.formula, sums, np.int64(0), tiled.y_terms[rank], terms, scores)
    passed = reaching(scores, 0, panel.least) & earlier
    while passed:
        lane = lowest_bit(passed)
        passed &= passed - _ONE
        admit(panel.lists, lane, key_of(scores[lane], tiled.order[rank]))
        panel.least[lane] = score_of(panel.lists.floors[lane])
    return offered
