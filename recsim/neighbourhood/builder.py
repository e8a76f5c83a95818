"""A graph, put together from the best keys of blocks of rows."""

import numpy as np

from recsim.data.graph import Graph
from recsim.errors import LimitError
from recsim.neighbourhood.selection import key_of, position_of, score_of
from recsim.runtime.compiled import kernel

MAX_NEIGHBOURS = 2_000_000_000
_BYTES_A_NEIGHBOUR = 8


class GraphBuilder:
    """Fills the graph's own arrays as blocks arrive, so that no second copy is ever held."""

    def __init__(self, room: np.ndarray) -> None:
        """`room` is the most neighbours that each row can get."""
        self._starts = np.concatenate([[0], np.cumsum(room, dtype=np.int64)])
        total = int(self._starts[-1])
        if total > MAX_NEIGHBOURS:
            raise LimitError(
                f"{len(room):,} rows could get {total:,} neighbours in all, which take "
                f"{total * _BYTES_A_NEIGHBOUR / 1e9:,.0f} GB. The limit is {MAX_NEIGHBOURS:,}. "
                f"Use k={max(MAX_NEIGHBOURS // len(room), 1):,} or less."
            )
        self._sizes = np.zeros(len(room), np.int64)
        self._graph = Graph(self._starts, np.empty(total, np.int32), np.empty(total, np.float32))

    def put(self, rows: np.ndarray, keys: np.ndarray) -> None:
        """Set the neighbours of `rows` (uint32) from a line of ascending keys each, 0 for none."""
        _put(self._graph, self._sizes, rows, keys)

    def offer(self, rows: np.ndarray, keys: np.ndarray) -> None:
        """Give each key to its row, which has been put, if it is among that row's best."""
        _offer(self._graph, self._sizes, rows, keys)

    def floors(self, rows: np.ndarray) -> np.ndarray:
        """For each row, the key that an offer must beat."""
        floors = np.zeros(len(rows), np.uint64)
        _find_floors(self._graph, self._sizes, rows, floors)
        return floors

    def finish(self) -> Graph:
        _close_gaps(self._graph, self._sizes)
        indptr, indices, scores = self._graph
        indices.resize(indptr[-1], refcheck=False)
        scores.resize(indptr[-1], refcheck=False)
        return self._graph


@kernel
def _put(graph: Graph, sizes: np.ndarray, rows: np.ndarray, keys: np.ndarray) -> None:
    for line in range(len(rows)):
        place = start = np.uint64(graph.indptr[rows[line]])
        for at in range(keys.shape[1] - 1, -1, -1):
            key = keys[line, at]
            if key == 0:
                break
            graph.indices[place] = position_of(key)
            graph.scores[place] = score_of(key)
            place += np.uint64(1)
        sizes[rows[line]] = place - start


@kernel
def _offer(graph: Graph, sizes: np.ndarray, rows: np.ndarray, keys: np.ndarray) -> None:
    for at in range(len(rows)):
        row, key = rows[at], keys[at]
        start, end = graph.indptr[row], graph.indptr[row + 1]
        place = start + sizes[row]
        if place < end:
            sizes[row] += 1
        elif key > key_of(graph.scores[end - 1], graph.indices[end - 1]):
            place -= 1
        else:
            continue
        while place > start and key > key_of(graph.scores[place - 1], graph.indices[place - 1]):
            graph.indices[place] = graph.indices[place - 1]
            graph.scores[place] = graph.scores[place - 1]
            place -= 1
        graph.indices[place] = position_of(key)
        graph.scores[place] = score_of(key)


@kernel
def _find_floors(graph: Graph, sizes: np.ndarray, rows: np.ndarray, floors: np.ndarray) -> None:
    for at in range(len(rows)):
        start, end = graph.indptr[rows[at]], graph.indptr[rows[at] + 1]
        if 0 < sizes[rows[at]] == end - start:
            floors[at] = key_of(graph.scores[end - 1], graph.indices[end - 1])


@kernel
def _close_gaps(graph: Graph, sizes: np.ndarray) -> None:
    place = 0
    for row in range(len(sizes)):
        start = graph.indptr[row]
        graph.indptr[row] = place
        if start != place:
            for at in range(sizes[row]):
                graph.indices[np.uint64(place + at)] = graph.indices[np.uint64(start + at)]
            for at in range(sizes[row]):
                graph.scores[np.uint64(place + at)] = graph.scores[np.uint64(start + at)]
        place += sizes[row]
    graph.indptr[len(sizes)] = place
