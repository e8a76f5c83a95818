import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array, csr_matrix, eye_array, random_array
from scipy.spatial.distance import cdist

import recsim
from recsim.similarity import distances, measures, pairwise, register, registry, top_k


@pytest.fixture(autouse=True)
def no_registered_measures(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


def test_frames_keep_their_labels_and_align_by_column():
    x = pd.DataFrame({"a": [1, 0], "b": [0, 1]}, index=["p", "q"])
    y = pd.DataFrame({"b": [2], "a": [0]}, index=["r"])
    assert pairwise(x, y).to_dict() == {"r": {"p": 0, "q": 1}}
    assert top_k(x, y).to_numpy().tolist() == [["q", 1, "r", 1]]


def test_series_and_mappings_label_their_objects():
    names = {"p": "tent", "q": "tint"}
    for labelled in names, pd.Series(names):
        assert distances(labelled, measure="levenshtein").loc["p", "q"] == 1


def test_the_input_is_left_as_it_was():
    repeated = csr_matrix(([1.0, 2.0, 4.0], [1, 1, 0], [0, 2, 3]))
    assert distances(repeated, measure="euclidean")[0, 1] == pytest.approx(5)
    assert repeated.data.tolist() == [1, 2, 4]


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_cosine_ignores_scale(scale):
    assert pairwise(np.array([[3, 4], [4, 3]]) * scale)[0, 1] == pytest.approx(0.96)


@pytest.mark.parametrize("form", [np.asarray, np.float32, csr_array])
def test_rounding_takes_no_cosine_past_its_range(form):
    rows = np.random.default_rng(0).normal(size=(200, 30))
    x = form(np.vstack([rows, 3 * rows[:100], -7 * rows[100:]]))
    assert np.abs(pairwise(x)).max() == np.abs(pairwise(x[:200], x[200:])).max() == 1


def test_top_k_across_blocks_breaks_ties_by_position():
    points = np.random.default_rng(0).integers(0, 30, (9_000, 2))
    found = top_k(points[:200], points, "manhattan", k=15)
    expected = cdist(points[:200], points, "cityblock").argsort(kind="stable")[:, :15]
    assert found["neighbour"].tolist() == expected.ravel().tolist()
    assert found["rank"].tolist() == list(range(1, 16)) * 200


def test_top_k_never_holds_the_whole_matrix():
    points = np.random.default_rng(0).random((6_000, 3))
    tracemalloc.start()
    found = top_k(points, measure="euclidean", k=3, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found) == 18_000
    assert peak < 6_000**2 * 8 / 5


@pytest.mark.parametrize("measure", ["cosine", "jaccard", "pearson", "llr"])
def test_top_k_of_sparse_rows_is_the_engine_s(measure):
    rows = random_array((60, 40), density=0.2, format="csr", random_state=0)
    found = top_k(rows, measure=measure, k=4)
    expected = recsim.neighbours(rows, measure, k=4, shrinkage=0)
    assert found["neighbour"].tolist() == expected.indices.tolist()


def test_a_registered_measure_works_everywhere():
    register("gap", lambda a, b, unit=1: abs(len(a) - len(b)) / unit, is_distance=True)
    words = ["a", "ab", "abcdefg", "abcdefgh"]
    assert distances(words, measure="gap", unit=2)[0].tolist() == [0, 0.5, 3, 3.5]
    assert top_k(words, measure="gap", k=1)["neighbour"].tolist() == [1, 0, 3, 2]
    assert recsim.clustering.cluster(words, "kmedoids", 2, "gap").labels.tolist() == [0, 0, 1, 1]
    assert measures().loc["gap", "range"] == (0, np.inf)


def test_a_registered_measure_keeps_to_its_range_and_its_own_name():
    register("dot", np.dot, range=(0, 1))
    with pytest.raises(recsim.InputError, match="outside its range"):
        pairwise([[2, 2]], measure="dot")
    with pytest.raises(recsim.InputError, match="built-in"):
        register("cosine", np.dot)


@pytest.mark.parametrize(
    ("x", "y", "measure", "options", "message"),
    [
        ([[1]], None, "cosin", {}, 'Did you mean "cosine"'),
        ([[1]], None, "minkowski", {"q": 3}, 'no option "q"'),
        ([[1]], None, "minkowski", {"p": 0.5}, "1 or more"),
        ([[1]], None, "cosine", {"shrinkage": -1}, "shrinkage"),
        ([[1, 2]], [[1]], "euclidean", {}, "2 columns and y has 1"),
        ([[1, 2], [1, np.nan]], None, "euclidean", {}, "Row 1 holds nan"),
        (csr_array([[1, 0], [0, np.inf]]), None, "cosine", {}, "Row 1 holds inf"),
        ([[1, 2], [1]], None, "euclidean", {}, "one length"),
        ([[1, 2], [1]], None, "cosine", {}, "one length"),
        (["tent", "peg"], None, "cosine", {}, "text"),
        (["tent", 3], None, "jaro", {}, "Row 1: 3 is not a string"),
        ([[0, 0]], None, "hellinger", {}, "no distribution"),
        ([[1, 2]], None, "mahalanobis", {}, "Give covariance"),
        ([[1], []], None, "dtw", {}, "Series 1"),
        (["AJ"], None, "alignment", {"matrix": "BLOSUM62"}, "no symbol 'J'"),
        (["25:00"], None, "time_of_day", {}, "not a time of day"),
        (["May"], None, "time_of_day", {}, "not a time of day"),
        (np.ones((2, 2)), None, "time_of_day", {}, "one column"),
        (["AB"], None, "alignment", {"matrix": {"AB": 1}}, "no matrix named"),
        ([{"a": "S"}], None, "gower", {"kinds": {"a": "ordinal"}}, "Give its levels"),
        (np.array(5), None, "cosine", {}, "5 is neither"),
        (None, None, "cosine", {}, "None"),
    ],
)
def test_bad_input_is_named(x, y, measure, options, message):
    with pytest.raises(recsim.InputError, match=message):
        pairwise(x, y, measure, **options)


def test_a_size_that_would_not_fit_is_refused():
    with pytest.raises(recsim.LimitError, match="top_k"):
        pairwise(eye_array(100_000))
    for measure in "simrank", "cosimilarity":
        with pytest.raises(recsim.LimitError, match="15,000"):
            pairwise(eye_array(3, 20_000), measure=measure)


@pytest.mark.parametrize("form", [list, np.array, pd.DataFrame])
def test_rows_of_labels_compare_place_by_place(form):
    x, y = form([["a", "b", "c"]]), form([["b", "a", "c"], ["a", "b", "d"]])
    assert np.array(distances(x, y, "hamming")).tolist() == [[2, 1]]
    np.testing.assert_allclose(pairwise(x, y, "matching"), [[1 / 3, 2 / 3]])


@pytest.mark.parametrize(
    ("x", "y", "jaccard"),
    [
        ([1, 2, 3], [2, 3, 4], 1 / 2),
        ([1, 2, 3], [2, 3], 2 / 3),
        ([5, 0, 3], [1, 2, 0], 1 / 3),
        (np.array([[1, 2, 3]]), np.array([[2, 3, 4]]), 1),
    ],
)
def test_lists_of_ids_are_sets_and_rows_are_not(x, y, jaccard):
    assert pairwise(x, y, "jaccard").item() == pytest.approx(jaccard)


@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
def test_a_column_of_times_is_read_by_its_cells(form):
    assert np.array(distances(form([[13], [15]]), measure="time_of_day"))[0].tolist() == [0, 2]
