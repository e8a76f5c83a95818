"""What there is to evaluate on, from a store or from the caller's own data."""

from typing import Any, NamedTuple

from recsim.config import Config
from recsim.data.catalogue import Catalogue
from recsim.data.ratings import Ratings
from recsim.data.searches import SearchLog
from recsim.files.collect import collect_ratings
from recsim.store import snapshot
from recsim.store.store import Store, storage_of


class Inputs(NamedTuple):
    ratings: Ratings
    catalogue: Catalogue | None = None
    searches: SearchLog | None = None
    blocked: frozenset[str] = frozenset()


def read_inputs(ratings_or_store: Any, config: Config, *, with_searches: bool = False) -> Inputs:
    if not isinstance(ratings_or_store, Store):
        return Inputs(collect_ratings(ratings_or_store))
    read = snapshot.take(storage_of(ratings_or_store), config, with_searches=with_searches)
    return Inputs(read.ratings, read.catalogue, read.searches, read.blocked)
