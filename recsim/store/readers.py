"""Connections for the lone SELECT that a request waits for."""

from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from recsim.store import dialects

_MOST_KEPT = 8


class PooledReaders:
    """Each read borrows a connection from the Engine's pool."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine, self._dialect = engine, dialects.of(engine)

    def fetch(self, sql: str, parameters: tuple[Any, ...]) -> list[Any]:
        pooled = self._engine.raw_connection()
        try:
            driver = pooled.driver_connection
            with self._dialect.without_transaction(driver):
                return self._dialect.fetch(driver, sql, parameters)
        except self._engine.dialect.loaded_dbapi.Error as error:
            if self._engine.dialect.is_disconnect(error, pooled.dbapi_connection, None):
                pooled.invalidate()
            raise sa.exc.DBAPIError(sql, None, error) from None
        finally:
            pooled.close()


class KeptReaders:
    """For a SQLite file opened by URL, where a trip through the pool costs as much as the read."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._idle: list[Any] = []
        sa.event.listen(engine, "engine_disposed", self._close)

    def fetch(self, sql: str, parameters: tuple[Any, ...]) -> list[Any]:
        try:
            reader = self._idle.pop()
        except IndexError:
            reader = self._engine.raw_connection()
            reader.detach()
        try:
            return reader.dbapi_connection.execute(sql, parameters).fetchall()
        finally:
            if len(self._idle) < _MOST_KEPT:
                self._idle.append(reader)
            else:
                reader.close()

    def _close(self, _: sa.Engine) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()
