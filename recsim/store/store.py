"""The public face of the database."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import sqlalchemy as sa

from recsim.data.cells import MAX_COUNT, checked_key, checked_query, checked_rating, checked_time
from recsim.data.ids import IdKind, key_of, keys_of, kind_of
from recsim.data.query_text import normalise
from recsim.data.ratings import ratings_frame
from recsim.data.searches import ABSENT
from recsim.data.times import NO_TIME
from recsim.errors import ConfigError, InputError, RebuildRunningError, RecsimError
from recsim.files import Reader, ReadOptions, read_items, read_ratings, read_searches
from recsim.limits import check_count
from recsim.runtime.workers import Workers
from recsim.store import (
    builds,
    erasures,
    exclusions,
    export,
    importing,
    items,
    keys,
    ratings,
    schema,
    searches,
    snapshot,
    state,
    urls,
    versions,
)
from recsim.store.application import ApplicationRatings
from recsim.store.builds import Build
from recsim.store.database import Database
from recsim.store.exclusions import LiveState
from recsim.store.importing import ImportReport
from recsim.store.joined import JoinedDatabase
from recsim.store.ratings import HistoryRow
from recsim.store.selects import RatingsSource
from recsim.store.snapshot import Snapshot

if TYPE_CHECKING:
    import pandas as pd
    from sqlalchemy.orm import Session


class Store:
    """recsim's tables in a database, given as a URL or as the application's Engine.

    `ratings` names the application's own table, or selects from it, to be read in the place of
    recsim's. A Store connects on first use, and is safe to share between threads and over a fork.
    """

    def __init__(
        self, database: str | sa.URL | sa.Engine, ratings: RatingsSource | None = None
    ) -> None:
        self._owns_engine = not isinstance(database, sa.Engine)
        engine = database if isinstance(database, sa.Engine) else urls.open_engine(database)
        self._database = Database(engine, is_own=self._owns_engine)
        self._application = None if ratings is None else ApplicationRatings(ratings)

    def __repr__(self) -> str:
        return f"Store({self._database.name!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close idle connections. An application's Engine is left alone."""
        if self._owns_engine:
            self._database.engine.dispose()

    def within(self, transaction: "sa.Connection | Session") -> Self:
        """A store whose writes commit or roll back with the application's transaction."""
        view = self._view()
        view._database = JoinedDatabase(transaction, self._database)
        return view

    def reading_from(self, ratings: RatingsSource) -> Self:
        """The same database, with the application's table as its ratings."""
        view = self._view()
        view._application = ApplicationRatings(ratings)
        return view

    def as_built(self, build: Build) -> Self:
        """A store that reads ratings from where this build's came."""
        source = build.info.get("application_ratings")
        if not source or not self.has_own_ratings:
            return self
        if isinstance(source, str):
            return self.reading_from(source)
        raise ConfigError(
            f"Build {build.id} was made from the application's own ratings. "
            "Open the Store with the same `ratings=`, so that live histories come from there too."
        )

    @property
    def ratings_source(self) -> str | bool:
        """For a build to record: False for own ratings, else the text, or True for a select."""
        if self._application is None:
            return False
        return source if isinstance(source := self._application.source, str) else True

    @property
    def has_own_ratings(self) -> bool:
        return self._application is None

    @property
    def shares_across_threads(self) -> bool:
        return self._database.shares_across_threads

    # The schema

    def migrate(self) -> None:
        """Create recsim's tables, or bring them up to date."""
        self._database.migrate()

    def schema_version(self) -> str | None:
        """None where the database has no recsim tables."""
        return self._database.version()

    def migration_sql(self, since: str | None = None) -> str:
        """What `migrate` would run on a new database, or on one at schema version `since`."""
        return versions.upgrade_sql(self._database.engine.dialect.name, since)

    def set_id_kinds(self, *, user: IdKind | None = None, item: IdKind | None = None) -> None:
        """Change the type in which ids come back, from the next build on."""
        wanted = {"user": user, "item": item}
        self._database.write(partial(state.change_kinds, wanted=wanted))

    # Ratings

    def add_ratings(self, source: Any, **options: Any) -> ImportReport:
        """Import a file, a DataFrame or rows of user, item[, rating][, time]: all or nothing."""
        self._require_own_ratings()
        reader = self._reader(read_ratings, source, options)
        return importing.import_records(self._database, reader, ratings.TARGET)

    def rate(self, user: Any, item: Any, rating: Any = None, time: Any = None) -> None:
        """Store a rating, or without one a bare purchase or view. `time` defaults to now."""
        self._require_own_ratings()
        pair = _typed_key(user, "user"), _typed_key(item, "item")
        value, when = checked_rating(rating), None if time is None else checked_time(time)
        self._database.write(lambda connection: ratings.rate(connection, *pair, value, when))

    def remove_rating(self, user: Any, item: Any) -> bool:
        """Whether there was one."""
        self._require_own_ratings()
        pair = key_of(user), key_of(item)
        return all(map(keys.can_be_stored, pair)) and self._database.write(
            lambda connection: ratings.remove(connection, *pair)
        )

    def ratings(self) -> "pd.DataFrame":
        """Columns user, item, rating (NaN for a bare event) and time (UTC)."""
        return ratings_frame(snapshot.exact_ratings(self._database, self._application))

    def history(self, user: Any) -> list[HistoryRow]:
        """A user's rows, in any order: item key, rating or None, time or NO_TIME."""
        if not keys.can_be_stored(user_key := key_of(user)):
            return []
        if self._application is None:
            return ratings.history(self._database, user_key)
        return self._application.history(self._database, user_key)

    def packed_history(self, user_key: str) -> np.ndarray:
        """The fastest way to the same rows, as `schema.RATING` records. Own ratings only."""
        if not keys.can_be_stored(user_key):
            return np.empty(0, schema.RATING)
        return ratings.packed_history(self._database, user_key)

    def item_numbers(self) -> tuple[list[str], np.ndarray]:
        """Each item's key, and the number that it has in records. None is ever used again."""
        return self._database.read(partial(keys.Texts, column=schema.items.c.key)).everything()

    # Items

    def add_items(self, source: Any, **options: Any) -> ImportReport:
        """Import item[, title] and attributes. A cell replaces the stored one, unless empty."""
        return items.add(self._database, self._reader(read_items, source, options))

    def items(self) -> "pd.DataFrame":
        """Columns item, and title and attributes as they were added."""
        return items.frame(self._database.read(items.read))

    def titles(self, item_keys: Iterable[str]) -> dict[str, str]:
        """The titles of those items that have one."""
        wanted = list(filter(keys.can_be_stored, keys_of(item_keys, "item_keys")))
        return self._database.read(partial(items.titles, item_keys=wanted))

    def hide_item(self, *items: Any) -> None:
        """Keep these items out of every list, at once. Their ratings stay."""
        self._database.change(partial(exclusions.hide, item_keys=_keys(items, "item")))

    def show_item(self, *items: Any) -> None:
        self._database.change(partial(exclusions.show, item_keys=_keys(items, "item")))

    # Searches

    def add_searches(self, source: Any, **options: Any) -> ImportReport:
        """Import a log of query[, item][, user][, session][, time][, results][, count]."""
        reader = self._reader(read_searches, source, options)
        return importing.import_records(self._database, reader, searches.TARGET)

    def log_search(
        self,
        query: str,
        user: Any = None,
        clicked: Any = (),
        results: int | None = None,
        session: Any = None,
        time: Any = None,
    ) -> None:
        """Store one search, with the items clicked and the number of results that it found."""
        clicks = _flat([] if clicked is None else [clicked])
        search = partial(
            searches.log,
            query=checked_query(query),
            user=None if user is None else _typed_key(user, "user"),
            clicked=dict(_typed_key(item, "item") for item in clicks),
            session=None if session is None else checked_key(session, None, "session"),
            results=ABSENT if results is None else check_count("results", results, MAX_COUNT),
            time=None if time is None else checked_time(time),
        )
        self._database.write(search)

    def prune_searches(self, before: Any) -> int:
        """Delete the rows dated before a time, or older than a timedelta. Returns how many."""
        return self._database.write(partial(searches.prune, before=state.moment_of(before)))

    def block_query(self, *queries: str) -> None:
        """Never suggest these queries, in any spelling, from now on."""
        self._database.change(partial(exclusions.block, queries=_queries(queries)))

    def unblock_query(self, *queries: str) -> None:
        self._database.change(partial(exclusions.unblock, queries=_queries(queries)))

    # Erasure

    def forget_user(self, *users: Any) -> None:
        """Delete their ratings and searches. Only rows dated after this are ever let in again."""
        self._forget("user", users)

    def forget_item(self, *items: Any) -> None:
        """The same for items, with their clicks, titles and attributes."""
        self._forget("item", items)

    # Builds

    def builds(self) -> list[Build]:
        """The kept builds, newest first."""
        return self._database.read(builds.listed)

    def rollback(self) -> Build:
        """Make the build that the live one replaced live again."""
        return builds.make_live(self._database, builds.rollback)

    def prune_builds(self, keep: int, keep_days: float) -> None:
        """Keep that many builds, none older than that, and always the live one."""
        self._database.write(partial(builds.prune, keep=keep, keep_days=keep_days))

    def drop_builds_before(self, revision: int) -> None:
        """Drop all but the live build of those read earlier, and clear SQLite's files of them."""
        self._database.write(partial(builds.drop_before, revision=revision))
        self._database.scrub()

    def write_table(self, name: str, frames: Iterable["pd.DataFrame"]) -> int:
        """Make a table of these frames, or replace one made so before. Returns its rows."""
        return export.write_table(self._database, name, frames)

    # For the nightly job and the Recommender

    def snapshot(
        self,
        *,
        searches_since: int | None = None,
        with_searches: bool = True,
        workers: Workers | None = None,
    ) -> Snapshot:
        local = (workers or Workers()).local
        return snapshot.take(
            self._database, self._application, searches_since, with_searches, local
        )

    @contextmanager
    def rebuild_lock(self) -> Iterator[None]:
        self._database.check_schema()
        with self._database.lock("rebuild") as held:
            if not held:
                raise RebuildRunningError(f"Another rebuild of {self._database.name} is running.")
            yield

    def publish(
        self, pieces: Iterable[Any], *, format: int, revision: int, info: dict[str, Any]
    ) -> Build:
        """Store the buffers' bytes, then make them the live build in one step."""
        return builds.publish(self._database, pieces, format, revision, info)

    def build_chunks(self, build: Build) -> Iterator[bytes]:
        return builds.contents(self._database, build)

    def revision(self) -> int:
        """Grows with each change to `live_state`."""
        return self._database.fetch(state.REVISION)[0][0]

    def live_state(
        self, erased_since: int | None = None, earlier: LiveState | None = None
    ) -> LiveState:
        """Its erasures are those after the live build's revision, or after `erased_since`.

        With an `earlier` state, it reads only the items hidden or shown since.
        """
        read = partial(exclusions.live_state, erased_since=erased_since, earlier=earlier)
        return self._database.read(read)

    def identity(self) -> str:
        """Random, and fixed for one database."""
        return self._database.read(partial(state.get, name="identity")).word

    def _view(self) -> Self:
        view = copy.copy(self)
        view._owns_engine = False
        return view

    def _forget(self, subject: str, ids: Iterable[Any]) -> None:
        latest = dict.fromkeys(_keys(ids, subject), NO_TIME)
        live = self._database.read(builds.live)
        # The application's rows may be dated ahead. If they can't be read, the erasure goes on.
        with suppress(RecsimError):
            if application := (self.as_built(live) if live else self)._application:
                newest = partial(application.newest_times, subject=subject, keys=list(latest))
                latest = self._database.read(newest)
        self._database.change(partial(erasures.forget, subject=subject, latest=latest))

    def _reader(self, read: Any, source: Any, options: dict[str, Any]) -> Reader:
        checked = ReadOptions(**options)
        return read(source, checked, **self._database.read(state.kinds))

    def _require_own_ratings(self) -> None:
        if self._application is not None:
            raise InputError(
                "This store reads the application's own ratings, and never writes to them. "
                "Change them in that table."
            )


def _typed_key(id_: Any, what: str) -> tuple[str, IdKind]:
    return checked_key(id_, None, what), kind_of(id_)


def _flat(arguments: Iterable[Any]) -> Iterator[Any]:
    """Values given one by one, or in lists."""
    for argument in arguments:
        if (axes := getattr(argument, "ndim", 1)) > 1:  # A DataFrame would give its column names.
            raise InputError("This is a table. Give one of its columns. Nothing was changed.")
        several = axes and isinstance(argument, Iterable) and not isinstance(argument, str | bytes)
        yield from argument if several else [argument]


def _keys(ids: Iterable[Any], what: str) -> list[str]:
    return sorted({checked_key(id_, None, what) for id_ in _flat(ids)})


def _queries(texts: Iterable[Any]) -> list[str]:
    return sorted({normalise(checked_query(text)) for text in _flat(texts)})
