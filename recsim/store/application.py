"""The application's own ratings, read where they are. Nothing here writes."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
import sqlalchemy as sa

from recsim.data.cells import checked_key, checked_rating, checked_time
from recsim.data.collect import collect_ratings, ratings_from_columns
from recsim.data.ids import fingerprint
from recsim.data.ratings import Ratings
from recsim.data.reading import ReadOptions, read_ratings
from recsim.data.reading.subjects import RATINGS
from recsim.data.reading.table import OBJECT_BATCH_ROWS
from recsim.data.times import EPOCH, MICROSECOND, NO_TIME
from recsim.data.vocabulary import Vocabulary
from recsim.errors import DatabaseError, InputError
from recsim.store import erasures
from recsim.store.database import Database
from recsim.store.growing import Codes, Columns
from recsim.store.ratings import HistoryRow
from recsim.store.selects import RatingsSource, Selects, selects_for

_COLUMNS = {"user": "i4", "item": "i4", "rating": "f4", "time": "i8"}
_NAIVE_EPOCH = EPOCH.replace(tzinfo=None)


class ApplicationRatings:
    def __init__(self, source: RatingsSource) -> None:
        if not isinstance(source, RatingsSource):
            raise InputError(
                "ratings= takes a table's name, SQL text or a SQLAlchemy select, "
                f"not a {type(source).__name__}."
            )
        self._source = source
        self._selects: Selects | None = None
        self._erased_items: tuple[int, dict[str, int]] = -1, {}  # As of a revision.

    def read(self, connection: sa.Connection) -> Ratings:
        if (selects := selects_for(connection, self._source)) is None:
            return collect_ratings(None)
        codes, growing = {"user": Codes(), "item": Codes()}, Columns(_COLUMNS)
        streamed = selects.everything.execution_options(yield_per=OBJECT_BATCH_ROWS)
        with connection.execute(streamed) as rows:
            reader = read_ratings(rows, ReadOptions(columns=list(RATINGS.roles)))
            for batch in _explained(reader):
                coded = {subject: own.of(batch[subject]) for subject, own in codes.items()}
                growing.extend(
                    coded | {name: batch[name].to_numpy() for name in ("rating", "time")}
                )
        columns = growing.arrays()
        keys = {subject: own.keys() for subject, own in codes.items()}
        for subject, own in keys.items():
            if (erased_at := erasures.times_of(connection, subject, own)) is not None:
                kept = erasures.outlive(columns["time"], erased_at[columns[subject]])
                columns = {name: column[kept] for name, column in columns.items()}
        users = _vocabulary(keys["user"], columns["user"], reader.user_kind)
        items = _vocabulary(keys["item"], columns["item"], reader.item_kind)
        return ratings_from_columns(users, items, *columns.values())

    def history(self, database: Database, user_key: str) -> list[HistoryRow]:
        rows = self._rows_of(database, user_key)
        if not rows:
            return []
        revision, erased_at = rows[0][4:]
        if revision != self._erased_items[0]:
            erased = database.read(lambda connection: erasures.since(connection, "item"))
            self._erased_items = revision, erased
        history = list(_checked(rows, user_key))
        if erased_at is not None:
            history = [row for row in history if row[2] > erased_at]
        if erased := self._erased_items[1]:
            history = [row for row in history if row[2] > erased.get(fingerprint(row[0]), -np.inf)]
        if len({row[0] for row in history}) == len(history):
            return history
        history.sort(key=lambda row: (row[1] is not None, row[2]))
        return list({row[0]: row for row in history}.values())

    def _rows_of(self, database: Database, user_key: str) -> list[Any]:
        selects = self._selects or database.read(lambda own: selects_for(own, self._source))
        self._selects = selects
        if selects is None or (query := selects.of_user(user_key)) is None:
            return []
        try:
            return database.query(*query)
        except DatabaseError:
            self._selects = None  # The application may have changed its table.
            raise


def _explained(batches: Iterable[Any]) -> Iterator[Any]:
    try:
        yield from batches
    except InputError as error:
        reason = str(error).removesuffix(" Nothing was imported.")
        fix = "Mend the row, or leave it out with a SELECT."
        raise type(error)(f"The application's ratings, {reason} {fix}") from None


def _vocabulary(keys: list[str], codes: np.ndarray, kind: Any) -> Vocabulary:
    """Of the keys in use. Overwrites each code with its position."""
    used = np.flatnonzero(np.bincount(codes, minlength=len(keys)))
    vocabulary, positions = Vocabulary.of([keys[code] for code in used.tolist()], kind or "text")
    position_of = np.zeros(len(keys), np.int32)
    position_of[used] = positions
    codes[:] = position_of[codes]
    return vocabulary


def _checked(rows: list[Any], user_key: str) -> Iterator[HistoryRow]:
    """A bad row is the rebuild's to report. It must not fail a request."""
    for user, item, rating, time, _, _ in rows:
        try:
            # The column's collation may take other spellings for this user.
            if user == user_key or _key(user) == user_key:
                plain = rating is None or (type(rating) in (int, float) and -1e9 < rating < 1e9)
                yield _key(item), rating if plain else checked_rating(rating), _time(time)
        except InputError:
            continue


def _key(id_: Any) -> str:
    return str(id_) if type(id_) in (str, int) and id_ else checked_key(id_, None, "id")


def _time(time: Any) -> int:
    """`checked_time`, with short cuts for what databases usually hold."""
    if time is None:
        return NO_TIME
    if type(time) is int and 10**8 <= time < 10**11:
        return time * 10**6
    if type(time) is str and time[4:5] == "-":
        with suppress(ValueError):
            time = datetime.fromisoformat(time)
    if type(time) is datetime and 1700 < time.year < 2200:
        return (time - (EPOCH if time.tzinfo else _NAIVE_EPOCH)) // MICROSECOND
    return checked_time(time)
