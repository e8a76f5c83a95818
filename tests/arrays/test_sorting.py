import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from recsim.arrays.sorting import group, sort_with_rows

CELL = st.sampled_from([-(2**63), -1, 0, 1, 2**31, 2**62, 2**63 - 1])


@given(st.lists(st.tuples(CELL, CELL, CELL), max_size=30))
def test_groups_equal_pythons_sort_however_wide_the_columns(rows):
    groups = group(*np.array(rows, np.int64).reshape(-1, 3).T)
    distinct = sorted(set(rows))
    assert [rows[at] for at in groups.firsts()] == distinct
    assert groups.order.tolist() == sorted(range(len(rows)), key=rows.__getitem__)
    assert groups.labels().tolist() == [distinct.index(row) for row in rows]


def test_keys_too_wide_to_carry_their_row_stillsort_with_rows():
    keys = np.random.default_rng(0).integers(0, 50, 1_000) * (2**54 + 12_345)
    assert np.array_equal(sort_with_rows(keys.copy(), 60)[1], keys.argsort(kind="stable"))
