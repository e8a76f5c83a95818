"""What may not be served, whatever the build holds."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from recsim.data.ids import fingerprint
from recsim.store import builds, dialects, erasures, keys, state
from recsim.store.schema import blocked, hidden


class LiveState(NamedTuple):
    revision: int
    build: builds.Build | None
    hidden: frozenset[str]  # item keys
    blocked: frozenset[str]  # normalised queries
    erased_users: frozenset[str]  # fingerprints
    erased_items: frozenset[str]


def live_state(
    connection: sa.Connection, erased_since: int | None, earlier: LiveState | None
) -> LiveState:
    revision = state.get(connection, "revision").number
    build = builds.live(connection)
    since = build.revision if build else revision
    since = since if erased_since is None else min(since, erased_since)
    return LiveState(
        revision,
        build,
        _hidden(connection, earlier if earlier and earlier.revision <= revision else None),
        blocked_queries(connection),
        frozenset(erasures.since(connection, "user", since)),
        frozenset(erasures.since(connection, "item", since)),
    )


def hide(connection: sa.Connection, item_keys: Sequence[str]) -> None:
    revision = _mark(connection, item_keys, shown=0)
    if rows := [{"key": key, "shown": 0, "revision": revision} for key in item_keys]:
        connection.execute(dialects.of(connection).insert_missing(hidden), rows)


def show(connection: sa.Connection, item_keys: Sequence[str]) -> None:
    _mark(connection, item_keys, shown=1)


def block(connection: sa.Connection, queries: Sequence[str]) -> None:
    state.next_revision(connection)
    if rows := [{"fingerprint": fingerprint(query), "text": query} for query in queries]:
        connection.execute(dialects.of(connection).insert_missing(blocked), rows)


def unblock(connection: sa.Connection, queries: Sequence[str]) -> None:
    state.next_revision(connection)
    keys.delete_among(connection, blocked.c.fingerprint, map(fingerprint, queries))


def blocked_queries(connection: sa.Connection) -> frozenset[str]:
    return frozenset(connection.scalars(sa.select(blocked.c.text)))


def _mark(connection: sa.Connection, item_keys: Sequence[str], shown: int) -> int:
    revision = state.next_revision(connection)  # First, as its lock puts these writers in a queue.
    change = hidden.update().where(hidden.c.shown != shown).values(shown=shown, revision=revision)
    for part in keys.in_parts(item_keys):
        connection.execute(change.where(hidden.c.key.in_(part)))
    return revision


def _hidden(connection: sa.Connection, earlier: LiveState | None) -> frozenset[str]:
    if earlier is None:
        return frozenset(connection.scalars(sa.select(hidden.c.key).filter_by(shown=0)))
    changed = sa.select(hidden.c.key, hidden.c.shown).where(hidden.c.revision > earlier.revision)
    rows = connection.execute(changed).all()
    flipped = {key for key, shown in rows if bool(shown) == (key in earlier.hidden)}
    return earlier.hidden ^ flipped if flipped else earlier.hidden
