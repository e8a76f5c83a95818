"""From everyone's ratings and events to what the parts of a build are fitted from."""

from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from recsim.build.interactions import Interactions, interactions_of, kinds_of
from recsim.build.listing import by_product, clicks_by_product, listing_of
from recsim.build.oddities import oddities
from recsim.build.population import Population, UserRecords
from recsim.config import Config
from recsim.data.activity import Activity, Kinds
from recsim.data.baskets import Baskets, newest_baskets, orders_of
from recsim.data.catalogue import Catalogue, Cells
from recsim.data.events import EventLog
from recsim.data.feedback import Feedback, infer_feedback
from recsim.data.histories import NO_ACTIVITY, Histories
from recsim.data.ratings import LikedRatings, Ratings
from recsim.data.searches import ABSENT, SearchLog
from recsim.data.vocabulary import Unnamed, Vocabulary
from recsim.neighbourhood.moments import Clock
from recsim.neighbourhood.recency import Recency
from recsim.neighbourhood.time_evidence import EXACT_TIMES, clock_for_learning, weigh_times
from recsim.runtime.shards import Shards
from recsim.runtime.workers import Workers
from recsim.sources.protocol import Core, Training


class _Settled(NamedTuple):
    found: Interactions
    ids: Ratings  # Only for its vocabularies.
    users: int  # Guests come after so many rows.

    def with_guests(self) -> LikedRatings:
        return self.found.ratings(self.ids, len(self.found.lots))

    def members(self, recency: Recency, with_times: bool, workers: Workers) -> tuple[Any, ...]:
        """The ratings without and with the guests, the activity, the histories and the lots."""
        found = self.found
        histories = found.histories(self.users, recency, workers)
        if not with_times:
            found = found._replace(pairs=found.pairs._replace(times=found.pairs.times[:0]))
        everyone = found.ratings(self.ids, len(found.lots))
        users = found.ratings(self.ids, self.users) if len(found.lots) > self.users else None
        return users, everyone, found.activity, histories, found.lots


def training_of(
    everyone: Population,
    config: Config,
    catalogue: Catalogue | None,
    searches: SearchLog | None,
    blocked: frozenset[str],
    workers: Workers,
) -> Training:
    records, items, learns = everyone.records, everyone.items, config.items.learns
    listing, within = listing_of(everyone, catalogue, config), records.within(workers)
    if (products := listing.products) is not None:
        records = records.map(partial(_pooled, products))
        searches = searches and clicks_by_product(searches, items, products)
    records, values, rows = records.apart(_with_counts, 3)
    counts = everyone.has_counts and config.feedback == "auto"
    feedback = infer_feedback(values, "counts" if counts else config.feedback, config.dislike_below)
    records = records.map(partial(_cleaned, feedback))
    kinds = _kinds(records, feedback) if everyone.events else Kinds(feedback)
    clock = clock_for_learning(records.map(partial(_liked, feedback))) if learns else Clock()

    guests, in_order = config.events.guests(), learns or everyone.events > 0
    settled = records.map(partial(_settle, kinds, clock, guests, within, in_order))
    evidence = EXACT_TIMES._replace(clock=clock)
    if config.items.measure in ("auto", "timeline") and not learns:
        evidence = weigh_times(settled.map(_Settled.with_guests).kept())
    recency = Recency.falling(config.items.resolved(timed=evidence.ordered).recency, evidence.clock)
    # A ranking that learns has its times in the activity.
    members = settled.apart(lambda own: own.members(recency, not learns, within), 5)
    without_guests, with_guests, activity, histories, lots_by_piece = members
    lots = list(lots_by_piece.each())
    bounds = np.cumsum([0, *map(len, lots)]).tolist()
    ratings = with_guests
    if bounds[-1] > len(everyone.users):
        ratings = without_guests.map(lambda own, whole: own or whole, with_guests)

    used = with_guests.total(_items_in) if catalogue else np.empty(0, bool)
    notes = list(oddities(everyone, np.concatenate(list(rows.each())), used, catalogue, config))
    if config.catalogue.variants_by and catalogue is None:
        notes.append("variants_by has no effect, as there is no catalogue. Add items.")
    orders = None
    if everyone.events:
        firsts = records.beside(records.bounds[:-1])
        orders = newest_baskets(records.map(partial(_orders, guests), firsts).kept())
    return Training(
        Core(everyone.users, items, feedback, kinds, recency, _stored(histories, in_order)),
        ratings,
        with_guests.over(bounds),
        activity.over(bounds) if in_order else None,
        histories,
        np.concatenate(lots),
        evidence,
        _by_position(catalogue, items),
        searches,
        blocked,
        config,
        workers,
        notes,
        {"listing": listing._asdict()},
        orders,
    )


def _with_counts(own: UserRecords) -> tuple[UserRecords, np.ndarray, np.ndarray]:
    return own, own.ratings.values, own.rows_by_user()


def _pooled(products: np.ndarray, own: UserRecords) -> UserRecords:
    return UserRecords(*by_product(own.ratings, own.events, products), own.are_guests)


def _cleaned(feedback: Feedback, own: UserRecords) -> UserRecords:
    return own._replace(ratings=replace(own.ratings, values=feedback.clean(own.ratings.values)))


def _liked(feedback: Feedback, own: UserRecords) -> LikedRatings:
    return LikedRatings(own.ratings, feedback.liked(own.ratings.values))


def _events_of(own: UserRecords) -> EventLog:
    assert own.events is not None
    return own.events


def _kinds(records: Shards[UserRecords], feedback: Feedback) -> Kinds:
    def count(own: UserRecords) -> tuple[list[list[str]], np.ndarray, int]:
        log = _events_of(own)
        return [log.types], np.bincount(log.type, minlength=len(log.types)), len(own.ratings)

    types, counts, ratings = records.total(count)
    return kinds_of(types[0], counts, ratings, feedback)


def _settle(
    kinds: Kinds,
    clock: Clock,
    guests: frozenset[str],
    workers: Workers,
    in_order: bool,
    own: UserRecords,
) -> _Settled:
    ratings, users = own.ratings, own.count_users()
    found = interactions_of(ratings, own.events, kinds, clock, guests, workers, in_order=in_order)
    none = np.empty(0, np.int32)
    ids = Ratings(Unnamed(users), ratings.items, none, none, none, None)
    return _Settled(found.without_first(len(ratings.users) - users), ids, users)


def _items_in(own: LikedRatings) -> np.ndarray:
    used = np.zeros(len(own.ratings.items), bool)
    used[own.ratings.indices] = True
    return used


def _orders(guests: frozenset[str], own: UserRecords, first_user: int) -> Baskets:
    users = own.ratings.users
    owners = np.arange(first_user, first_user + len(users) + 1, dtype=np.int32)
    owners[users.positions(guests)] = ABSENT  # UNKNOWN marks the last, which is spare.
    return orders_of(_events_of(own), owners[:-1])


def _stored(histories: Shards[Histories], with_activity: bool) -> Histories:
    if not histories.cluster:
        return histories.only()
    rows = histories.map(attrgetter("indptr", "items", "levels", "values"))
    indptr, items, levels, values = rows.stored_rows("i8", "i4", "u1", "f4")
    activity = NO_ACTIVITY
    if with_activity:
        activity = Activity(
            *histories.map(attrgetter("activity")).stored_rows("i8", "i4", "u1", "u4")
        )
    return Histories(indptr, items, levels, values, activity)


def _by_position(catalogue: Catalogue | None, items: Vocabulary) -> dict[str, Cells]:
    if catalogue is None:
        return {}
    places = items.positions(catalogue.keys)
    return {
        name: catalogue.columns[name].moved(places, len(items))
        for name in sorted(catalogue.columns)
    }
