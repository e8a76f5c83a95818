"""What may not be served, whatever the build holds."""

from collections.abc import Sequence

import sqlalchemy as sa

from recsim.data.ids import fingerprint
from recsim.store import builds, dialects, erasures, keys, state
from recsim.store.schema import blocked, hidden
from recsim.store.state import LiveState


def live_state(connection: sa.Connection, erased_since: int | None) -> LiveState:
    revision = state.get(connection, "revision").number
    build = builds.live(connection)
    since = build.revision if build else revision
    since = since if erased_since is None else min(since, erased_since)
    return LiveState(
        revision,
        build,
        frozenset(connection.scalars(sa.select(hidden.c.key))),
        blocked_queries(connection),
        frozenset(erasures.since(connection, "user", since)),
        frozenset(erasures.since(connection, "item", since)),
    )


def hide(connection: sa.Connection, item_keys: Sequence[str]) -> None:
    _insert(connection, hidden, [{"key": key} for key in item_keys])


def show(connection: sa.Connection, item_keys: Sequence[str]) -> None:
    state.next_revision(connection)
    keys.delete_among(connection, hidden.c.key, item_keys)


def block(connection: sa.Connection, queries: Sequence[str]) -> None:
    rows = [{"fingerprint": fingerprint(query), "text": query} for query in queries]
    _insert(connection, blocked, rows)


def unblock(connection: sa.Connection, queries: Sequence[str]) -> None:
    state.next_revision(connection)
    keys.delete_among(connection, blocked.c.fingerprint, map(fingerprint, queries))


def blocked_queries(connection: sa.Connection) -> frozenset[str]:
    return frozenset(connection.scalars(sa.select(blocked.c.text)))


def _insert(connection: sa.Connection, table: sa.Table, rows: list[dict[str, str]]) -> None:
    state.next_revision(connection)  # First, as its lock puts these writers in a queue.
    if rows:
        connection.execute(dialects.of(connection).insert_missing(table), rows)
