"""The one call that clusters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from math import nan
from typing import Any

import numpy as np
from scipy.sparse import issparse

from recsim.clustering import methods
from recsim.clustering.quality import K_CHOICES, Quality, quality_of, silhouette_by_k
from recsim.clustering.samples import OUTLIER
from recsim.errors import InputError, nearest_hint
from recsim.limits import MAX_K, check_count
from recsim.similarity.inputs import Collection, collect, member_rows
from recsim.similarity.registry import measure_named
from recsim.similarity.scorer import Scorer, keywords_of

_METHODS: dict[str, Callable[..., Any]] = {
    "kmeans": methods.kmeans,
    "kmedoids": methods.kmedoids,
    "agglomerative": methods.agglomerative,
    "spectral": methods.spectral,
    "density": methods.density,
    "coclustering": methods.coclustering,
}


@dataclass(frozen=True, eq=False)
class Clustering:
    """Clusters numbered from 0, largest first. The scores are NaN where skipped or undefined."""

    labels: np.ndarray  # int32, a row each; -1 for an outlier
    sizes: np.ndarray
    silhouette: float
    silhouettes: np.ndarray  # a cluster each
    dunn: float
    tried: dict[int, float]  # The silhouette at each k, where k was chosen.
    column_labels: np.ndarray | None  # Co-clustering's.

    @property
    def k(self) -> int:
        return len(self.sizes)


def cluster(
    x: Any,
    method: str = "kmeans",
    k: int | None = None,
    measure: str | None = None,
    *,
    seed: int = 0,
    quality: bool = True,
    threads: int | None = None,
    **options: Any,
) -> Clustering:
    """Group the objects of x, which is anything that `recsim.similarity.pairwise` takes.

    Without `k`, the one with the best silhouette is chosen. Without `measure`, it is cosine for
    sparse rows and euclidean for others. `options` are the method's and the measure's.

    >>> cluster([[0, 0], [0, 1], [9, 9], [9, 8], [8, 9]]).labels.tolist()
    [1, 1, 0, 0, 0]
    """
    if not isinstance(method, str) or method not in _METHODS:
        raise InputError(f"There is no method {method!r}. {nearest_hint(method, _METHODS)}")
    seed = check_count("seed", seed, 2**32 - 1)
    chosen = measure_named(measure or ("cosine" if issparse(x) else "euclidean"))
    rows = collect(x, chosen.objects, numbers_are_rows=True)
    _check_k(k, rows.size, method)
    own = {name: options.pop(name) for name in keywords_of(_METHODS[method]) if name in options}
    scorer = Scorer.of(chosen, rows, None, options, threads)

    tried: dict[int, float] = {}
    columns = None
    if method == "density":
        labels = methods.density(scorer, **own)
    elif rows.size == 1:
        labels = np.zeros(1, np.int32)
    else:
        split = cache(_splitter(method, scorer, rows, seed, own))
        if k is None:
            tried = silhouette_by_k(scorer, split, [k for k in K_CHOICES if k < rows.size], seed)
            # Where no split does better than chance, there is one cluster.
            k = max((k for k in tried if tried[k] > 0), key=tried.__getitem__, default=1)
        labels = split(k)
        if method == "coclustering":
            labels, columns = np.split(labels, [rows.size])

    labels, columns = _largest_first(labels, columns)
    sizes = np.bincount(labels[labels != OUTLIER])
    scores = Quality(nan, np.full(len(sizes), nan), nan)
    if quality:
        scores = quality_of(scorer, labels, seed)
    return Clustering(labels, sizes, *scores, tried, columns)


def _check_k(k: int | None, size: int, method: str) -> None:
    if not size:
        raise InputError("There is nothing to cluster: x has no rows.")
    if k is not None and method == "density":
        raise InputError('method="density" finds k itself. Leave k out, or set radius=.')
    if k is not None and check_count("k", k, MAX_K, least=1) > size:
        raise InputError(f"k={k} is more than the {size:,} rows to cluster. Use a smaller k.")


def _splitter(
    method: str, scorer: Scorer, rows: Collection, seed: int, options: dict[str, Any]
) -> methods.Splitter:
    if method != "coclustering":
        return _METHODS[method](scorer, seed, **options)
    matrix, _ = member_rows(rows.objects, None, allow_nan=False)
    return lambda k: np.concatenate(methods.coclustering(matrix, k, seed))


def _largest_first(
    labels: np.ndarray, columns: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Number the clusters by size, then by first row. One of columns alone becomes outliers."""
    used, first, sizes = np.unique(labels[labels != OUTLIER], return_index=True, return_counts=True)
    highest = max(labels.max(), 0 if columns is None else columns.max())
    numbers = np.full(highest + 2, OUTLIER, np.int32)  # The spare last place is the outliers'.
    numbers[used[np.lexsort((first, -sizes))]] = np.arange(len(used))
    return numbers[labels], None if columns is None else numbers[columns]
