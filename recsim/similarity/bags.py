"""Texts and sets as sparse rows, without the import time of scikit-learn."""

import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Chinese and Japanese put no spaces between words, so each character stands for one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
# Indic and Thai vowel signs are part of a word, though not of \w.
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[\u0900-\u0e7f])+")
_ASCII_WORD = re.compile(r"[a-z0-9]+")
_WORD_GAP = re.compile(f"[ {_UNSPACED}]")
# With the vowel marks that Hebrew and Arabic may write or leave out.
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u0655]")


def folded(text: str) -> str:
    """The text without case or accents."""
    if text.isascii():
        return text.lower()
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", bare).casefold()


def words_of(text: str) -> list[str]:
    text = folded(text)
    return (_ASCII_WORD if text.isascii() else _WORD).findall(text)


def has_word_gaps(text: str) -> bool:
    return bool(_WORD_GAP.search(text))


def count_members(bags: Iterable[Iterable[Hashable]]) -> "csr_array":
    """A row a bag and a column a member, in order of first appearance, holding counts."""
    from scipy.sparse import csr_array  # Not at the top: serving reads text with this module.

    column_of: dict[Hashable, int] = defaultdict(count().__next__)
    columns, ends = array("i"), array("q", [0])
    for bag in bags:
        columns.extend(map(column_of.__getitem__, bag))
        ends.append(len(columns))
    # SciPy widens the indices to match a 64-bit indptr.
    indptr = np.array(ends, np.int32 if len(columns) < 2**31 else np.int64)
    counts = csr_array(
        (np.ones(len(columns)), np.array(columns, np.int32), indptr),
        shape=(len(ends) - 1, max(len(column_of), 1)),
    )
    counts.sum_duplicates()
    return counts


def memberships(sets: Iterable[Iterable[Hashable]]) -> "csr_array":
    """Like `count_members`, holding ones."""
    members = count_members(sets)
    members.data[:] = 1
    return members


def tfidf(counts: "csr_array") -> "csr_array":
    """Unit rows of count x (1 + ln((1 + n) / (1 + rows with the word)))."""
    rarity = 1 + np.log((1 + counts.shape[0]) / (1 + column_sizes(counts)))
    return unit_rows(with_values(counts, counts.data * rarity[counts.indices]))


def unit_rows(matrix: "csr_array") -> "csr_array":
    """Each row over its length. A row of zeros stays as it is."""
    lengths = np.sqrt(with_values(matrix, np.square(matrix.data, dtype=np.float64)).sum(axis=1))
    lengths[lengths == 0] = 1
    return with_values(matrix, matrix.data / np.repeat(lengths, np.diff(matrix.indptr)))


def with_values(matrix: "csr_array", values: np.ndarray) -> "csr_array":
    """The same entries, holding other values."""
    from scipy.sparse import csr_array  # Not at the top: serving reads text with this module.

    return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def column_sizes(matrix: "csr_array") -> np.ndarray:
    return np.bincount(matrix.indices, minlength=matrix.shape[1])
