"""A shared number links two queries, but only where their items are linked too.

By itself it means little: "madden 12" goes with "fifa 12", but "portal 2" not with "battlefield 2".
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recsim.arrays.csr import row_of_entries
from recsim.queries.arrays import from_entries, numbered

if TYPE_CHECKING:
    from scipy.sparse import csr_array

NO_NUMBER = 0


class QueryNumbers(NamedTuple):
    last: np.ndarray  # By query: a label for its last number, or NO_NUMBER.
    sizes: np.ndarray  # By query: its words.

    @classmethod
    def of(cls, queries: list[list[str]]) -> QueryNumbers:
        last = [""] * (len(queries) + 1)  # The spare one makes sure that "" is labelled NO_NUMBER.
        for query, words in enumerate(queries):
            for word in words:
                if word[0].isdigit():
                    last[query] = word
        return cls(numbered(last)[1][:-1], np.fromiter(map(len, queries), np.int32, len(queries)))

    def shared(self, linked: csr_array, queries: np.ndarray | slice = slice(None)) -> csr_array:
        """Of these queries' links, those within one number, and its share of the pair's words."""
        rows, others = row_of_entries(linked.indptr), linked.indices
        own = self.last[queries][rows]
        same = (own != NO_NUMBER) & (own == self.last[others])
        rows, others = rows[same], others[same]
        shares = 1 / (self.sizes[queries][rows] + self.sizes[others] - 1)
        return from_entries(shares, rows, others, linked.shape)
