"""What the titles of the clicked items tell: their words, and which queries are misspelt."""

from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recsim.data.vocabulary import UNKNOWN
from recsim.queries.rows import SparseRows
from recsim.queries.spelling import edits_allowed
from recsim.queries.text_index import QueryWords
from recsim.queries.wording import FILLERS, singular
from recsim.similarity.bags import column_sizes, count_members, tfidf, words_of

# A word in this share of the titles, such as the shop's own name, links nothing.
EVERYWHERE, FEWEST_TITLES = 0.9, 4


class TitleWords(NamedTuple):
    vectors: csr_array  # Items x words, TF-IDF.
    columns: dict[str, int]

    @classmethod
    def of(cls, titles: list[str | None]) -> "TitleWords":
        bags = [
            [singular(word) for word in words_of(str(title or "")) if word not in FILLERS]
            for title in titles
        ]
        in_order = dict.fromkeys(chain.from_iterable(bags))  # As `count_members` numbers them.
        columns = {word: column for column, word in enumerate(in_order)}
        counts = count_members(bags)
        most = max(EVERYWHERE * sum(map(bool, bags)), FEWEST_TITLES)
        counts.data[column_sizes(counts)[counts.indices] >= most] = 0
        counts.eliminate_zeros()
        return cls(tfidf(counts).astype(np.float32), columns)


def misspelt_queries(queries: QueryWords, titles: TitleWords, clicked: SparseRows) -> np.ndarray:
    """By query: whether it has a word that is in no title, and looks like a slip of the finger.

    That is, it is close to a more searched word, which the titles of the query's clicks do have.
    """
    speller = queries.speller
    words = speller.words.keys()
    column = np.array([titles.columns.get(word, UNKNOWN) for word in words], np.int32)
    users = SparseRows.of(queries.counts.T.tocsr())
    misspelt = np.zeros(queries.counts.shape[0], bool)
    for position in np.flatnonzero(column == UNKNOWN).tolist():
        if not (edits := edits_allowed(words[position])):
            continue
        meant = {
            int(column[other])
            for other in speller.within(words[position], edits)
            if column[other] != UNKNOWN and speller.usage[other] > speller.usage[position]
        }
        for query in users.row(position)[0].tolist() if meant else ():
            misspelt[query] |= not meant.isdisjoint(clicked.row(query)[0].tolist())
    return misspelt
