"""What was chosen together: the items of one order, or of one visit."""

from typing import NamedTuple

import numpy as np

from recsim.arrays.csr import indptr_of
from recsim.arrays.sorting import group
from recsim.data.activity import UNTIMED, Activity
from recsim.data.events import PURCHASE, EventLog
from recsim.data.searches import ABSENT

DAY = 86_400
VISIT_PAUSE = 1_800  # Seconds. After a longer one, a user is on another visit.


class Baskets(NamedTuple):
    indptr: np.ndarray  # int64
    items: np.ndarray  # int32, distinct within a basket
    seconds: np.ndarray  # int64 by basket, from 1970; or UNTIMED
    owners: np.ndarray  # By basket: the user, or ABSENT

    def linked(self) -> int:
        """How many of the entries share their basket with another."""
        sizes = np.diff(self.indptr)
        return int(sizes[sizes > 1].sum())


def orders_of(events: EventLog | None) -> Baskets | None:
    """The purchases that name their order, or else their session."""
    if events is None or (events.order is None and events.session is None):
        return None
    rows = np.flatnonzero(events.type == PURCHASE)
    names = np.full(len(rows), ABSENT)
    for column in events.session, events.order:
        if column is not None:
            names = np.where(column[rows] == ABSENT, names, column[rows])
    rows, names = rows[names != ABSENT], names[names != ABSENT]
    times = np.zeros(len(rows), np.int64) if events.time is None else events.time[rows]
    owners = events.user[rows]
    # Some shops number each customer's orders from 1.
    labels = group(owners, names).labels()
    return _baskets(labels, events.item[rows], (times // 1_000_000).clip(UNTIMED), owners)


def visits_of(activity: Activity, rows: np.ndarray) -> Baskets:
    """From these rows, ascending. A user's untimed rows are one visit."""
    owners, seconds = owners_of(activity.indptr, rows), activity.seconds[rows].astype(np.int64)
    opens = (np.diff(owners, prepend=-1) > 0) | (np.diff(seconds, prepend=0) > VISIT_PAUSE)
    return _baskets(opens.cumsum() - 1, activity.items[rows], seconds, owners)


def owners_of(indptr: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The user of each of these rows, which ascend."""
    return np.repeat(np.arange(len(indptr) - 1, dtype=np.int32), np.diff(rows.searchsorted(indptr)))


def newest(rows: np.ndarray, times: np.ndarray, most: int) -> np.ndarray:
    """About so many of the rows, in their order. `times` has one for every row."""
    if len(rows) <= most:
        return rows
    since = np.quantile(times[rows[:: len(rows) // 100_000 + 1]], 1 - most / len(rows))
    return rows[times[rows] >= int(since)][-2 * most :]


def _baskets(
    labels: np.ndarray, items: np.ndarray, seconds: np.ndarray, owners: np.ndarray
) -> Baskets:
    rows = group(labels, items).firsts()
    indptr = indptr_of(np.bincount(labels[rows]))
    firsts = rows[indptr[:-1]]
    return Baskets(indptr, items[rows], seconds[firsts], owners[firsts])
