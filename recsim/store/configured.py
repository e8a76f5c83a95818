"""What a config asks to be read from a store."""

from recsim.config import Config
from recsim.runtime.workers import Workers
from recsim.store.snapshot import Snapshot
from recsim.store.store import Store


def snapshot_for(store: Store, config: Config, *, with_searches: bool = True) -> Snapshot:
    source = store.reading_from(config.store.ratings) if config.store.ratings else store
    return source.snapshot(
        searches_since=config.queries.window_start() if config.queries else None,
        with_searches=with_searches and config.queries is not None,
        workers=Workers(config.threads),
    )
