"""What sells now: each item's recent buyers, of whom the newest count most."""

from operator import attrgetter

import numpy as np

from recsim.arrays.csr import Csr, row_of_entries
from recsim.arrays.sorting import group
from recsim.data.activity import (
    EVERY_KIND,
    KINDS,
    RATED,
    RATED_HIGH,
    UNTIMED,
    Activity,
    last_second,
    newest,
)
from recsim.data.baskets import DAY
from recsim.data.events import CART, PURCHASE, REFUND, REMOVE_FROM_CART, WISHLIST, type_named
from recsim.data.ratings import LikedRatings
from recsim.runtime.compiled import kernel, read_only
from recsim.scoring.terms import Terms
from recsim.sources.protocol import Content, Core, Part, Training

_HALF_LIFE = 10 * DAY  # Or less, so that the log is `_HALF_LIVES` long.
_HALF_LIVES = 8  # Older rows are not read.
_SHORTEST_LOG = 3_600  # Seconds. In less, the times only record an import.
_MOST_ROWS = 1_000_000
# A line counts less in a large order, and from a regular, whose taste is not a newcomer's.
_ORDER_SIZE, _REGULAR = 0.3, 0.4
_WORTH = np.full(KINDS, 0.05)
_WORTH[[PURCHASE, RATED, RATED_HIGH, CART, WISHLIST]] = 1, 1, 1, 0.3, 0.3
_WORTH[[REFUND, REMOVE_FROM_CART]] = 0
_STRETCHES = 64 * 8 ** np.arange(4)


class Trend:
    def __init__(self, content: Content, core: Core) -> None:
        items, shares = content["items"], content["shares"]
        ends = np.unique(np.r_[0, _STRETCHES.clip(0, len(items)), len(items)])
        ranked = Csr(read_only(ends), items, shares)
        rows = read_only(np.arange(len(ends) - 1, dtype=np.int32))
        ones = read_only(np.ones(len(rows), np.float32))
        self.whole = [([Terms(ranked, rows, ones)], "trending")]
        # Best first and ever longer, so that a list reads little more than it needs.
        self.stretches = [([Terms(ranked, rows[at:][:1], ones[:1])], "trending") for at in rows]


def fit(data: Training) -> Content | None:
    activity = data.activity or data.with_guests.map(_as_activity)
    sample, now = activity.map(attrgetter("seconds")).sampled(100_000), last_second(activity)
    if not len(sample := sample[sample > UNTIMED]):
        return None
    if (span := now - np.quantile(sample, 0.02, method="lower").item()) < _SHORTEST_LOG:
        return None
    half_life = min(_HALF_LIFE, span // _HALF_LIVES + 1)
    since = max(now - _HALF_LIVES * half_life, UNTIMED + 1)
    indptr, items, kinds, seconds = newest(activity, _MOST_ROWS, EVERY_KIND, since)
    owners, ages = row_of_entries(indptr), now - seconds.astype(np.int64)
    lengths = activity.joined(lambda own: np.diff(own.indptr))
    moments = group(owners, ages)
    whose = owners[moments.firsts()]
    # A user's moments of all time, supposing that the older ones were as large as these.
    visits = np.bincount(whose)[whose] * lengths[whose] / np.bincount(owners)[whose]
    damping = (moments.sizes() + 5.0) ** -_ORDER_SIZE * visits**-_REGULAR
    weights = 0.5 ** (ages / half_life) * damping[moments.labels()]
    weights *= _worth(data)[kinds]
    pairs = group(owners, items)  # However often a user comes back, they are one.
    demand = np.bincount(items[pairs.firsts()], pairs.reduce(np.maximum, weights))
    shares = (demand / (demand.sum() or 1)).astype(np.float32)
    order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)].astype(np.int32)
    return {"items": order, "shares": shares[order]}


def _as_activity(rows: LikedRatings) -> Activity:
    """In no order. A dislike gets a kind that is worth nothing."""
    ratings = rows.ratings
    kinds, seconds = np.zeros(len(ratings), np.uint8), np.zeros(len(ratings), np.uint32)
    if ratings.times is not None:
        _convert(ratings.times, rows.liked, kinds, seconds)
    return Activity(ratings.indptr, ratings.indices, kinds, seconds)


@kernel
def _convert(times: np.ndarray, liked: np.ndarray, kinds: np.ndarray, seconds: np.ndarray) -> None:
    # NumPy would make two copies of the times, at 64 bits.
    for at in range(len(times)):
        kinds[at] = RATED if liked[at] else REFUND
        seconds[at] = min(
            np.uint64(max(times[at], 0)) // np.uint64(1_000_000), np.uint64(2**32 - 1)
        )


def _worth(data: Training) -> np.ndarray:
    worth, kinds = _WORTH.copy(), data.core.kinds
    if (goal := type_named(data.config.events.goal or "")) in (*kinds.names(), *kinds.own_types):
        worth[kinds.of_types([goal])] = 1
    return worth


PART = Part("trending", fit, Trend)
