"""The known words that are an edit or two from a typed one, found without a scan.

Two words within d edits become equal when at most d letters are deleted from each, so the index
holds a hash of every such deletion (the symmetric delete method), of the first letters only.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
from rapidfuzz.distance import OSA

from recsim.arrays.csr import row_of_entries
from recsim.arrays.sorting import run_origins, run_starts
from recsim.data.vocabulary import UNKNOWN, Vocabulary
from recsim.queries.text.wording import Bags
from recsim.similarity.bags import column_sizes

if TYPE_CHECKING:
    from scipy.sparse import csr_array

SHORTEST_FOR_EDITS = (4, 7)  # Letters that a typed word needs for one edit, and for two.
MOST_CANDIDATES = 30  # For one deletion.
MOST_TITLES_OF_A_SLIP, RARER_IN_TITLES = 5, 100  # Titles have slips too.
RARER_IN_SEARCHES = 5
SHORTEST_BY_SPELLING_ALONE = 6  # Among shorter words, "boot" and "boat" are both right.

_PREFIX = 8
_BASE = 0x9E3779B1


def _multipliers(most_deleted: int) -> np.ndarray:
    """A column a way to delete letters: a word's code points times this are its hashes."""
    columns = []
    for count in range(most_deleted + 1):
        for kept in combinations(range(_PREFIX), _PREFIX - count):
            column = np.zeros(_PREFIX, np.uint32)
            column[list(kept)] = [pow(_BASE, power + 1, 2**32) for power in range(len(kept))]
            columns.append(column)
    return np.column_stack(columns)


_MULTIPLIERS = {edits: _multipliers(edits) for edits in (1, 2)}


@dataclass(frozen=True, eq=False)
class Speller:
    words: Vocabulary
    usage: np.ndarray  # float32 by word: the more used of two corrections wins.
    hashes: np.ndarray  # uint32, sorted
    owners: np.ndarray  # int32: each hash's word, the most used first.

    @classmethod
    def of(cls, words: Vocabulary, usage: np.ndarray) -> Speller:
        keys = words.keys()
        by_usage = np.argsort(-usage, kind="stable").astype(np.int32)
        spelt = by_usage[[_is_spelt(keys[at]) for at in by_usage.tolist()]]
        hashes = _hashes([keys[at] for at in spelt.tolist()], edits=2).astype(np.uint64)
        entries = np.sort(hashes << 32 | np.arange(len(spelt), dtype=np.uint64)[:, None], axis=None)
        entries = entries[run_starts(entries)]
        owners = spelt[entries.astype(np.uint32)]
        return cls(words, usage.astype(np.float32), (entries >> 32).astype(np.uint32), owners)

    def nearest(self, word: str) -> int:
        """The most used of the other words that take the fewest edits, or UNKNOWN."""
        for edits in range(1, edits_allowed(word) + 1):
            close = [at for at in self.within(word, edits) if not rhymes(word, self.words.key(at))]
            if close:
                return max(close, key=self.usage.__getitem__)
        return UNKNOWN

    def within(self, word: str, edits: int) -> list[int]:
        """The other words that are at most this many edits away, in ascending position."""
        hashes = _hashes([word], edits)[0]
        starts = self.hashes.searchsorted(hashes).tolist()
        ends = self.hashes.searchsorted(hashes, "right").tolist()
        owners, found = self.owners.data, set[int]()
        for start, end in zip(starts, ends, strict=True):
            if end > start:
                found.update(owners[start : min(end, start + MOST_CANDIDATES)])
        candidates = sorted(found)
        return [
            position
            for position, other in zip(candidates, self.words.keys(candidates), strict=True)
            if 0 < OSA.distance(word, other) <= edits
        ]


def find_slips(queries: Bags, votes: np.ndarray, clicks: csr_array, titles: Bags) -> dict[str, str]:
    """The queries' words that look like slips of the finger, and the word meant by each."""
    usage = queries.counts.T @ votes
    slips = _by_searches(queries, usage, clicks, set(titles.words))
    return slips | _by_titles(queries, usage, clicks, titles) if titles.words else slips


def _by_searches(
    queries: Bags, usage: np.ndarray, clicks: csr_array, titled: set[str]
) -> dict[str, str]:
    """Words in no title that are close to a far more searched one, and lead to no other items."""
    spelt = queries.words
    speller = Speller.of(Vocabulary.of(spelt)[0], usage)
    slip, meant = speller.owners, speller.owners[run_origins(speller.hashes)]
    rare = usage[meant] >= RARER_IN_SEARCHES * usage[slip]
    pairs = [
        (one, other)
        for one, other in set(zip(slip[rare].tolist(), meant[rare].tolist(), strict=True))
        if spelt[one] not in titled
        and OSA.distance(spelt[one], spelt[other]) <= max(edits_allowed(spelt[one]), 1)
    ]
    if not pairs:
        return {}
    slip, meant = np.array(sorted(pairs, key=lambda pair: (usage[pair[1]], pair))).T
    users_of = queries.counts.T.tocsr()
    used, place = np.unique(meant, return_inverse=True)
    own, theirs = users_of[slip] @ clicks, users_of[used] @ clicks
    rows = row_of_entries(own.indptr)
    theirs.sort_indices()
    shared = theirs[place[rows], own.indices] > 0 if own.nnz else np.zeros(0, bool)
    agreement = np.bincount(rows, np.where(shared, own.data, -own.data), len(slip))
    return {
        spelt[one]: spelt[other]
        for one, other, agreed in zip(slip, meant, agreement, strict=True)
        if agreed >= 0 and _may_be_slip(spelt[one], spelt[other], has_clicks=agreed > 0)
    }


def _may_be_slip(word: str, meant: str, *, has_clicks: bool) -> bool:
    if sorted(word) == sorted(meant):
        return True
    if has_clicks:  # "women" is not "men", nor "indoor" "outdoor".
        return word[0] == meant[0] or (len(word) >= 6 and OSA.distance(word, meant) == 1)
    is_long = len(word) >= SHORTEST_BY_SPELLING_ALONE
    return is_long and word[0] == meant[0] and OSA.distance(word, meant) == 1


def _by_titles(queries: Bags, usage: np.ndarray, clicks: csr_array, titles: Bags) -> dict[str, str]:
    """Words in next to no titles, close to a more searched one in the titles that they led to."""
    place = {word: at for at, word in enumerate(titles.words)}
    column = np.array([place.get(word, UNKNOWN) for word in queries.words], np.int64)
    in_titles = np.append(column_sizes(titles.counts), 0)[column]
    odd, usual = np.flatnonzero(in_titles <= MOST_TITLES_OF_A_SLIP), np.flatnonzero(in_titles)
    pairs = (queries.counts.T.tocsr()[odd] @ clicks @ titles.counts[:, column[usual]]).tocoo()
    slip, meant = odd[pairs.row], usual[pairs.col]
    initial = np.array(queries.words, "U1")
    likely = (usage[meant] > usage[slip]) & (in_titles[meant] > RARER_IN_TITLES * in_titles[slip])
    # A slip is seldom in the first letter, where "camp" and "lamp" differ.
    likely = np.flatnonzero(likely & (initial[meant] == initial[slip]))
    likely = likely[np.argsort(usage[meant[likely]], kind="stable")]  # The most searched wins.
    spelt = (map(queries.words.__getitem__, side[likely].tolist()) for side in (slip, meant))
    return {
        word: other
        for word, other in zip(*spelt, strict=True)
        # The title bears the reading out, so a shorter word may be two edits off.
        if OSA.distance(word, other)
        <= edits_allowed(word) + (5 <= len(word) < 7 and word not in place)
    }


def rhymes(word: str, other: str) -> bool:
    """A short word's rhyme is another word: "down" is no slip for "gown"."""
    return len(word) < SHORTEST_FOR_EDITS[1] and word[1:] == other[1:]


def edits_allowed(word: str) -> int:
    return sum(len(word) >= least for least in SHORTEST_FOR_EDITS) if _is_spelt(word) else 0


def _is_spelt(word: str) -> bool:
    """A number that is one digit off is another number, and no misspelling."""
    return len(word) >= 3 and not word[0].isdigit()


def _hashes(words: list[str], edits: int) -> np.ndarray:
    code_points = np.array(words, f"U{_PREFIX}").view(np.uint32).reshape(-1, _PREFIX)
    return code_points @ _MULTIPLIERS[edits]
