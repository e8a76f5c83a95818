"""Work inside the application's transaction, which recsim never commits or retries."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NoReturn

import sqlalchemy as sa

from recsim.errors import InputError
from recsim.store import schema, versions
from recsim.store.connections import changes
from recsim.store.connections.database import Database, Work


class JoinedDatabase(Database):
    """It uses the store's schema or, where the store names none, the connection's."""

    _has_short_cuts = False

    def __init__(self, transaction: Any, own: Database) -> None:
        super().__init__(own.engine)
        if hasattr(transaction, "run_sync"):
            raise InputError(
                "within() can't await. Call it inside run_sync, as in: "
                "await session.run_sync(lambda sync: store.within(sync).rate(user, item))"
            )
        if isinstance(transaction, sa.Connection):
            self._theirs = lambda: transaction
        elif hasattr(transaction, "get_bind"):
            self._theirs = transaction.connection  # A Session has a new one after each commit.
        else:
            given = type(transaction).__name__
            raise InputError(f"within() takes a SQLAlchemy Connection or Session, not a {given}.")
        self.shares_across_threads = False
        self._own = own

    def name_of(self, table: sa.Table) -> str:
        with self._in_schema() as connection:
            return schema.name_in(connection, table)

    def check_schema(self) -> None:
        with self._in_schema() as connection:
            is_the_stores = schema.schema_of(connection) == schema.schema_of(self.engine)
        self._checked |= is_the_stores and self._own._checked
        super().check_schema()
        self._own._checked |= is_the_stores

    def announce(self, live_token: str | None = None) -> None:
        if transaction := self._theirs().get_transaction():
            changes.announce_after(transaction, live_token)

    def run[Result](
        self, work: Work[Result], *arguments: Any, write: bool, undo: bool = True
    ) -> Result:
        with self._in_schema() as connection:
            if not connection.in_transaction():
                connection.begin()
            if not self._patiently(lambda: self.dialect.is_in_transaction(connection, write=write)):
                raise InputError(
                    "This connection autocommits, so there is no transaction to join. "
                    "Use the store itself."
                )
            # A failure then undoes recsim's part alone, and the transaction stays usable.
            with connection.begin_nested() if undo else nullcontext():
                return work(connection, *arguments)

    def migrate(self) -> None:
        versions.refuse_newer(self.version(), self.name)
        self.run(versions.upgrade, write=True, undo=False)  # MySQL's DDL ends a savepoint.

    def read_in_parallel[Result](
        self, work: Callable[[list[sa.Connection]], Result], most: int
    ) -> Result:
        return self.read(lambda connection: work([connection]))

    def apart(self) -> Database:
        return self

    @contextmanager
    def _in_schema(self) -> Iterator[sa.Connection]:
        try:
            connection = self._theirs()
            before = connection.get_execution_options().get("schema_translate_map")
            if (name := schema.schema_of(self.engine)) in (None, schema.schema_of(connection)):
                yield connection
                return
            try:
                yield connection.execution_options(
                    schema_translate_map={**(before or {}), None: name}
                )
            finally:
                connection.execution_options(schema_translate_map=before)
        except self._failures as error:
            self._fail(error)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise InputError(
            "Rebuilding, purging and exporting can't join the application's transaction. "
            "Use the store itself."
        )

    lock = alter = scrub = _refuse
