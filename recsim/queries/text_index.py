"""The known queries nearest to any text, by its words and their spelling."""

from dataclasses import dataclass

import numpy as np

from recsim.data.vocabulary import UNKNOWN, Vocabulary
from recsim.queries.arrays import SparseRows, descending, from_entries, group, run_origins
from recsim.queries.spelling import Speller, edits_allowed
from recsim.queries.wording import FILLERS, Bags
from recsim.runtime.compiled import kernel
from recsim.similarity.bags import column_sizes, row_of_entries, unit_rows, with_values

MOST_WORDS = 12  # Of the input. With the next two, this bounds the work of a request.
MOST_CORRECTIONS = 3
QUERIES_PER_WORD = 200
MOST_NEAREST = 10
LEAST_MATCH = 0.35
LONGEST_COMPOUND = 24


@dataclass(frozen=True, eq=False)
class TextIndex:
    speller: Speller
    rarity: np.ndarray  # float32 by word; the last is an unknown word's.
    vectors: SparseRows  # Queries x words, of length 1.
    champions: SparseRows  # Words x the queries in which each weighs most.

    @classmethod
    def of(cls, queries: Bags, votes: np.ndarray) -> "TextIndex":
        counts = queries.counts
        speller = Speller.of(Vocabulary.of(queries.words)[0], counts.T @ votes)
        sizes = np.append(column_sizes(counts), 1)
        rarity = np.log1p(max(len(votes), 1) / sizes).astype(np.float32)
        vectors = unit_rows(with_values(counts, rarity[counts.indices])).astype(np.float32)
        query, word, weight = row_of_entries(vectors.indptr), vectors.indices, vectors.data
        order = group(word, descending(weight * np.log2(2 + votes[query]) ** 0.25)).order
        kept = order[np.arange(len(order)) - run_origins(word[order]) < QUERIES_PER_WORD]
        champions = from_entries(weight[kept], word[kept], query[kept], counts.shape[::-1])
        return cls(speller, rarity, SparseRows.of(vectors), SparseRows.of(champions))

    def read(self, typed: list[str]) -> list[int]:
        """The known word that each typed one stands for, or UNKNOWN."""
        known, corrections = [], 0
        for word in [word for word in typed if word not in FILLERS][:MOST_WORDS]:
            position = self.speller.words.position(word)
            if position == UNKNOWN and corrections < MOST_CORRECTIONS and edits_allowed(word):
                corrections += 1
                position = self.speller.nearest(word)
                if position == UNKNOWN and (halves := self._split(word)):
                    known += halves
                    continue
            known.append(position)
        return known

    def nearest(
        self, known: list[int], variant: int, popularity: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best matches and their cosines, best first. `variant`, if known, matches fully."""
        distinct = set(known) - {UNKNOWN}
        return _nearest(
            self.vectors,
            self.champions,
            self.rarity,
            popularity,
            np.array(sorted(distinct), np.int32),
            known.count(UNKNOWN),
            variant,
        )

    def _split(self, word: str) -> list[int]:
        """Two known words that were typed without the space between them."""
        position = self.speller.words.position
        for cut in range(3, min(len(word), LONGEST_COMPOUND) - 2):
            head = position(word[:cut])
            if head != UNKNOWN and (tail := position(word[cut:])) != UNKNOWN:
                return [head, tail]
        return []


@kernel
def _nearest(
    vectors: SparseRows,
    champions: SparseRows,
    rarity: np.ndarray,
    popularity: np.ndarray,
    words: np.ndarray,
    unknown_words: int,
    variant: int,
) -> tuple[np.ndarray, np.ndarray]:
    squares = unknown_words * rarity[-1] ** 2
    for word in words:
        squares += rarity[word] ** 2
    length = np.sqrt(squares)
    queries, matches = np.empty(MOST_NEAREST + 1, np.int32), np.empty(MOST_NEAREST + 1, np.float32)
    queries[0], matches[0] = variant, 1
    count = int(variant != UNKNOWN)
    for word in words:
        for champion in range(champions.indptr[word], champions.indptr[word + 1]):
            query = champions.indices[champion]
            product = 0.0
            for entry in range(vectors.indptr[query], vectors.indptr[query + 1]):
                for other in words:
                    if other == vectors.indices[entry]:
                        product += vectors.values[entry] * rarity[other]
            match = np.float32(min(product / length, 1.0))
            if match < (LEAST_MATCH if count < MOST_NEAREST else matches[count - 1]):
                continue
            is_new = True
            for at in range(count):
                is_new &= queries[at] != query
            if is_new:
                at = count
                while at and (matches[at - 1], popularity[queries[at - 1]]) < (
                    match,
                    popularity[query],
                ):
                    queries[at], matches[at] = queries[at - 1], matches[at - 1]
                    at -= 1
                queries[at], matches[at] = query, match
                count = min(count + 1, MOST_NEAREST)
    return queries[:count], matches[:count]
