"""Neighbourhoods against the peers: sparse matrix in, sparse matrix out, k=100, equal threads.

`python -m benchmarks.neighbours [part ...]` runs all of PARTS, or those named. Each run has a
process of its own, which loads its libraries and warms up on a sample before the clock starts.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix, diags_array

K = 100
WARM_UP_SHARE = 20


def run_recsim(rows: csr_array, measure: str, threads: int) -> Any:
    from recsim import neighbours

    return neighbours(rows, measure, K, shrinkage=0, threads=threads)


def run_similaripy(rows: csr_array, measure: str, threads: int) -> Any:
    import similaripy

    function = getattr(similaripy, measure)
    options = {"binary": measure != "cosine", "format_output": "csr", "verbose": False}
    # The peers count a row among its own neighbours, so they are asked for one more.
    return function(csr_matrix(rows), k=K + 1, num_threads=threads, **options)


def run_sparse_dot_topn(rows: csr_array, measure: str, threads: int) -> Any:
    from sparse_dot_topn import sp_matmul_topn

    norms = np.sqrt(rows.power(2).sum(axis=1))
    unit = csr_matrix(diags_array(1 / np.where(norms > 0, norms, 1)) @ rows)
    return sp_matmul_topn(unit, unit.T.tocsr(), top_n=K + 1, n_threads=threads)


def run_implicit(rows: csr_array, measure: str, threads: int) -> Any:
    from implicit.nearest_neighbours import CosineRecommender

    model = CosineRecommender(K=K + 1, num_threads=threads)
    model.fit(csr_matrix(rows.T, dtype=np.float64), show_progress=False)
    return model.similarity
