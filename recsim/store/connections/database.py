"""Transactions: waiting for other writers, replacing dead connections, and clear errors."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, NoReturn, TypeVar

import sqlalchemy as sa

from recsim.errors import DatabaseError, InputError
from recsim.runtime.progress import log
from recsim.store import dialects, schema, versions
from recsim.store.connections import changes, forking, urls
from recsim.store.connections.readers import KeptReaders, fetch_pooled

Result = TypeVar("Result")
Work = Callable[..., Result]  # Of a connection, and the arguments that come with the work.

PATIENCE_SECONDS = 1800  # An import of some hundred million rows holds SQLite for minutes.
_WARN_SECONDS = 20
_MOST_CONNECTIONS = 4  # For one read. The database has other work too.


class Database:
    """Runs work in transactions of its own. Work may be run again, so it must start afresh."""

    _has_short_cuts = True  # Whether a lone SELECT may go without a transaction.

    def __init__(self, given: str | sa.URL | sa.Engine) -> None:
        self.engine = engine = given if isinstance(given, sa.Engine) else urls.open_engine(given)
        refuse_async(engine.dialect)
        urls.refuse_split_password(engine.url)
        self.dialect = dialects.of(engine)
        self.name = urls.describe(engine.url)
        self.shares_across_threads = not isinstance(engine.pool, sa.SingletonThreadPool)
        self._is_own = engine is not given
        self._gate = forking.gate_of(engine)
        self._failures = (sa.exc.SQLAlchemyError, engine.dialect.loaded_dbapi.Error)
        is_own_file = (
            self._is_own and self.dialect.in_process and not self.dialect.in_memory(engine.url)
        )
        self._fetch = KeptReaders(engine).fetch if is_own_file else partial(fetch_pooled, engine)
        self._checked = False

    def close(self) -> None:
        if self._is_own:
            self.engine.dispose()

    def read(self, work: Work[Result], *arguments: Any) -> Result:
        self.check_schema()
        return self.run(work, *arguments, write=False)

    def write(self, work: Work[Result], *arguments: Any) -> Result:
        self.check_schema()
        return self.run(work, *arguments, write=True)

    def change(self, work: Work[Result], *arguments: Any) -> Result:
        """A write that this process's Recommenders must hear of."""
        result = self.write(work, *arguments)
        self.announce()
        return result

    def announce(self, live_token: str | None = None) -> None:
        changes.announce(live_token)

    def check_schema(self) -> None:
        if not self._checked:
            versions.check(self.version(), self.name)
            self._checked = True

    def run(self, work: Work[Result], *arguments: Any, write: bool) -> Result:
        """One transaction, whatever the state of the schema."""

        def attempt() -> Result:
            with self._gate, ExitStack() as stack:
                return work(self._begin(stack, write=write), *arguments)

        return self._patiently(attempt)

    def read_in_parallel(self, work: Callable[[list[sa.Connection]], Result], most: int) -> Result:
        """A read over as many connections as can be made to see the same moment."""
        pool, most = self.engine.pool, min(most, _MOST_CONNECTIONS)

        def attempt() -> Result:
            with self._gate, ExitStack() as stack:
                connections = [self._begin(stack, write=False)]
                # Waiting for a connection while holding one could deadlock the pool.
                spare = pool.size() - pool.checkedout() if isinstance(pool, sa.QueuePool) else 0
                others = [self._begin(stack, write=False) for _ in range(min(most - 1, spare))]
                if others and self.dialect.share_snapshot(connections[0], others):
                    connections += others
                return work(connections)

        self.check_schema()
        return self._patiently(attempt)

    def fetch(self, sql: str, *parameters: Any) -> list[Any]:
        """The rows of one SELECT, by the shortest way: a request is waiting."""
        if self._checked and self._has_short_cuts:
            try:
                with self._gate:
                    return self._fetch(sql, parameters)
            except self._failures as error:
                self._fail_if_unreachable(error)
        # The long way waits for locks, reconnects and explains a failure.
        return self.read(self.dialect.fetch_on, sql, *parameters)

    def query(self, select: sa.Select[Any], parameters: dict[str, Any]) -> list[Any]:
        """`fetch`, for a statement of SQLAlchemy's."""
        if self._checked and self._has_short_cuts:
            try:
                with (
                    self._gate,
                    self.engine.connect() as connection,
                    self.dialect.without_transaction(connection.connection.driver_connection),
                ):
                    return list(connection.execute(select, parameters).all())
            except self._failures as error:
                self._fail_if_unreachable(error)
        return self.read(lambda connection: list(connection.execute(select, parameters)))

    @contextmanager
    def lock(self, name: str) -> Iterator[bool]:
        """Try for a lock, held until the block ends or the process dies."""
        with ExitStack() as stack:
            self.run(lambda _: None, write=False)  # Weeds dead connections out of the pool.
            yield self._patiently(lambda: stack.enter_context(self.dialect.lock(self.engine, name)))

    @contextmanager
    def turn(self, name: str) -> Iterator[None]:
        """Wait for that lock, around one write."""
        if self.dialect.in_process:
            yield
            return
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with self.lock(name) as held:
                if held:
                    yield
                    return
            time.sleep(0.05)
        raise DatabaseError(f"Another {name} in {self.name} still hasn't finished.")

    def migrate(self) -> None:
        def is_behind() -> bool:
            version = self.version()
            versions.refuse_newer(version, self.name)
            return version != schema.VERSION

        if is_behind():
            with self.turn("migration"):  # Each worker of an application may call it at start-up.
                if is_behind():
                    self.run(versions.upgrade, write=True)

    def scrub(self) -> None:
        def attempt() -> bool:
            with self._gate, self.engine.connect() as connection:
                return self.dialect.scrub(connection)

        if not self._patiently(attempt):
            raise DatabaseError(
                f"A long read of {self.name} keeps erased data in its WAL. Purge again after it."
            )

    def version(self) -> str | None:
        missing = self.dialect.lacks_file(self.engine)
        return None if missing else self.run(versions.stored, write=False)

    def _fail_if_unreachable(self, error: BaseException) -> None:
        """If no statement got as far as running, a second try would only double the wait."""
        if not (getattr(error, "statement", None) or self.dialect.is_contention(_cause(error))):
            self._fail(error)

    def _begin(self, stack: ExitStack, *, write: bool) -> sa.Connection:
        def begin() -> sa.Connection:
            with ExitStack() as opening:
                connection = opening.enter_context(self.engine.connect())
                opening.enter_context(self._undone_on_failure(connection))
                opening.enter_context(self.dialect.transaction(connection, write=write))
                stack.push(opening.pop_all())
                return connection

        try:
            return begin()
        except sa.exc.DBAPIError as error:
            if not error.connection_invalidated:
                raise
        # The connection died in the pool, and SQLAlchemy has dropped its fellows too.
        return begin()

    @contextmanager
    def _undone_on_failure(self, connection: sa.Connection) -> Iterator[None]:
        """An Engine with `skip_autocommit_rollback` would leave the work for the next commit."""
        try:
            yield
        except BaseException:
            if not connection.invalidated:
                with suppress(*self._failures):
                    connection.connection.rollback()
            raise

    def _patiently(self, attempt: Callable[[], Result]) -> Result:
        started = time.monotonic()
        warned = False
        while True:
            try:
                return attempt()
            except self._failures as error:
                waited = time.monotonic() - started
                if waited > PATIENCE_SECONDS or not self.dialect.is_contention(_cause(error)):
                    self._fail(error)
            if waited > _WARN_SECONDS and not warned:
                warned = True
                log.warning(
                    "Waiting for another transaction on %s. If this thread holds it, write "
                    "through store.within(connection).",
                    self.name,
                )
            time.sleep(random.uniform(0.001, 0.02))

    def _fail(self, error: BaseException) -> NoReturn:
        self._checked = False  # The tables may have changed under us.
        reason = self.dialect.explain(" ".join(str(_cause(error)).split()))
        raise DatabaseError(f"The database {self.name} failed: {reason}") from _cause(error)


def refuse_async(dialect: sa.Dialect) -> None:
    if dialect.is_async:
        raise InputError(
            "recsim can't use an asyncio driver. Give the store a URL without one, and call it "
            "from a thread."
        )


def _cause(error: BaseException) -> BaseException:
    """The driver's own error. SQLAlchemy's adds the statement and the users' data in it."""
    return getattr(error, "orig", None) or error
