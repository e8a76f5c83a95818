"""The application's own ratings, read where they are. Nothing here writes."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from recsim.data.cells import checked_rating, checked_time
from recsim.data.collect import collect_ratings
from recsim.data.ids import FROM_KEY, IdKind, fingerprint, fits, key_of, kind_of
from recsim.data.ratings import Ratings
from recsim.data.reading import ReadOptions
from recsim.data.reading.layout import named_layout
from recsim.data.reading.subjects import RATINGS
from recsim.data.reading.table import SAMPLE_ROWS
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import Vocabulary
from recsim.errors import InputError
from recsim.store import erasures, schema
from recsim.store.database import Database
from recsim.store.ratings import HistoryRow

RatingsSource = str | sa.Selectable | sa.TextClause

_ROWS_AT_ONCE = 100_000


class _Plan(NamedTuple):
    everything: sa.Select[Any]  # user, item, rating, time
    of_user: sa.Select[Any]  # The same, then the store's revision and the user's erasure.
    user_kind: IdKind


class ApplicationRatings:
    def __init__(self, source: RatingsSource) -> None:
        if not isinstance(source, RatingsSource):
            raise InputError(
                f"ratings= takes a table's name, SQL text or a SQLAlchemy select, "
                f"not a {type(source).__name__}."
            )
        self._source = source
        self._plan: _Plan | None = None
        self._erased_items: tuple[int, dict[str, int]] = -1, {}  # As of a revision.

    def read(self, connection: sa.Connection) -> Ratings:
        plan = self._plan = _plan_for(connection, self._source)
        if plan is None:
            return collect_ratings(None)
        ratings = collect_ratings(_rows(connection, plan.everything))
        return _without_erased(connection, ratings)

    def history(self, database: Database, user_key: str) -> list[HistoryRow]:
        return database.read(lambda connection: self._history(connection, user_key))

    def _history(self, connection: sa.Connection, user_key: str) -> list[HistoryRow]:
        plan = self._plan = self._plan or _plan_for(connection, self._source)
        if plan is None or not fits(user_key, plan.user_kind):
            return []
        user = FROM_KEY[plan.user_kind](user_key)
        rows = connection.execute(plan.of_user, {"user": user, "mark": fingerprint(user_key)}).all()
        if not rows:
            return []
        revision, erased_at = rows[0][4:]
        if revision != self._erased_items[0]:
            self._erased_items = revision, erasures.since(connection, "item")
        erased_items = self._erased_items[1]
        history = [
            (key_of(item), checked_rating(rating), checked_time(time))
            for user, item, rating, time, _, _ in rows
            if key_of(user) == user_key
        ]
        if erased_at is not None:
            history = [row for row in history if row[2] > erased_at]
        if erased_items:
            history = [r for r in history if r[2] > erased_items.get(fingerprint(r[0]), NO_TIME - 1)]
        history.sort(key=lambda row: (row[1] is not None, row[2]))
        return list({row[0]: row for row in history}.values())


def _plan_for(connection: sa.Connection, source: RatingsSource) -> _Plan | None:
    """None while there is no row to show what the columns hold."""
    if isinstance(source, str) and not re.search(r"\s", source.strip()):
        schema_name, _, name = source.strip().rpartition(".")
        rows = sa.Table(name, sa.MetaData(), schema=schema_name or None, autoload_with=connection)
    else:
        if isinstance(source, str):
            source = sa.text(source.strip().rstrip(";").replace(":", r"\:"))
        if isinstance(source, sa.TextClause):
            names = connection.execute(sa.select("*").select_from(source.columns().subquery()).limit(0)).keys()
            source = source.columns(*map(sa.column, names))
        rows = source.subquery() if isinstance(source, sa.SelectBase) else source
    sample = connection.execute(sa.select(rows).limit(SAMPLE_ROWS)).all()
    if not sample:
        return None
    columns = list(rows.c)
    roles = named_layout(
        [c.name for c in columns], lambda at: [r[at] for r in sample], RATINGS, ReadOptions(), "ratings="
    ).roles
    chosen = [columns[roles[role]] if role in roles else sa.null() for role in RATINGS.roles]
    everything = sa.select(*(c.label(role) for c, role in zip(chosen, RATINGS.roles)))
    everything = everything.where(chosen[0].is_not(None), chosen[1].is_not(None))
    revision = sa.select(schema.state.c.number).where(schema.state.c.name == "revision")
    erased = sa.select(schema.erasures.c.time).filter_by(subject="user", fingerprint=sa.bindparam("mark"))
    of_user = everything.add_columns(revision.scalar_subquery(), erased.scalar_subquery())
    of_user = of_user.where(chosen[0] == sa.bindparam("user"))
    return _Plan(everything, of_user, kind_of(sample[0][roles["user"]]))


def _rows(connection: sa.Connection, select: sa.Select[Any]) -> Iterator[Any]:
    yield from connection.execute(select.execution_options(yield_per=_ROWS_AT_ONCE))


def _without_erased(connection: sa.Connection, ratings: Ratings) -> Ratings:
    return ratings
