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
