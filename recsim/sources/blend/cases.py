"""The held-out task that a build learns from: a history, and the goal events that came next."""

from typing import NamedTuple

import numpy as np

from recsim.arrays.csr import entries_of, indptr_of, row_of_entries
from recsim.arrays.sorting import run_starts
from recsim.data.activity import Activity
from recsim.data.hashes import scrambled
from recsim.limits import RECENT_EVENTS

MOST_CASES = 10_000
_NEWEST_SHARE = 0.1  # Of all rows.
_OWN_SHARE = 0.12  # Of one user's rows.
_LAST_MOMENTS = 3
_ENOUGH_USERS, _ENOUGH_SHARE = 1_000, 0.1


class Cases(NamedTuple):
    """Each of the two has a user for each case, in an order that is random."""

    histories: Activity
    targets: Activity
    owners: np.ndarray  # uint64: the lot of each case's user
    is_current: np.ndarray  # Whether it came after all the rest, and so could follow a trend.

    def __len__(self) -> int:
        return len(self.owners)

    def take(self, cases: np.ndarray) -> Cases:
        return Cases(
            self.histories.take(cases),
            self.targets.take(cases),
            self.owners[cases],
            self.is_current[cases],
        )


def is_ordered(activity: Activity) -> bool:
    """Whether enough users did one thing after another to learn from that."""
    starts, ends = activity.indptr[:-1], activity.indptr[1:]
    several = ends - starts > 1
    later = activity.seconds[starts[several]] != activity.seconds[ends[several] - 1]
    return bool(later.sum() > min(_ENOUGH_USERS, _ENOUGH_SHARE * len(later)))


def hold_out_newest(activity: Activity, lots: np.ndarray, goal: int) -> tuple[np.ndarray, Cases]:
    """A mask of the held-out rows, and cases that each predict a moment from all before it.

    Half come after one date, as requests come after a build. The other half are users' last
    moments before it, so that the few who were active lately don't decide for all.
    """
    indptr, seconds = activity.indptr, activity.seconds
    users = row_of_entries(indptr)
    starts = np.flatnonzero(run_starts(users, seconds))
    owners, sizes = users[starts], np.diff(starts, append=len(users))
    held = seconds > np.quantile(seconds, 1 - _NEWEST_SHARE, method="lower")
    is_goal = activity.has_kind(goal)
    usable = np.flatnonzero(np.logical_or.reduceat(is_goal, starts) & (starts > indptr[owners]))
    starts, owners, sizes = starts[usable], owners[usable], sizes[usable]
    from_end = owners.searchsorted(owners, "right") - 1 - np.arange(len(owners))
    # Lots follow the user and the time, so that tomorrow's build draws mostly the same cases.
    draws = scrambled(lots[owners] + seconds[starts])
    chances = draws / 2.0**64

    recent = np.flatnonzero(held[starts])
    recent = recent[np.argsort(chances[recent] * (1 + from_end[recent]) ** 2)[: MOST_CASES // 2]]
    is_last = from_end < np.minimum(_LAST_MOMENTS, _OWN_SHARE * np.diff(indptr)[owners])
    last = np.flatnonzero(~held[starts] & is_last)
    last = last[np.argsort(from_end[last] + chances[last])[: MOST_CASES - len(recent)]]
    is_current = held[starts]
    held[entries_of(starts[last], indptr[owners[last] + 1] - starts[last])[1]] = True

    chosen = np.concatenate([recent, last])
    chosen = chosen[scrambled(draws[chosen]).argsort()]
    starts, owners = starts[chosen], owners[chosen]
    lengths = np.minimum(starts - indptr[owners], RECENT_EVENTS)
    targets = activity.runs(starts, sizes[chosen])
    targets = targets.subset(targets.has_kind(goal))
    return held, Cases(
        activity.runs(starts - lengths, lengths), targets, lots[owners], is_current[chosen]
    )


def hold_out_any(
    activity: Activity, lots: np.ndarray, item_lots: np.ndarray, goal: int
) -> tuple[np.ndarray, Cases]:
    """The same where there is no order: some of a user's goal events, given all other rows."""
    users, lengths = row_of_entries(activity.indptr), np.diff(activity.indptr)
    # Equal rows draw apart, or a repeat could never be predicted from the row that it repeats.
    repeats = (
        np.arange(len(users))
        - np.flatnonzero(opens := run_starts(users, activity.items, activity.kinds))[
            np.cumsum(opens) - 1
        ]
    )
    draws = scrambled(lots[users] + item_lots[activity.items] + repeats.astype(np.uint64))
    held = activity.has_kind(goal) & (draws < _OWN_SHARE * 2.0**64)
    counts = np.bincount(users[held], minlength=len(lengths))
    chosen = np.flatnonzero((counts > 0) & (counts < lengths))
    chosen = chosen[scrambled(lots[chosen]).argsort()[:MOST_CASES]]
    held &= np.isin(users, chosen)
    targets = Activity(
        indptr_of(np.bincount(users[held], minlength=len(lengths))),
        *(c[held] for c in activity[1:]),
    )
    return held, Cases(
        activity.subset(~held).take(chosen),
        targets.take(chosen),
        lots[chosen],
        np.ones(len(chosen), bool),
    )
