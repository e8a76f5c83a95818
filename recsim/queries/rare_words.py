"""The items that a word leads to, among the queries that too few people searched for.

Nobody may see such a query, but a word that enough people typed in several tells of none of them.
"""

from typing import NamedTuple

import numpy as np

from recsim.arrays.csr import Csr, entries_of, indptr_of, row_of_entries
from recsim.arrays.sorting import group
from recsim.config.queries import QuerySettings
from recsim.data.hashes import hashes_of
from recsim.data.searches import SearchLog
from recsim.queries.arrays import heaviest, numbered
from recsim.queries.evidence.signals import count_clicks
from recsim.queries.log.tally import Rows, Tally, count_people
from recsim.queries.text.nearest import MOST_WORDS
from recsim.queries.text.wording import FILLERS, words
from recsim.similarity.bags import with_values

_ITEMS_A_WORD = 20
_BEGINNING = 4  # Letters.


class RareWords(NamedTuple):
    hashes: np.ndarray  # int64, ascending. A build holds no text of a query that is held back.
    items: Csr  # By word: shares of its clicks, times the chance that two of those agree.

    @classmethod
    def none(cls) -> RareWords:
        return cls(np.zeros(0, np.int64), Csr.empty(0))

    @classmethod
    def of(
        cls, log: SearchLog, tally: Tally, rare: np.ndarray, items: int, settings: QuerySettings
    ) -> RareWords:
        """`rare` are positions in the tally, and `log.item` among so many items."""
        bags = [_telling(words(tally.texts[query])) for query in rare.tolist()]
        spelt, labels = numbered([word for bag in bags for word in bag])
        hashes, labels_by_hash = np.unique(hashes_of(spelt), return_inverse=True)
        sizes = np.zeros(len(tally.texts), np.int64)
        sizes[rare] = list(map(len, bags))

        # Each click stands once for each word of its query.
        clicked = np.flatnonzero((sizes > 0)[tally.rows.query] & (log.item >= 0))
        query = tally.rows.query[clicked]
        indptr, entries = entries_of(indptr_of(sizes)[query], sizes[query])
        clicked, word = clicked[row_of_entries(indptr)], labels_by_hash[labels[entries]]
        rows = Rows(word.astype(np.int32), *(column[clicked] for column in tally.rows[1:]))
        once = group(rows.query, rows.voter).firsts()
        people = count_people(rows.query[once], rows.standing[once], len(hashes))
        kept = np.flatnonzero(people >= settings.min_users)

        shape = len(hashes), items
        shares = count_clicks(rows, log.item[clicked], log.time[clicked], shape, settings).shares
        shares = shares[kept]
        agreement = (shares * shares).sum(axis=1)[row_of_entries(shares.indptr)]
        best = heaviest(with_values(shares, shares.data * agreement), _ITEMS_A_WORD)
        return cls(hashes[kept], Csr.of(best).heads(2 * _ITEMS_A_WORD))

    def rows(self, typed: list[str]) -> list[tuple[np.ndarray, np.ndarray]]:
        """The items of each of these words that has any, and their scores."""
        wanted = hashes_of(_telling(typed))
        spans = (self.hashes.searchsorted(wanted, side).tolist() for side in ("left", "right"))
        return [self.items.row(start) for start, end in zip(*spans, strict=True) if end > start]


def _telling(typed: list[str]) -> list[str]:
    """The words, and their beginnings, which most misspellings share."""
    whole = [word for word in typed if word not in FILLERS][:MOST_WORDS]
    begun = [f"{word[:_BEGINNING]}*" for word in whole if len(word) >= _BEGINNING]
    return list(dict.fromkeys(whole + begun))
