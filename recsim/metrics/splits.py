"""Cutting ratings into a part to build from and a part to score against."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from recsim.arrays.sorting import contains
from recsim.data.ratings import Ratings
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import UNKNOWN, Vocabulary
from recsim.errors import InputError, nearest_hint
from recsim.runtime.compiled import kernel

ONE_IN = 5  # Every split holds out a fifth.
MOST_PER_USER = 5
MIN_USERS = 5  # With fewer users held out, a score says nothing.


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Held-out entries in CSR form, a row a user who has any, in the training positions."""

    users: np.ndarray  # int32; UNKNOWN for a user without training rows
    indptr: np.ndarray  # int64
    items: np.ndarray  # int32; UNKNOWN for an item without training rows
    values: np.ndarray  # float32; NaN for a bare event

    def __len__(self) -> int:
        return len(self.items)

    def subset(self, keep: np.ndarray) -> "HeldOut":
        """The entries under a boolean mask, without the users that it leaves empty."""
        indptr = np.flatnonzero(keep).searchsorted(self.indptr)
        users = self.users[np.diff(indptr) > 0]
        return HeldOut(users, np.unique(indptr), self.items[keep], self.values[keep])

    def blocks(self, size: int) -> Iterator["HeldOut"]:
        """So many users at a time."""
        for first in range(0, len(self.users), size):
            users, indptr = self.users[first : first + size], self.indptr[first : first + size + 1]
            span = slice(indptr[0], indptr[-1])
            yield HeldOut(users, indptr - indptr[0], self.items[span], self.values[span])


@dataclass(frozen=True, eq=False)
class Split:
    """`train` bears no trace of `test`: even its vocabularies hold only the ids that it uses."""

    name: str
    train: Ratings
    test: HeldOut


def split_ratings(ratings: Ratings, how: str = "auto", seed: int = 0) -> Split:
    """Hold out a fifth of the ratings.

    "newest" takes it from the end of each user's history, five entries at most; "time" takes all
    after one moment; "random" takes any. "auto" is "newest" where it can be, else "random".
    """
    if how == "auto":
        long_enough = np.count_nonzero(np.diff(ratings.indptr) >= ONE_IN) >= MIN_USERS
        how = "newest" if ratings.times is not None and long_enough else "random"
    # A stream of its own: data that was drawn with the same seed would decide its own split.
    generator = np.random.default_rng([seed, *b"split"])
    if how == "random":
        held = generator.random(len(ratings), np.float32) < 1 / ONE_IN
    elif how not in ("newest", "time"):
        hint = nearest_hint(how, ("auto", "newest", "time", "random"))
        raise InputError(f"split={how!r} is not a split. {hint}")
    elif ratings.times is None:
        raise InputError(f'split="{how}" needs times, and no rating has one. Use split="random".')
    elif how == "time":
        held = after_cut(ratings.times)
    else:
        held = np.zeros(len(ratings), bool)
        _mark_newest(ratings.indptr, ratings.times, generator.random(len(held), np.float32), held)
    return hold_out(ratings, held, how)


def after_cut(times: np.ndarray) -> np.ndarray:
    """Which times are in the newest fifth. Equal times stay together; missing ones are old."""
    known = times[times != NO_TIME]
    if not len(known):
        return np.zeros(len(times), bool)
    cut = np.quantile(known, 1 - 1 / ONE_IN, method="lower")
    # A last day that holds more than the fifth is held out whole, if anything came before it.
    return times >= cut if known.min() < cut == known.max() else times > cut


def hold_out(ratings: Ratings, held: np.ndarray, name: str = "given") -> Split:
    """Hold out the entries under a boolean mask."""
    train, user_positions, item_positions = _without_unused_ids(ratings.subset(~held))
    return Split(name, train, _held_out(ratings.subset(held), user_positions, item_positions))


def given_split(ratings: Ratings, test: Ratings) -> Split:
    """Score against `test`. A (user, item) that is in both is taken out of the training rows."""
    users = ratings.users.positions(test.users.keys())
    items = ratings.items.positions(test.items.keys())
    rows, columns = users[test.user_of_entries()], items[test.indices]
    known = (rows != UNKNOWN) & (columns != UNKNOWN)
    width = np.int64(len(ratings.items))
    in_both = contains(
        np.sort(rows[known] * width + columns[known]),
        ratings.user_of_entries() * width + ratings.indices,
    )
    train, user_positions, item_positions = _without_unused_ids(ratings.subset(~in_both))
    users, items = _moved(users, user_positions), _moved(items, item_positions)
    return Split("given", train, _held_out(test, users, items))


@kernel
def _mark_newest(indptr: np.ndarray, times: np.ndarray, lots: np.ndarray, held: np.ndarray) -> None:
    # Lots settle equal times. By position, the highest item ids would always be held out.
    for user in range(len(indptr) - 1):
        start, end = indptr[user], indptr[user + 1]
        for _ in range(min((end - start) // ONE_IN, MOST_PER_USER)):
            newest = -1
            for at in range(start, end):
                if not held[at] and (
                    newest < 0
                    or times[at] > times[newest]
                    or (times[at] == times[newest] and lots[at] > lots[newest])
                ):
                    newest = at
            held[newest] = True


def _held_out(test: Ratings, user_positions: np.ndarray, item_positions: np.ndarray) -> HeldOut:
    users = user_positions[np.diff(test.indptr) > 0]
    return HeldOut(users, np.unique(test.indptr), item_positions[test.indices], test.values)


def _without_unused_ids(ratings: Ratings) -> tuple[Ratings, np.ndarray, np.ndarray]:
    """The same entries over the ids that they use, and where each user and each item went."""
    used_items = np.zeros(len(ratings.items), bool)
    used_items[ratings.indices] = True
    users, user_positions = _narrowed(ratings.users, np.diff(ratings.indptr) > 0)
    items, item_positions = _narrowed(ratings.items, used_items)
    timed = ratings.times is not None and bool((ratings.times != NO_TIME).any())
    narrow = replace(
        ratings,
        users=users,
        items=items,
        indptr=np.unique(ratings.indptr),
        indices=item_positions[ratings.indices],
        times=ratings.times if timed else None,
    )
    return narrow, user_positions, item_positions


def _narrowed(vocabulary: Vocabulary, used: np.ndarray) -> tuple[Vocabulary, np.ndarray]:
    positions = np.where(used, np.cumsum(used) - 1, UNKNOWN).astype(np.int32)
    if not used.all():
        keys = vocabulary.keys(np.flatnonzero(used).tolist())
        vocabulary, _ = Vocabulary.of(keys, vocabulary.kind)
    return vocabulary, positions


def _moved(positions: np.ndarray, destinations: np.ndarray) -> np.ndarray:
    # UNKNOWN is -1, so it reads the entry appended for it.
    return np.append(destinations, np.int32(UNKNOWN))[positions]
