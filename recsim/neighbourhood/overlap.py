"""Discounting neighbours that only repeat better ones.

A user who likes many items of one cluster is otherwise offered the rest of it many times over.
Going down x's neighbours, each z takes s(x -> z) * overlap * share(z -> y) off every later y, where
share(z -> y) is y's part of z's best scores. It is one sweep towards a regression's weights.
"""

from typing import NamedTuple

import numpy as np

from recsim.arrays.csr import Csr
from recsim.arrays.top_k import key_of
from recsim.neighbourhood.kernels.builder import GraphBuilder
from recsim.neighbourhood.kernels.schedule import plan_blocks
from recsim.runtime.compiled import bare_kernel
from recsim.runtime.workers import Workers

_EXPLAINING = 50  # So many of a row's best neighbours discount the others.
_EXPLAINED = 100  # Each of them discounts so many of its own.


class _Discounting(NamedTuple):
    graph: Csr
    shares: np.ndarray  # By row: what turns its scores into discounts.


def without_overlap(graph: Csr, overlap: float, workers: Workers) -> Csr:
    sizes = np.diff(graph.indptr)
    totals = np.zeros(len(sizes))
    _add_up_best(graph, totals)
    job = _Discounting(graph, np.divide(overlap, totals, out=totals, where=totals > 0))
    costs = np.minimum(sizes, _EXPLAINING) * _EXPLAINED + sizes
    cells = np.full(len(sizes), sizes.max(initial=0))
    blocks = plan_blocks(costs, cells, workers.threads, setup=len(sizes))
    builder = GraphBuilder(sizes)
    for block, keys in zip(blocks, workers.local.map(_discounted, job, blocks), strict=True):
        builder.put(np.arange(block.start, block.stop, dtype=np.uint32), keys)
    return builder.finish()


@bare_kernel
def _add_up_best(graph: Csr, totals: np.ndarray) -> None:
    for row in range(len(totals)):
        start = graph.indptr[row]
        for at in range(start, min(graph.indptr[row + 1], start + _EXPLAINED)):
            totals[row] += graph.values[at]


def _discounted(job: _Discounting, block: range) -> np.ndarray:
    width = np.diff(job.graph.indptr[block.start : block.stop + 1]).max()
    keys = np.zeros((len(block), width), np.uint64)
    _discount(job.graph, job.shares, block.start, np.zeros(len(job.shares), np.float32), keys)
    keys.sort()
    return keys


@bare_kernel
def _discount(
    graph: Csr, shares: np.ndarray, first: int, left: np.ndarray, keys: np.ndarray
) -> None:
    indptr, indices, scores = graph
    for line in range(len(keys)):
        start, end = indptr[first + line], indptr[first + line + 1]
        for at in range(start, end):
            left[indices[at]] = scores[at]
        for at in range(start, end):
            z = indices[at]
            if left[z] <= 0:
                continue
            keys[line, at - start] = key_of(left[z], z)
            if at - start < _EXPLAINING:
                discount = np.float32(left[z] * shares[z])
                last = min(indptr[z + 1], indptr[z] + _EXPLAINED)
                for own in range(np.uint64(indptr[z]), np.uint64(last)):
                    left[np.uint32(indices[own])] -= discount * scores[own]
