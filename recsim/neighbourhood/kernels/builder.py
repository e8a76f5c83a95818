"""A graph, put together from the best keys of blocks of rows."""

import numpy as np
import psutil

from recsim.arrays.csr import Csr, indptr_of
from recsim.arrays.top_k import position_of, score_of
from recsim.errors import LimitError
from recsim.runtime.compiled import bare_kernel

_BYTES_A_NEIGHBOUR = 20  # 8 in the graph, and the rest in shortlists while it is built.
_ALWAYS_FITS = 1 << 20  # Asking the system would be a fifth of the work on a tiny matrix.


class GraphBuilder:
    """Fills the graph's own arrays as blocks arrive, so that no second copy is ever held."""

    def __init__(self, room: np.ndarray) -> None:
        """`room` is the most neighbours that each row can get."""
        self._starts = indptr_of(room)
        total = int(self._starts[-1])
        needed = total * _BYTES_A_NEIGHBOUR
        if needed > _ALWAYS_FITS and needed > (memory := psutil.virtual_memory().total):
            raise LimitError(
                f"{len(room):,} rows could get {total:,} neighbours in all. Building them takes "
                f"about {needed / 1e9:,.0f} GB, and this machine has {memory / 1e9:,.0f} GB. "
                f"Use k={max(memory // _BYTES_A_NEIGHBOUR // len(room), 1):,} or less."
            )
        self._sizes = np.zeros(len(room), np.int64)
        self._graph = Csr(self._starts, np.empty(total, np.int32), np.empty(total, np.float32))

    def put(self, rows: np.ndarray, keys: np.ndarray) -> None:
        """Set the neighbours of `rows` (uint32) from a line of ascending keys each, 0 for none."""
        _put(self._graph, self._sizes, rows, keys)

    def finish(self) -> Csr:
        _close_gaps(self._graph, self._sizes)
        indptr, indices, scores = self._graph
        indices.resize(indptr[-1], refcheck=False)
        scores.resize(indptr[-1], refcheck=False)
        return self._graph


@bare_kernel
def _put(graph: Csr, sizes: np.ndarray, rows: np.ndarray, keys: np.ndarray) -> None:
    for line in range(len(rows)):
        start, end = graph.indptr[rows[line]], graph.indptr[rows[line] + 1]
        size = 0
        for at in range(min(end - start, keys.shape[1])):
            key = keys[line, np.uint64(keys.shape[1] - 1 - at)]
            graph.indices[np.uint64(start + at)] = position_of(key)
            graph.values[np.uint64(start + at)] = score_of(key)
            size += key != 0
        sizes[rows[line]] = size


@bare_kernel
def _close_gaps(graph: Csr, sizes: np.ndarray) -> None:
    place = 0
    for row in range(len(sizes)):
        start = graph.indptr[row]
        graph.indptr[row] = place
        if start != place:
            for at in range(sizes[row]):
                graph.indices[np.uint64(place + at)] = graph.indices[np.uint64(start + at)]
            for at in range(sizes[row]):
                graph.values[np.uint64(place + at)] = graph.values[np.uint64(start + at)]
        place += sizes[row]
    graph.indptr[len(sizes)] = place
