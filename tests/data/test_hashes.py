from hashlib import blake2b

from hypothesis import given
from hypothesis import strategies as st

from recsim.data.hashes import hashes_of


@given(st.lists(st.text()))
def test_a_hash_is_63_bits_of_blake2b_as_in_stored_searches(keys):
    digests = (blake2b(key.encode(), digest_size=8).digest() for key in keys)
    assert hashes_of(keys).tolist() == [int.from_bytes(own, "little") >> 1 for own in digests]
