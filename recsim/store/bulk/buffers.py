"""Arrays and vocabularies that are built up a block at a time."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from recsim.build.coded import Columns
from recsim.data.searches import ABSENT
from recsim.runtime.cluster import Cluster
from recsim.runtime.shards import Shards

if TYPE_CHECKING:
    import pandas as pd


RATING_COLUMNS = {"user": "i4", "item": "i4", "rating": "f4", "time": "i8"}

_PIECES_A_THREAD = 20  # So many would fill a thread's memory.
_LARGEST_PIECE = 100_000_000  # In bytes. This process holds one.


def piece_bytes(cluster: Cluster) -> int:
    return min(cluster.bytes_a_thread // _PIECES_A_THREAD, _LARGEST_PIECE)


class ColumnBuffers:
    """A bytearray grows in place, where joining blocks would hold everything twice.

    With a cluster, the rows go there a piece at a time.
    """

    def __init__(self, dtypes: Mapping[str, Any], cluster: Cluster | None = None) -> None:
        self._dtypes, self._cluster = dtypes, cluster
        self._buffers = {name: bytearray() for name in dtypes}
        self._sent: list[Any] = []

    def extend(self, block: Mapping[str, np.ndarray]) -> None:
        for name in self._dtypes.keys() & block.keys():
            self._buffers[name] += np.ascontiguousarray(block[name], self._dtypes[name]).data
        if cluster := self._cluster:
            self._send(cluster, piece_bytes(cluster))

    def arrays(self) -> Columns:
        """Hands the memory over."""
        full, self._buffers = self._buffers, {name: bytearray() for name in self._dtypes}
        return {name: np.frombuffer(full[name], dtype) for name, dtype in self._dtypes.items()}

    def shards(self) -> Shards[Columns]:
        if self._cluster is None:
            return Shards.whole(self.arrays())
        self._send(self._cluster, 1)
        return Shards(self._sent, [], self._cluster)

    def _send(self, cluster: Cluster, least_bytes: int) -> None:
        if sum(map(len, self._buffers.values())) >= least_bytes:
            filled = {name: column for name, column in self.arrays().items() if len(column)}
            self._sent.append(cluster.send(filled))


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
