"""The known queries that a half-typed one may become."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from recsim.arrays.csr import indptr_of, row_of_entries
from recsim.arrays.sorting import descending, group
from recsim.queries.arrays import numbered
from recsim.queries.ranking import Traits
from recsim.queries.text.wording import is_unspaced, singular
from recsim.runtime.compiled import kernel, step

_WIDTH = 16  # Letters kept of a word. A typed one is cut shorter, which leaves room for a slip.
_TYPED = _WIDTH - 2
# These bound the work of a request.
_MOST_WORDS, _MOST_QUERIES_A_WORD = 12, 2_000
ELSEWHERE = 0.5  # What is left of a score if the typed words are not the query's first.
_NO_MATCH = 2  # Slips.
_S, _NINE, _LAST = ord("s"), ord("9"), 0x10FFFF


class Completions(NamedTuple):
    letters: np.ndarray  # uint32, words x _WIDTH: code points, then zeros. In alphabetical order.
    query_starts: np.ndarray  # int64
    query_words: np.ndarray  # int32: each query's words, in its order
    word_starts: np.ndarray  # int64
    word_queries: np.ndarray  # int32: each word's queries, the most popular first

    @classmethod
    def of(cls, queries: list[list[str]], popularity: np.ndarray) -> Completions:
        words, query_words = numbered(list(chain.from_iterable(queries)))
        query_starts = indptr_of(np.fromiter(map(len, queries), np.int64, len(queries)))
        owners = row_of_entries(query_starts)
        word_queries = owners[group(query_words, descending(popularity)[owners]).order]
        word_starts = indptr_of(np.bincount(query_words, minlength=len(words)))
        return cls(_letters(words), query_starts, query_words, word_starts, word_queries)

    def holding(self, word: str) -> list[int]:
        """Every query that has this singular word or its plural, and perhaps others."""
        spelt = self.letters.view(f"U{_WIDTH}")[:, 0]
        stem = word.removesuffix("y")[:_TYPED] or word
        starts, found = self.word_starts, []
        for at in range(bisect_left(spelt, stem), bisect_left(spelt, stem + chr(_LAST))):
            if (
                singular(other := str(spelt[at])) == word
                or len(other) == _WIDTH
                or is_unspaced(word)
            ):
                found += self.word_queries[starts[at] : starts[at + 1]].tolist()
        return found

    def complete(
        self,
        typed: list[str],
        is_open: bool,
        traits: Traits,
        blocked: np.ndarray,
        slips: int,
        n: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best n queries and their scores. If `is_open`, the last word may be unfinished."""
        typed = typed[:_MOST_WORDS]
        letters = _letters([word[:_TYPED] for word in typed])
        return _complete(self, traits, blocked, letters, is_open, slips, n)


def readings(typed: list[str]) -> Iterator[tuple[list[str], int]]:
    """The words to try in turn, and the slips to allow: a space may be astray or missing too."""
    yield typed, 0
    if len(typed) > 1:
        yield [*typed[:-2], typed[-2] + typed[-1]], 0
    yield typed, 1
    *rest, last = typed
    if not last[0].isdigit():
        for cut in range(min(len(last) - 1, _TYPED), 2, -1):
            yield [*rest, last[:cut], last[cut:]], 0


def _letters(words: list[str]) -> np.ndarray:
    return np.array(words, f"U{_WIDTH}").view(np.uint32).reshape(-1, _WIDTH)


@kernel
def _complete(
    index: Completions,
    traits: Traits,
    blocked: np.ndarray,
    typed: np.ndarray,
    is_open: bool,
    slips: int,
    n: int,
) -> tuple[np.ndarray, np.ndarray]:
    letters, query_starts, query_words, word_starts, word_queries = index
    last = len(typed) - 1 if is_open else len(typed)
    # Look among the queries of the rarest typed word, and of the next if that one may be the slip.
    spans = np.empty((len(typed), 3), np.int64)
    for at in range(len(typed)):
        low, high = _span(letters, typed, at, _WIDTH)
        spans[at, 0], spans[at, 1], spans[at, 2] = low, high, word_starts[high] - word_starts[low]
    best, scores, count = np.empty(n + 1, np.int32), np.empty(n + 1, np.float32), 0
    for attempt in range(1 + slips):
        lead = 0
        for at in range(len(typed)):
            lead = at if spans[at, 2] < spans[lead, 2] else lead
        low, high, spans[lead, 2] = spans[lead, 0], spans[lead, 1], len(word_queries) + 1
        if slips and len(typed) == 1 and not count:  # A slip is seldom in the first letter.
            low, high = _span(letters, typed, 0, 1 - attempt)
        for word in range(low, high):
            if _slips(letters, word, typed, lead, lead == last) > slips:
                continue
            start = word_starts[word]
            for entry in range(start, min(word_starts[word + 1], start + _MOST_QUERIES_A_WORD)):
                query = word_queries[entry]
                head = traits.stands_for[query]
                score = traits.popularity[head]
                if not score or (count == n and score < scores[n - 1]):
                    break
                found, taken, in_place = 0, 0, True
                first = query_starts[query]
                for at in range(len(typed)):
                    least, place = _NO_MATCH, 0
                    for other in range(min(query_starts[query + 1] - first, 62)):
                        if least and not taken >> other & 1:
                            own = _slips(letters, query_words[first + other], typed, at, at == last)
                            least, place = (own, other) if own < least else (least, place)
                    found, taken = found + least, taken | 1 << place
                    in_place &= place == at
                if found <= slips and not (blocked[query] or blocked[head]):
                    score = np.float32(score if in_place else score * ELSEWHERE)
                    count = min(_insert(best, scores, count, head, score), n)
    return best[:count], scores[:count]


@step
def _span(letters: np.ndarray, typed: np.ndarray, at: int, length: int) -> tuple[int, int]:
    """The words that begin with the first `length` letters of a typed one."""
    return _bound(letters, typed, at, length, 0), _bound(letters, typed, at, length, 1)


@step
def _bound(letters: np.ndarray, typed: np.ndarray, at: int, length: int, past: int) -> int:
    low, high = 0, len(letters)
    while low < high:
        middle, place, order = (low + high) >> 1, 0, 0
        while place < length and typed[at, place] and not order:
            order = int(letters[middle, place] > typed[at, place])
            order -= int(letters[middle, place] < typed[at, place])
            place += 1
        low, high = (middle + 1, high) if order < past else (low, middle)
    return low


@step
def _slips(letters: np.ndarray, word: int, typed: np.ndarray, at: int, is_open: bool) -> int:
    """0 if the typed word is this one or, if open, its beginning; 1 if it is so but for a slip."""
    place = 0
    while typed[at, place] and typed[at, place] == letters[word, place]:
        place += 1
    is_number = typed[at, 0] <= _NINE
    if not typed[at, place]:
        rest = letters[word, place]
        if is_open or place == _TYPED or not rest or (rest == _S and not letters[word, place + 1]):
            return 0
        return _NO_MATCH if is_number else 1
    if is_number or not typed[at, 2]:
        return _NO_MATCH
    swapped = (
        typed[at, place] == letters[word, place + 1]
        and typed[at, place + 1] == letters[word, place]
    )
    # Two letters swapped, a wrong one, one too many, and one left out.
    for here, there in (2, 2), (1, 1), (1, 0), (0, 1):
        if swapped if here == 2 else typed[at, 3] != 0:
            here, there = place + here, place + there
            while typed[at, here] and typed[at, here] == letters[word, there]:
                here, there = here + 1, there + 1
            if not typed[at, here]:
                return 1
    return _NO_MATCH


@step
def _insert(best: np.ndarray, scores: np.ndarray, count: int, query: int, score: np.float32) -> int:
    """Best first, and each query once. Returns the new count."""
    at = 0
    while at < count and best[at] != query:
        at += 1
    if at < count and scores[at] >= score:
        return count
    count += at == count
    while at and (score > scores[at - 1] or (score == scores[at - 1] and query < best[at - 1])):
        best[at], scores[at] = best[at - 1], scores[at - 1]
        at -= 1
    best[at], scores[at] = query, score
    return count
