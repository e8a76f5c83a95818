"""The product of two sparse matrices, cut to each row's k largest entries of either sign."""

from typing import NamedTuple

import numpy as np

from recsim.arrays.csr import Csr, row_of_entries
from recsim.neighbourhood.kernels.builder import GraphBuilder
from recsim.neighbourhood.kernels.schedule import plan_blocks
from recsim.neighbourhood.kernels.selection import Shortlists, admit_best
from recsim.runtime.compiled import bare_kernel, read_only
from recsim.runtime.simd import MASK_BITS
from recsim.runtime.workers import Workers


class _Product(NamedTuple):
    left: Csr
    right: Csr
    factors: np.ndarray
    k: int


def largest_of_product(left: Csr, right: Csr, factors: np.ndarray, k: int, workers: Workers) -> Csr:
    """Of `left @ right`, with each column times its factor. Rows run largest first."""
    size = len(left.indptr) - 1
    work = left._replace(values=right.lengths().astype(np.float32)[left.indices]).sums()
    room = np.minimum(work, min(k, len(factors))).astype(np.int64)
    builder = GraphBuilder(room)
    left, right = (Csr(*(read_only(array.view()) for array in side)) for side in (left, right))
    job = _Product(left, right, factors.astype(np.float32), max(1, int(room.max(initial=0))))
    plan = plan_blocks(2 * work + 20 * room, np.full(size, job.k), workers.threads, len(factors))
    with workers.local.sharing(job) as pool:
        for block, keys in zip(plan, pool.map(_block, plan), strict=True):
            builder.put(np.arange(block.start, block.stop, dtype=np.uint32), keys)
    indptr, codes, sizes = builder.finish()
    np.negative(sizes, out=sizes, where=(codes & 1).astype(bool))
    return Csr(indptr, np.right_shift(codes, 1, out=codes), sizes)


def two_hops(graph: Csr, steps: int, k: int, workers: Workers) -> Csr:
    """Where a walk over each row's best `steps` neighbours ends after two of them.

    It links items that no user has together, but that have neighbours in common.
    """
    size, best = len(graph.indptr) - 1, graph.heads(steps)
    rows = row_of_entries(best.indptr)
    chances = (best.values / best.sums()[rows]).astype(np.float32)
    # Walks gather on hubs, which say little about where they began.
    arrivals = np.bincount(best.indices, chances, size)
    arrivals = np.bincount(best.indices, chances * arrivals[rows], size)
    walk = best._replace(values=chances)
    return largest_of_product(walk, walk, (arrivals + 0.3) ** -0.5, k, workers).without_diagonal()


def _block(job: _Product, block: range) -> np.ndarray:
    width, lists = len(job.factors), Shortlists.empty(len(block), job.k)
    sums, sizes = np.zeros(width, np.float32), np.empty(width + MASK_BITS, np.float32)
    codes, places = np.empty(width + 1, np.uint32), np.arange(width, dtype=np.uint32)
    peaks = np.empty(64 * (job.k // 12 + 1), np.int32)
    _multiply(job, block.start, sums, np.zeros(width, np.uint8), sizes, codes, places, peaks, lists)
    return lists.best()


@bare_kernel
def _multiply(
    job: _Product,
    first: int,
    sums: np.ndarray,
    met: np.ndarray,
    sizes: np.ndarray,
    codes: np.ndarray,
    places: np.ndarray,
    peaks: np.ndarray,
    lists: Shortlists,
) -> None:
    left, right, factors, _ = job
    for line in range(len(lists.keys)):
        count = np.uint64(0)
        for at in range(left.indptr[first + line], left.indptr[first + line + 1]):
            row, weight = left.indices[at], left.values[at]
            for entry in range(np.uint64(right.indptr[row]), np.uint64(right.indptr[row + 1])):
                column = codes[count] = np.uint32(right.indices[entry])
                sums[column] += weight * right.values[entry]
                count += np.uint64(met[column] == 0)
                met[column] = 1
        for at in range(np.int64(count)):
            column = codes[at]
            value = sums[column] * factors[column]
            # Keys hold only positive scores, so the sign travels in the position.
            sizes[at], codes[at] = abs(value), 2 * column + (value < 0)
            sums[column], met[column] = 0, 0
        admit_best(lists, line, sizes, np.int64(count), places, codes, peaks)
