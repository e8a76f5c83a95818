"""Work inside the application's transaction, which recsim never commits or retries."""

from collections.abc import Callable
from typing import Any, NoReturn

import sqlalchemy as sa

from recsim.errors import InputError
from recsim.store.connections import changes
from recsim.store.connections.database import Database, Result, Work, refuse_async


class JoinedDatabase(Database):
    _has_short_cuts = False

    def __init__(self, transaction: Any, own: Database) -> None:
        super().__init__(own.engine)
        if isinstance(transaction, sa.Connection):
            self._connection = lambda: transaction
        elif hasattr(transaction, "get_bind") and not hasattr(transaction, "run_sync"):
            self._connection = transaction.connection  # A Session has a new one after each commit.
        else:
            given = type(transaction).__name__
            raise InputError(f"within() takes a SQLAlchemy Connection or Session, not a {given}.")
        self.shares_across_threads = False
        self._own = own
        self._checked = own._checked

    def check_schema(self) -> None:
        super().check_schema()
        self._own._checked = True

    def announce(self, live_token: str | None = None) -> None:
        if transaction := self._connection().get_transaction():
            changes.announce_after(transaction, live_token)

    def run(self, work: Work[Result], *arguments: Any, write: bool) -> Result:
        try:
            connection = self._connection()
            refuse_async(connection.dialect)
            if not connection.in_transaction():
                connection.begin()
            if not self._patiently(lambda: self.dialect.is_in_transaction(connection, write=write)):
                raise InputError(
                    "This connection autocommits, so there is no transaction to join. "
                    "Use the store itself."
                )
            # A failure then undoes recsim's part alone, and the transaction stays usable.
            with connection.begin_nested():
                return work(connection, *arguments)
        except self._failures as error:
            self._fail(error)

    def read_in_parallel(self, work: Callable[[list[sa.Connection]], Result], most: int) -> Result:
        return self.read(lambda connection: work([connection]))

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise InputError(
            "Migrating, rebuilding, purging and exporting can't join the application's "
            "transaction. Use the store itself."
        )

    lock = turn = scrub = _refuse
