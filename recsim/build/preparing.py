"""From everyone's ratings and events to what the parts of a build are fitted from."""

from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple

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

    def rated(self) -> tuple[LikedRatings, LikedRatings]:
        """Without the guests, and with them."""
        everyone, size = self.found.ratings(self.ids, len(self.found.lots)), len(self.found.lots)
        return everyone if size == self.users else self.found.ratings(
            self.ids, self.users
        ), everyone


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
    counts = everyone.has_counts and config.feedback == "auto"
    values = records.map(attrgetter("ratings.values"))
    feedback = infer_feedback(values, "counts" if counts else config.feedback, config.dislike_below)
    records = records.map(partial(_cleaned, feedback))
    kinds = _kinds(records, feedback) if everyone.events else Kinds(feedback)
    clock = clock_for_learning(records.map(partial(_liked, feedback))) if learns else Clock()

    guests, in_order = config.events.guests(), learns or everyone.events > 0
    settled = records.map(partial(_settle, kinds, clock, guests, within, in_order)).kept()
    lots = list(settled.map(attrgetter("found.lots")).each())
    used = settled.total(partial(_items_in, len(items))) if catalogue else np.empty(0, bool)
    notes = list(
        oddities(everyone, records.joined(UserRecords.rows_by_user), used, catalogue, config)
    )
    if config.catalogue.variants_by and catalogue is None:
        notes.append("variants_by has no effect, as there is no catalogue. Add items.")
    orders = None
    if everyone.events:
        firsts = records.beside(records.bounds[:-1])
        orders = newest_baskets(records.map(partial(_orders, guests), firsts).kept())

    bounds, both = np.cumsum([0, *map(len, lots)]).tolist(), settled.map(_Settled.rated)
    with_guests = both.map(lambda own: own[1]).kept().over(bounds)
    evidence = EXACT_TIMES._replace(clock=clock)
    if config.items.measure in ("auto", "timeline") and not learns:
        evidence = weigh_times(with_guests)
    recency = Recency.falling(config.items.resolved(timed=evidence.ordered).recency, evidence.clock)
    histories = settled.map(lambda own: own.found.histories(own.users, recency, within)).kept()
    activity = settled.map(attrgetter("found.activity")).kept().over(bounds) if in_order else None
    has_guests = bounds[-1] > len(everyone.users)
    return Training(
        Core(everyone.users, items, feedback, kinds, recency, _stored(histories, in_order)),
        both.map(lambda own: own[0]).kept() if has_guests else with_guests,
        with_guests,
        activity,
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


def _items_in(n_items: int, own: _Settled) -> np.ndarray:
    used = np.zeros(n_items, bool)
    used[own.found.pairs.items] = True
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
    activity = NO_ACTIVITY
    if with_activity:
        activity = Activity(
            *histories.map(attrgetter("activity")).stored_rows("i8", "i4", "u1", "u4")
        )
    indptr, items, levels, values = rows.stored_rows("i8", "i4", "u1", "f4")
    return Histories(indptr, items, levels, values, activity)


def _by_position(catalogue: Catalogue | None, items: Vocabulary) -> dict[str, Cells]:
    if catalogue is None:
        return {}
    places = items.positions(catalogue.keys)
    return {
        name: catalogue.columns[name].moved(places, len(items))
        for name in sorted(catalogue.columns)
    }
