"""The application's ratings: all of them for a build, and one user's for a request."""

from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from recsim.data.cells import checked_key, checked_rating, checked_time
from recsim.data.ids import IdKind, fingerprint
from recsim.data.ratings import Ratings, ratings_from_columns, winning_rows
from recsim.data.times import EPOCH, MICROSECOND, NO_TIME
from recsim.data.vocabulary import Vocabulary
from recsim.errors import DatabaseError, InputError
from recsim.files import ReadOptions, read_ratings
from recsim.files.collect import collect_ratings
from recsim.files.columns.subjects import RATINGS
from recsim.store.application import fetching
from recsim.store.application.selects import RatingsSource, Selects, selects_for
from recsim.store.bulk.buffers import ColumnBuffers, KeyCodes
from recsim.store.connections.database import Database
from recsim.store.tables import erasures
from recsim.store.tables.keys import in_parts
from recsim.store.tables.ratings import HistoryRow

_COLUMNS = {"user": "i4", "item": "i4", "rating": "f4", "time": "i8"}
_SUBJECTS = ("user", "item")
_NAIVE_EPOCH = EPOCH.replace(tzinfo=None)


class ApplicationRatings:
    def __init__(self, source: RatingsSource) -> None:
        if not isinstance(source, RatingsSource):
            raise InputError(
                "ratings= takes a table's name, SQL text or a SQLAlchemy select, "
                f"not a {type(source).__name__}."
            )
        self.source = source
        self._selects: Selects | None = None
        self._erased_items: tuple[int, dict[str, int]] = -1, {}  # As of a revision.

    def read(self, connections: list[sa.Connection]) -> Ratings:
        connection = connections[0]
        if (selects := selects_for(connection, self.source)) is None:
            return collect_ratings(None)
        keys, kinds, columns = _gather(connections, selects)
        for subject, own in keys.items():
            if (erased_at := erasures.times_of(connection, subject, own)) is not None:
                kept = erasures.outlive(columns["time"], erased_at[columns[subject]])
                columns = {name: column[kept] for name, column in columns.items()}
        users, items = (_vocabulary(keys[name], columns[name], kinds[name]) for name in _SUBJECTS)
        return ratings_from_columns(users, items, *columns.values())

    def history(self, database: Database, user_key: str) -> list[HistoryRow]:
        rows = self._rows_of(database, user_key)
        if not rows:
            return []
        revision, erased_at = rows[0][4:]
        if revision != self._erased_items[0]:
            self._erased_items = revision, database.read(erasures.since, "item")
        history = _checked(rows, user_key)
        if erased_at is not None:
            history = [row for row in history if row[2] > erased_at]
        if erased := self._erased_items[1]:
            history = [row for row in history if row[2] > erased.get(fingerprint(row[0]), -np.inf)]
        if len({row[0] for row in history}) == len(history):
            return history
        items, ratings, times = zip(*history, strict=True)
        codes = np.fromiter(map({key: at for at, key in enumerate(items)}.get, items), np.int64)
        _, kept = winning_rows(codes, np.array(ratings, float), np.array(times))
        return [history[row] for row in kept.tolist()]

    def newest_times(
        self, connection: sa.Connection, subject: str, keys: list[str]
    ) -> dict[str, int]:
        """For each of these users or items, the time of its newest row, or NO_TIME."""
        newest = dict.fromkeys(keys, NO_TIME)
        selects = selects_for(connection, self.source)
        if selects is None or "time" not in selects.columns:
            return newest
        for part in in_parts(keys):
            for id_, time in connection.execute(selects.times_of(subject, part)):
                with suppress(InputError):  # A bad row is the rebuild's to report.
                    if (key := _key(id_)) in newest:
                        newest[key] = max(newest[key], _time(time))
        return newest

    def _rows_of(self, database: Database, user_key: str) -> list[Any]:
        self._selects = selects = self._selects or database.read(selects_for, self.source)
        if selects is None or (query := selects.of_user(user_key)) is None:
            return []
        try:
            return database.query(*query)
        except DatabaseError:
            self._selects = None  # The application may have changed its table.
            raise


class _Gathered(NamedTuple):
    keys: dict[str, list[str]]
    kinds: dict[str, IdKind]
    columns: dict[str, np.ndarray]  # With codes into the keys.


def _gather(connections: list[sa.Connection], selects: Selects) -> _Gathered:
    if (frames := fetching.frames(connections, selects)) is not None:
        # The slower way then finds the bad row, and reports it by its number.
        with suppress(ValueError), closing(frames):
            return _read(frames, selects)
    try:
        with closing(fetching.rows(connections[0], selects)) as rows:
            return _read([rows], selects)
    except InputError as error:
        reason = str(error).removesuffix(" Nothing was imported.")
        fix = "Mend the row, or leave it out with a SELECT."
        raise type(error)(f"The application's ratings, {reason} {fix}") from None


def _read(sources: Iterable[Any], selects: Selects) -> _Gathered:
    codes, kinds = {subject: KeyCodes() for subject in _SUBJECTS}, dict(selects.kinds)
    buffers, orders = ColumnBuffers(_COLUMNS), ColumnBuffers({"order": "i8"})
    for source in sources:
        is_frame = hasattr(source, "columns")
        if is_frame and "order" in source:
            orders.extend({"order": source.pop("order").to_numpy()})
        names = source.columns if is_frame else RATINGS.roles
        reader = read_ratings(source, ReadOptions(columns=list(names)))
        for batch in reader:
            coded = {subject: own.of(batch[subject]) for subject, own in codes.items()}
            buffers.extend(coded | {name: batch[name].to_numpy() for name in ("rating", "time")})
        for subject, found in zip(_SUBJECTS, (reader.user_kind, reader.item_kind), strict=True):
            if found == "text" and kinds[subject] == "integer":  # SQLite allows a mixture.
                kinds[subject] = found
    columns, order = buffers.arrays(), orders.arrays()["order"]
    if (order[1:] < order[:-1]).any():
        order = order.argsort(kind="stable")  # The quickest on long sorted runs.
        for name in columns:
            columns[name] = columns[name][order]
    return _Gathered({subject: own.keys() for subject, own in codes.items()}, kinds, columns)


def _vocabulary(keys: list[str], codes: np.ndarray, kind: IdKind) -> Vocabulary:
    """Of the keys in use. Overwrites each code with its position."""
    used = np.flatnonzero(np.bincount(codes, minlength=len(keys)))
    vocabulary, positions = Vocabulary.of([keys[code] for code in used.tolist()], kind)
    position_of = np.zeros(len(keys), np.int32)
    position_of[used] = positions
    codes[:] = position_of[codes]
    return vocabulary


def _checked(rows: list[Any], user_key: str) -> list[HistoryRow]:
    """A bad row is the rebuild's to report. It must not fail a request."""
    users, items, ratings, times, _, _ = zip(*rows, strict=True)
    try:
        # The column's collation may take other spellings for this user.
        if set(map(_key, set(users))) == {user_key}:
            return list(zip(_keys(items), _ratings(ratings), _times(times), strict=True))
    except InputError:
        pass
    return [own for row in rows for own in _checked([row], user_key)] if len(rows) > 1 else []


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
