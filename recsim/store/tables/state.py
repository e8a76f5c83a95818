"""Single facts about a store: its revision, its live build, the types of its ids."""

import time
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, get_args

import sqlalchemy as sa

from recsim.data.cells import checked_time
from recsim.data.ids import IdKind, fits
from recsim.data.times import MICROSECOND, NO_TIME
from recsim.errors import InputError
from recsim.store.schema import KEYS_OF, state

_ROW = sa.select(state).where(state.c.name == sa.bindparam("name"))
_YEAR_1973 = 10**14  # A number of days, taken for a Unix time, falls before it.


def now() -> int:
    return time.time_ns() // 1000


def moment_of(time_or_age: object) -> int:
    if isinstance(time_or_age, timedelta):
        if time_or_age < timedelta(0):  # That would be a moment in the future, and delete all.
            raise InputError(f"{time_or_age!r} is negative. Give an age, as timedelta(days=90).")
        return max(now() - time_or_age // MICROSECOND, NO_TIME)
    moment = checked_time(time_or_age)
    if moment < _YEAR_1973:
        raise InputError(f"{time_or_age!r}: give a date, or an age such as timedelta(days=90).")
    return moment


def get(connection: sa.Connection, name: str) -> sa.Row[Any]:
    return connection.execute(_ROW, {"name": name}).one()


def put(connection: sa.Connection, name: str, **values: Any) -> None:
    connection.execute(state.update().where(state.c.name == name).values(**values))


def next_revision(connection: sa.Connection) -> int:
    """The row stays locked until the commit, so revisions become visible in order."""
    put(connection, "revision", number=state.c.number + 1)
    return get(connection, "revision").number


def lock(connection: sa.Connection, name: str) -> None:
    """A write, as SQLite has no FOR UPDATE and an Engine may have begun without the write lock."""
    put(connection, name, number=state.c.number)


def lock_bulk(connection: sa.Connection) -> None:
    """Imports and deletions take turns. On a server, single writes carry on beside them."""
    lock(connection, "bulk_lock")


def kind(connection: sa.Connection, subject: str) -> IdKind | None:
    return get(connection, f"{subject}_kind").word


def kinds(connection: sa.Connection) -> dict[str, IdKind | None]:
    return {f"{subject}_kind": kind(connection, subject) for subject in KEYS_OF}


def admit(connection: sa.Connection, subject: str, keys: Iterable[str], given: IdKind) -> None:
    """Let the first write fix the type of these ids, and hold later ones to it."""
    name = f"{subject}_kind"
    if kind(connection, subject) is None:
        unset = state.update().where(state.c.name == name, state.c.word.is_(None))
        connection.execute(unset.values(word=given))
    fixed = connection.execute(_ROW.with_for_update(read=True), {"name": name}).one().word
    if fixed != given and (misfit := _misfit(keys, fixed)) is not None:
        raise InputError(
            f"The {subject} id {misfit!r} doesn't fit this store's {fixed} {subject} ids. "
            f'To allow any id, call store.set_id_kinds({subject}="text"). Nothing was stored.'
        )


def change_kinds(connection: sa.Connection, kinds: dict[str, IdKind | None]) -> None:
    lock_bulk(connection)
    for subject, wanted in kinds.items():
        if wanted is None:
            continue
        if wanted not in get_args(IdKind):
            raise InputError(f'{subject}={wanted!r}: use "text", "integer" or "uuid".')
        put(connection, f"{subject}_kind", word=wanted)
        keys = (
            [] if wanted == "text" else connection.scalars(sa.select(KEYS_OF[subject].c.key)).all()
        )
        if (misfit := _misfit(keys, wanted)) is not None:
            raise InputError(f"The stored {subject} id {misfit!r} can't come back as {wanted}.")


def _misfit(keys: Iterable[str], kind: IdKind) -> str | None:
    return next((key for key in keys if not fits(key, kind)), None)
