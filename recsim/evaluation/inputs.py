"""What there is to evaluate on, from a store or from the caller's own data."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from recsim.build.fitting import usable
from recsim.build.listing import as_products
from recsim.config import Config
from recsim.data.catalogue import Catalogue
from recsim.data.searches import SearchLog
from recsim.errors import InputError
from recsim.evaluation.dataset import Dataset
from recsim.files import DataSource
from recsim.files.collect import collect_events, collect_items, collect_ratings
from recsim.store import snapshot
from recsim.store.store import Store, storage_of


class Inputs(NamedTuple):
    data: Dataset
    catalogue: Catalogue | None
    searches: SearchLog | None
    blocked: frozenset[str]


def read_inputs(
    source: Store | DataSource | None,
    events: DataSource | None,
    items: DataSource | None,
    config: Config,
    *,
    with_searches: bool = False,
) -> Inputs:
    """`events` and `items` take the place of a store's."""
    log, catalogue, searches, blocked = None, None, None, frozenset[str]()
    if isinstance(source, Store):
        read = snapshot.take(storage_of(source), config, with_searches=with_searches)
        ratings, log, catalogue = read.ratings, read.events, read.catalogue
        searches, blocked = read.searches, read.blocked
    else:
        ratings = collect_ratings(source)
    log = log if events is None else collect_events(events)
    catalogue = catalogue if items is None else collect_items(items)
    pooled = as_products(*usable(ratings, log, config), catalogue, config)
    return Inputs(Dataset(*pooled, config), catalogue, searches, blocked)


def read_test(test: DataSource, like: Dataset, catalogue: Catalogue | None = None) -> Dataset:
    found = _read_like(test, like)
    return Dataset(*as_products(found.ratings, found.events, catalogue, like.config), like.config)


def _read_like(test: DataSource, like: Dataset) -> Dataset:
    """As the kind of data that it is to test. Where that is both, values make it ratings."""
    if like.events is None:
        return Dataset(collect_ratings(test), None, like.config)
    if len(like.ratings):
        test = list(test) if isinstance(test, Iterator) else test
        with suppress(InputError):  # What is no ratings and no events either is refused below.
            if not np.isnan((ratings := collect_ratings(test)).values).all():
                return Dataset(ratings, None, like.config)
    return Dataset(collect_ratings(None), collect_events(test) or None, like.config)
