"""The public face of the database."""

import copy
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, Self, Unpack

import sqlalchemy as sa

from recsim import files
from recsim.data.cells import (
    MAX_COUNT,
    checked_event,
    checked_key,
    checked_query,
    checked_rating,
    checked_time,
)
from recsim.data.ids import Id, IdKind, each_of, key_of, keys_of, kind_of
from recsim.data.searches import ABSENT
from recsim.data.times import NO_TIME
from recsim.errors import InputError, RecsimError
from recsim.files import DataSource, ImportOptions
from recsim.limits import check_count
from recsim.store import export, people, snapshot, versions
from recsim.store.application.selects import TableSource
from recsim.store.block_verbs import BlockVerbs
from recsim.store.build_verbs import BuildVerbs
from recsim.store.bulk.importing import ImportReport, import_records
from recsim.store.connections.database import Database
from recsim.store.connections.joined import JoinedDatabase
from recsim.store.storage import Storage
from recsim.store.tables import (
    builds,
    erasures,
    events,
    exclusions,
    items,
    keys,
    ratings,
    searches,
    state,
)
from recsim.store.tables.items import CatalogueReport

if TYPE_CHECKING:
    import pandas as pd
    from sqlalchemy.ext.asyncio import AsyncEngine
    from sqlalchemy.orm import Session

Time = date | float | str  # A datetime, a date, a Unix time or ISO text.
Ids = Id | Iterable[Id]


class Store(BlockVerbs, BuildVerbs):
    """recsim's tables in a database, given as a URL or as the application's Engine.

    `ratings` and `events` name tables of the application's, or select from them, to be read in the
    place of recsim's. A Store connects on first use, and can be shared by threads and over a fork.

    >>> store = recsim.Store("sqlite:///shop.db")
    """

    def __init__(
        self,
        database: "str | sa.URL | sa.Engine | AsyncEngine",
        ratings: TableSource | None = None,
        *,
        events: TableSource | None = None,
    ) -> None:
        self._database = Database(database)
        self._storage = Storage(self._database).reading_from(ratings=ratings, events=events)

    def __repr__(self) -> str:
        return f"Store({self._database.name!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close idle connections, as a `with` block does. An application's Engine is left alone.

        >>> store.close()
        """
        self._database.close()

    def within(self, transaction: "sa.Connection | Session") -> Self:
        """A store whose writes commit or roll back with the application's transaction.

        >>> with sa.create_engine("sqlite:///shop.db").begin() as connection:
        ...     store.within(connection).rate("ann", "lamp")
        """
        joined = copy.copy(self)
        joined._database = JoinedDatabase(transaction, self._database)
        joined._storage = self._storage._replace(database=joined._database)
        return joined

    def migrate(self) -> None:
        """Create recsim's tables, or bring them up to date.

        >>> store.migrate()
        """
        self._database.migrate()

    def schema_version(self) -> str | None:
        """The version of recsim's tables, or None where the database has none.

        >>> assert recsim.Store("sqlite:///new.db").schema_version() is None
        """
        return self._database.version()

    def migration_sql(self, since: str | None = None) -> str:
        """What `migrate` would run on a new database, or on one at schema version `since`.

        >>> assert "CREATE TABLE" in store.migration_sql()
        """
        return versions.upgrade_sql(self._database.engine, since)

    def set_id_kinds(self, *, user: IdKind | None = None, item: IdKind | None = None) -> None:
        """Change the type in which ids come back, from the next build on.

        >>> store.set_id_kinds(user="text")
        """
        self._database.write(state.change_kinds, {"user": user, "item": item})

    def add_ratings(self, source: DataSource, **options: Unpack[ImportOptions]) -> ImportReport:
        """Import a file, a DataFrame or rows of user, item[, rating][, time]: all or nothing.

        >>> assert store.add_ratings([("dee", "tent", 5), ("dee", "lamp", 2)]).added == 2
        """
        self._database.read(self._storage.require_own, "ratings")
        return ratings.add(self._database, self._reader(files.read_ratings, source, options))

    def rate(
        self, user: Id, item: Id, rating: float | None = None, time: Time | None = None
    ) -> None:
        """Store a rating, or without one a bare purchase or view. `time` defaults to now.

        >>> store.rate("ann", "tent", 4.5)
        """
        pair = _typed_key(user, "user"), _typed_key(item, "item")
        self._storage.write_own("ratings", ratings.rate, *pair, checked_rating(rating), _time(time))

    def remove_rating(self, user: Id, item: Id) -> bool:
        """Delete a rating. Returns whether there was one.

        >>> assert store.remove_rating("ann", "tent")
        """
        pair, write = (key_of(user), key_of(item)), self._storage.write_own
        return all(map(keys.can_be_stored, pair)) and write("ratings", ratings.remove, *pair)

    def ratings(self) -> "pd.DataFrame":
        """Columns user, item, rating (NaN for a bare event) and time (UTC).

        >>> assert store.ratings().query("user == 'cy'").item.tolist() == ["tent"]
        """
        return snapshot.all_ratings(self._storage)

    def add_events(self, source: DataSource, **options: Unpack[ImportOptions]) -> ImportReport:
        """Import a log of user, item[, type][, time][, order][, session][, quantity][, price].

        All or nothing. Rows that are stored already are not added again. A guest's row needs an
        order or a session in the place of the user.

        >>> assert store.add_events([("ann", "lamp", "view"), ("ann", "lamp", "cart")]).added == 2
        """
        self._database.read(self._storage.require_own, "events")
        return events.add(self._database, self._reader(files.read_events, source, options))

    def track(
        self,
        user: Id | None,
        item: Id,
        type: str | None = None,
        *,
        order: Id | None = None,
        session: Id | None = None,
        quantity: float | None = None,
        price: float | None = None,
        time: Time | None = None,
    ) -> None:
        """Store one event. `time` defaults to now, and a guest has None for a user.

        With no type it is a view, or a purchase if it has an order, a quantity or a price.

        >>> store.track("ann", "lamp", "purchase", order="A-17", quantity=2, price=29.9)
        """
        if user is None and order is None and session is None:
            raise InputError("An event needs a user, an order or a session.")
        self._storage.write_own(
            "events",
            events.track,
            None if user is None else _typed_key(user, "user"),
            _typed_key(item, "item"),
            checked_event(type, quantity, price, order is not None),
            None if order is None else checked_key(order, None, "order"),
            None if session is None else checked_key(session, None, "session"),
            _time(time),
        )

    def events(self) -> "pd.DataFrame":
        """Columns user, item, type, time (UTC), order, session, quantity and price; oldest first.

        An order's id comes back as text. A session's is not kept, and comes back as a label.

        >>> store.track("ann", "lamp")
        >>> assert store.events().type.tolist() == ["view"]
        """
        return snapshot.all_events(self._storage)

    def prune_events(self, before: Time | timedelta) -> int:
        """Delete the events dated before a time, or older than a timedelta. Returns how many.

        >>> deleted = store.prune_events(timedelta(days=730))
        """
        return self._storage.write_own("events", events.prune, state.moment_of(before))

    def add_items(
        self,
        source: DataSource,
        *,
        replace: bool = False,
        force: bool = False,
        **options: Unpack[ImportOptions],
    ) -> CatalogueReport:
        """Import item[, title] and attributes. A cell replaces the stored one, unless empty.

        With `replace=True` the source is the whole catalogue: the cells that it lacks are cleared,
        and the items withdrawn. If that is most of them, it is refused without `force=True`.

        >>> report = store.add_items([{"item": "tent", "title": "Dome tent", "price": 120}])
        """
        reader = self._reader(files.read_items, source, options)
        return items.add(self._database, reader, is_whole=replace, force=force)

    def update_item(self, item: Id, /, **attributes: object) -> None:
        """Set an item's title or attributes, at once in every list. None clears one.

        >>> store.update_item("tent", price=19.9, promotion=None)
        """
        key = _typed_key(item, "item")
        self._database.change(items.update, key, items.checked_cells(attributes))

    def items(self) -> "pd.DataFrame":
        """Columns item, and title and attributes as they were added, without withdrawn items.

        >>> assert list(store.items()) == ["item", "title"]
        """
        return items.frame(self._database.read(items.read))

    def titles(self, item_keys: Ids) -> dict[str, str]:
        """The titles of those items that have one, by their ids as text.

        >>> assert store.titles(["tent", "lamp"]) == {"tent": "Dome tent"}
        """
        wanted = list(filter(keys.can_be_stored, keys_of(item_keys, "item_keys")))
        return self._database.read(items.titles, wanted)

    def hide_item(self, *items: Ids) -> None:
        """Keep these items out of every list, at once. Their ratings stay.

        >>> store.hide_item("tent", "stove")
        """
        self._database.change(partial(exclusions.set_hidden, shown=False), _keys(items, "item"))

    def show_item(self, *items: Ids) -> None:
        """Let hidden items back into the lists.

        >>> store.show_item("tent")
        """
        self._database.change(partial(exclusions.set_hidden, shown=True), _keys(items, "item"))

    def add_searches(self, source: DataSource, **options: Unpack[ImportOptions]) -> ImportReport:
        """Import a log of query[, item][, user][, session][, time][, results][, count].

        >>> report = store.add_searches([{"query": "gas cooker", "item": "stove", "count": 12}])
        """
        reader = self._reader(files.read_searches, source, options)
        return import_records(self._database, reader, searches.TARGET)

    def log_search(
        self,
        query: str,
        user: Id | None = None,
        clicked: Ids | None = (),
        results: int | None = None,
        session: Id | None = None,
        time: Time | None = None,
    ) -> None:
        """Store one search, with the items clicked and the number of results that it found.

        >>> store.log_search("gas cooker", user="ann", clicked=["stove"], results=3)
        """
        clicks = () if clicked is None else each_of(clicked, "clicked")
        self._database.write(
            searches.log,
            checked_query(query),
            None if user is None else _typed_key(user, "user"),
            dict(_typed_key(item, "item") for item in clicks),
            None if session is None else checked_key(session, None, "session"),
            ABSENT if results is None else check_count("results", results, MAX_COUNT),
            _time(time),
        )

    def prune_searches(self, before: Time | timedelta) -> int:
        """Delete the rows dated before a time, or older than a timedelta. Returns how many.

        >>> deleted = store.prune_searches(timedelta(days=90))
        """
        return self._database.write(searches.prune, state.moment_of(before))

    def merge_users(self, *users: Ids, into: Id) -> None:
        """Give these users' ratings, events and searches to another, as when a visitor logs in.

        Their own ids leave every answer, as if they had been forgotten.

        >>> store.merge_users("cy", into="ann")
        """
        heir = _typed_key(into, "user")
        if ids := [key for key in _keys(users, "user") if key != heir[0]]:
            self._database.change(people.merge, self._latest("user", ids), heir)
            self._database.write(export.delete_ids, "user", ids)

    def export_user(self, user: Id) -> dict[str, Any]:
        """All that is stored about one person, in values that `json.dumps` takes.

        >>> list(store.export_user("cy"))
        ['user', 'ratings', 'events', 'searches', 'exports']
        """
        storage = self._storage.as_built(self._database.read(builds.live))
        return people.export_user(storage, key_of(user))

    def forget_user(self, *users: Ids) -> None:
        """Delete their ratings, events and searches. Only later rows are ever let in again.

        >>> store.forget_user("ann")
        """
        self._forget("user", _keys(users, "user"))

    def forget_item(self, *items: Ids) -> None:
        """The same for items, with their clicks, titles and attributes.

        >>> store.forget_item("lamp")
        """
        self._forget("item", _keys(items, "item"))

    def write_table(self, name: str, frames: "Iterable[pd.DataFrame] | pd.DataFrame") -> int:
        """Make a table of these frames, or replace one made so before. Returns its rows.

        >>> rows = store.write_table("recommendations", recsim.Recommender(store).recommend_all())
        """
        return export.write_table(self._database, name, frames)

    def _forget(self, subject: str, ids: list[str]) -> None:
        self._database.change(erasures.forget, subject, self._latest(subject, ids))
        self._database.write(export.delete_ids, subject, ids)  # Apart, as an export may hold it up.

    def _latest(self, subject: str, ids: list[str]) -> dict[str, int]:
        """The time of each one's newest row in the application's tables, which may lie ahead."""
        latest, storage = dict.fromkeys(ids, NO_TIME), self._storage
        live = self._database.read(builds.live)
        with suppress(RecsimError):  # If they can't be read, the erasure goes on.
            storage = storage.as_built(live)
        for table in storage.applications().values():
            with suppress(RecsimError):
                newest = self._database.read(table.newest_times, subject, ids)
                latest = {key: max(time, newest[key]) for key, time in latest.items()}
        return latest

    def _reader(
        self, read: Callable[..., files.Reader], source: DataSource, options: ImportOptions
    ) -> files.Reader:
        return read(source, files.ReadOptions(**options), **self._database.read(state.kinds))


def storage_of(store: object) -> Storage:
    """What the job, the Recommender and the evaluation work on."""
    if not isinstance(store, Store):
        raise InputError(f"This needs a store, not a {type(store).__name__}: recsim.Store(url).")
    return store._storage


def _typed_key(id_: object, what: str) -> tuple[str, IdKind]:
    return checked_key(id_, None, what), kind_of(id_)


def _time(time: Time | None) -> int | None:
    return None if time is None else checked_time(time)


def _keys(ids: Iterable[Ids], what: str) -> list[str]:
    return sorted({checked_key(id_, None, what) for some in ids for id_ in each_of(some, what)})
