"""Blocked queries and words: which texts they cover, and which of a build's queries."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from recsim.data.query_text import WORD_MARK
from recsim.data.vocabulary import Vocabulary
from recsim.queries.text.completion import Completions
from recsim.queries.text.folding import plain, visible
from recsim.queries.text.wording import Fold, is_unspaced, key_of_query, singular, tokens
from recsim.runtime.compiled import read_only

Phrase = tuple[str, ...]


class BlockList(NamedTuple):
    keys: frozenset[str]  # Variant keys of whole queries.
    phrases: frozenset[Phrase]
    lengths: frozenset[int]  # Of the phrases.
    fold: Fold

    @classmethod
    def of(cls, entries: Iterable[str], fold: Fold = plain) -> BlockList:
        """From the store's entries. A blocked word is a blocked query too, however it is spaced."""
        keys, phrases = set(), set()
        for entry in entries:
            text = visible(entry.removeprefix(WORD_MARK))
            keys.add(key_of_query(text, fold))
            if entry.startswith(WORD_MARK) and (phrase := _units(text, fold)):
                phrases |= {phrase, ("".join(phrase),)}
        return cls(frozenset(keys), frozenset(phrases), frozenset(map(len, phrases)), fold)

    def covers(self, query: str) -> bool:
        if key_of_query(query, self.fold) in self.keys:
            return True
        units = _units(query, self.fold) if self.phrases else ()
        runs = (units[at : at + length] for length in self.lengths for at in range(len(units)))
        return not self.phrases.isdisjoint(runs)


class _Blocked(NamedTuple):
    entries: frozenset[str]
    counts: np.ndarray  # By query: the entries that cover it.
    mask: np.ndarray


class BlockedQueries:
    """Which of a build's queries a block list covers. Only a list's changes are looked up."""

    def __init__(
        self,
        queries: Vocabulary,
        keys: Vocabulary,
        key_of: np.ndarray,
        index: Completions,
        fold: Fold,
    ) -> None:
        self._queries, self._keys, self._key_of = queries, keys, key_of
        self._index, self._fold = index, fold
        nothing = read_only(np.zeros(len(queries), bool))
        self._last = _Blocked(frozenset(), np.zeros(len(queries), np.int32), nothing)

    def mask(self, entries: frozenset[str]) -> np.ndarray:
        """By query, read-only."""
        last = self._last  # Replaced whole, so threads need no lock.
        if entries is last.entries or not (entries or last.entries):
            return last.mask
        counts = last.counts + self._count(entries - last.entries)
        counts -= self._count(last.entries - entries)
        self._last = last = _Blocked(entries, counts, read_only(counts > 0))
        return last.mask

    def _count(self, entries: frozenset[str]) -> np.ndarray | int:
        if not entries:
            return 0
        by_key = np.zeros(len(self._keys) + 1, np.int32)  # The last is for UNKNOWN.
        holders = []
        for entry in entries:
            one = BlockList.of([entry], self._fold)
            by_key[self._keys.positions(one.keys)] += 1
            found = {at for phrase in one.phrases for at in self._index.holding(phrase[0])}
            holders += [at for at in found if one.covers(self._queries.key(at))]
        counts = by_key[self._key_of]
        np.add.at(counts, np.array(holders, np.int32), 1)
        return counts


def _units(text: str, fold: Fold) -> Phrase:
    """Singular words, and in text without spaces the characters."""
    return tuple(
        unit
        for token in tokens(text, fold)
        for unit in (token if is_unspaced(token) else [singular(token)])
    )
