import numpy as np
import pytest
from scipy.sparse import coo_array, csr_array, csr_matrix

from recsim import neighbours
from recsim.errors import ConfigError, InputError, LimitError
from tests.neighbourhood.brute_force import MEASURE_NAMES, all_scores, assert_best_k
from tests.neighbourhood.matrices import assert_identical, random_matrix

MATRIX = random_matrix("counts", (40, 30))


def with_arrays(matrix, change):
    changed = matrix.copy()
    for name in ("data", "indices", "indptr"):
        setattr(changed, name, change(getattr(matrix, name)))
    return changed


def locked(array):
    array = array.copy()
    array.setflags(write=False)
    return array


def unsorted_halves(matrix):
    """Each entry twice, as halves, and each row backwards."""
    backwards = np.lexsort([-matrix.indices, matrix.tocoo().row]).repeat(2)
    parts = matrix.data[backwards] / 2, matrix.indices[backwards], matrix.indptr * 2
    return csr_array(parts, shape=matrix.shape)


FORMS = {
    **{name: lambda m, name=name: m.asformat(name) for name in ("coo", "csc", "lil", "dok")},
    **{kind: lambda m, kind=kind: m.astype(kind) for kind in ("int8", "uint64", "float64")},
    "csr_matrix": csr_matrix,
    "int64 indices": lambda m: with_arrays(m, lambda a: a.astype(np.int64)),
    "strided": lambda m: with_arrays(m, lambda a: a.repeat(2)[::2]),
    "read-only": lambda m: with_arrays(m, locked),
    "unsorted repeats": unsorted_halves,
    "coo repeats": lambda m: unsorted_halves(m).tocoo(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("measure", ["cosine", "jaccard", "centred_cosine"])
def test_any_form_of_a_matrix_gives_the_same(form, measure):
    assert_identical(neighbours(FORMS[form](MATRIX), measure), neighbours(MATRIX, measure))


@pytest.mark.parametrize("measure", MEASURE_NAMES)
@pytest.mark.parametrize("form", [csr_array.copy, unsorted_halves])
def test_the_callers_matrix_is_left_alone(measure, form):
    given, kept = (form(random_matrix("thumbs and zeros")) for _ in range(2))
    neighbours(given, measure)
    assert_identical(given, kept)


def test_repeats_of_small_integers_do_not_wrap_round():
    repeats = coo_array((np.int8([100, 100, 1]), ([0, 0, 1], [0, 0, 0])))
    assert neighbours(repeats).toarray().tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize("measure", ["cosine", "llr"])
def test_hashed_columns_cost_no_memory(measure):
    parts = MATRIX.data, MATRIX.indices.astype(np.int64) << 28, MATRIX.indptr
    wide = csr_array(parts, shape=(40, 1 << 34))
    assert_best_k(neighbours(wide, measure, 5), all_scores(wide, measure), 5)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e39])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_a_value_that_is_not_finite_is_refused_with_its_place(value, layout):
    with pytest.raises(InputError, match="in row 1, column 2"):
        neighbours(csr_array([[1, 0, 0], [0, 1, value]]).asformat(layout))


@pytest.mark.parametrize("column", [-1, 3, 10**9])
def test_an_index_outside_the_matrix_is_refused(column):
    with pytest.raises(InputError, match="damaged"):
        neighbours(csr_array(([1.0, 1.0], [0, column], [0, 1, 2]), shape=(2, 3)))


@pytest.mark.parametrize(
    ("matrix", "error", "message"),
    [
        (np.ones((2, 2)), InputError, "scipy.sparse.csr_array"),
        (None, InputError, "not NoneType"),
        (coo_array(np.ones(3)), InputError, "two-dimensional"),
        (csr_array([[1j]]), InputError, "real numbers"),
        (coo_array((10**10, 2)), LimitError, "10,000,000,000 rows"),
    ],
)
def test_what_is_no_usable_matrix_is_refused(matrix, error, message):
    with pytest.raises(error, match=message):
        neighbours(matrix)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measure": "cosin"}, 'Did you mean "cosine"'),
        ({"measure": "timeline"}, r"only under \[items\]"),
        ({"k": 0}, "k = 0"),
        ({"k": 2.5}, "k = 2.5"),
        ({"k": 10**9}, "k = 1000000000"),
        ({"shrinkage": -1}, "shrinkage = -1"),
        ({"shrinkage": float("nan")}, "shrinkage = nan"),
        ({"min_support": 0}, "min_support = 0"),
    ],
)
def test_a_wrong_setting_is_named(options, message):
    with pytest.raises(ConfigError, match=message):
        neighbours(MATRIX, **options)


def test_numpy_numbers_are_settings_too():
    found = neighbours(MATRIX, "cosine", np.int64(3), np.float32(2), np.int32(2), np.int64(2))
    assert_identical(found, neighbours(MATRIX, "cosine", 3, 2, 2, 2))
