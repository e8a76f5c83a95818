from datetime import date

import numpy as np
import pandas as pd
import pytest

import recsim
from recsim.similarity import distances, pairwise
from support.catalogues import synthetic_records


def gower(columns, **options):
    return pairwise(pd.DataFrame(columns), measure="gower", **options).to_numpy()


def test_equal_to_the_gower_package():
    peer = pytest.importorskip("gower")
    frame = synthetic_records(600)
    np.testing.assert_allclose(
        distances(frame, measure="gower"), peer.gower_matrix(frame), atol=1e-6
    )


@pytest.mark.parametrize(
    ("cells", "kind", "first_row"),
    [
        ([0, 1, 4], None, [1, 0.75, 0]),
        ([7, 7, 7], None, [1, 1, 1]),
        (pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-05"]), None, [1, 0.75, 0]),
        ([date(2020, 1, day) for day in (1, 2, 5)], None, [1, 0.75, 0]),
        ([1, 10, 100], "log", [1, 0.5, 0]),
        ([1, 2, 1000], "quantile", [1, 0.5, 0]),
        (["S", "M", "L"], ["S", "M", "L"], [1, 0.5, 0]),
        (pd.Categorical(["S", "M", "L"], ["S", "M", "L"], ordered=True), None, [1, 0.5, 0]),
        (["red", "blue", "red"], None, [1, 0, 1]),
        ([1, 2, 3], "nominal", [1, 0, 0]),
        ([False, False, True], None, [1, 1, 0]),
        ([True, True, False], "asymmetric", [1, 1, 0]),
        ([["a", "b"], ["b", "c"], []], None, [1, 1 / 3, 0]),
        (["a|b", "b", "c"], "set", [1, 0.5, 0]),
        (["Red tent", "tent, red!", "stove"], "text", [1, 1, 0]),
    ],
)
def test_each_kind_of_column(cells, kind, first_row):
    np.testing.assert_allclose(gower({"a": cells}, kinds=kind and {"a": kind})[0], first_row)


def test_z_scores_clip_an_outlier():
    cells = np.array([0, 10] * 50 + [1000])
    reach = 3 * cells.std() + cells.mean()
    assert gower({"a": cells}, kinds={"a": "zscore"})[0, 1] == pytest.approx(1 - 10 / reach)


def test_two_absences_count_only_in_a_symmetric_column():
    columns = {"flag": [False, False], "colour": ["red", "blue"]}
    assert gower(columns)[0, 1] == 0.5
    assert gower(columns, kinds={"flag": "asymmetric"})[0, 1] == 0


def test_places_are_close_across_the_date_line():
    places = {"north": [0, 0, 0], "east": [179, -179, 90]}
    found = gower(places, kinds={"north": "latitude", "east": "longitude"})
    assert (1 - found[0, 1]) / (1 - found[0, 2]) == pytest.approx(2 / 89)


def test_a_missing_value_drops_its_column_for_that_pair():
    found = gower({"size": [0, np.nan, 4], "colour": ["red", "red", None], "n": [0, 1, 4]})
    np.testing.assert_allclose(found[0], [1, (1 + 0.75) / 2, 0])


def test_weights_and_root_mean_square():
    columns = {"size": [0, 1, 2], "colour": ["red", "blue", "red"]}
    assert gower(columns, weights={"size": 3})[0, 1] == pytest.approx(1.5 / 4)
    assert gower(columns, combine="rms")[0, 1] == pytest.approx(1 - np.sqrt((0.25 + 1) / 2))


def test_both_frames_set_the_range():
    assert pairwise([{"a": 0}], [{"a": 1}, {"a": 4}], "gower").tolist() == [[0.75, 0]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": {"sise": 1}}, 'Did you mean "size"'),
        ({"weights": {"size": -1}}, "0 or more"),
        ({"kinds": {"size": "numeric"}}, "Column \"size\".*'S'"),
        ({"kinds": {"size": ["S"]}}, "'XL' is not one of the levels"),
        ({"kinds": {"size": "nomnal"}}, 'Did you mean "nominal"'),
    ],
)
def test_a_wrong_declaration_is_named(options, message):
    with pytest.raises(recsim.InputError, match=message):
        gower({"size": ["S", "XL"]}, **options)


def test_a_flat_list_is_one_record():
    assert pairwise([1, "red"], (2, "red"), "gower").tolist() == [[0.5]]
