"""Connections for the lone SELECT that a request waits for."""

from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from recsim.store import dialects
from recsim.store.connections import cancelling

_MOST_KEPT = 8


class WouldWaitError(Exception):
    """This read can't be answered without waiting."""


def fetch_pooled(engine: sa.Engine, sql: str, parameters: tuple[Any, ...]) -> list[Any]:
    dialect, pooled = dialects.of(engine), engine.raw_connection()
    driver, is_dead = pooled.dbapi_connection, False
    try:
        cancelling.using(engine, driver)
        with dialect.without_transaction(pooled):
            return dialect.fetch(driver, sql, parameters)
    except engine.dialect.loaded_dbapi.Error as error:
        is_dead = engine.dialect.is_disconnect(error, driver, None)
        raise sa.exc.DBAPIError(sql, None, error) from None
    finally:
        if cancelling.may_be_interrupted() or is_dead:
            pooled.invalidate()
        pooled.close()


class KeptReaders:
    """For a SQLite file opened by URL, where a trip through the pool costs as much as the read.

    They never wait for a lock. The caller then takes the long way.
    """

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
            reader.cursor().execute("PRAGMA busy_timeout = 0")
        return self._read(reader, sql, parameters)

    def fetch_at_once(self, sql: str, parameters: tuple[Any, ...]) -> list[Any]:
        """Opening a connection could wait for a lock, so it takes only an idle one."""
        try:
            reader = self._idle.pop()
        except IndexError:
            raise WouldWaitError from None
        return self._read(reader, sql, parameters)

    def _read(self, reader: Any, sql: str, parameters: tuple[Any, ...]) -> list[Any]:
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
