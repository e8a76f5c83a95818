"""What every way of holding data out shares."""

from dataclasses import dataclass

import numpy as np

from recsim.arrays.sorting import run_starts
from recsim.data.times import NO_TIME
from recsim.runtime.compiled import kernel

ONE_IN = 5  # Every split holds out a fifth.
MOST_PER_USER = 5


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Held-out entries in CSR form, a row a case, in the positions of a build."""

    users: np.ndarray  # Whose each case is.
    indptr: np.ndarray  # int64
    items: np.ndarray  # int32; UNKNOWN for an item that the build lacks
    values: np.ndarray  # float32; NaN for a bare event

    @classmethod
    def of(cls, users: np.ndarray, items: np.ndarray, values: np.ndarray) -> HeldOut:
        """From entries that come user by user."""
        starts = np.flatnonzero(run_starts(users))
        return cls(users[starts], np.append(starts, len(users)), items, values)

    def __len__(self) -> int:
        return len(self.items)

    def blocks(self, size: int) -> list[HeldOut]:
        """So many cases at a time."""
        blocks = []
        for first in range(0, len(self.users), size):
            users, indptr = self.users[first : first + size], self.indptr[first : first + size + 1]
            span = slice(indptr[0], indptr[-1])
            blocks.append(HeldOut(users, indptr - indptr[0], self.items[span], self.values[span]))
        return blocks


def after_cut(times: np.ndarray) -> np.ndarray:
    """Which times are in the newest fifth. Equal times stay together; missing ones are old."""
    known = times[times != NO_TIME]
    if not len(known):
        return np.zeros(len(times), bool)
    cut = np.quantile(known, 1 - 1 / ONE_IN, method="lower")
    # A last day that holds more than the fifth is held out whole, if anything came before it.
    return times >= cut if known.min() < cut == known.max() else times > cut


@kernel
def newest_of_each(indptr: np.ndarray, times: np.ndarray, lots: np.ndarray) -> np.ndarray:
    """Which entries are in their user's newest fifth, five at most."""
    held = np.zeros(len(times), np.bool_)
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
    return held
