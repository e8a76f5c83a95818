"""The words of queries and titles."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recsim.arrays.csr import row_of_entries
from recsim.data.query_text import normalise
from recsim.queries.arrays import from_entries, numbered
from recsim.queries.text.folding import plain

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Fold = Callable[[str], str]

# Chinese, Japanese, Thai, Lao, Khmer and Burmese are written without spaces.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
# `\w` would cut Indic words at their vowel signs, so name what ends a word instead.
_BREAKS = "\x00-/:-@\\[-`{-\xbf\u060c\u061f\u0964\u2010-\u206f\u3000-\u3004\u3008-\u303f"
_WORD = re.compile(
    f"[{_UNSPACED}]+|[0-9]+(?:[./][0-9]+)*|[^0-9{_BREAKS}{_UNSPACED}]+(?:[+#]+(?![a-z]))?"
)
is_unspaced = re.compile(f"[{_UNSPACED}]").match
_DIGIT_GAP = re.compile(r"(?<![0-9]) | (?![0-9])")

_FILLERS_BY_LANGUAGE = {
    "English": "a an and by for in of on or the to with",
    "French": "au avec de des du en et la le les pour",
    "German": "aus das der mit und von",
    "Spanish, Portuguese and Italian": "con da del di el para",
    "Russian": "для из на",
}
FILLERS = frozenset(" ".join(_FILLERS_BY_LANGUAGE.values()).split())
_IDLE_WORDS = frozenset(["the", "of", "for", "in", "with", "and"])


class Bags(NamedTuple):
    """Texts as counts of their words, without the fillers."""

    counts: csr_array  # Texts x words.
    words: list[str]  # Sorted.

    @classmethod
    def of(cls, bags: Sequence[list[str]]) -> Bags:
        words, columns = numbered(list(chain.from_iterable(bags)))
        rows = np.repeat(np.arange(len(bags)), np.fromiter(map(len, bags), np.int64))
        counts = from_entries(np.ones(len(rows)), rows, columns, (len(bags), len(words)))
        kept = [column for column, word in enumerate(words) if word not in FILLERS]
        return cls(counts[:, kept], [words[column] for column in kept])

    @classmethod
    def of_titles(cls, titles: Sequence[str | None]) -> Bags:
        return cls.of([words(title or "") for title in titles])

    def renamed(self, name_of: Callable[[str], str]) -> Bags:
        """The same counts under other words, which may merge."""
        words, columns = numbered(list(map(name_of, self.words)))
        return Bags(self.moved(columns, len(words)), words)

    def moved(self, columns: np.ndarray, width: int) -> csr_array:
        """The counts, with each word in the column that is given for it."""
        old = self.counts
        rows = row_of_entries(old.indptr)
        return from_entries(old.data, rows, columns[old.indices], (old.shape[0], width))


def tokens(text: str, fold: Fold = plain) -> list[str]:
    """The words and numbers as they were typed, but folded."""
    return _WORD.findall(fold(text).replace("'", "").replace("\u2019", ""))  # Phones type that one.


def words(text: str, fold: Fold = plain) -> list[str]:
    """Singular words and numbers. Text without spaces gives overlapping pairs of characters.

    >>> words("c++ t-shirts, 2.5kg")
    ['c++', 't', 'shirt', '2.5', 'kg']
    """
    return words_in(text, tokens(text, fold))


def words_in(text: str, its_tokens: list[str]) -> list[str]:
    found = list(map(singular, its_tokens))
    return found if text.isascii() else [piece for word in found for piece in _pieces(word)]


def beginnings(text: str, its_tokens: list[str]) -> list[str]:
    """What follows each place where a word may begin: in text without spaces, that is anywhere.

    >>> beginnings("登山靴 bags", ["登山靴", "bags"])
    ['登山', '山靴', '靴', 'bags']
    """
    if text.isascii():
        return its_tokens
    return [
        piece
        for token in its_tokens
        for piece in (_pairs(token, len(token)) if is_unspaced(token) else [token])
    ]


def is_minor(word: str) -> bool:
    """A number or a lone letter, which says little without the word beside it."""
    return word[0].isdigit() or (len(word) == 1 and not is_unspaced(word))


def variant_key(query: str, query_words: list[str]) -> str:
    """Equal for queries that differ only in spacing, punctuation, accents or English plurals."""
    return _DIGIT_GAP.sub("", " ".join(query_words)) or query


def bag_key(query_words: list[str]) -> str:
    """Equal for the same words in any order. Order matters in "usb to hdmi" and in "2 x 4"."""
    kept = [word for word in query_words if word not in _IDLE_WORDS]
    return " ".join(kept if "to" in kept or sum(map(is_minor, kept)) > 1 else sorted(kept))


def key_of_query(query: str, fold: Fold = plain) -> str:
    """What a query shares with its variants."""
    text = normalise(query)
    return variant_key(text, words(text, fold))


@lru_cache(maxsize=1 << 16)
def singular(word: str) -> str:
    """A stem that an English noun shares with its plural. It need not be a word."""
    if len(word) < 4 or word.endswith(("ss", "us")):
        return word
    if word.endswith(("sses", "shes", "ches", "xes")):
        return word[:-2]
    stem = word.removesuffix("s")
    return stem[:-2] + "y" if len(stem) > 3 and stem.endswith("ie") else stem


def _pieces(word: str) -> list[str]:
    return _pairs(word, len(word) - 1) if len(word) > 2 and is_unspaced(word) else [word]


def _pairs(word: str, count: int) -> list[str]:
    return [word[at : at + 2] for at in range(count)]
