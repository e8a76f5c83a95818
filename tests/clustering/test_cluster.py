from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.cluster import hierarchy
from scipy.sparse import block_diag, csr_array, random_array
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score, silhouette_samples

import recsim
from recsim.clustering import cluster, methods
from recsim.clustering.medoids import medoids_of

POINTS, BLOB = make_blobs([50, 40, 30], centers=[(0, 0), (20, 0), (0, 20)], random_state=0)
WITH_K = ["kmeans", "kmedoids", "agglomerative", "spectral"]


def communities(count, size):
    blocks = [random_array((size, 40), density=0.3, random_state=n) for n in range(count)]
    return csr_array(block_diag(blocks)), np.repeat(np.arange(count), size)


@pytest.mark.parametrize("method", WITH_K)
@pytest.mark.slow
def test_k_is_chosen_by_silhouette_and_the_largest_comes_first(method):
    found = cluster(POINTS, method)
    assert found.labels.tolist() == BLOB.tolist()
    assert found.sizes.tolist() == [50, 40, 30]
    assert max(found.tried, key=found.tried.get) == found.k == 3


@pytest.mark.parametrize("method", [*WITH_K, "coclustering"])
def test_sparse_communities_are_found(method):
    rows, truth = communities(4, 40)
    assert adjusted_rand_score(truth, cluster(rows, method, 4).labels) == 1


def test_sparse_kmeans_with_many_clusters_is_the_same_on_any_threads():
    rows, truth = communities(60, 200)
    one, two = (cluster(rows, k=60, quality=False, threads=n).labels for n in (1, 2))
    assert np.array_equal(one, two)
    assert adjusted_rand_score(truth, one) > 0.85


def test_scores_equal_their_definitions():
    found = cluster(POINTS, k=4)
    each, gaps = silhouette_samples(POINTS, found.labels), cdist(POINTS, POINTS)
    together = found.labels[:, None] == found.labels
    assert found.silhouette == pytest.approx(each.mean())
    assert found.silhouettes == pytest.approx([each[found.labels == n].mean() for n in range(4)])
    assert found.dunn == pytest.approx(gaps[~together].min() / gaps[together].max())


@pytest.mark.parametrize("linkage", ["single", "complete", "average"])
def test_agglomerative_equals_scipy(linkage):
    expected = hierarchy.fcluster(hierarchy.linkage(POINTS, linkage), 7, "maxclust")
    found = cluster(POINTS, "agglomerative", 7, linkage=linkage)
    assert adjusted_rand_score(expected, found.labels) == 1


def test_no_single_swap_improves_the_medoids():
    points = np.random.default_rng(0).random((40, 2))
    gaps = cdist(points, points)
    medoids = medoids_of(gaps, 5, seed=0)
    for place, other in product(range(5), range(40)):
        swapped = [*np.delete(medoids, place), other]
        assert gaps[swapped].min(axis=0).sum() >= gaps[medoids].min(axis=0).sum() - 1e-9


def test_spectral_and_density_follow_shapes():
    points, truth = make_moons(300, noise=0.04, random_state=0)
    assert adjusted_rand_score(truth, cluster(points, "spectral", 2).labels) == 1
    found = cluster([*points, (9, 9)], "density", radius=0.2)
    assert adjusted_rand_score(truth, found.labels[:-1]) == 1
    assert found.labels[-1] == -1


@pytest.mark.parametrize("size", [300, 3_000])
def test_density_equals_dbscan(size):
    from sklearn.cluster import DBSCAN

    points = np.random.default_rng(0).normal(size=(size, 2))
    expected = DBSCAN(0.25, min_samples=4).fit_predict(points)
    found = cluster(points, "density", radius=0.25, min_rows=4, quality=False).labels
    assert np.array_equal(found == -1, expected == -1)
    assert adjusted_rand_score(expected, found) > 0.99


def test_coclustering_labels_columns_too():
    found = cluster([[5, 4, 0, 0], [4, 5, 0, 0], [0, 0, 3, 0], [0, 0, 0, 0]], "coclustering", 2)
    assert found.labels.tolist() == found.column_labels.tolist() == [0, 0, 1, -1]


@pytest.mark.parametrize("method", ["kmedoids", "agglomerative"])
def test_rows_beyond_the_sample_join_their_nearest(method, monkeypatch):
    monkeypatch.setattr(methods, "EXACT_ROWS", 30)
    assert cluster(POINTS, method, 3).labels.tolist() == BLOB.tolist()


@pytest.mark.parametrize("method", ["kmedoids", "agglomerative", "spectral"])
@pytest.mark.parametrize(
    ("objects", "measure"),
    [
        (["tent", "tents", "tint", "cooker", "cookers"], "levenshtein"),
        (["red tent", "big tent", "tent", "gas stove", "stove"], "text"),
        ([{1, 2}, {1, 2, 3}, {2, 3}, {7, 8}, {7, 8, 9}], "jaccard"),
        (pd.DataFrame({"a": [1, 2, 3, 8, 9], "b": list("xxxyy")}), "gower"),
        ([1, 2, 3, 40, 41], "manhattan"),
    ],
)
def test_any_measure_will_do(objects, measure, method):
    assert cluster(objects, method, 2, measure).labels.tolist() == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("method", [*WITH_K, "density", "coclustering"])
@pytest.mark.parametrize("rows", [np.ones((1, 2)), np.ones((6, 2)), csr_array((6, 2))])
def test_equal_rows_are_not_told_apart(rows, method):
    assert len(set(cluster(rows, method).labels)) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([],), "nothing to cluster"),
        ((POINTS, "kmean"), 'Did you mean "kmeans"'),
        ((POINTS, ["kmeans"]), "no method"),
        ((POINTS, "kmeans", 0), "1 or more"),
        ((POINTS, "kmeans", 121), "120 rows"),
        ((POINTS, "density", 3), "finds k itself"),
        ((POINTS, "coclustering", 2), "negative"),
        ((["a", "b"], "kmeans", 2, "jaro"), "kmedoids"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(recsim.InputError, match=message):
        cluster(*arguments)


@pytest.mark.parametrize("radius", [0, "near"])
def test_a_radius_is_a_positive_number(radius):
    with pytest.raises(recsim.InputError, match="distance above 0"):
        cluster(POINTS, "density", radius=radius)


@pytest.mark.parametrize("form", [list, pd.Series])
def test_flat_cells_are_a_record_each(form):
    assert cluster(form([1, 2, 3, 10, 11]), "kmedoids", 2, "gower").sizes.tolist() == [3, 2]
