"""What a data set's times are worth, judged on a sample of its users.

Times that record an import, not what users did, would make the ranking worse than none at all.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from recsim.arrays.csr import entries_of
from recsim.data.ratings import LikedRatings, Ratings
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import Unnamed
from recsim.neighbourhood.moments import NEW_USER, Clock, Timelines, timelines_of
from recsim.runtime.compiled import kernel
from recsim.runtime.shards import Shards
from recsim.runtime.workers import Workers

SECOND = 1_000_000

_SAMPLE_SIZE = 300_000
_LEAST_IMPORT = 500  # Rows.
_SLOWEST_ROW = 2 * SECOND
_PAUSES = (3_600 * SECOND, 60 * SECOND, _SLOWEST_ROW)
_SHORTEST_TELLING_HISTORY = 6  # In a shorter one, a lot too often draws the like before.
_SORTED_SHARE = 0.6
_LEAST_LIFT = 1.25
_LEAST_ORDERED_SHARE = 0.01

# A like counts towards a trend by exp(-share of all likes that are newer / 0.1), in eight stairs.
_STAIRS = 1 + 0.1 * np.log((np.arange(8) + 0.5) / 8)
_TREND_PRIOR = 8  # In stairs: one new like makes no trend.


class Evidence(NamedTuple):
    clock: Clock
    ordered: bool  # Whether enough likes follow one another to build on timelines.
    recent: np.ndarray  # Ascending times: the more of them a like is after, the newer it is.


EXACT_TIMES = Evidence(Clock(), False, np.empty(0, np.int64))
_NO_EVIDENCE = EXACT_TIMES._replace(clock=Clock(SECOND))


def weigh_times(rows: Shards[LikedRatings]) -> Evidence:
    sample, liked, share = _sample_of_users(rows)
    if sample.times is None:
        return _NO_EVIDENCE
    times = np.sort(sample.times[liked & (sample.times != NO_TIME)])
    if not len(times):
        return _NO_EVIDENCE
    clock = Clock(SECOND, *_import_period(sample, share))
    timelines = timelines_of(sample, liked, clock, Workers(1))
    if _is_random(timelines):
        ends = rows.joined(lambda own: _extremes(own.ratings.all_times()))
        return _NO_EVIDENCE._replace(clock=Clock(SECOND, int(ends.min()), int(ends.max())))
    steps = timelines.distances[timelines.distances != NEW_USER]
    ordered = np.count_nonzero(steps) > _LEAST_ORDERED_SHARE * len(steps)
    recent = times[(_STAIRS * len(times)).astype(np.intp)]
    recent[(clock.bulk_first <= recent) & (recent <= clock.bulk_last)] = clock.bulk_last
    return Evidence(clock, bool(ordered), recent)


def clock_for_learning(rows: Shards[LikedRatings]) -> Clock:
    """Learning finds out whether an order means anything, unless it is that of the ids."""
    sample, _, share = _sample_of_users(rows)
    if sample.times is None:
        return Clock(SECOND)
    first, last = _import_period(sample, share)
    inside = (first <= sample.times) & (sample.times <= last) & (sample.times != NO_TIME)
    users, items, times = (
        own[inside] for own in (sample.user_of_entries(), sample.indices, sample.times)
    )
    # Entries run by item, so in a file that was sorted by id, the times rise or fall with them.
    steps = np.sign(np.diff(times)[np.diff(users) == 0])
    by_id = abs(steps.sum()) > _SORTED_SHARE * np.count_nonzero(steps)
    by_item = inside.any() and _time_taken(items, times - first) <= last - first
    return Clock(SECOND, first, last) if by_id or by_item else Clock(SECOND)


def _extremes(times: np.ndarray) -> np.ndarray:
    if (last := times.max(initial=NO_TIME)) == NO_TIME:
        return times[:0]
    return np.array([times.min(where=times != NO_TIME, initial=last), last])


def count_likes(rows: Shards[LikedRatings]) -> np.ndarray:
    return rows.total(_likes_in)


def _likes_in(rows: LikedRatings) -> np.ndarray:
    likes = np.zeros(len(rows.ratings.items), np.int64)
    _count(rows.ratings.indices, rows.liked, likes)
    return likes


@kernel
def _count(items: np.ndarray, liked: np.ndarray, likes: np.ndarray) -> None:
    # np.bincount would first copy every entry to 64 bits.
    for entry in range(len(items)):
        likes[np.uint32(items[entry])] += liked[entry]


def trends(rows: Shards[LikedRatings], likes: np.ndarray, evidence: Evidence) -> np.ndarray:
    """How recent each item's likes are, where the average like gives 1."""
    recent = rows.total(partial(_recent_in, evidence.recent))
    expected = likes * (recent.sum() / max(likes.sum(), 1))
    return (recent + _TREND_PRIOR) / (expected + _TREND_PRIOR)


def _recent_in(stairs: np.ndarray, rows: LikedRatings) -> np.ndarray:
    recent = np.zeros(len(rows.ratings.items), np.int64)
    _count_recent(rows.ratings.indices, rows.ratings.all_times(), rows.liked, stairs, recent)
    return recent


@kernel
def _count_recent(
    items: np.ndarray, times: np.ndarray, liked: np.ndarray, stairs: np.ndarray, recent: np.ndarray
) -> None:
    for entry in range(len(items)):
        height = 0
        for stair in range(len(_STAIRS)):
            height += times[entry] > stairs[stair]
        recent[np.uint32(items[entry])] += liked[entry] * height


class _Drawn(NamedTuple):
    indptr: np.ndarray
    items: np.ndarray
    values: np.ndarray
    times: np.ndarray
    liked: np.ndarray


def _sample_of_users(rows: Shards[LikedRatings]) -> tuple[Ratings, np.ndarray, float]:
    """The entries of some users, which of them are likes, and the share of users drawn."""
    size, lots = rows.total(lambda own: (len(own.ratings), [_lots(own.ratings)]))
    ends, share = np.cumsum(list(map(len, lots))), min(_SAMPLE_SIZE / max(size, 1), 1.0)
    chosen = np.arange(ends[-1])
    if share < 1:
        count = int(share * ends[-1])
        chosen = np.concatenate(lots).argpartition(count)[: count + 1]
    is_chosen = np.zeros(ends[-1], bool)
    is_chosen[chosen] = True
    drawn = rows.map(_draw, rows.beside(np.split(is_chosen, ends[:-1]))).gathered()
    places = np.sort(chosen).searchsorted(chosen)
    indptr, entries = entries_of(drawn.indptr[places], np.diff(drawn.indptr)[places])
    items, values, times, liked = (column[entries] for column in drawn[1:])
    ids = Unnamed(len(indptr) - 1), Unnamed(int(items.max(initial=0)) + 1)
    is_timed = times.max(initial=NO_TIME) != NO_TIME
    return Ratings(*ids, indptr, items, values, times if is_timed else None), liked, share


def _lots(ratings: Ratings) -> np.ndarray:
    """For each user with entries, a hash of their times, so that names play no part."""
    lengths = np.diff(ratings.indptr)
    users = np.flatnonzero(lengths)
    if ratings.times is None:
        totals = lengths[users] * NO_TIME
    else:
        totals = np.add.reduceat(ratings.times, ratings.indptr[users])
    return (totals + lengths[users]).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)


def _draw(rows: LikedRatings, is_chosen: np.ndarray) -> _Drawn:
    ratings, lengths = rows.ratings, np.diff(rows.ratings.indptr)
    users = np.flatnonzero(lengths)[is_chosen]
    indptr, entries = entries_of(ratings.indptr[users], lengths[users])
    times = np.full(len(entries), NO_TIME) if ratings.times is None else ratings.times[entries]
    columns = ratings.indices[entries], ratings.values[entries], times, rows.liked[entries]
    return _Drawn(indptr, *columns)


def _import_period(sample: Ratings, share: float) -> tuple[int, int]:
    """The fullest stretch between pauses, if it was written fast, user by user or item by item.

    People overlap: one starts before another has finished. A program reading a file does not.
    """
    assert sample.times is not None
    times = np.sort(sample.times[sample.times != NO_TIME])
    if not len(times):
        return NO_TIME, NO_TIME
    gaps = np.diff(times)
    for pause in _PAUSES:
        edges = np.concatenate([[0], np.flatnonzero(gaps > pause) + 1, [len(times)]])
        start, end = edges[np.diff(edges).argmax() :][:2]
        first, last = times.item(start), times.item(end - 1)
        if end - start < _LEAST_IMPORT or last - first > (end - start) / share * _SLOWEST_ROW:
            continue
        inside = (first <= sample.times) & (sample.times <= last)
        users = np.repeat(np.arange(len(sample.indptr) - 1), np.diff(sample.indptr))
        for owners in users, sample.indices:
            if 0 < _time_taken(owners[inside], sample.times[inside] - first) <= last - first:
                # Users outside the sample may have been written a little earlier or later.
                margin = 2 * gaps[start : end - 1].max().item() if share < 1 else 0
                return first - margin, last + margin
    return NO_TIME, NO_TIME


def _time_taken(owners: np.ndarray, times: np.ndarray) -> float:
    """The sum, over the owners, of the time from the first of their rows to the last."""
    lasts = np.zeros(owners.max() + 1, np.int64)
    np.maximum.at(lasts, owners, times)
    firsts = lasts.copy()
    np.minimum.at(firsts, owners, times)
    return float((lasts - firsts).sum(dtype=np.float64))


def _is_random(timelines: Timelines) -> bool:
    """Whether users clearly agree no more on what precedes a like than if it were drawn by lot."""
    random, distances = np.random.default_rng(0), timelines.distances[:-1]
    # Within a moment the order is that of the ids, on which all users would agree.
    shuffled = np.argsort(np.cumsum(distances > 0) + random.random(len(distances)), kind="stable")
    items = timelines.items[shuffled].astype(np.int64)
    starts = np.flatnonzero(timelines.distances == NEW_USER)
    lengths = np.diff(starts)
    start, length = np.repeat(starts[:-1], lengths), np.repeat(lengths, lengths)
    stepped = (distances > 0) & (distances < NEW_USER) & (length >= _SHORTEST_TELLING_HISTORY)
    places = np.flatnonzero(stepped)
    start, length = start[places], length[places]
    others = start + (places - start + random.integers(1, length)) % length
    in_order, error = _agreements(items[places - 1] << 32 | items[places])
    by_lot, _ = _agreements(items[others] << 32 | items[places])
    return in_order + error < _LEAST_LIFT * by_lot


def _agreements(pairs: np.ndarray) -> tuple[float, float]:
    """How many ways there are to pick two equal pairs, and that number's standard error."""
    counts = np.unique(pairs, return_counts=True)[1].astype(np.float64)
    ways = counts * (counts - 1) / 2
    return ways.sum(), np.sqrt((ways * (2 * counts - 3)).sum())
