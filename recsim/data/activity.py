"""What each user did, in order: ratings and events as one kind of row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from recsim.arrays.csr import entries_of, indptr_keeping
from recsim.data.events import DISLIKED, KNOWN_TYPES, REFUND, REMOVE_FROM_CART, VIEW
from recsim.data.feedback import Feedback
from recsim.runtime.shards import Shards

# A row's kind is a known type of event, then a liked rating, then one of the shop's own types.
RATED, RATED_HIGH, FIRST_OWN_TYPE = range(len(KNOWN_TYPES), len(KNOWN_TYPES) + 3)
KINDS = 16
RATED_LOW = KINDS  # Like a dislike, it is never part of an `Activity`.

# Sets of kinds are bit masks.
EVERY_KIND = (1 << KINDS) - 1
RATINGS = 1 << RATED | 1 << RATED_HIGH
POSITIVE = EVERY_KIND & ~(1 << REFUND | 1 << REMOVE_FROM_CART | 1 << DISLIKED)

MOST_ROWS = 5_000  # Of one user, so that a bot costs and sways no more than this.
_SAMPLE = 100_000
UNTIMED = 0  # In place of the seconds.


class Activity(NamedTuple):
    """Rows user by user, oldest first. Rows with equal seconds form a *moment*, such as an order.

    A purchase that was refunded has the kind REFUND.
    """

    indptr: np.ndarray  # int64
    items: np.ndarray  # int32
    kinds: np.ndarray  # uint8
    seconds: np.ndarray  # uint32, from 1970

    def of(self, user: int) -> Activity:
        """One user's. It shares the rows, so its indptr need not start at 0."""
        return Activity(self.indptr[user : user + 2], self.items, self.kinds, self.seconds)

    def runs(self, starts: np.ndarray, lengths: np.ndarray) -> Activity:
        """Each run of rows as a user of its own."""
        indptr, rows = entries_of(starts, lengths)
        return Activity(indptr, *(column[rows] for column in self[1:])).locked()

    def take(self, users: np.ndarray) -> Activity:
        """A user of -1 has no rows."""
        starts = self.indptr[users]
        return self.runs(starts, (self.indptr[users + 1] - starts).clip(0))

    def subset(self, keep: np.ndarray) -> Activity:
        if keep.all():
            return self
        indptr = indptr_keeping(self.indptr, keep)
        return Activity(indptr, *(column[keep] for column in self[1:])).locked()

    def at(self, rows: np.ndarray) -> Activity:
        """These rows, which ascend."""
        return Activity(rows.searchsorted(self.indptr), *(column[rows] for column in self[1:]))

    def first_users(self, count: int) -> Activity:
        end = self.indptr.item(count)
        return Activity(self.indptr[: count + 1], *(column[:end] for column in self[1:]))

    def has_kind(self, kinds: int) -> np.ndarray:
        """A mask of the rows whose kind is in the set."""
        return (kinds >> np.arange(KINDS) & 1).astype(bool)[self.kinds]

    def locked(self) -> Activity:
        for array in self:
            array.setflags(write=False)
        return self


_censuses: WeakKeyDictionary[Shards[Activity], tuple[np.ndarray, list[int]]] = WeakKeyDictionary()


def count_kinds(activity: Shards[Activity], kinds: int) -> int:
    """The rows whose kind is in the set."""
    return int(_census(activity)[0] @ (kinds >> np.arange(KINDS) & 1))


def last_second(activity: Shards[Activity]) -> int:
    return max(_census(activity)[1])


def _census(activity: Shards[Activity]) -> tuple[np.ndarray, list[int]]:
    """Many parts of a build ask, and on a cluster each pass would read from disk."""
    if activity not in _censuses:
        _censuses[activity] = activity.total(
            lambda own: (_count_each(own.kinds), [int(own.seconds.max(initial=UNTIMED))])
        )
    return _censuses[activity]


def _count_each(kinds: np.ndarray) -> np.ndarray:
    """In parts, as NumPy first copies them to 64 bits."""
    parts = np.array_split(kinds, len(kinds) // _SAMPLE + 1)
    return np.sum([np.bincount(part, minlength=KINDS) for part in parts], axis=0)


def newest(activity: Shards[Activity], most: int, kinds: int, since: int = UNTIMED) -> Activity:
    """About so many of the rows of these kinds, in this process."""
    seconds = activity.map(lambda own: own.seconds[_rows_since(since, kinds, own)]).kept()
    start = since
    if (count := seconds.total(len)) > most:
        start = int(np.quantile(seconds.sampled(_SAMPLE), 1 - most / count))
    # Where many rows have one time, the last users' are taken.
    counts = np.array(list(seconds.map(lambda own: np.count_nonzero(own >= start)).each()))
    skipped = activity.beside((counts.sum() - 2 * most - counts.cumsum() + counts).clip(0).tolist())
    return activity.map(
        lambda own, skip: own.at(_rows_since(start, kinds, own)[skip:]), skipped
    ).gathered()


def _rows_since(since: int, kinds: int, activity: Activity) -> np.ndarray:
    if since == UNTIMED:
        return np.flatnonzero(activity.has_kind(kinds))
    rows = np.flatnonzero(activity.seconds >= since)
    return rows[kinds >> activity.kinds[rows].astype(np.int32) & 1 == 1]


def drawn(activity: Shards[Activity], chosen: np.ndarray) -> Activity:
    """The rows of the users under a mask, in this process."""
    if chosen.all():
        return activity.gathered().locked()
    some = activity.map(lambda own, mask: own.take(np.flatnonzero(mask)), activity.split(chosen))
    return some.gathered().locked()


@dataclass(frozen=True)
class Kinds:
    """How one build tells the kinds of its rows."""

    feedback: Feedback
    own_types: Sequence[str] = ()  # The most frequent first. Those past the last kind share it.
    usual: int = RATED  # That of a bare id in `history=`.

    def of_types(self, types: Sequence[str]) -> np.ndarray:
        """A type that the build has never met counts as a view."""
        return np.array([self._by_type.get(name, VIEW) for name in types], np.uint8)

    def of_ratings(self, values: np.ndarray) -> np.ndarray:
        """From cleaned values."""
        kinds = (values >= self._high) + np.uint8(RATED)
        kinds[~self.feedback.liked(values)] = RATED_LOW
        return kinds

    def names(self) -> list[str]:
        own = [*self.own_types[: KINDS - FIRST_OWN_TYPE]]
        if len(self.own_types) > len(own):
            own[-1] = "other event"
        return [*KNOWN_TYPES, "like", "high rating", *own]

    @cached_property
    def _by_type(self) -> dict[str, int]:
        own = {name: min(at, KINDS - 1) for at, name in enumerate(self.own_types, FIRST_OWN_TYPE)}
        return own | {name: at for at, name in enumerate(KNOWN_TYPES)}

    @cached_property
    def _high(self) -> float:
        kind, low, high = self.feedback.kind, self.feedback.low, self.feedback.high
        return {"stars": low + 0.8 * (high - low), "counts": 2, "thumbs": 1}.get(kind, np.inf)
