"""What was chosen together: the items of one order, or of one visit."""

import math
from typing import NamedTuple

import numpy as np

from recsim.arrays.csr import entries_of, indptr_of, row_of_entries
from recsim.arrays.sorting import group
from recsim.data.activity import UNTIMED, Activity
from recsim.data.events import PURCHASE, EventLog
from recsim.data.searches import ABSENT
from recsim.runtime.shards import Shards

DAY = 86_400
MOST_ORDER_LINES = 4_000_000  # Older orders would count for next to nothing.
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


def orders_of(events: EventLog, owner_of: np.ndarray) -> Baskets:
    """The purchases that name their order, or else their session. `owner_of` is by user."""
    rows = np.flatnonzero(events.type == PURCHASE)
    names = np.full(len(rows), ABSENT)
    for column in events.session, events.order:
        if column is not None:
            names = np.where(column[rows] == ABSENT, names, column[rows])
    rows, names = rows[names != ABSENT], names[names != ABSENT]
    times = np.zeros(len(rows), np.int64) if events.time is None else events.time[rows]
    owners = np.append(owner_of, np.int32(ABSENT))[events.user[rows]]
    # Some shops number each customer's orders from 1.
    labels = group(owners, names).labels()
    return _baskets(labels, events.item[rows], (times // 1_000_000).clip(UNTIMED), owners)


def newest_baskets(baskets: Shards[Baskets], most: int = MOST_ORDER_LINES) -> Baskets:
    """In this process, those that hold about so many entries."""
    if (count := baskets.total(lambda own: len(own.items))) <= most:
        return baskets.gathered()
    sample = baskets.map(lambda own: np.repeat(own.seconds, np.diff(own.indptr))).sampled(100_000)
    since = np.quantile(sample, 1 - most / count)
    # Of baskets with that very time, as all are without times, an even share is taken.
    step = math.ceil(np.mean(sample >= since) * count / most - 0.5)

    def newer(own: Baskets) -> Baskets:
        kept = np.flatnonzero(own.seconds >= since)[:: max(step, 1)]
        indptr, entries = entries_of(own.indptr[kept], np.diff(own.indptr)[kept])
        return Baskets(indptr, own.items[entries], own.seconds[kept], own.owners[kept])

    return baskets.map(newer).gathered()


def visits_of(activity: Activity) -> Baskets:
    """A user's untimed rows are one visit."""
    owners, seconds = row_of_entries(activity.indptr), activity.seconds.astype(np.int64)
    opens = (np.diff(owners, prepend=-1) > 0) | (np.diff(seconds, prepend=0) > VISIT_PAUSE)
    return _baskets(opens.cumsum() - 1, activity.items, seconds, owners)


def owners_of(indptr: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The user of each of these rows, which ascend."""
    return row_of_entries(rows.searchsorted(indptr))


def _baskets(
    labels: np.ndarray, items: np.ndarray, seconds: np.ndarray, owners: np.ndarray
) -> Baskets:
    rows = group(labels, items).firsts()
    indptr = indptr_of(np.bincount(labels[rows]))
    firsts = rows[indptr[:-1]]
    return Baskets(indptr, items[rows], seconds[firsts], owners[firsts])
