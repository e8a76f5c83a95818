"""The clustering methods. Each does the work that all k share, and returns a function of k."""

import warnings
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from recsim.clustering.medoids import medoids_of
from recsim.clustering.samples import OUTLIER, distances_among, sample_of
from recsim.clustering.spherical import spherical_kmeans
from recsim.errors import InputError
from recsim.limits import MAX_K, check_count
from recsim.runtime.workers import Workers
from recsim.similarity.bags import with_values
from recsim.similarity.inputs import check_dense
from recsim.similarity.scorer import Scorer

Splitter = Callable[[int], np.ndarray]

# Methods that need all distances cluster this many rows, and place the others by them.
EXACT_ROWS = 5_000
_LINKAGES = ("average", "complete", "single")
_CELLS_FOR_STARTS = 500_000
_ALL_PAIRS_ROWS = 1_000
_ISLAND_SHARE = 0.05  # Of the mean cluster size.
_DENSITY_NEIGHBOURS = 30


def kmeans(scorer: Scorer, seed: int) -> Splitter:
    if scorer.comparison.points is None:
        raise InputError(
            f'k-means needs means, which "{scorer.measure.name}" doesn\'t give on this input. '
            'Use method="kmedoids", or a measure such as euclidean, cosine or text.'
        )
    points = scorer.comparison.points()
    if sparse.issparse(points) and scorer.measure.objects != "points":
        return lambda k: spherical_kmeans(points, k, seed, Workers(scorer.threads))
    return lambda k: _euclidean_kmeans(points, k, seed, scorer.threads)


def kmedoids(scorer: Scorer, seed: int) -> Splitter:
    size = scorer.comparison.shape[0]
    sample = sample_of(size, EXACT_ROWS, seed)
    distances = distances_among(scorer, sample)

    def split(k: int) -> np.ndarray:
        medoids = medoids_of(distances, check_count("k", k, EXACT_ROWS), seed)
        if len(sample) == size:
            return distances[medoids].argmin(axis=0)
        return _like_nearest(scorer, sample[medoids], np.arange(len(medoids)))

    return split


def agglomerative(scorer: Scorer, seed: int, *, linkage: str = "average") -> Splitter:
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    if linkage not in _LINKAGES:
        raise InputError(f"linkage={linkage!r} is unknown. Choose from: {', '.join(_LINKAGES)}.")
    size = scorer.comparison.shape[0]
    sample = sample_of(size, EXACT_ROWS, seed)
    tree = hierarchy.linkage(squareform(distances_among(scorer, sample), checks=False), linkage)
    # Cut by the order of merges: cutting by height gives fewer than k where heights are equal.
    steps = np.arange(len(tree), dtype=np.float64)
    nearest_sampled = np.arange(size)
    if len(sample) < size:
        nearest_sampled = _like_nearest(scorer, sample, np.arange(len(sample)))

    def split(k: int) -> np.ndarray:
        last = len(tree) - check_count("k", k, EXACT_ROWS)
        labels = hierarchy.fcluster(tree, last, "monocrit", monocrit=steps)
        return np.where(nearest_sampled == OUTLIER, OUTLIER, labels[nearest_sampled])

    return split


def spectral(scorer: Scorer, seed: int, *, neighbours: int = 15) -> Splitter:
    from sklearn.manifold import spectral_embedding
    from sklearn.preprocessing import normalize

    size = scorer.comparison.shape[0]
    nearest = scorer.nearest(check_count("neighbours", neighbours, MAX_K, least=1))
    # Weights by rank mean the same whatever the measure and its units.
    links = _graph(1 / nearest.ranks(), nearest.rows, nearest.columns, size)
    links = links + links.T
    _, parts = connected_components(links, directed=False)
    part_sizes = np.bincount(parts)

    def split(k: int) -> np.ndarray:
        # Each island of a few rows would take up a whole cluster.
        kept = part_sizes[parts] >= min(_ISLAND_SHARE * size / k, part_sizes.max())
        if len(np.unique(parts[kept])) >= k:
            return np.where(kept, _spread_over(k, part_sizes)[parts], OUTLIER)
        labels = np.full(size, OUTLIER)
        if (count := int(kept.sum())) <= k + 1:
            labels[kept] = _euclidean_kmeans(links[kept], min(k, count), seed, scorer.threads)
            return labels
        check_dense((count, 10 * k), "The spectral embedding", 'Use method="kmeans".')
        with warnings.catch_warnings(action="ignore"):  # About separate parts, and tolerances.
            embedding = spectral_embedding(
                links[kept][:, kept],
                n_components=k,
                eigen_solver="lobpcg",
                eigen_tol=1e-4,
                random_state=seed,
                drop_first=False,
            )
        labels[kept] = _euclidean_kmeans(normalize(embedding), k, seed, scorer.threads)
        return labels

    return split


def density(scorer: Scorer, *, radius: float | None = None, min_rows: int = 5) -> np.ndarray:
    """DBSCAN. It finds the count of clusters itself."""
    from sklearn.cluster import DBSCAN

    size = scorer.comparison.shape[0]
    min_rows = check_count("min_rows", min_rows, MAX_K, least=2)
    if radius is not None and not (isinstance(radius, Real) and radius > 0):
        raise InputError(f"radius={radius!r} is out of range. Use a distance above 0.")
    nearest = scorer.nearest(size if size <= _ALL_PAIRS_ROWS else min_rows + _DENSITY_NEIGHBOURS)
    gaps = scorer.as_distances(nearest.values, nearest.rows, nearest.columns)
    if radius is None:
        radius = _usual_reach(gaps[nearest.ranks() == min_rows - 1])
    close = gaps <= radius
    links = _graph(np.ones(close.sum()), nearest.rows[close], nearest.columns[close], size)
    # All links get one length, since a sparse matrix would lose a distance of 0.
    links = links + links.T + sparse.eye_array(size)
    links = with_values(links, np.ones(links.nnz))
    return DBSCAN(eps=1, min_samples=min_rows, metric="precomputed").fit_predict(links)


def coclustering(matrix: Any, k: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Labels for the rows and the columns. One that holds nothing is an outlier."""
    from sklearn.cluster import SpectralCoclustering

    if matrix.min() < 0:
        raise InputError("Co-clustering needs counts or ratings of 0 or more, with none negative.")
    used_rows, used_columns = matrix.sum(axis=1) > 0, matrix.sum(axis=0) > 0
    rows, columns = np.where(used_rows, 0, OUTLIER), np.where(used_columns, 0, OUTLIER)
    if (k := min(k, used_rows.sum(), used_columns.sum())) > 1:
        found = SpectralCoclustering(k, random_state=seed, n_init=3)
        with warnings.catch_warnings(action="ignore"):  # About finding fewer than k.
            found.fit(matrix[used_rows][:, used_columns])
        rows[used_rows], columns[used_columns] = found.row_labels_, found.column_labels_
    return rows, columns


def _euclidean_kmeans(points: Any, k: int, seed: int, threads: int | None) -> np.ndarray:
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    check_dense((k, points.shape[1]), "The centres", 'Use measure="cosine", or a smaller k.')
    if sparse.issparse(points):  # scikit-learn takes 32-bit indices only.
        narrow = points.indices.astype(np.int32), points.indptr.astype(np.int32)
        points = sparse.csr_array((points.data, *narrow), shape=points.shape)
    starts = min(max(_CELLS_FOR_STARTS // (max(points.size, 1) * k), 1), 10)
    # On small input, OpenMP's threads would spend their time waiting for each other.
    threads = 1 if starts > 1 else threads
    # The warning is about finding fewer than k, which the result shows.
    with threadpool_limits(threads), warnings.catch_warnings(action="ignore"):
        return KMeans(k, n_init=starts, random_state=seed).fit_predict(points)


def _like_nearest(scorer: Scorer, examples: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For every row, the label of the example most like it."""
    placed = np.full(scorer.comparison.shape[0], OUTLIER)
    nearest = scorer.part(np.arange(len(placed)), examples).nearest(1)
    placed[nearest.rows] = labels[nearest.columns]
    placed[examples] = labels
    return placed


def _graph(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, size: int) -> Any:
    places = rows.astype(np.int32), columns.astype(np.int32)
    return sparse.csr_array((values, places), shape=(size, size))


def _spread_over(k: int, sizes: np.ndarray) -> np.ndarray:
    """Labels for unconnected parts: the largest k - 1 stand alone, and the rest go together."""
    return np.minimum(np.argsort(np.argsort(-sizes, kind="stable")), k - 1)


def _usual_reach(reaches: np.ndarray) -> float:
    """Tukey's fence for the distances at which rows have enough company."""
    if not len(reaches):
        return 0.0
    lower, upper = np.quantile(reaches, [0.25, 0.75])
    return upper + 1.5 * (upper - lower)
