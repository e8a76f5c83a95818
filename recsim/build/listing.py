"""What a build keeps of the catalogue beside its attributes: what is listed, and the variants."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from recsim.arrays.csr import Csr, entries_of
from recsim.build.attributes import Attribute
from recsim.build.population import Population, UserRecords, more_items
from recsim.config import Config
from recsim.data.attribute_text import spelling_among
from recsim.data.catalogue import Catalogue
from recsim.data.events import PURCHASE, EventLog
from recsim.data.future import precedence
from recsim.data.ratings import Ratings, winning_rows
from recsim.data.searches import ABSENT, SearchLog
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import UNKNOWN, Vocabulary
from recsim.errors import ConfigError, nearest_hint
from recsim.sources.protocol import Content, Core, Part


class Listing(NamedTuple):
    revision: int = 0  # The catalogue's, as the build took it in.
    listed: np.ndarray | None = None  # bool: in the catalogue, and not withdrawn
    variants_by: str | None = None
    # int32 by item. A product's position is that of its first variant, which has all its evidence.
    products: np.ndarray | None = None
    choosers: np.ndarray | None = None  # int32 by item: the users who chose this very variant
    chosen: Csr | None = None  # By user, the variant of each product that is theirs.


def listing_of(everyone: Population, catalogue: Catalogue | None, config: Config) -> Listing:
    listed = np.zeros(len(everyone.items), bool)
    if catalogue is None:
        return Listing(0, listed)
    places = everyone.items.positions(catalogue.keys)
    listed[places[catalogue.listed_rows()]] = True
    if (name := _variant_column(catalogue, config)) is None:
        return Listing(catalogue.revision, listed)
    parents = Attribute.of(catalogue.columns[name].moved(places, len(listed)))
    items, firsts = np.unique(parents.items, return_index=True)  # Of a list, the first counts.
    _, leads, groups = np.unique(parents.codes[firsts], return_index=True, return_inverse=True)
    products = np.arange(len(listed), dtype=np.int32)
    products[items] = items[leads][groups]
    chosen = everyone.records.map(partial(_chosen, products, config.events.guests())).kept()
    choosers = chosen.total(lambda own: np.bincount(own.indices, minlength=len(products)))
    stored = Csr(*chosen.stored_rows(np.int64, np.int32, np.float32))
    return Listing(catalogue.revision, listed, name, products, choosers.astype(np.int32), stored)


def _chosen(products: np.ndarray, guests: frozenset[str], records: UserRecords) -> Csr:
    """An id that stands for guests has no variant of its own."""
    if records.are_guests:
        return Csr.empty(0)
    chosen = chosen_variants(records.ratings, records.events, products)
    lengths = np.append(chosen.lengths(), 0)  # The last is for UNKNOWN.
    lengths[records.ratings.users.positions(guests)] = 0
    indptr, entries = entries_of(chosen.indptr[:-1], lengths[:-1])
    return Csr(indptr, chosen.indices[entries], chosen.values)


def chosen_variants(ratings: Ratings, events: EventLog | None, products: np.ndarray) -> Csr:
    """By user, one variant of each product: the last one bought or rated, or else touched."""
    users, items = ratings.user_of_entries(), ratings.indices
    times = np.full(len(items), NO_TIME) if ratings.times is None else ratings.times
    is_firm = np.ones(len(items), bool)
    if events is not None:
        own_times = np.full(len(events), NO_TIME) if events.time is None else events.time
        users, items = np.r_[users, events.user], np.r_[items, events.item]
        times, is_firm = np.r_[times, own_times], np.r_[is_firm, events.type == PURCHASE]
    has_siblings = np.append(np.bincount(products)[products] > 1, False)  # The last is UNKNOWN's.
    rows = np.flatnonzero(has_siblings[items] & (users != ABSENT))
    pairs = users[rows].astype(np.int64) << 32 | products[items[rows]]
    order = np.lexsort((items[rows], times[rows], is_firm[rows], pairs))
    last = rows[order[np.diff(pairs[order], append=-1) != 0]]
    indptr = users[last].searchsorted(np.arange(len(ratings.users) + 1))
    return Csr(indptr, items[last], np.empty(0, np.float32))


def by_product(
    ratings: Ratings, events: EventLog | None, products: np.ndarray
) -> tuple[Ratings, EventLog | None]:
    """Every row under its product's position. Of a user's ratings of variants, the last wins."""
    pairs = ratings.user_of_entries().astype(np.int64) << 32 | products[ratings.indices]
    pairs, rows = winning_rows(
        pairs, ratings.values, None if ratings.times is None else precedence(ratings.times)
    )
    ratings = replace(
        ratings,
        indptr=pairs.searchsorted(np.arange(len(ratings.users) + 1) << 32),
        indices=pairs.astype(np.int32),  # The low half.
        values=ratings.values[rows],
        times=None if ratings.times is None else ratings.times[rows],
    )
    products = np.append(products, np.int32(UNKNOWN))
    return ratings, events and replace(events, item=products[events.item])


def clicks_by_product(log: SearchLog, items: Vocabulary, products: np.ndarray) -> SearchLog:
    clicked, places = np.unique(products[items.positions(log.item_keys)], return_inverse=True)
    item = np.append(places, ABSENT).astype(np.int32)[log.item]
    return replace(log, item_keys=items.keys(clicked.tolist()), item=item)


def as_products(
    ratings: Ratings, events: EventLog | None, catalogue: Catalogue | None, config: Config
) -> tuple[Ratings, EventLog | None]:
    """The data with each variant's id replaced by its product's, as an evaluation scores it."""
    if catalogue is None or config.catalogue.variants_by is None:
        return ratings, events
    everyone = Population.of(ratings, events, more_items(catalogue, None))
    products = listing_of(everyone, catalogue, config).products
    assert products is not None
    ratings, events, _ = everyone.records.only()
    return by_product(ratings, events, products)


def _variant_column(catalogue: Catalogue, config: Config) -> str | None:
    if (wanted := config.catalogue.variants_by) is None:
        return None
    if (name := spelling_among(wanted, catalogue.columns)) is None:
        hint = nearest_hint(wanted, catalogue.columns)
        raise ConfigError(f'catalogue.variants_by: the items have no column "{wanted}". {hint}')
    return name


def _read(content: Content, core: Core) -> Listing:
    return Listing(**content)


# `prepare` makes it, since the other parts are fitted on what it pools.
PART = Part("listing", lambda data: data.fitted["listing"], _read)
