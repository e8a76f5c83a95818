"""Transactions: waiting for other writers, replacing dead connections, and clear errors."""

import copy
import random
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, NoReturn

import sqlalchemy as sa

from recsim.errors import DatabaseError, InputError
from recsim.runtime.progress import log
from recsim.store import dialects, schema, versions
from recsim.store.connections import cancelling, changes, forking, urls
from recsim.store.connections.readers import KeptReaders, WouldWaitError, fetch_pooled
from recsim.store.dialects.base import driver_of

# Of a connection, and the arguments that come with the work.
type Work[Result] = Callable[..., Result]

PATIENCE_SECONDS = 1800  # An import of some hundred million rows holds SQLite for minutes.
_WARN_SECONDS = 20
_SUSPECT_SECONDS = 1
_QUEUE_SECONDS = 10
_MOST_CONNECTIONS = 4  # For one read. The database has other work too.


class Database:
    """Runs work in transactions of its own. Work may be run again, so it must start afresh."""

    _has_short_cuts = True  # Whether a lone SELECT may go without a transaction.

    def __init__(self, given: Any) -> None:
        self.engine = engine = urls.engine_for(given)
        self.dialect = dialect = dialects.of(engine)
        self.name = urls.describe(engine.url)
        if name := schema.schema_of(engine):
            if dialect.in_process:
                raise InputError(f"SQLite has no schema {name!r}. Give each shop its own file.")
            self.name += f"?schema={name}"
        self.shares_across_threads = not isinstance(engine.pool, sa.SingletonThreadPool)
        self.is_own = engine is not given
        self._gate = forking.gate_of(engine)
        self._failures = (sa.exc.SQLAlchemyError, engine.dialect.loaded_dbapi.Error)
        is_own_file = self.is_own and dialect.in_process and not dialect.in_memory(engine.url)
        self._kept = KeptReaders(engine) if is_own_file else None
        self._fetch = self._kept.fetch if self._kept else partial(fetch_pooled, engine)
        self._checked = False

    def apart(self) -> Database:
        """The same database through a pool of its own, which nobody else's reads can use up."""
        pool = self.engine.pool
        if self._kept or not isinstance(pool, sa.QueuePool):
            return self
        engine = copy.copy(getattr(self.engine, "_proxied", self.engine))
        engine.pool = pool.recreate()
        engine.update_execution_options(**self.engine.get_execution_options())
        other = Database(engine)
        other.is_own = True
        return other

    def close(self) -> None:
        if self.is_own:
            forking.notice_fork()
            self.engine.dispose()

    def name_of(self, table: sa.Table) -> str:
        """For SQL text."""
        return schema.name_in(self.engine, table)

    def read[Result](self, work: Work[Result], *arguments: Any) -> Result:
        self.check_schema()
        return self.run(work, *arguments, write=False)

    def write[Result](self, work: Work[Result], *arguments: Any) -> Result:
        self.check_schema()
        return self.run(work, *arguments, write=True)

    def change[Result](self, work: Work[Result], *arguments: Any) -> Result:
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

    def run[Result](self, work: Work[Result], *arguments: Any, write: bool) -> Result:
        """One transaction, whatever the state of the schema."""

        def attempt() -> Result:
            with self._gate, ExitStack() as stack:
                # SQLite's waiters poll, so a crowd of threads would starve other processes.
                queue = self._gate.writers
                if write and self.dialect.in_process and queue.acquire(timeout=_QUEUE_SECONDS):
                    stack.callback(queue.release)
                return work(self._begin(stack, write=write), *arguments)

        return self._patiently(attempt)

    def alter[Result](self, turn: str, work: Work[Result]) -> Result:
        """A write that may change tables. Those with the same `turn` go one after another."""

        def in_turn(connection: sa.Connection) -> Result:
            with self.dialect.taking_turns(connection, turn):
                return work(connection)

        return self.run(in_turn, write=True)

    def read_in_parallel[Result](
        self, work: Callable[[list[sa.Connection]], Result], most: int
    ) -> Result:
        """A read over as many connections as can be made to see the same moment."""
        pool = self.engine.pool

        def attempt() -> Result:
            with self._gate, ExitStack() as stack:
                first = self._begin(stack, write=False)
                # Waiting for a connection while holding one could deadlock the pool.
                spare = pool.size() - pool.checkedout() if isinstance(pool, sa.QueuePool) else 0
                wanted = min(most, _MOST_CONNECTIONS) - 1
                spare = min(wanted, spare) if self.dialect.can_share_snapshots(first) else 0
                others = [self._begin(stack, write=False) for _ in range(spare)]
                is_shared = others and self.dialect.share_snapshot(
                    first, [partial(dialects.execute, other) for other in others]
                )
                return work([first, *others] if is_shared else [first])

        self.check_schema()
        return self._patiently(attempt)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """A read that outlasts one call. Nothing in it is tried again."""
        with self.explaining(), ExitStack() as stack:
            yield self._begin(stack, write=False)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except self._failures as error:
            self._fail(error)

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

    @property
    def can_answer_at_once(self) -> bool:
        return self._kept is not None and self._has_short_cuts

    def fetch_at_once(self, sql: str, *parameters: Any) -> list[Any]:
        """`fetch` that needs no thread to time it, as it raises `WouldWaitError` instead."""
        if self._kept and self._checked:
            with suppress(*self._failures), self._gate:
                return self._kept.fetch_at_once(sql, parameters)
        raise WouldWaitError

    def query(self, select: sa.Select[Any], parameters: dict[str, Any]) -> list[Any]:
        """`fetch`, for SQLAlchemy's look-up of an id in the application's table."""
        if self._checked and self._has_short_cuts:
            try:
                with (
                    self._gate,
                    self._connection() as connection,
                    self.dialect.without_transaction(connection.connection),
                ):
                    return list(connection.execute(select, parameters).all())
            except self._failures as error:
                if self.dialect.is_foreign_text(_cause(error)):
                    return []
                self._fail_if_unreachable(error)
        return self.read(lambda connection: list(connection.execute(select, parameters)))

    @contextmanager
    def lock(self, name: str) -> Iterator[bool]:
        """Try for a lock, held until the block ends or the process dies."""
        with ExitStack() as stack:
            self.run(lambda _: None, write=False)  # Weeds dead connections out of the pool.
            yield self._patiently(lambda: stack.enter_context(self.dialect.lock(self.engine, name)))

    def migrate(self) -> None:
        version = self.version()
        versions.refuse_newer(version, self.name)
        if version != schema.VERSION:  # Each worker of an application may call it at start-up.
            self.alter("migration", versions.upgrade)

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

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        with self.engine.connect() as connection:
            try:
                cancelling.using(self.engine, driver_of(connection))
                yield connection
            except BaseException:
                # With `skip_autocommit_rollback`, the work would be left for the next commit.
                if not connection.invalidated:
                    with suppress(*self._failures):
                        connection.connection.rollback()
                raise
            finally:
                if cancelling.may_be_interrupted():
                    connection.invalidate()

    def _begin(self, stack: ExitStack, *, write: bool) -> sa.Connection:
        def begin() -> sa.Connection:
            with ExitStack() as opening:
                connection = opening.enter_context(self._connection())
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

    def _patiently[Result](self, attempt: Callable[[], Result]) -> Result:
        started = time.monotonic()
        warned = suspected = False
        while True:
            try:
                return attempt()
            except self._failures as error:
                waited = time.monotonic() - started
                if waited > PATIENCE_SECONDS or not self.dialect.is_contention(_cause(error)):
                    self._fail(error)
            if waited > _SUSPECT_SECONDS and not suspected:
                suspected = True
                if self._has_short_cuts and self.dialect.is_blocked_by_this_thread(self.engine):
                    raise DatabaseError(
                        f"This thread has a transaction open on {self.name}, and the store would "
                        "wait for it for ever. Commit first, or use store.within(connection)."
                    )
            if waited > _WARN_SECONDS and not warned:
                warned = True
                log.warning(
                    "Waiting for another transaction on %s. If this thread holds it, write "
                    "through store.within(connection).",
                    self.name,
                )
            time.sleep(random.uniform(0.001, 0.02) + min(waited / 20, self.dialect.longest_pause))

    def _fail(self, error: BaseException) -> NoReturn:
        self._checked = False  # The tables may have changed under us.
        reason = self.dialect.explain(" ".join(str(_cause(error)).split()))
        raise DatabaseError(f"The database {self.name} failed: {reason}") from _cause(error)


def _cause(error: BaseException) -> BaseException:
    """The driver's own error. SQLAlchemy's adds the statement and the users' data in it."""
    return getattr(error, "orig", None) or error
