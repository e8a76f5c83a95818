"""Orders and sessions as 63-bit numbers.

A session's id may be the secret of a login, and only its equality matters.
"""

from collections.abc import Iterable
from hashlib import blake2b
from typing import TYPE_CHECKING

import numpy as np

from recsim.data.searches import ABSENT

if TYPE_CHECKING:
    import pandas as pd


def hashes_of(keys: Iterable[str]) -> np.ndarray:
    """int64, and never negative. Stores hold these values, so they must not change."""
    # Copying a hash is much quicker than setting one up.
    fresh, digests = blake2b(digest_size=8).copy, bytearray()
    for key in keys:
        state = fresh()
        state.update(key.encode("utf-8", "surrogatepass"))
        digests += state.digest()
    return (np.frombuffer(digests, "<u8") >> 1).astype(np.int64)


def hashes_in(column: "pd.Categorical") -> np.ndarray:
    """Each row's hash; ABSENT where it has no key."""
    return np.append(hashes_of(column.categories.tolist()), ABSENT)[column.codes]


def scrambled(numbers: np.ndarray) -> np.ndarray:
    """uint64 lots that look random, and depend on nothing but each number (SplitMix64)."""
    lots = numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        lots ^= lots >> np.uint64(shift)
        lots *= np.uint64(factor)
    return lots ^ lots >> np.uint64(31)
