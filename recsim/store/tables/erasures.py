"""Forgetting users and items, for good.

An erasure keeps the id's fingerprint and a time. A row with that id is let in again only if it is
dated later. So an old file brings nothing back, and a person who returns starts afresh. A user who
was merged into another is erased likewise, but has an heir, to whom the earlier rows go.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from recsim.arrays.sorting import group
from recsim.data.ids import IdKind, fingerprint
from recsim.data.searches import ABSENT
from recsim.data.times import NO_TIME
from recsim.store import dialects, schema
from recsim.store.schema import erasures, events, queries, ratings, searches, users
from recsim.store.tables import builds, keys, records, shown, state

# With more rows than this, a session is no visit but a placeholder that strangers share.
_MOST_GUEST_ROWS = 1_000


def forget(connection: sa.Connection, subject: str, latest: dict[str, int]) -> None:
    """`latest` has each key, with the time of its newest row outside recsim's tables."""
    state.lock_bulk(connection)
    table, field = schema.KEYS_OF[subject], f"{subject}_id"
    times = {key: max(time, state.now()) for key, time in latest.items()}
    sessions: set[int] = set()
    for part in keys.in_parts(sorted(times)):
        found = keys.find(connection, table, part, hold=True)
        key_of = {number: key for key, number in found.items()}
        # First, as it waits for the single writes that hold these ids.
        if not keys.delete_among(connection, table.c.id, key_of):
            continue
        for own in ratings, searches, events:
            theirs = records.among(connection, own, field, key_of)
            if len(rows := records.read(connection, own, theirs)):
                # A row may be dated ahead of the clock, as local times taken for UTC are.
                for number, time in newest_times(rows, field):
                    times[key_of[number]] = max(times[key_of[number]], time)
                _delete(connection, own, theirs)
                if subject == "user" and own is not ratings:
                    sessions.update(np.unique(rows["session"]).tolist())
        if subject == "item":
            keys.delete_among(connection, schema.catalogue.c.item_id, key_of)
    if subject == "user":
        builds.drop_notes_on(connection, times)
    shown.forget(connection, subject, set(times))
    visits = _forget_visits(connection, sorted(sessions - {ABSENT}))
    revision = state.next_revision(connection)
    record(connection, subject, {fingerprint(key): time for key, time in times.items()}, revision)
    record(connection, "session", visits, revision)


def record(
    connection: sa.Connection,
    subject: str,
    times: dict[str, int],
    revision: int,
    heir: int | None = None,
) -> None:
    """`times` are by fingerprint."""
    for part in keys.in_parts(list(times)):
        heirs: dict[str, int | None] = dict.fromkeys(part, heir)
        for mark, time, earlier_heir in connection.execute(_of(subject, part)):
            times[mark] = max(times[mark], time)
            if earlier_heir != heir:  # The earlier rows were somebody else's.
                heirs[mark] = None
        keys.delete_among(connection, erasures.c.fingerprint, part, erasures.c.subject == subject)
        rows = [(subject, mark, times[mark], revision, heirs[mark]) for mark in part]
        dialects.of(connection).insert_rows(connection, erasures, rows)


def newest_times(rows: np.ndarray, field: str) -> list[tuple[int, int]]:
    by_id = group(rows[field])
    newest = by_id.reduce(np.maximum, rows["time"])
    return list(zip(rows[field][by_id.firsts()].tolist(), newest.tolist(), strict=True))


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
    found = sa.select(erasures.c.fingerprint, erasures.c.time).filter_by(subject=subject)
    return dict(connection.execute(found.where(erasures.c.revision > revision)).all())  # type: ignore[arg-type]


def covers(connection: sa.Connection, subject: str, key: str, time: int) -> sa.Row[Any] | None:
    """The erasure that keeps a row of this id and time out, if there is one."""
    keys.find(connection, schema.KEYS_OF[subject], [key], hold=True)  # Waits for one under way.
    erasure = connection.execute(_of(subject, [fingerprint(key)])).first()
    return erasure if erasure and time <= erasure.time else None


def owner(
    connection: sa.Connection, user: tuple[str, IdKind], time: int
) -> tuple[str, IdKind] | None:
    """Whose a row of this user and time is: the user's, an heir's, or nobody's."""
    if not (erasure := covers(connection, "user", user[0], time)):
        return user
    heir = sa.select(users.c.key).filter_by(id=erasure.heir).with_for_update(read=True)
    return (key, user[1]) if (key := connection.scalar(heir)) is not None else None


class ErasureFilter:
    """For many rows, whose ids are codes into `own`. A code of ABSENT is never erased."""

    def __init__(self, connection: sa.Connection, subject: str, own: Sequence[str]) -> None:
        self._times = np.full(len(own) + 1, NO_TIME)
        self.heirs: dict[int, str] = {}  # By code.
        count = connection.scalar(sa.select(sa.func.count()).where(erasures.c.subject == subject))
        if not count:
            return
        code_of = {fingerprint(key): code for code, key in enumerate(own)}
        named = (
            _of(subject).add_columns(users.c.key).outerjoin(users, users.c.id == erasures.c.heir)
        )
        parts = keys.in_parts(list(code_of))
        some = (named.where(erasures.c.fingerprint.in_(part)) for part in parts)
        for select in [named] if count <= len(own) else some:
            for mark, time, _, heir in connection.execute(select):
                if (code := code_of.get(mark)) is not None:
                    self._times[code] = time
                    if heir is not None:
                        self.heirs[code] = heir

    def __bool__(self) -> bool:
        return bool((self._times != NO_TIME).any())

    def keeps(self, codes: np.ndarray, times: np.ndarray) -> np.ndarray:
        erased_at = self._times[codes]
        return (erased_at == NO_TIME) | (times > erased_at)


def record_shown(connection: sa.Connection, showings: list[shown.Showing]) -> None:
    shown.add(connection, _admitted(connection, showings))


def _admitted(connection: sa.Connection, showings: list[shown.Showing]) -> list[shown.Showing]:
    """Lists wait in memory to be recorded, and their users and items may be erased meanwhile."""
    shown.lock(connection)
    users = list({showing[0] for showing in showings})
    times = np.array([showing[1] for showing in showings])
    items = np.array(list(set().union(*(showing[-1] for showing in showings))), object)
    is_kept = ErasureFilter(connection, "item", items.tolist()).keeps(
        np.arange(len(items)), times.min()
    )
    if gone := set(items[~is_kept]):
        showings = [(*own[:5], [key for key in own[5] if key not in gone]) for own in showings]
    if not (erased := ErasureFilter(connection, "user", users)):
        return showings
    code_of = {key: code for code, key in enumerate(users)}
    codes = [code_of[showing[0]] for showing in showings]
    kept = zip(showings, codes, erased.keeps(np.array(codes), times).tolist(), strict=True)
    return [
        showing if is_own else (erased.heirs[code], *showing[1:])
        for showing, code, is_own in kept
        if is_own or code in erased.heirs
    ]


def erased_visits(connection: sa.Connection) -> tuple[np.ndarray, np.ndarray]:
    """The sessions of erased users, ascending, and until when guests' rows in each stay out."""
    found = sorted((int(mark), time) for mark, time in since(connection, "session").items())
    numbers, times = np.array(found, np.int64).reshape(-1, 2).T
    return numbers.copy(), times


def _forget_visits(connection: sa.Connection, sessions: list[int]) -> dict[str, int]:
    """What a user did as a guest, before logging in."""
    times = dict.fromkeys(sessions, state.now())
    for part in keys.in_parts(sessions):
        places = set(schema.guest_number(np.array(part)).tolist())
        guests = {
            searches: "user_id < 0",
            events: records.among(connection, events, "user_id", places),
        }
        for table, is_guest in guests.items():
            found = f"{is_guest} AND {records.among(connection, table, 'session', part)}"
            if len(rows := records.read(connection, table, found)):
                numbers, counts = np.unique(rows["session"], return_counts=True)
                for shared in numbers[counts > _MOST_GUEST_ROWS].tolist():
                    times.pop(shared, None)
                if own := {n: time for n, time in newest_times(rows, "session") if n in times}:
                    times |= {number: max(time, times[number]) for number, time in own.items()}
                    theirs = records.among(connection, table, "session", own)
                    _delete(connection, table, f"{is_guest} AND {theirs}")
    return {str(session): time for session, time in times.items()}


def _delete(connection: sa.Connection, table: sa.Table, where: str) -> None:
    if table is searches:
        delete_searches(connection, sa.text(where))
    else:
        connection.execute(table.delete().where(sa.text(where)))


def _of(subject: str, marks: Sequence[str] | None = None) -> sa.Select:
    found = sa.select(erasures.c.fingerprint, erasures.c.time, erasures.c.heir)
    found = found.where(erasures.c.subject == subject)
    return found if marks is None else found.where(erasures.c.fingerprint.in_(marks))
