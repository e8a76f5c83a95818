"""What has been hidden, blocked or erased, and where that lies in one build."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recsim.data.vocabulary import UNKNOWN, Vocabulary

if TYPE_CHECKING:  # It loads Numba, which a store has no need of.
    from recsim.build.contents import BuildContents


class Exclusions(NamedTuple):
    hidden: frozenset[str] = frozenset()  # item keys
    blocked: frozenset[str] = frozenset()  # normalised queries
    only_listed: bool = False  # Whether a full feed has withdrawn all that the catalogue lacks.
    erased_users: frozenset[str] = frozenset()  # fingerprints
    erased_items: frozenset[str] = frozenset()


class ExcludedPositions:
    """Given the `earlier` ones of the same build, it looks up only what has changed."""

    def __init__(
        self, parts: "BuildContents", now: Exclusions, earlier: ExcludedPositions | None = None
    ) -> None:
        self.exclusions, self._histories = now, parts.histories
        then = earlier.exclusions if earlier else Exclusions()
        users, items = (earlier.users, earlier.items) if earlier else (frozenset(), frozenset())
        self.users: frozenset[int] = _erased(
            parts.users, users, then.erased_users, now.erased_users
        )
        self.items: frozenset[int] = _erased(
            parts.items, items, then.erased_items, now.erased_items
        )
        self._hidden: np.ndarray = (
            earlier._hidden.copy() if earlier else np.zeros(len(parts.items), bool)
        )
        changed = parts.items.positions(_difference(then.hidden, now.hidden))
        self._hidden[changed[changed != UNKNOWN]] ^= True
        self.is_erased: np.ndarray
        if earlier and self.items is earlier.items:
            self.is_erased = earlier.is_erased
        else:
            self.is_erased = np.zeros(len(parts.items), bool)
            self.is_erased[list(self.items)] = True
        self.shown = ~(self._hidden | self.is_erased)
        self.shown.setflags(write=False)

    def unless_erased(self, item_position: Callable[[str], int]) -> Callable[[str], int]:
        """The same look-up, to which an erased item is UNKNOWN."""
        return partial(_unless, item_position, self.items) if self.items else item_position

    def count_ratings(self) -> int:
        """The entries of the build's histories that have not been erased."""
        histories = self._histories
        kept = ~self.is_erased[histories.items]
        for user in self.users:
            kept[histories.indptr[user] : histories.indptr[user + 1]] = False
        return int(kept.sum())


def _difference(then: frozenset[str], now: frozenset[str]) -> frozenset[str]:
    return frozenset() if then is now else then ^ now


def _erased(
    ids: Vocabulary, positions: frozenset[int], then: frozenset[str], now: frozenset[str]
) -> frozenset[int]:
    changed = frozenset(ids.positions_of_fingerprints(_difference(then, now)))
    return positions ^ changed if changed else positions


def _unless(position_of: Callable[[str], int], erased: frozenset[int], key: str) -> int:
    return UNKNOWN if (position := position_of(key)) in erased else position
