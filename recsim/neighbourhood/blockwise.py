"""Neighbourhoods of a matrix that no process holds.

The rows are cut into blocks, and each pair of blocks goes through the usual search as a matrix of
its own. A row's best k overall are among its best k in those searches, so the result is exact.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations, pairwise
from typing import Any, Literal

import numpy as np

from recsim.arrays.csr import Csr, indptr_of, row_of_entries
from recsim.arrays.top_k import best_of, packed
from recsim.config.neighbourhood import NeighbourSettings
from recsim.neighbourhood.kernels.passes import copied_runs, transposed
from recsim.neighbourhood.measures import measure_named
from recsim.neighbourhood.weighing import Margins, weigh
from recsim.runtime.shards import Shards, even_bounds, stacked
from recsim.runtime.workers import Workers

_BYTES_AN_ENTRY = 115  # Of a thread's memory, for each entry of one block.
_LEAST_ENTRIES = 1_000_000

Side = Literal["rows", "columns"]
# Of some blocks, and the positions of their rows. It numbers the neighbours by those rows.
Search = Callable[[Sequence[Any], np.ndarray], Csr]


def block_bounds(lengths: np.ndarray, shards: Shards[Any]) -> list[int]:
    """Blocks that fit the workers' memory, with a pair of them for each thread if that pays."""
    if not shards.cluster:
        return [0, len(lengths)]
    busy = max(int(lengths.sum() / (2 * shards.cluster.threads) ** 0.5), _LEAST_ENTRIES)
    return even_bounds(lengths, min(shards.cluster.bytes_a_thread // _BYTES_AN_ENTRY, busy))


def by_column(rows: Shards[Csr], bounds: list[int]) -> Shards[Csr]:
    """The transpose, in blocks."""

    def cut(own: Csr, first_row: int) -> list[Csr]:
        columns = transposed(own.unsigned(), bounds[-1], Workers(1))
        columns.indices[:] += np.uint32(first_row)
        return [columns.between(first, end) for first, end in pairwise(bounds)]

    if not rows.cluster:
        return Shards.whole(_side_by_side(*cut(rows.only(), 0)), bounds[-1])
    return rows.regrouped(cut, _side_by_side, bounds, rows.beside(rows.bounds[:-1]))


def best_in_pairs(blocks: Shards[Any], search: Search, k: int) -> Shards[Csr]:
    """Each block's rows of the graph."""
    if not (cluster := blocks.cluster):
        return blocks.map(lambda whole: search([whole], np.arange(blocks.bounds[-1])))
    spans = [range(*span) for span in pairwise(blocks.bounds)]
    pairs = combinations(range(len(spans)), min(len(spans), 2))
    found: list[list[Any]] = [[] for _ in spans]
    for pair in pairs:
        # The neighbours within a block turn up with every partner, and are taken only once.
        own = [(spans[at], not found[at]) for at in pair]
        call = [blocks.pieces[at] for at in pair]
        sides = cluster.plan_apart(partial(_search, search, own), [call], len(pair))
        for at, side in zip(pair, sides, strict=True):
            found[at] += side
    return Shards(cluster.plan(partial(_best, k), found), blocks.bounds, cluster).kept()


def neighbours_among(
    side: Side, matrix: Shards[Any], settings: NeighbourSettings, workers: Workers
) -> Shards[Csr]:
    """Of the rows or the columns of a SciPy CSR array, every stored entry of which counts."""
    from recsim.neighbourhood.search import find_neighbours  # Serving needs none of its SciPy.

    if not matrix.cluster:
        whole = matrix.only()
        return Shards.whole(
            find_neighbours(whole.T if side == "columns" else whole, settings, workers)
        )
    blocks = matrix.map(_plain)
    if side == "rows":
        margins = margins_of(matrix, settings)
    else:
        counts, lengths, sums = matrix.total(partial(_both_lengths, _is_centred(settings)))
        blocks = by_column(blocks, block_bounds(counts, matrix))
        margins = Margins(len(counts), np.concatenate(lengths), np.concatenate(sums))
    return best_in_pairs(blocks.kept(), partial(_compare, settings, margins), settings.k)


def margins_of(matrix: Shards[Any], settings: NeighbourSettings) -> Margins:
    def of_piece(own: Any) -> tuple[int, np.ndarray, np.ndarray]:
        height, width = own.shape
        sums = np.bincount(own.indices, own.data, width) if _is_centred(settings) else np.empty(0)
        return height, np.bincount(own.indices, None, width), sums

    return Margins(*matrix.total(of_piece))


def _is_centred(settings: NeighbourSettings) -> bool:
    return measure_named(settings.measure).centre == "columns"


def _plain(matrix: Any) -> Csr:
    return Csr(matrix.indptr.astype(np.int64), matrix.indices, matrix.data)


def _both_lengths(with_sums: bool, matrix: Any) -> tuple[Any, ...]:
    """Those of the columns, and in lists those of the rows and their sums."""
    rows, counts = _plain(matrix), np.bincount(matrix.indices, None, matrix.shape[1])
    return counts, [np.diff(matrix.indptr)], [rows.sums() if with_sums else np.empty(0)]


def _compare(settings: NeighbourSettings, whole: Margins, blocks: Sequence[Csr], _: Any) -> Csr:
    from recsim.neighbourhood.search import search_weighed as search

    matrix, workers = stacked(blocks).to_scipy(len(whole.lengths)), Workers(1)
    return search(weigh(matrix, settings, workers, whole=whole), settings.k, workers)


def _side_by_side(*parts: Csr) -> Csr:
    whole, order = stacked(parts), np.arange(len(parts) * (len(parts[0].indptr) - 1))
    order = order.reshape(len(parts), -1).T.ravel()
    runs = copied_runs(whole, whole.indptr[order], whole.lengths()[order], np.uint32, Workers(1))
    indptr = runs.indptr[:: len(parts)].astype(np.int64)
    return Csr(indptr, runs.indices.view(np.int32), runs.values)


def _search(search: Search, spans: list[tuple[range, bool]], *blocks: Any) -> list[Csr]:
    positions = np.concatenate([np.array(span, np.int32) for span, _ in spans])
    graph, first, sides = search(blocks, positions), 0, []
    for span, with_own in spans:
        indptr, places, scores = graph.between(first, first := first + len(span))
        others = positions[places]
        keep = with_own | (others < span.start) | (others >= span.stop)
        lengths = np.bincount(row_of_entries(indptr)[keep], minlength=len(span))
        sides.append(Csr(indptr_of(lengths), others[keep], scores[keep]))
    return sides


def _best(k: int, *graphs: Csr) -> Csr:
    best = graphs[0]
    for graph in graphs[1:]:
        size = len(graph.indptr) - 1
        lines = np.zeros((size, int((best.lengths() + graph.lengths()).max(initial=0))), np.uint64)
        for side, before in (best, np.zeros(size, int)), (graph, best.lengths()):
            rows = row_of_entries(side.indptr)
            places = np.arange(len(rows)) + (before - side.indptr[:-1])[rows]
            lines[rows, places] = packed(side.values, side.indices)
        counts, positions, scores = best_of(lines, k)
        best = Csr(indptr_of(counts), positions, scores)
    return best
