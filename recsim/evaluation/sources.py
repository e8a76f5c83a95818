"""What there is to evaluate on, from a store or from the caller's own data."""

from typing import Any, NamedTuple

from recsim.config import Config
from recsim.data.catalogue import Catalogue
from recsim.data.collect import collect_ratings
from recsim.data.ratings import Ratings
from recsim.data.searches import SearchLog
from recsim.store.configured import snapshot_for
from recsim.store.store import Store


class Source(NamedTuple):
    ratings: Ratings
    catalogue: Catalogue | None = None
    searches: SearchLog | None = None
    blocked: frozenset[str] = frozenset()


def read_source(ratings_or_store: Any, config: Config, *, with_searches: bool = False) -> Source:
    if not isinstance(ratings_or_store, Store):
        return Source(collect_ratings(ratings_or_store))
    read = snapshot_for(ratings_or_store, config, with_searches=with_searches)
    return Source(read.ratings, read.catalogue, read.searches, read.blocked)
