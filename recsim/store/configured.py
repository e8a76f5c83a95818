"""A store as the job and its callers take it: checked, and read as a config asks."""

from recsim.config import Config
from recsim.errors import InputError
from recsim.runtime.workers import Workers
from recsim.store.snapshot import Snapshot
from recsim.store.store import Store


def checked_store(store: object) -> Store:
    if not isinstance(store, Store):
        raise InputError(f"This needs a store, not a {type(store).__name__}: recsim.Store(url).")
    return store


def source_for(store: Store, config: Config) -> Store:
    return store.reading_from(config.store.ratings) if config.store.ratings else store


def snapshot_for(store: Store, config: Config, *, with_searches: bool = True) -> Snapshot:
    return source_for(store, config).snapshot(
        searches_since=config.queries.window_start() if config.queries else None,
        with_searches=with_searches and config.queries is not None,
        workers=Workers(config.threads),
    )
