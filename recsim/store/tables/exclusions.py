"""What may not be served, whatever the build holds."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from recsim.data.ids import fingerprint
from recsim.ranking.exclusions import Exclusions
from recsim.store import dialects
from recsim.store.schema import KEYS_OF, blocked, hidden
from recsim.store.tables import builds, erasures, keys, state


class LiveState(NamedTuple):
    revision: int
    build: builds.Build | None
    exclusions: Exclusions


def live_state(
    connection: sa.Connection, erased_since: int | None = None, earlier: LiveState | None = None
) -> LiveState:
    """Its erasures are those after the live build's revision, or after `erased_since`.

    With an `earlier` state, it reads only the items hidden or shown since.
    """
    revision = state.get(connection, "revision").number
    build = builds.live(connection)
    since = build.revision if build else revision
    since = since if erased_since is None else min(since, erased_since)
    keys = _hidden(connection, earlier if earlier and earlier.revision <= revision else None)
    erased = (frozenset(erasures.since(connection, subject, since)) for subject in KEYS_OF)
    return LiveState(revision, build, Exclusions(keys, blocked_queries(connection), *erased))


def set_hidden(connection: sa.Connection, item_keys: Sequence[str], shown: bool) -> None:
    revision = state.next_revision(connection)  # First, as its lock puts these writers in a queue.
    for part in keys.in_parts(item_keys):
        among = hidden.c.key.in_(part)
        change = hidden.update().values(shown=int(shown), revision=revision)
        connection.execute(change.where(among, hidden.c.shown != int(shown)))
        there = set(connection.scalars(sa.select(hidden.c.key).where(among)))
        if not shown and (rows := [(key, 0, revision) for key in part if key not in there]):
            dialects.of(connection).insert_rows(connection, hidden, rows)


def set_blocked(connection: sa.Connection, queries: Sequence[str], shown: bool) -> None:
    state.next_revision(connection)
    rows = [(fingerprint(query), query) for query in queries]
    keys.delete_among(connection, blocked.c.fingerprint, [mark for mark, _ in rows])
    if rows and not shown:
        dialects.of(connection).insert_rows(connection, blocked, rows)


def blocked_queries(connection: sa.Connection) -> frozenset[str]:
    return frozenset(connection.scalars(sa.select(blocked.c.text)))


def _hidden(connection: sa.Connection, earlier: LiveState | None) -> frozenset[str]:
    if earlier is None:
        return frozenset(connection.scalars(sa.select(hidden.c.key).filter_by(shown=0)))
    changed = sa.select(hidden.c.key, hidden.c.shown).where(hidden.c.revision > earlier.revision)
    rows = connection.execute(changed).all()
    before = earlier.exclusions.hidden
    flipped = {key for key, shown in rows if bool(shown) == (key in before)}
    return before ^ flipped if flipped else before
