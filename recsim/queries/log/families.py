"""A family is the ways of writing one query: `red t-shirt`, `Red T Shirts`, `tshirt in red`."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from recsim.arrays.sorting import descending, group, run_origins
from recsim.queries.arrays import numbered
from recsim.queries.text.folding import plain
from recsim.queries.text.wording import bag_key
from recsim.similarity.bags import with_values

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The clicks that each of two variants needs, to show that they mean different things.
_FOR_MOST, _FOR_PLURALS = 3, 20
_LEAST_AGREEMENT = 0.4
_LEAST_EXPECTED = 5  # Pairs of equal clicks.
_MOST_MEANINGS = 18  # Vietnamese has so many accented forms of a letter.
_PUNCTUATION = re.compile(r"[\x00-/:-@\[-`{-\x7f\u2010-\u2027]")


def find_families(
    texts: list[str],
    words: list[list[str]],
    key_of: np.ndarray,
    votes: np.ndarray,
    clicks_of: Callable[[np.ndarray], csr_array],
) -> np.ndarray:
    """By query: its family's head, which is its most searched member.

    Variants in spelling are a family, and so are the same words in another order, unless their
    searchers want different items. `clicks_of` counts the clicks of the queries under a mask.
    """
    bag_of = numbered([bag_key(own) or text for text, own in zip(texts, words, strict=True)])[1]
    clicks = clicks_of((np.bincount(key_of)[key_of] > 1) | (np.bincount(bag_of)[bag_of] > 1))
    head = np.arange(len(texts), dtype=np.int32)
    for label, is_spelling in (key_of, True), (bag_of, False):
        left = np.flatnonzero(head == np.arange(len(head)))
        left = left[group(label[left], descending(np.bincount(head, votes)[left])).order]
        for _ in range(_MOST_MEANINGS):
            leaders = left[run_origins(label[left])]
            left, leaders = left[left != leaders], leaders[left != leaders]
            if not len(left):
                break
            differ = _differ(texts, left, leaders, clicks, is_spelling)
            head[left[~differ]], left = leaders[~differ], left[differ]
    return head[head]


def _differ(
    texts: list[str], ones: np.ndarray, others: np.ndarray, clicks: csr_array, is_spelling: bool
) -> np.ndarray:
    """Whether two queries' clicks meet far less often than those of one of them meet each other."""
    sides = clicks[ones], clicks[others]
    totals = np.array([side.sum(axis=1, dtype=np.float64) for side in sides])
    repeats = [with_values(side, side.data * (side.data - 1.0)).sum(axis=1) for side in sides]
    expected = (repeats / np.maximum(totals * (totals - 1), 1)).max(axis=0) * totals.prod(axis=0)
    met = (sides[0] * sides[1]).sum(axis=1)
    differ = (expected >= _LEAST_EXPECTED) & (met < _LEAST_AGREEMENT * expected)
    for at in np.flatnonzero(differ):
        one, other = (_PUNCTUATION.sub("", texts[side[at]]) for side in (ones, others))
        needed = _FOR_PLURALS if is_spelling and plain(one) != plain(other) else _FOR_MOST
        differ[at] = one != other and totals[:, at].min() >= needed
    return differ
