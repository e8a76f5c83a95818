"""What the registry says of each measure holds."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsim.similarity import distances, measures, pairwise, top_k
from recsim.similarity.registry import measure_named

TABLE = measures().query("objects != 'any'").drop("precomputed")


def several(objects):
    return st.lists(objects, min_size=4, max_size=7)


def rows(values):
    return several(st.tuples(values, values, values))


NUMBERS = st.integers(-40, 40).map(lambda n: n / 4)
STRINGS = several(st.text("abcé", max_size=6))
COLLECTIONS = {
    "points": rows(NUMBERS),
    "vectors": rows(NUMBERS),
    "ratings": rows(st.sampled_from([np.nan, 1, 2, 5])),
    "sets": several(st.frozensets(st.integers(0, 5))),
    "graphs": rows(st.booleans()),
    "distributions": rows(st.integers(0, 9)).map(lambda found: [(1, *row) for row in found]),
    "strings": STRINGS,
    "sequences": STRINGS,
    "texts": several(st.lists(st.sampled_from(["red", "tent", "peg"]), max_size=4).map(" ".join)),
    "series": several(st.lists(NUMBERS, min_size=1, max_size=5)),
    "times": several(st.integers(0, 96).map(lambda n: n / 4)),
    "records": several(
        st.tuples(st.none() | NUMBERS, st.sampled_from("ab"), st.frozensets(st.integers(0, 3)))
    ).map(pd.DataFrame),
}


@pytest.mark.parametrize("name", TABLE.index)
@settings(max_examples=20)
@given(data=st.data())
@pytest.mark.slow
def test_range_symmetry_and_triangle_inequality(name, data):
    measure = measure_named(name)
    x = data.draw(COLLECTIONS[measure.objects])
    # Against a second copy, so that nothing is mirrored.
    own = np.asarray((distances if measure.is_distance else pairwise)(x, x, name))
    low, high = measure.range
    assert ((own >= low - 1e-6) & (own <= high + 1e-6)).all()
    if name != "damped_cosine":
        np.testing.assert_allclose(own, own.T, atol=1e-6)
    gaps = np.asarray(distances(x, measure=name))
    assert (gaps >= 0).all()
    assert not gaps.diagonal().any()
    if measure.is_metric:
        assert (gaps[:, None, :] <= gaps[:, :, None] + gaps[None, :, :] + 1e-6).all()


@pytest.mark.parametrize("name", TABLE.index)
@settings(max_examples=8)
@given(data=st.data())
@pytest.mark.slow
def test_top_k_is_the_top_of_pairwise(name, data):
    x = data.draw(COLLECTIONS[TABLE.objects[name]])
    found = top_k(x, measure=name, k=2)
    for row, scores in enumerate(np.asarray(pairwise(x, measure=name))):
        best = np.sort(np.delete(scores, row))[::-1][:2]
        own = found[found["id"] == row]
        np.testing.assert_allclose(own["similarity"], scores[own["neighbour"]], atol=1e-6)
        kept = own["similarity"][own["similarity"] > 1e-6]
        np.testing.assert_allclose(kept, best[best > 1e-6], atol=1e-6)


@pytest.mark.parametrize("name", TABLE.index)
def test_no_objects_give_an_empty_result(name):
    assert pairwise([], measure=name).shape == distances([], [], name).shape == (0, 0)
    assert top_k([], measure=name).empty


@pytest.mark.parametrize(
    ("name", "empty", "other", "expected"),
    [
        *[(name, (0, 0), (1, 2), 0) for name in ("cosine", "tanimoto", "pearson", "bm25", "llr")],
        ("jaccard", set(), set(), 0),
        ("jaccard", [], [], 0),
        ("dice", set(), {1}, 0),
        ("matching", set(), {1}, 0),
        ("set_difference", set(), {1, 2}, 2),
        ("hamming", "", "abc", 3),
        ("levenshtein", None, "abc", 3),
        ("jaro", "", "", 1),
        ("jaro_winkler", "", "a", 0),
        ("text", "", "", 0),
        ("alignment", "", "abc", -3),
        ("simrank", set(), {1}, 0),
        ("gower", {"a": None}, {"a": 1}, 0),
    ],
)
def test_an_empty_object_gives_what_the_registry_says(name, empty, other, expected):
    compare = distances if TABLE.is_distance[name] else pairwise
    assert compare([empty], [other], name).item() == expected
