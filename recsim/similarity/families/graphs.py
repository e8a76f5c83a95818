"""Similarity from links: two things are alike when they link to things that are alike."""

from typing import Any

import numpy as np
from scipy import sparse

from recsim.arrays.csr import Csr, row_of_entries
from recsim.errors import InputError, LimitError
from recsim.limits import check_count
from recsim.similarity.bags import unit_rows, with_values
from recsim.similarity.inputs import entries, member_rows, number_rows, stacked, unstacked
from recsim.similarity.measure import Measure, Pairing

MAX_NODES = 15_000  # A side. Two rounds' scores are held at once: 3.6 GB at this size.
_MOST_ROUNDS = 1_000
_SETTLED = 1e-8


def _simrank(
    x: Any, y: Any, *, decay: float = 0.8, rounds: int = 100, bipartite: bool = True
) -> Pairing:
    if not 0 < decay <= 1:
        raise InputError(f"decay={decay} is out of range. Use more than 0, up to 1.")
    check_count("rounds", rounds, _MOST_ROUNDS, least=1)
    left, right = member_rows(x, y, ids_are_sets=True)
    links = entries(stacked(left, right))
    if max(links.shape) > MAX_NODES:
        raise LimitError(
            f"This measure holds a score for each pair of rows and each pair of columns, and "
            f"{links.shape[0]:,} x {links.shape[1]:,} is past the limit of {MAX_NODES:,} a side. "
            "Use a part of the matrix, or a measure such as cosine."
        )
    if bipartite:
        steps = [_averaging(links.T.tocsr()), _averaging(links)]
    else:
        _check_square(links, y, "A graph that is not bipartite")
        steps = [_averaging(links.T.tocsr())]
    return _lookup(_iterate(steps, decay, rounds), left.shape[0])


def _cosimilarity(x: Any, y: Any, *, rounds: int = 4) -> Pairing:
    return _simrank(x, y, decay=1, rounds=rounds)


def _averaging(links: sparse.csr_array) -> sparse.csr_array:
    degrees = np.diff(links.indptr)
    return with_values(links, 1 / np.repeat(degrees, degrees))


def _iterate(steps: list[sparse.csr_array], decay: float, rounds: int) -> np.ndarray:
    """The last step's side after so many rounds.

    With both sides updated from the round before, the rows' scores at round t come from the
    columns' at t - 1, and those from the rows' at t - 2. That one chain is half the work.
    """
    chain = (steps * rounds)[-rounds:]
    scores, earlier = np.eye(chain[0].shape[1]), None
    for step in chain:
        scores = step @ np.ascontiguousarray((step @ scores).T)
        scores *= decay
        np.fill_diagonal(scores, 1)
        if step is steps[-1]:
            # Scores only grow, so a row's sum has grown at least as much as any one of them.
            totals = scores.sum(axis=1)
            if earlier is not None and (totals - earlier).max() < _SETTLED:
                break
            earlier = totals
    return np.minimum(scores, 1, out=scores)


def _lookup(scores: np.ndarray, size_of_x: int) -> Pairing:
    positions = unstacked(np.arange(len(scores)), size_of_x)
    return Pairing(*positions, lambda left, right: scores[np.ix_(left, right)])


def _precomputed(x: Any, y: Any) -> Pairing:
    given, _ = number_rows(x, None)
    _check_square(given, y, "A precomputed matrix")
    if abs(given).max() > 1 + 1e-6:
        raise InputError("Precomputed similarities must be from -1 to 1. Scale them first.")
    graph, positions = entries(given), np.arange(given.shape[0])
    graph = graph + sparse.diags_array(1 - graph.diagonal(), format="csr")
    return Pairing(
        positions,
        positions,
        lambda left, right: graph[left][:, right].toarray().clip(-1, 1),
        symmetric=False,
        search=lambda k, _: _best_entries(graph, k),
        points=lambda: unit_rows(graph),
    )


def _best_entries(graph: sparse.csr_array, k: int) -> Csr:
    rows = row_of_entries(graph.indptr)
    order = np.lexsort((graph.indices, -graph.data, rows))
    order = order[((graph.data > 0) & (graph.indices != rows))[order]]
    rows = rows[order]
    best = np.arange(len(rows)) - rows.searchsorted(rows) < k
    indptr = rows[best].searchsorted(np.arange(graph.shape[0] + 1))
    return Csr(indptr, graph.indices[order[best]], graph.data[order[best]])


def _check_square(matrix: Any, y: Any, what: str) -> None:
    if y is not None or matrix.shape[0] != matrix.shape[1]:
        raise InputError(
            f"{what} must be square, and come alone as x. Its shape is {matrix.shape}."
        )


_UNLINKED = "0, and 1 with itself"

MEASURES = [
    Measure(
        "simrank",
        "graphs",
        "decay x the mean similarity of what x links to and what y links to, until it settles",
        (0, 1),
        _UNLINKED,
        _simrank,
    ),
    Measure(
        "cosimilarity",
        "graphs",
        "simrank with decay 1, stopped after a fixed count of rounds",
        (0, 1),
        _UNLINKED,
        _cosimilarity,
    ),
    Measure(
        "precomputed",
        "graphs",
        "the entry of a square matrix of similarities, such as recsim.neighbours gives",
        (-1, 1),
        _UNLINKED,
        _precomputed,
    ),
]
