"""Forgetting users and items, for good.

An erasure keeps the id's fingerprint and a time. A row with that id is let in again only if it is
dated later. So an old file brings nothing back, and a person who returns starts afresh.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from recsim.arrays.sorting import group
from recsim.data.ids import fingerprint
from recsim.data.times import NO_TIME
from recsim.store import dialects, schema
from recsim.store.schema import erasures, queries, ratings, searches
from recsim.store.tables import keys, records, state


def forget(connection: sa.Connection, subject: str, latest: dict[str, int]) -> None:
    """`latest` has each key, with the time of its newest row outside recsim's tables."""
    state.lock_bulk(connection)
    table, dialect = schema.KEYS_OF[subject], dialects.of(connection)
    times = {key: max(time, state.now()) for key, time in latest.items()}
    for part in keys.in_parts(sorted(times)):
        found = keys.find(connection, table, part, hold=True)
        key_of = {number: key for key, number in found.items()}
        # First, as it waits for the single writes that hold these ids.
        if not keys.delete_among(connection, table.c.id, key_of):
            continue
        # A row may be dated ahead of the clock, as local times taken for UTC are.
        for own in ratings, searches:
            for number, time in _newest_times(connection, own, f"{subject}_id", [*key_of]):
                times[key_of[number]] = max(times[key_of[number]], time)
        keys.delete_among(connection, ratings.c[f"{subject}_id"], key_of)
        delete_searches(connection, dialect.among(searches.c[f"{subject}_id"], [*key_of]))
        if subject == "item":
            keys.delete_among(connection, schema.catalogue.c.item_id, key_of)
    _record(connection, subject, {fingerprint(key): time for key, time in times.items()})


def delete_searches(connection: sa.Connection, *conditions: Any) -> int:
    """Also deletes the text of the queries that no other row has."""
    asked = sa.select(searches.c.query_id).distinct()
    touched = connection.scalars(asked.where(*conditions).order_by(searches.c.query_id)).all()
    deleted = connection.execute(searches.delete().where(*conditions)).rowcount
    if not touched:
        return deleted
    among = dialects.of(connection).among
    for part in keys.in_parts(touched):
        # Waits for the single writes that are about to use these queries.
        connection.execute(
            sa.select(queries.c.id).where(among(queries.c.id, part)).with_for_update()
        )
    if len(touched) == len(part):  # Few enough to name.
        asked = asked.where(among(searches.c.query_id, touched))
    keys.delete_among(connection, queries.c.id, set(touched) - set(connection.scalars(asked)))
    return deleted


def since(connection: sa.Connection, subject: str, revision: int = 0) -> dict[str, int]:
    """The time of each erasure made after the revision, by fingerprint."""
    found = _times(subject).where(erasures.c.revision > revision)
    return dict(connection.execute(found).all())  # type: ignore[arg-type]


def covers(connection: sa.Connection, subject: str, key: str, time: int) -> bool:
    """Whether a row of this id and time must stay out."""
    keys.find(connection, schema.KEYS_OF[subject], [key], hold=True)  # Waits for one under way.
    found = _times(subject).where(erasures.c.fingerprint == fingerprint(key))
    erasure = connection.execute(found).first()
    return erasure is not None and time <= erasure.time


def times_of(connection: sa.Connection, subject: str, own: Sequence[str]) -> np.ndarray | None:
    """When each key was erased, or NO_TIME. None where none was."""
    if not (erased := since(connection, subject)):
        return None
    times = np.fromiter((erased.get(fingerprint(key), NO_TIME) for key in own), np.int64, len(own))
    return times if (times != NO_TIME).any() else None


def outlive(times: np.ndarray, erased_at: np.ndarray) -> np.ndarray:
    return (erased_at == NO_TIME) | (times > erased_at)


def _newest_times(
    connection: sa.Connection, table: sa.Table, field: str, numbers: list[int]
) -> Iterable[tuple[int, int]]:
    found = records.read(connection, table, records.among(field, numbers))
    by_id = group(found[field])
    newest = by_id.reduce(np.maximum, found["time"]) if len(found) else found["time"]
    return zip(found[field][by_id.firsts()].tolist(), newest.tolist(), strict=True)


def _times(subject: str) -> sa.Select:
    return sa.select(erasures.c.fingerprint, erasures.c.time).where(erasures.c.subject == subject)


def _record(connection: sa.Connection, subject: str, times: dict[str, int]) -> None:
    revision = state.next_revision(connection)
    for part in keys.in_parts(list(times)):
        for mark, time in connection.execute(
            _times(subject).where(erasures.c.fingerprint.in_(part))
        ):
            times[mark] = max(times[mark], time)
        keys.delete_among(connection, erasures.c.fingerprint, part, erasures.c.subject == subject)
        rows = [(subject, mark, times[mark], revision) for mark in part]
        dialects.of(connection).insert_rows(connection, erasures, rows)
