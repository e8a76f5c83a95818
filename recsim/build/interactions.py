"""Ratings and events over one set of ids, as rows by user. Guests come after the users."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recsim.arrays.csr import indptr_of
from recsim.arrays.sorting import sort_with_rows
from recsim.build.settling import Pairs, RawRows, settle_in_blocks
from recsim.data.activity import RATED, Activity, Kinds
from recsim.data.events import KNOWN_TYPES, EventLog
from recsim.data.feedback import Feedback
from recsim.data.hashes import scrambled
from recsim.data.histories import NO_ACTIVITY, Histories
from recsim.data.ids import IdKind, fits
from recsim.data.ratings import LikedRatings, Ratings
from recsim.data.searches import ABSENT
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import UNKNOWN, Vocabulary
from recsim.errors import InputError
from recsim.neighbourhood.moments import Clock
from recsim.neighbourhood.recency import Recency
from recsim.runtime.workers import Workers

Ids = tuple[str, list[str], IdKind]  # Where some ids come from, their keys and their type.


class Interactions(NamedTuple):
    pairs: Pairs
    activity: Activity | None
    lots: np.ndarray  # uint64 by user or guest: random, but the same in every build

    def without_first(self, count: int) -> Interactions:
        """Without so many users, who have no rows."""
        activity = self.activity and self.activity._replace(indptr=self.activity.indptr[count:])
        pairs = self.pairs._replace(indptr=self.pairs.indptr[count:])
        return Interactions(pairs, activity, self.lots[count:])

    def histories(self, users: int, recency: Recency, workers: Workers) -> Histories:
        """Of the users, without the guests."""
        indptr, items, liked, values, times = self.pairs
        indptr, end = indptr[: users + 1], indptr.item(users)
        timed = times.max(initial=NO_TIME) != NO_TIME
        levels = recency.levels(indptr, times[:end] if timed else None, liked[:end], workers.local)
        activity = NO_ACTIVITY if self.activity is None else self.activity.first_users(users)
        return Histories(indptr, items[:end], levels, values[:end], activity)

    def ratings(self, ids: Ratings, rows: int) -> LikedRatings:
        """So many rows of the matrix that named measures read, and which entries are likes."""
        indptr = self.pairs.indptr[: rows + 1]
        items, liked, values, times = (column[: indptr[-1]] for column in self.pairs[1:])
        timed = times.max(initial=NO_TIME) != NO_TIME
        ratings = Ratings(ids.users, ids.items, indptr, items, values, times if timed else None)
        counted = liked | ~np.isnan(values)
        return LikedRatings(ratings.subset(counted), liked if counted.all() else liked[counted])


def united(what: str, first: Vocabulary, others: Iterable[Ids]) -> tuple[Vocabulary, np.ndarray]:
    """One vocabulary for all these ids, and the new position of each of the first."""
    others = [ids for ids in others if ids[1]]
    if not others:
        return first, np.arange(len(first), dtype=np.int32)
    kind = first.kind if len(first) else others[0][2]
    for source, keys, own_kind in others:
        for key in (key for key in keys if own_kind != kind and not fits(key, kind)):
            raise InputError(
                f'{source}: the {what} id "{key}" is no {kind}, as the other {what} ids are. '
                f"Give all {what} ids as text."
            )
    return first.union((key for _, keys, _ in others for key in keys), kind)


def over_same_ids(
    ratings: Ratings, events: EventLog | None, more_items: Iterable[Ids] = ()
) -> tuple[Ratings, EventLog | None]:
    """Both over the same vocabularies, which also hold `more_items`."""
    own_users, own_items = ratings.users, ratings.items
    if events is None:
        more_users = []
    elif len(own_users):
        more_users = [("events", events.users.keys(), events.users.kind)]
        more_items = [("events", events.items.keys(), events.items.kind), *more_items]
    else:
        own_users, own_items, more_users = events.users, events.items, []
    users, moved_users = united("user", own_users, more_users)
    items, moved_items = united("item", own_items, more_items)
    if users is not ratings.users:
        lengths = np.zeros(len(users), np.int64)
        lengths[moved_users[: len(ratings.users)]] = np.diff(ratings.indptr)
        ratings = replace(ratings, users=users, indptr=indptr_of(lengths))
    if items is not ratings.items:
        ratings = replace(ratings, items=items, indices=moved_items[ratings.indices])
    if events is not None and users is not events.users:
        moved = np.append(users.positions(events.users.keys()), np.int32(ABSENT))
        events = replace(events, users=users, user=moved[events.user])
    if events is not None and items is not events.items:
        events = replace(
            events, items=items, item=items.positions(events.items.keys())[events.item]
        )
    return ratings, events


def kinds_of(types: list[str], counts: np.ndarray, ratings: int, feedback: Feedback) -> Kinds:
    """From the number of events of each type, and of ratings."""
    own = sorted(range(len(KNOWN_TYPES), len(counts)), key=lambda at: -counts[at])
    kinds = Kinds(feedback, [types[at] for at in own if counts[at]])
    usual = kinds.of_types(types).item(counts.argmax())
    return replace(kinds, usual=usual if counts.sum() > ratings else RATED)


def interactions_of(
    ratings: Ratings,
    events: EventLog | None,
    kinds: Kinds,
    clock: Clock,
    anonymous: Iterable[str],
    workers: Workers,
    *,
    in_order: bool,
) -> Interactions:
    """The ratings' values are cleaned. Without `in_order`, the activity may be left out."""
    users = ratings.users
    guests = [at for at in users.positions(anonymous).tolist() if at != UNKNOWN]
    lots = users.lots()
    times = _filled(ratings.times, len(ratings), NO_TIME)
    columns = ratings.indices, kinds.of_ratings(ratings.values), times, ratings.values
    if events is None and not guests:
        liked = kinds.feedback.liked(ratings.values)
        pairs = Pairs(ratings.indptr, ratings.indices, liked, ratings.values, times)
        if not in_order:
            return Interactions(pairs, None, lots)
        rows = RawRows(ratings.indptr, np.arange(len(ratings), dtype=np.int32), *columns)
        return Interactions(*settle_in_blocks(rows, clock, workers, pairs), lots)

    owners = ratings.user_of_entries()
    if events is not None:
        own = (
            events.item,
            kinds.of_types(events.types)[events.type],
            _filled(events.time, len(events), NO_TIME),
            _filled(events.quantity, len(events), np.float32(np.nan)),
        )
        if len(ratings):
            own = tuple(map(np.concatenate, zip(columns, own, strict=True)))  # type: ignore[assignment]
        columns, owners = own, np.concatenate([owners, events.user])
    strangers = np.flatnonzero(np.isin(owners, [ABSENT, *guests]))
    visits, places = np.unique(
        _visits_of(strangers - len(ratings), columns[2][strangers], events), return_inverse=True
    )
    owners[strangers] = len(users) + places
    size = len(users) + len(visits)
    owners, order = sort_with_rows(owners.astype(np.int64), size.bit_length())
    rows = RawRows(owners.searchsorted(np.arange(size + 1)), order, *columns)
    del owners
    pairs, activity = settle_in_blocks(rows, clock, workers)
    return Interactions(pairs, activity if in_order else None, np.append(lots, scrambled(visits)))


def _visits_of(rows: np.ndarray, times: np.ndarray, events: EventLog | None) -> np.ndarray:
    """What tells guests apart: a session, an order, or else a time. Ratings' rows are negative."""
    visits = np.where(times == NO_TIME, rows, times)
    for column in (events.order, events.session) if events else ():
        if column is not None:
            found = column.take(rows, mode="clip")
            visits = np.where((rows >= 0) & (found != ABSENT), found, visits)
    return visits


def _filled(column: np.ndarray | None, size: int, missing: object) -> np.ndarray:
    return np.full(size, missing) if column is None else column
