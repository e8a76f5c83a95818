"""Each row's best k neighbours, exactly."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recsim.config.neighbourhood import NeighbourSettings
from recsim.data.graph import Graph
from recsim.neighbourhood.builder import GraphBuilder
from recsim.neighbourhood.checks import checked_matrix, entries_read, without_empty_columns
from recsim.neighbourhood.columns import Dense, lay_out, plan_dense
from recsim.neighbourhood.formulas import CORRELATION
from recsim.neighbourhood.measures import measure_named
from recsim.neighbourhood.rows import Rows, row_totals
from recsim.neighbourhood.scan import Index, Offers, Scratch, scan_rows
from recsim.neighbourhood.schedule import plan_bands, plan_blocks
from recsim.neighbourhood.sums import SMALL, Groups
from recsim.neighbourhood.weighing import Weighed, weigh
from recsim.runtime.workers import Workers

# Below this many multiply-adds, dense columns save less time than compiling their kernel takes.
_LEAST_DENSE_WORK = 2e8
_COST_OF_A_NEIGHBOUR = 50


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
    settings = NeighbourSettings(measure=measure, k=k, shrinkage=shrinkage, min_support=min_support)
    workers = Workers(threads, dask)
    matrix = entries_read(checked_matrix(matrix), declared)
    weighed = weigh(without_empty_columns(matrix), settings, workers, matrix.shape[1])
    return _search(weighed, settings.k, workers).to_csr()


def find_neighbours(matrix: Any, settings: NeighbourSettings, workers: Workers) -> Graph:
    """The same for a canonical float32 CSR or CSC array, every stored entry of which counts."""
    return _search(weigh(matrix, settings, workers), settings.k, workers)


def index_of(weighed: Weighed, order: np.ndarray, dense: Dense | None, workers: Workers) -> Index:
    columns = lay_out(weighed.rows, order, len(weighed.weights), dense, workers)
    terms = weighed.x_terms[order], weighed.y_terms[order]
    return Index(weighed.formula, columns, weighed.weights, order, *terms)


def longest_first(rows: Rows) -> np.ndarray:
    # Distinct keys need no stable sort, and NumPy sorts plain integers with vector instructions.
    lengths = rows.lengths()
    keys = -lengths << 32 | np.arange(len(lengths))
    return np.sort(keys).astype(np.uint32)


class _Job(NamedTuple):
    index: Index
    dense: Dense | None
    small: bool
    rows: Rows
    work: np.ndarray  # By rank, as is `room`.
    room: np.ndarray


class _Block(NamedTuple):
    ranks: range
    reach: int
    floors: np.ndarray


def _search(weighed: Weighed, k: int, workers: Workers) -> Graph:
    rows = weighed.rows
    others = weighed.column_lengths - 1.0
    work = row_totals(rows, others, workers, squares=False)
    room = np.minimum(work, min(k, max(len(work) - 1, 0))).astype(np.int64)
    builder = GraphBuilder(room)
    if not room.any():
        return builder.finish()

    order = longest_first(rows)
    dense, small = _dense_starts(weighed, order, work.sum())
    index = index_of(weighed, order, dense, workers)
    job = _Job(index, dense, small, rows, work[order], room[order])
    done = np.concatenate([[0], np.cumsum(job.work)]) / work.sum()
    with workers.sharing(job) as crew:
        for band in plan_bands(job.work, k):
            blocks = _blocks_of(job, band, builder.floors(order[: band.start]), crew.size)
            results = crew.map(
                _scan_block, blocks, progress=(done[band.start] ** 2, done[band.stop] ** 2)
            )
            for block, (best, offered_rows, offered_keys) in zip(blocks, results, strict=True):
                builder.put(order[block.ranks.start : block.ranks.stop], best)
                if len(offered_rows):
                    builder.offer(offered_rows, offered_keys)
    return builder.finish()


def _dense_starts(weighed: Weighed, order: np.ndarray, work: float) -> tuple[Dense | None, bool]:
    values, formula = weighed.rows.values, weighed.formula
    if work < _LEAST_DENSE_WORK:
        return None, False
    is_bytes = values.dtype == np.uint8
    small = is_bytes and values.max() <= SMALL and bool((weighed.weights == 1).all())
    if not small and (formula.kind == CORRELATION or (formula.planes > 1 and not is_bytes)):
        return None, False
    dense = plan_dense(weighed.rows.lengths()[order], weighed.column_lengths, values.dtype)
    return (dense, bool(small)) if len(dense.cells) > len(values) / 10 else (None, False)


def _blocks_of(job: _Job, band: range, floors: np.ndarray, crew_size: int) -> list[_Block]:
    work, room = job.work[band.start : band.stop], job.room[band.start : band.stop]
    costs = work + _COST_OF_A_NEIGHBOUR * room + band.start
    cells = room.max() + np.minimum(work, band.start)
    runs = plan_blocks(costs, cells, crew_size, setup=len(job.work))
    return [_Block(band[run.start : run.stop], band.stop, floors) for run in runs]


def _scan_block(job: _Job, block: _Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    ranks = slice(block.ranks.start, block.ranks.stop)
    width = max(int(job.room[ranks].max()), 1)
    best = np.zeros((len(block.ranks), width), np.uint64)
    most = int(np.minimum(job.work[ranks], len(block.floors)).sum()) + 1
    floor_scores = np.maximum((block.floors >> 32).astype(np.uint32), 1).view(np.float32)
    offers = Offers(
        block.floors, floor_scores, np.empty(most, np.uint32), np.empty(most, np.uint64)
    )
    scratch = Scratch.for_index(job.index, width)
    groups = Groups.empty(0 if job.dense is None else len(job.dense.heights))
    offered = scan_rows(
        job.index,
        job.dense,
        job.small,
        job.rows,
        job.work,
        ranks.start,
        block.reach,
        scratch,
        groups,
        best,
        offers,
    )
    best.sort()
    return best, offers.rows[:offered].copy(), offers.keys[:offered].copy()
