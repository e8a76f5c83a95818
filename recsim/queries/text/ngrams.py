"""Words that share most of their letters, as a compound does with its parts."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recsim.arrays.csr import Csr, entries_of, row_of_entries
from recsim.data.vocabulary import UNKNOWN
from recsim.queries.arrays import from_entries, heaviest, top_of_product
from recsim.runtime.workers import Workers

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_LONGEST, _SHORTEST = 30, 4  # Letters of a word.
_WORDS_A_GRAM = 200
_MOST_ALIKE, _LEAST_SHARED = 3, 5
LEAST_ALIKE, LEAST_FOR_UNKNOWN = 0.55, 0.45


class Trigrams(NamedTuple):
    """Each run of three letters, counting the gaps before and after a word, and who has it."""

    grams: np.ndarray  # int64, ascending
    words: Csr  # By gram: its most used words, each with 1 / the root of its number of grams.

    @classmethod
    def of(cls, words: list[str], usage: np.ndarray) -> Trigrams:
        owners, codes = _grams(words)
        grams, columns = np.unique(codes, return_inverse=True)
        used = from_entries(usage[owners] + 1.0, columns, owners, (len(grams), len(words)))
        kept = Csr.of(heaviest(used, _WORDS_A_GRAM)).heads(2 * _WORDS_A_GRAM)
        sizes = np.bincount(owners, minlength=len(words))
        return cls(grams, kept._replace(values=(sizes[kept.indices] ** -0.5).astype(np.float32)))

    def nearest(self, word: str) -> int:
        """The known word with the greatest cosine to this one, or UNKNOWN if none is close."""
        codes = _grams([word])[1]
        places = self.grams.searchsorted(codes)
        if not len(self.grams):
            return UNKNOWN
        places = places[self.grams.take(places, mode="clip") == codes]
        starts = self.words.indptr[places]
        entries = entries_of(starts, self.words.indptr[places + 1] - starts)[1]
        found, which = np.unique(self.words.indices[entries], return_inverse=True)
        products = np.bincount(which, self.words.values[entries])
        is_close = len(found) and products.max() >= LEAST_FOR_UNKNOWN * len(codes) ** 0.5
        return int(found[products.argmax()]) if is_close else UNKNOWN

    def alike(self, words: list[str], workers: Workers) -> csr_array:
        """Words x words, of those that it was made of: 1 for itself, and some squared cosines."""
        from scipy.sparse import eye_array

        owners, codes = _grams(words)
        values = np.bincount(owners)[owners] ** -0.5
        own = from_entries(
            values, owners, self.grams.searchsorted(codes), (len(words), len(self.grams))
        )
        best = top_of_product(own, self.words.to_scipy(len(words)), _MOST_ALIKE + 1, workers)
        rows = row_of_entries(best.indptr)
        sizes = np.bincount(owners, minlength=len(words))
        shared = np.round(best.values * np.sqrt(sizes[rows] * sizes[best.indices]))
        # One must all but hold the other: "sweeping" is no kind of "sleeping".
        needed = np.maximum(np.minimum(sizes[rows], sizes[best.indices]) - 1, _LEAST_SHARED)
        kept = (best.values >= LEAST_ALIKE) & (shared >= needed) & (rows != best.indices)
        shape = len(words), len(words)
        others = from_entries(best.values[kept] ** 2, rows[kept], best.indices[kept], shape)
        return others + eye_array(len(words), dtype=np.float32, format="csr")


def _grams(words: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each gram's word, and its three code points as one number. Short words have none."""
    spelt = [
        f" {word} " if len(word) >= _SHORTEST and not word[0].isdigit() else "" for word in words
    ]
    letters = np.array(spelt, f"U{_LONGEST}").view(np.uint32).reshape(-1, _LONGEST).astype(np.int64)
    codes = letters[:, :-2] << 42 | letters[:, 1:-1] << 21 | letters[:, 2:]
    codes[letters[:, 2:] == 0] = 0
    codes.sort()
    is_new = np.diff(codes, prepend=0) != 0
    return is_new.nonzero()[0], codes[is_new]
