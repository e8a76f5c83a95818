from decimal import Decimal
from uuid import UUID

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsim
from recsim.data.ids import fingerprint, key_of
from recsim.data.vocabulary import UNKNOWN, Vocabulary


@given(st.lists(st.text(max_size=4), unique=True), st.text(max_size=4))
def test_a_vocabulary_is_a_sorted_list(keys, asked):
    vocabulary, positions = Vocabulary.of(keys)
    ordered = sorted(keys)
    assert vocabulary.keys() == ordered
    assert vocabulary.keys(positions.tolist()) == keys
    assert vocabulary.positions(keys).tolist() == positions.tolist()
    assert vocabulary.position(asked) == (ordered.index(asked) if asked in keys else UNKNOWN)


@pytest.mark.parametrize("size", [3, 70_000])
def test_quick_lookups_agree_with_the_arrays(size):
    position, id_at = Vocabulary.of([str(2 * n) for n in range(size)], "integer")[0].lookups
    assert (position("4"), position("5"), id_at(2)) == (2, UNKNOWN, 4)


@given(st.lists(st.integers(), unique=True))
def test_integer_ids_sort_by_value(numbers):
    assert Vocabulary.of(list(map(str, numbers)), "integer")[0].ids() == sorted(numbers)


def test_keys_with_one_crc_stay_apart():
    vocabulary, _ = Vocabulary.of(["plumless", "buckeroo"])
    assert len(set(vocabulary.hashes)) == 1
    assert vocabulary.positions(["buckeroo", "plumless"]).tolist() == [0, 1]
    assert list(vocabulary.positions_of_fingerprints([fingerprint("plumless")])) == [1]


def test_an_id_has_one_key_in_every_type():
    assert {key_of(id_) for id_ in (7, 7.0, "7", np.int8(7), np.float32(7), np.str_("7"))} == {"7"}
    assert key_of(Decimal("7.00")) == "7"
    assert key_of(UUID(int=1)) == "00000000-0000-0000-0000-000000000001"


@pytest.mark.parametrize("value", [None, True, 7.5, float("nan"), 2.0**60, b"7", ["7"]])
def test_what_is_no_id_is_refused(value):
    with pytest.raises(recsim.InputError, match="is not an id"):
        key_of(value)
