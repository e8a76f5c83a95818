"""What may not be served, whatever the build holds."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from recsim.data.ids import fingerprint
from recsim.ranking.exclusions import Exclusions
from recsim.store import dialects
from recsim.store.schema import KEYS_OF, blocked, hidden
from recsim.store.tables import builds, erasures, experiments, items, keys, state


class LiveState(NamedTuple):
    revision: int
    build: builds.Build | None
    exclusions: Exclusions
    erased_since: int  # The revision after which its erasures were made.
    experiment: experiments.Experiment | None = None  # The one that is running.
    catalogue_revision: int = 0


def live_state(
    connection: sa.Connection,
    erased_since: int | None = None,
    earlier: LiveState | None = None,
    name: str = builds.DEFAULT,
) -> LiveState:
    """Its erasures are those after the live build's revision, or after `erased_since`.

    With an `earlier` state, it reads only what has changed since.
    """
    revision = state.get(connection, "revision").number
    build = builds.live(connection, name)
    since = build.revision if build else revision
    since = since if erased_since is None else min(since, erased_since)
    if earlier is None or earlier.revision > revision:  # Or the database was restored.
        earlier = LiveState(-1, None, Exclusions(), since)
    then, after = earlier.exclusions, earlier.revision

    changed = sa.select(hidden.c.key, hidden.c.shown).where(hidden.c.revision > after)
    rows = connection.execute(changed if then.hidden else changed.filter_by(shown=0))
    flipped = {key for key, shown in rows if bool(shown) == (key in then.hidden)}
    if state.get(connection, "unblocked").number > after:
        texts = blocked_queries(connection)
    else:
        texts = _with(then.blocked, blocked_queries(connection, after))
    if earlier.erased_since != since:  # There is another build.
        then, after = Exclusions(then.hidden), since
    users, erased = (erasures.since(connection, own, max(after, since)) for own in KEYS_OF)
    catalogue_revision, only_listed = items.progress(connection)
    now = Exclusions(
        then.hidden ^ flipped if flipped else then.hidden,
        texts,
        only_listed,
        _with(then.erased_users, users),
        _with(then.erased_items, erased),
    )
    return LiveState(
        revision, build, now, since, experiments.running(connection), catalogue_revision
    )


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
    revision = state.next_revision(connection)
    rows = [(fingerprint(query), query, revision) for query in queries]
    keys.delete_among(connection, blocked.c.fingerprint, [row[0] for row in rows])
    if shown:  # Its text is gone, so workers read the list again.
        state.put(connection, "unblocked", number=revision)
    elif rows:
        dialects.of(connection).insert_rows(connection, blocked, rows)


def blocked_queries(connection: sa.Connection, after: int = -1) -> frozenset[str]:
    return frozenset(
        connection.scalars(sa.select(blocked.c.text).where(blocked.c.revision > after))
    )


def _with(before: frozenset[str], more: Collection[str]) -> frozenset[str]:
    """An unchanged set stays the same object, which is how a view knows."""
    return before.union(more) if more else before
