import time
from contextlib import contextmanager
from datetime import UTC, datetime

import pandas as pd
import pytest
import sqlalchemy as sa

import recsim
from recsim.data.searches import ABSENT
from recsim.store import schema, snapshot
from recsim.store.histories import HistoryReader
from recsim.store.store import storage_of
from recsim.store.tables import builds, exclusions, keys
from support.servers import missing

OLD, NEW = 1_500_000_000, 1_600_000_000


def stored(store):
    """The ratings as {(user, item): (rating, Unix seconds)}, with None for what is missing."""
    return {
        (user, item): (
            None if pd.isna(rating) else rating,
            None if pd.isna(time) else time.timestamp(),
        )
        for user, item, rating, time in store.ratings().itertuples(index=False)
    }


def logged(store, **options):
    """The searches as sorted (query, item, count)."""
    if (log := snapshot_of(store, **options).searches) is None:
        return []
    rows = zip(log.query, log.item, log.count.tolist(), strict=True)
    return sorted(
        (log.spellings[q], "" if i == ABSENT else log.item_keys[i], n) for q, i, n in rows
    )


def counts(report):
    return report.added, report.updated, report.unchanged


def soon():
    return datetime.now(UTC).timestamp() + 5


def engine_of(url, **options):
    return sa.create_engine(url, poolclass=sa.NullPool, **options)


def sql(url, *statements):
    """The rows of the last statement."""
    with engine_of(url).begin() as connection:
        results = [connection.execute(sa.text(statement)) for statement in statements]
        return [tuple(row) for row in results[-1]] if results[-1].returns_rows else None


def dump(url):
    with engine_of(url).connect() as connection:
        tables = schema.metadata.tables.values()
        return repr([list(map(tuple, connection.execute(table.select()))) for table in tables])


def publish(store, content=b"build", revision=None, info=None):
    revision = live_state(store).revision if revision is None else revision
    return builds.publish(database_of(store), [content], 1, revision, info or {"note": "é"})


def database_of(store):
    return storage_of(store).database


def history(store, user):
    """What a request reads, as (item key, rating or None, time)."""
    rows = HistoryReader(storage_of(store)).read(user).ratings
    items = rows.items
    if not isinstance(items, list):
        items = database_of(store).read(keys.Texts, schema.items.c.key).of(items)
    ratings = [None if pd.isna(rating) else rating for rating in rows.ratings.tolist()]
    return list(zip(items, ratings, rows.times.tolist(), strict=True))


def snapshot_of(store, **settings):
    return snapshot.take(storage_of(store), recsim.Config(**settings))


def live_state(store, erased_since=None, earlier=None):
    return database_of(store).read(exclusions.live_state, erased_since, earlier)


def content_of(store, build):
    return b"".join(builds.contents(database_of(store), build))


def rebuild_lock(store):
    return builds.rebuild_lock(database_of(store))


def installed(server):
    if (required := missing(server)) is not None:
        (pytest.fail if required else pytest.skip)(f"{server.__name__} is not installed")
    return server


def on(*kinds):
    """Marks a test that runs on these databases alone."""
    return pytest.mark.parametrize("database_url", kinds, indirect=True)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def locked(url, table):
    """Against readers too."""
    with engine_of(url).begin() as connection:
        connection.exec_driver_sql(f"LOCK TABLE {table} {'WRITE' * ('mysql' in url)}")
        yield


def tracked(store, *columns):
    """Those columns of the events, with None for what is missing and times in Unix seconds."""
    events = store.events()
    events["time"] = [None if pd.isna(time) else time.timestamp() for time in events["time"]]
    rows = events[list(columns)].itertuples(index=False)
    return [tuple(None if pd.isna(cell) else cell for cell in row) for row in rows]
