"""Suggestions for any text, through the known queries nearest to it in words and spelling."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recsim.arrays.csr import Csr, row_of_entries
from recsim.arrays.sorting import descending, group, run_origins
from recsim.data.vocabulary import UNKNOWN, Vocabulary
from recsim.queries.arrays import from_entries, heaviest, numbered
from recsim.queries.ranking import Traits
from recsim.queries.text.ngrams import Trigrams
from recsim.queries.text.spelling import Speller, edits_allowed, rhymes
from recsim.queries.text.wording import FILLERS, Bags, is_minor, is_unspaced
from recsim.runtime.compiled import kernel, step
from recsim.similarity.bags import column_sizes, unit_rows, with_values

# These bound the work of a request.
MOST_WORDS, MOST_CORRECTIONS, LONGEST_COMPOUND = 12, 3, 24
QUERIES_PER_WORD, MOST_NEAREST, NEIGHBOURS_EACH = 200, 16, 16

TITLE_WORDS, TITLES_SHARE = 8, 0.6
# Of a word's rarity, what counts for one that no query has, and for a number or an abbreviation.
UNKNOWN_SHARE, MINOR_SHARE = 0.75, 0.6
LEAST_COSINE = 0.35
NEAR_THE_BEST = 0.2
# A weaker match shares a side word at most: "red car" finds "red dress", but must not find "gown".
LEAST_FOR_NEIGHBOURS = 0.45**4
OWN_SHARE = 0.2  # Of a candidate's similarity. The rest is the vote of the nearest queries.
SECOND_HAND = 0.25  # A near query's vote for its best neighbour, beside that for itself.
ODD_WORDING = 0.6  # A word that no other query has is often a slip or a serial number.

_SLOTS = 2 * MOST_NEAREST * NEIGHBOURS_EACH


class Lookup(NamedTuple):
    rarity: np.ndarray  # float32 by word; the last is an unknown word's.
    vectors: Csr  # Queries x words, of length 1.
    champions: Csr  # Words x the queries in which each weighs most.
    is_odd: np.ndarray  # By query: whether it has a word that no other has.


@dataclass(frozen=True, eq=False)
class TextIndex:
    speller: Speller
    trigrams: Trigrams
    lookup: Lookup
    second_hand: float = SECOND_HAND

    @classmethod
    def of(cls, queries: Bags, clicked: Bags, votes: np.ndarray) -> TextIndex:
        """A query is found by its own words and, less, by those of its clicked titles."""
        words, columns = numbered(queries.words + clicked.words)
        typed = queries.moved(columns, len(words))
        titled = heaviest(clicked.moved(columns[len(queries.words) :], len(words)), TITLE_WORDS)
        sizes = np.maximum(column_sizes(typed), column_sizes(titled))
        rarity = np.log1p(max(len(votes), 1) / np.append(sizes, 1).clip(1)).astype(np.float32)
        rarity *= [*(MINOR_SHARE if _says_little(word) else 1 for word in words), UNKNOWN_SHARE]
        own = unit_rows(with_values(typed, rarity[typed.indices]))
        vectors = unit_rows(own + TITLES_SHARE * unit_rows(titled)).astype(np.float32)
        query, word, weight = row_of_entries(vectors.indptr), vectors.indices, vectors.data
        order = group(word, descending(weight * np.log2(2 + votes[query]) ** 0.25)).order
        kept = order[np.arange(len(order)) - run_origins(word[order]) < QUERIES_PER_WORD]
        champions = from_entries(weight[kept], word[kept], query[kept], typed.shape[::-1])
        is_odd = typed @ (sizes == 1) > 0
        usage = typed.T @ votes
        return cls(
            Speller.of(Vocabulary.of(words)[0], usage),
            Trigrams.of(words, usage),
            Lookup(rarity, Csr.of(vectors), Csr.of(champions), is_odd),
        )

    def candidates(
        self,
        typed: list[str],
        variant: int,
        family: int,
        traits: Traits,
        graph: Csr,
        blocked: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Queries, their similarities to the text, and the near query that led to each.

        `variant` and `family` are those of a known variant of the text, or UNKNOWN.
        """
        read = self._read(typed)
        known, unknown = np.array(sorted(set(read) - {UNKNOWN}), np.int32), read.count(UNKNOWN)
        nearest, matches = _nearest(self.lookup, traits.popularity, known, unknown, variant)
        return _vote(
            traits, graph, self.lookup.is_odd, nearest, matches, family, blocked, self.second_hand
        )

    def _read(self, typed: list[str]) -> list[int]:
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
                if position == UNKNOWN and (alike := self.trigrams.nearest(word)) != UNKNOWN:
                    position = UNKNOWN if rhymes(word, self.speller.words.key(alike)) else alike
            known.append(position)
        return known

    def _split(self, word: str) -> list[int]:
        """Two known words that were typed without the space between them."""
        position = self.speller.words.position
        for cut in range(3, min(len(word), LONGEST_COMPOUND) - 2):
            head = position(word[:cut])
            if head != UNKNOWN and (tail := position(word[cut:])) != UNKNOWN:
                return [head, tail]
        return []


def _says_little(word: str) -> bool:
    return is_minor(word) or (len(word) == 2 and not is_unspaced(word))


@kernel
def _nearest(
    lookup: Lookup, popularity: np.ndarray, words: np.ndarray, unknown_words: int, variant: int
) -> tuple[np.ndarray, np.ndarray]:
    """The best matches, best first: cosine^4 x the share of the known words that they have."""
    rarity, vectors, champions, _ = lookup
    squares = unknown_words * rarity[-1] ** 2
    for word in words:
        squares += rarity[word] ** 2
    queries, matches = np.empty(MOST_NEAREST + 1, np.int32), np.empty(MOST_NEAREST + 1, np.float32)
    queries[0], matches[0] = variant, 1
    count = int(variant != UNKNOWN)
    for word in words:
        for champion in range(champions.indptr[word], champions.indptr[word + 1]):
            query = champions.indices[champion]
            product, shared = 0.0, 0
            for entry in range(vectors.indptr[query], vectors.indptr[query + 1]):
                for other in words:
                    if other == vectors.indices[entry]:
                        product += vectors.values[entry] * rarity[other]
                        shared += 1
            squared = min(product * product / squares, 1.0)
            match = np.float32(squared * squared * shared / len(words))
            if squared >= LEAST_COSINE**2 and (count < MOST_NEAREST or match >= matches[count - 1]):
                count = _insert(queries, matches, count, query, match, popularity)
    return queries[:count], matches[:count]


@step
def _insert(
    queries: np.ndarray,
    matches: np.ndarray,
    count: int,
    query: int,
    match: np.float32,
    popularity: np.ndarray,
) -> int:
    for at in range(count):
        if queries[at] == query:
            return count
    at = count
    while at and (matches[at - 1], popularity[queries[at - 1]]) < (match, popularity[query]):
        queries[at], matches[at] = queries[at - 1], matches[at - 1]
        at -= 1
    queries[at], matches[at] = query, match
    return min(count + 1, MOST_NEAREST)


@kernel
def _vote(
    traits: Traits,
    graph: Csr,
    is_odd: np.ndarray,
    nearest: np.ndarray,
    matches: np.ndarray,
    own_family: int,
    blocked: np.ndarray,
    second_hand: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each near query votes for itself and its neighbours, so what they agree on comes first."""
    total = best = least = 0.0
    for at in range(len(nearest)):
        family = traits.family[nearest[at]]
        if matches[at] < least or blocked[nearest[at]] or blocked[traits.stands_for[nearest[at]]]:
            matches[at] = 0
        elif family != own_family:
            least = max(least, NEAR_THE_BEST * matches[at])
        total, best = total + matches[at], max(best, matches[at])

    queries, via = np.empty(_SLOTS, np.int32), np.empty(_SLOTS, np.int32)
    similarity = np.zeros(_SLOTS, np.float32)
    places, count = np.zeros(_SLOTS, np.int32), 0  # A hash table of 1 + a query's place in those.
    for at in range(len(nearest)):
        if not matches[at]:
            continue
        voter, vote = traits.stands_for[nearest[at]], (1 - OWN_SHARE) * best * matches[at] / total
        start, end = graph.indptr[voter], graph.indptr[voter + 1]
        neighbours = NEIGHBOURS_EACH if matches[at] >= LEAST_FOR_NEIGHBOURS else 0
        for entry in range(start - 1, min(end, start + neighbours)):
            if entry < start:
                query, worth = voter, vote + OWN_SHARE * matches[at]
            else:
                query = graph.indices[entry]
                worth = second_hand * vote * graph.values[entry] / graph.values[start]
            if not traits.popularity[query]:
                continue
            slot = query * 0x9E3779B1 % _SLOTS
            while places[slot] and queries[places[slot] - 1] != query:
                slot = (slot + 1) % _SLOTS
            if not places[slot]:
                queries[count], via[count] = query, voter
                count += 1
                places[slot] = count
            odd = is_odd[query] and query != traits.stands_for[nearest[0]]
            similarity[places[slot] - 1] += ODD_WORDING * worth if odd else worth
    return queries[:count], similarity[:count], via[:count]
