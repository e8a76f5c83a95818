"""Arrays and vocabularies that are built up a block at a time."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from recsim.data.searches import ABSENT

if TYPE_CHECKING:
    import pandas as pd


class ColumnBuffers:
    """A bytearray grows in place, where joining blocks would hold everything twice."""

    def __init__(self, dtypes: Mapping[str, Any]) -> None:
        self._dtypes = dtypes
        self._buffers = {name: bytearray() for name in dtypes}

    def extend(self, block: Mapping[str, np.ndarray]) -> None:
        for name, dtype in self._dtypes.items():
            self._buffers[name] += np.ascontiguousarray(block[name], dtype).data

    def arrays(self) -> dict[str, np.ndarray]:
        """Hands the memory over."""
        return {name: np.frombuffer(self._buffers.pop(name), d) for name, d in self._dtypes.items()}


class KeyCodes:
    """Gives keys the codes 0, 1, 2, ... by first appearance."""

    def __init__(self) -> None:
        self._code_of: dict[str, int] = defaultdict(count().__next__)

    def of(self, categorical: "pd.Series") -> np.ndarray:
        """ABSENT for a missing cell."""
        column = categorical.array
        codes = self.of_keys(column.categories.tolist())
        return np.append(codes, np.int32(ABSENT))[column.codes]

    def of_keys(self, keys: Iterable[str]) -> np.ndarray:
        return np.fromiter(map(self._code_of.__getitem__, keys), np.int32)

    def keys(self) -> list[str]:
        return list(self._code_of)
