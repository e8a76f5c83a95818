"""Neighbourhoods against the peers: sparse matrix in, sparse matrix out, k=100, equal threads.

`python -m benchmarks.neighbours [row ...]` runs all of ROWS, which takes minutes, or those named.
Each run has a process of its own, which loads the matrix and warms up before the clock starts.
Peak memory is that whole process's. The peers' scores are checked against ours.
"""

import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import (
    csr_array,
    csr_matrix,
    diags_array,
    load_npz,
    random_array,
    save_npz,
    vstack,
)

from benchmarks import datasets
from benchmarks.harness import THREADS, Run, best_of, in_own_process, show

SAMPLED_ROWS = 300
Runner = Callable[[csr_array, str, int], Any]


def run_recsim(rows: csr_array, measure: str, k: int, threads: int = THREADS) -> Any:
    from recsim import neighbours

    return neighbours(rows, measure, k, shrinkage=0, threads=threads)


def run_similaripy(rows: csr_array, measure: str, k: int) -> Any:
    import similaripy

    function = getattr(similaripy, "rp3beta" if measure == "damped_cosine" else measure)
    options = {"binary": measure != "cosine", "format_output": "csr", "verbose": False}
    # The peers count a row among its own neighbours, so they are asked for one more.
    return function(csr_matrix(rows), k=k + 1, num_threads=THREADS, **options)


def run_sparse_dot_topn(rows: csr_array, measure: str, k: int) -> Any:
    from sparse_dot_topn import sp_matmul_topn

    norms = np.sqrt(rows.power(2).sum(axis=1))
    unit = csr_matrix(diags_array(1 / np.where(norms > 0, norms, 1)) @ rows)
    return sp_matmul_topn(unit, unit.T.tocsr(), top_n=k + 1, n_threads=THREADS)


def run_implicit(rows: csr_array, measure: str, k: int) -> Any:
    from implicit.nearest_neighbours import CosineRecommender
    from implicit.utils import ParameterWarning

    warnings.simplefilter("ignore", ParameterWarning)  # About a matrix that it makes itself.
    model = CosineRecommender(K=k + 1, num_threads=THREADS)
    model.fit(csr_matrix(rows.T, dtype=np.float64), show_progress=False)
    return model.similarity


def run_surprise(rows: csr_array, measure: str, k: int) -> Any:
    """Its dense matrix of all scores, on its one thread. It is spared the choice of the best k."""
    from surprise.similarities import pearson

    columns = rows.tocsc()
    pairs = list(zip(columns.indices.tolist(), columns.data.tolist(), strict=True))
    starts = columns.indptr.tolist()
    raters = {user: pairs[starts[user] : starts[user + 1]] for user in range(rows.shape[1])}
    return pearson(rows.shape[0], raters, 1)


def items_of(frame: Callable[[], Any]) -> csr_array:
    return datasets.as_matrix(frame()).T.tocsr()


def film_users() -> csr_array:
    return datasets.as_matrix(datasets.films())[:30_000]


def million_ratings() -> csr_array:
    """About MovieLens 1M's shape: the 3,700 most rated films, and the first users."""
    matrix = datasets.as_matrix(datasets.films())
    matrix = matrix[:, np.argsort(-np.bincount(matrix.indices))[:3_700]]
    return matrix[: matrix.indptr.searchsorted(1_000_000)].T.tocsr()


def uniform(shape: tuple[int, int], density: float, stars: bool = True) -> csr_array:
    random = np.random.default_rng(3)
    matrix = random_array(
        shape, density=density, format="csr", dtype=np.float32, random_state=random
    )
    matrix.data = np.floor(matrix.data * 5) + 1 if stars else matrix.data
    return matrix[: matrix.indptr.searchsorted(matrix.nnz)]  # similaripy needs a filled last row.


def with_giant_row() -> csr_array:
    return vstack([gowalla_items(), csr_array(np.ones((1, 29_858), np.float32))], format="csr")


def with_real_values() -> csr_array:
    matrix = items_of(datasets.films)
    matrix.data *= np.random.default_rng(3).uniform(0.5, 1.5, matrix.nnz).astype(np.float32)
    return matrix


class Row(NamedTuple):
    matrix: Callable[[], csr_array]
    measure: str
    target: float
    k: int = 100
    others: dict[str, Runner] | None = None  # By default, the peers that have the measure.


film_items = partial(items_of, datasets.films)
shop_items = partial(items_of, datasets.shop)
gowalla_items = partial(items_of, lambda: datasets.gowalla()[0])
SIMILARIPY = {"similaripy": run_similaripy}
PEERS = {
    "cosine": {**SIMILARIPY, "sparse_dot_topn": run_sparse_dot_topn, "implicit": run_implicit},
    "jaccard": SIMILARIPY,
    "damped_cosine": {"similaripy's rp3beta": run_similaripy},
    "pearson": {"Surprise": run_surprise},
}


def run_own_cosine(rows: csr_array, measure: str, k: int) -> Any:
    return run_recsim(rows, "cosine", k)


ROWS = {
    "films-cosine": Row(film_items, "cosine", 9),
    "films-jaccard": Row(film_items, "jaccard", 9),
    "shop-cosine": Row(shop_items, "cosine", 5),
    "shop-jaccard": Row(shop_items, "jaccard", 5),
    "gowalla-cosine": Row(gowalla_items, "cosine", 5),
    "gowalla-jaccard": Row(gowalla_items, "jaccard", 5),
    "film-users": Row(film_users, "cosine", 6),
    "films-damped": Row(film_items, "damped_cosine", 2.5),
    "million-pearson": Row(million_ratings, "pearson", 40),
    "films-pearson": Row(film_items, "pearson", 1 / 3, others={"our cosine": run_own_cosine}),
    "threads": Row(
        film_items, "cosine", 0.9 * THREADS, others={"one thread": partial(run_recsim, threads=1)}
    ),
    "few-items": Row(partial(uniform, (200, 1_000_000), 0.04), "cosine", 2),
    "few-columns": Row(partial(uniform, (30_000, 200), 0.04), "cosine", 2),
    "giant-row": Row(with_giant_row, "cosine", 2),
    "giant-column": Row(lambda: with_giant_row().T.tocsr(), "cosine", 2),
    "dense": Row(partial(uniform, (2_000, 1_000), 1.0, stars=False), "cosine", 2),
    "nearly-empty": Row(partial(uniform, (2_000_000, 2_000_000), 2.5e-7), "cosine", 2),
    "tiny": Row(partial(uniform, (300, 200), 0.05), "cosine", 1),
    "tinier": Row(partial(uniform, (100, 50), 0.1), "cosine", 1),
    "real-values": Row(with_real_values, "cosine", 2),
    "large-k": Row(gowalla_items, "cosine", 2, k=2_000),
}
# These compute another measure than ours, at the same cost.
NOT_COMPARABLE = {"similaripy's rp3beta", "our cosine"}


def timed(runner: Runner, path: Path, measure: str, k: int) -> tuple[np.ndarray, float]:
    """The best scores of a sample of the rows, and the time: the best of several, if short."""
    rows = load_npz(path)
    # A small sample would not load, or compile, the kernels that recsim needs for the whole.
    is_peer = runner in {peer for peers in PEERS.values() for peer in peers.values()}
    runner(rows[np.flatnonzero(np.diff(rows.indptr))[:50]] if is_peer else rows, measure, k)
    result, seconds = best_of(lambda: runner(rows, measure, k), runs=1)
    for _ in range(50 if seconds < 0.02 else 2 if seconds < 3 else 0):
        del result
        result, again = best_of(lambda: runner(rows, measure, k), runs=1)
        seconds = min(seconds, again)
    sample = np.linspace(0, rows.shape[0] - 1, SAMPLED_ROWS).astype(int)
    found = csr_array(result[sample])
    best = np.zeros((len(sample), k))
    for line, row in enumerate(sample):
        run = slice(*found.indptr[line : line + 2])
        scores = np.sort(found.data[run][found.indices[run] != row])[::-1][:k]
        best[line, : len(scores)] = scores.clip(0)
    return best, seconds


def compare(name: str, row: Row, path: Path) -> None:
    def run(runner: Runner) -> Run:
        (best, seconds), _, peak_mb = in_own_process(timed, runner, path, row.measure, row.k)
        return Run(best, seconds, peak_mb)

    save_npz(path, row.matrix(), compressed=False)
    runs = {"recsim": run(run_recsim)}
    for other, runner in (row.others or PEERS[row.measure]).items():
        runs[other] = run(runner)
        if other not in NOT_COMPARABLE:
            # Scores, since the peers break ties in their own ways.
            expected = runs[other].result
            np.testing.assert_allclose(runs["recsim"].result, expected, 1e-3, 1e-5, err_msg=other)
    ours, *others = (run.seconds for run in runs.values())
    detail = "; ".join(
        f"{who} {run.seconds:.3g} s, {run.peak_mb:.0f} MB" for who, run in runs.items()
    )
    show(f"{name}: times as fast", min(others) / ours, detail, at_least=round(row.target, 2))


def main() -> None:
    names = sys.argv[1:] or ROWS
    if unknown := set(names) - set(ROWS):
        raise SystemExit(f"No row {', '.join(unknown)}. Choose from: {', '.join(ROWS)}.")
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            compare(name, ROWS[name], Path(folder, "matrix.npz"))


if __name__ == "__main__":
    main()
