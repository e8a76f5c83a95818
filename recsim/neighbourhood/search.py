"""Each row's best k neighbours, exactly.

Rows are ranked longest first. Pairs with one of the long rows are worked out in dense blocks, and
pairs of short rows by the sparse scan. Both add up a pair's products in the order of its
columns, so a score is the same to the last bit whichever of them finds it.
"""

from typing import Any, NamedTuple, cast

import numpy as np
from scipy.sparse import csr_array

from recsim.arrays.csr import Csr
from recsim.config.neighbourhood import MeasureName, NeighbourSettings
from recsim.neighbourhood.checks import checked_matrix, entries_read, without_empty_columns
from recsim.neighbourhood.kernels import dense_blocks, schedule
from recsim.neighbourhood.kernels.builder import GraphBuilder
from recsim.neighbourhood.kernels.passes import longest_first, row_totals, taken
from recsim.neighbourhood.kernels.scan import Index, Scratch, scan_rows
from recsim.neighbourhood.kernels.selection import Shortlists, admit_offers
from recsim.neighbourhood.measures import measure_named
from recsim.neighbourhood.weighing import Weighed, weigh
from recsim.runtime.progress import advance
from recsim.runtime.workers import Workers

# Until rows have floors, they are offered every pair: few panels may start before the first ends.
_FIRST_TASKS = 3
# Less is done sooner than it is planned and a thread has started.
_LEAST_PLANNED_WORK, _MOST_UNPLANNED_CELLS = 200_000, 1 << 19
_PANELS_SHARE = 0.8  # Of the time, roughly, where there are any.


def neighbours(
    matrix: Any,
    measure: str = "cosine",
    k: int = 100,
    shrinkage: float | None = None,
    min_support: int = 1,
    threads: int | None = None,
    *,
    dask: Any = None,
) -> csr_array:
    """Compare the rows of a SciPy sparse matrix, and keep each one's best k positive neighbours.

    Row i of the result holds row i's neighbours, best first, ties by position, never i itself.
    `shrinkage=h` multiplies a score by c / (c + h), where c counts the shared columns; a pair
    needs c >= `min_support`. `dask` is a Dask client or a scheduler's address.

    >>> neighbours(csr_array([[1, 1, 0], [0, 1, 1], [0, 0, 0]]), "dice").toarray()[0].tolist()
    [0.0, 0.5, 0.0]
    """
    declared = measure_named(measure)
    name = cast(MeasureName, measure)
    settings = NeighbourSettings(measure=name, k=k, shrinkage=shrinkage, min_support=min_support)
    workers = Workers(threads, dask)
    matrix = entries_read(checked_matrix(matrix), declared)
    weighed = weigh(without_empty_columns(matrix), settings, workers, matrix.shape[1])
    return search_weighed(weighed, settings.k, workers).to_scipy()


def find_neighbours(matrix: Any, settings: NeighbourSettings, workers: Workers) -> Csr:
    """The same for a float32 CSR or CSC array, every stored entry of which counts."""
    if matrix.format == "csr" and not matrix.has_canonical_format:
        matrix = checked_matrix(matrix)
    return search_weighed(weigh(matrix, settings, workers), settings.k, workers)


def search_weighed(weighed: Weighed, k: int, workers: Workers) -> Csr:
    work = row_totals(weighed.rows, weighed.column_lengths - 1.0, workers, squares=False)
    lengths = weighed.rows.lengths()
    order = longest_first(np.flatnonzero(work > 0), lengths)
    room = np.minimum(work, min(k, len(order) - 1)).clip(0).astype(np.int64)
    builder = GraphBuilder(room)
    if not len(order):
        return builder.finish()

    work, room = work[order], room[order]
    is_small = work.sum() < _LEAST_PLANNED_WORK and len(room) * room.max() < _MOST_UNPLANNED_CELLS
    if is_small and workers.dask is None:
        scan = _Scan.of(weighed, order, room, workers)
        builder.put(order, _scan_block(scan, (np.arange(len(order)), None)))
        return builder.finish()

    cell = dense_blocks.cell_type(weighed)
    n_long, lists = 0, None
    # Panels need a shortlist of full width for every row.
    if room.mean() > room.max() / 4:
        width, planes = len(weighed.weights), weighed.formula.planes
        n_long = schedule.count_long_rows(lengths[order], work, width, planes, cell)
    if n_long:
        lists = Shortlists.empty(len(order), int(room.max()))
        _compare_long_rows(
            dense_blocks.Tiled.of(weighed, order, cell, workers), n_long, cell, lists, workers
        )
        builder.put(order[:n_long], lists.take(slice(n_long)).best())
        lists = lists.take(slice(n_long, None))
    if n_long < len(order):
        short = slice(n_long, None)
        work = work[short] * (work[short].sum() / work.sum())
        _compare_short_rows(weighed, order[short], work, room[short], lists, builder, workers)
    return builder.finish()


def _compare_long_rows(
    tiled: dense_blocks.Tiled, n_long: int, cell: np.dtype, lists: Shortlists, workers: Workers
) -> None:
    plan = schedule.plan_panels(n_long, len(tiled.order), tiled.formula.planes)

    def floors(ranks: range) -> np.ndarray:
        return lists.floors[ranks.start : ranks.stop].copy()

    # Lazily, so that each task gets the floors that those before it have raised.
    tasks = (
        dense_blocks.Task(long, later, floors(long), floors(later), lists.k, cell)
        for long, later in plan
    )
    with workers.sharing((tiled, [])) as pool:
        for done, offers in enumerate(
            pool.map(dense_blocks.compare, tasks, at_first=_FIRST_TASKS), 1
        ):
            for ranks, keys in offers:
                admit_offers(lists, ranks, keys)
            advance(_PANELS_SHARE * done / len(plan))


class _Scan(NamedTuple):
    against: Index
    rows: Csr  # By rank, as are the others.
    terms: np.ndarray
    room: np.ndarray

    @classmethod
    def of(cls, weighed: Weighed, order: np.ndarray, room: np.ndarray, workers: Workers) -> _Scan:
        rows = taken(weighed.rows, order, workers)
        return cls(Index.of(weighed, rows, order, workers), rows, weighed.x_terms[order], room)


def _compare_short_rows(
    weighed: Weighed,
    order: np.ndarray,
    work: np.ndarray,
    room: np.ndarray,
    lists: Shortlists | None,
    builder: GraphBuilder,
    workers: Workers,
) -> None:
    """`lists` holds the neighbours that these rows have among the long ones."""
    scan = _Scan.of(weighed, order, room, workers)
    before = 0.0 if lists is None else _PANELS_SHARE
    with workers.sharing(scan) as pool:
        plan = schedule.plan_scan(work, room, weighed.formula.planes, pool.size)
        blocks = ((ranks, None if lists is None else lists.take(ranks)) for ranks in plan)
        for at, best in enumerate(pool.map(_scan_block, blocks)):
            builder.put(order[plan[at]], best)
            advance(before + (1 - before) * (at + 1) / len(plan))


def _scan_block(scan: _Scan, block: tuple[np.ndarray, Shortlists | None]) -> np.ndarray:
    ranks, lists = block
    if lists is None:
        lists = Shortlists.empty(len(ranks), int(scan.room[ranks].max()))
    scratch = Scratch.for_index(scan.against, lists.k)
    scan_rows(scan.against, scan.rows, ranks, ranks, scan.terms[ranks], scratch, lists)
    return lists.best()
