"""A table, view or SELECT of the application's, and single users' rows in it."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from operator import itemgetter
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from recsim.data.cells import checked_event, checked_key, checked_rating, checked_time
from recsim.data.ids import IdKind, fingerprint
from recsim.data.spelling import is_blank
from recsim.data.times import EPOCH, MICROSECOND, NO_TIME
from recsim.errors import DatabaseError, InputError
from recsim.files import Reader, ReadOptions
from recsim.files.columns.subjects import EVENTS, Subject
from recsim.store.application.selects import Selects, TableSource, selects_for
from recsim.store.connections.cancelling import is_cancelled
from recsim.store.connections.database import Database
from recsim.store.tables import erasures
from recsim.store.tables.keys import in_parts

_NAIVE_EPOCH = EPOCH.replace(tzinfo=None)


class ApplicationTable:
    def __init__(self, subject: Subject, source: TableSource) -> None:
        if not isinstance(source, TableSource):
            raise InputError(
                f"{subject.name}= takes a table's name, SQL text or a SQLAlchemy select, "
                f"not a {type(source).__name__}."
            )
        self.subject, self.source = subject, source
        self._kept: Selects | None = None
        self._erased_items: tuple[int, dict[str, int]] = 0, {}  # As of a revision.

    def selects(self, connection: sa.Connection) -> Selects | None:
        return selects_for(connection, self.subject, self.source)

    def rows_of(
        self, database: Database, user_key: str, most: int
    ) -> tuple[dict[str, list[Any]], bool]:
        """A user's newest rows as checked columns, and whether older ones were left unread."""
        selects = self._kept or database.read(self.selects)
        rows = self._fetch(database, selects, user_key, most) if selects else []
        roles = selects.roles if selects else list(self.subject.roles)
        if len(roles) > len(self.subject.roles):
            columns = self._qualified(rows[-most:], roles, user_key)
        else:
            columns = _checked(rows[-most:], roles, user_key)
        if rows:
            revision, erased_at = rows[0][-2:]
            erased = self._erased_items_at(database, revision)
            if erased or erased_at is not None:
                limits = (erased.get(fingerprint(key), -(2**64)) for key in columns["item"])
                kept = [
                    row
                    for row, (time, limit) in enumerate(zip(columns["time"], limits, strict=True))
                    if time > limit and (erased_at is None or time > erased_at)
                ]
                columns = {role: [own[row] for row in kept] for role, own in columns.items()}
        return columns, len(rows) > most

    def nobody(self, database: Database) -> str:
        """An id that the user column could hold, and surely doesn't."""
        selects = self._kept or database.read(self.selects)
        return str(
            UUID(int=2**127) if selects and selects.kinds.get("user") == "uuid" else -987654321
        )

    def newest_times(
        self, connection: sa.Connection, subject: str, keys: list[str]
    ) -> dict[str, int]:
        """For each of these users or items, the time of its newest row, or NO_TIME."""
        newest = dict.fromkeys(keys, NO_TIME)
        selects = self.selects(connection)
        if selects is None or "time" not in selects.columns or subject not in selects.kinds:
            return newest
        for part in in_parts(keys):
            for id_, time in connection.execute(selects.times_of(subject, part)):
                with suppress(InputError):  # A bad row is the rebuild's to report.
                    if (key := _key(id_)) in newest:
                        newest[key] = max(newest[key], _time(time))
        return newest

    def kinds(self) -> dict[str, IdKind]:
        """As far as `rows_of` has seen."""
        return self._kept.kinds if self._kept else {}

    def reader(self, source: Any, roles: list[str], *, skip_bad_rows: bool = False) -> Reader:
        # Qualifiers can be chosen only by role. For ratings, that would invite questions.
        places = {role: at for at, role in enumerate(roles, 1)}
        options = ReadOptions(
            columns=places if self.subject is EVENTS else roles, skip_bad_rows=skip_bad_rows
        )
        return Reader(self.subject, source, options)

    def _qualified(self, rows: list[Any], roles: list[str], user_key: str) -> dict[str, list[Any]]:
        """Some milliseconds slower, as only the reader knows what an order's status means."""
        own = [tuple(row[: len(roles)]) for row in rows if str(row[0]) == user_key]
        columns: dict[str, list[Any]] = {role: [] for role in self.subject.roles if role != "user"}
        for batch in self.reader(own, roles, skip_bad_rows=True) if own else ():
            for role, cells in columns.items():
                missing = {"na_value": None} if role in ("order", "session") else {}
                cells += batch[role].to_numpy(object, **missing).tolist()
        return columns

    def _fetch(self, database: Database, selects: Selects, user_key: str, most: int) -> list[Any]:
        """If there are more than `most`, the newest come last."""
        if selects.history is not None or "user" not in selects.columns:
            self._kept = selects  # Otherwise the first user is still to come.
        if (query := selects.of_user(user_key, most + 1)) is None:
            return []
        select, parameters = query
        try:
            if len(rows := database.query(select, parameters)) > most:
                rows = database.query(selects.newest_first(select), parameters)[::-1]
            elif "row" in selects.columns:
                rows.sort(key=itemgetter(-3))
        except DatabaseError:
            if not is_cancelled():
                self._kept = None  # The application may have changed its table.
            raise
        return rows

    def _erased_items_at(self, database: Database, revision: int) -> dict[str, int]:
        known, erased = self._erased_items
        if revision > known:
            later = database.read(erasures.since, "item", known)
            self._erased_items = revision, (erased := erased | later if later else erased)
        return erased


def _checked(rows: list[Any], roles: list[str], user_key: str) -> dict[str, list[Any]]:
    """A bad row is the rebuild's to report. It must not fail a request."""
    if not rows:
        return {role: [] for role in roles if role != "user"}
    cells = dict(zip(roles, zip(*rows, strict=True), strict=False))
    with suppress(InputError):
        # The column's collation may take other spellings for this user.
        if set(map(_key, set(cells.pop("user")))) == {user_key}:
            columns = {role: list(_CHECKS.get(role, iter)(own)) for role, own in cells.items()}
            return columns | _settled(columns) if "type" in columns else columns
    halves = (rows[: len(rows) // 2], rows[len(rows) // 2 :]) if len(rows) > 1 else ([], [])
    first, second = (_checked(half, roles, user_key) for half in halves)
    return {role: first[role] + second[role] for role in first}


def _settled(events: dict[str, list[Any]]) -> dict[str, list[Any]]:
    names = "type", "quantity", "price"
    cases = list(zip(*map(events.__getitem__, names), map(bool, events["order"]), strict=True))
    settled = {case: checked_event(*case) for case in set(cases)}
    return dict(
        zip(names, map(list, zip(*map(settled.__getitem__, cases), strict=True)), strict=True)
    )


def _keys_or_none(ids: Sequence[Any]) -> Iterable[str | None]:
    checked = {id_: None if is_blank(id_) else _key(id_) for id_ in set(ids)}
    return map(checked.__getitem__, ids)


def _keys(ids: Sequence[Any]) -> Iterable[str]:
    plain = set(map(type, ids)) <= {str, int} and "" not in ids
    return map(str if plain else _key, ids)


def _ratings(ratings: Sequence[Any]) -> Iterable[float | None]:
    checked = {rating: checked_rating(rating) for rating in set(ratings)}
    return map(checked.__getitem__, ratings)


def _times(times: Sequence[Any]) -> Iterable[int]:
    if set(map(type, times)) == {int} and min(times) >= 10**8 and max(times) < 10**11:
        return [seconds * 10**6 for seconds in times]
    return map(_time, times)


def _key(id_: Any) -> str:
    return checked_key(id_, None, "id")


def _time(time: Any) -> int:
    """`checked_time`, with short cuts for what databases usually hold."""
    if time is None:
        return NO_TIME
    if type(time) is str and time[4:5] == "-":
        with suppress(ValueError):
            time = datetime.fromisoformat(time)
    if type(time) is datetime and 1700 < time.year < 2200:
        return (time - (EPOCH if time.tzinfo else _NAIVE_EPOCH)) // MICROSECOND
    return checked_time(time)


_CHECKS: dict[str, Callable[[Sequence[Any]], Iterable[Any]]] = {
    "item": _keys,
    "rating": _ratings,
    "time": _times,
    "order": _keys_or_none,
    "session": _keys_or_none,
}
