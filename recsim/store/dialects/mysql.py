"""MariaDB and MySQL."""

import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import numpy as np
import sqlalchemy as sa

from recsim.runtime.extras import require
from recsim.store.dialects.base import (
    CONNECT_SECONDS,
    Dialect,
    Merge,
    changing_columns,
    condition,
    fields,
    insert_into,
    literals,
    server_lock,
)

_SETTINGS = {"connect_timeout": str(CONNECT_SECONDS), "charset": "utf8mb4"}
# A connection whose packets vanish then ends within about half a minute.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4, "TCP_USER_TIMEOUT": 30_000}
_CONTENTION = {1020, 1205, 1213}  # Row changed since it was read, lock timeout, deadlock.
_LONG_STRINGS = f"group_concat_max_len = {256 << 20}"
_ROWS_A_STATEMENT = 8192  # Well below the smallest usual max_allowed_packet.


class Mysql(Dialect):
    # group_concat cuts silently. Each server obeys one of the comments, for this statement alone.
    select_joined = (
        f"/*M! SET STATEMENT {_LONG_STRINGS} FOR */ SELECT /*+ SET_VAR({_LONG_STRINGS}) */ "
        "count(*), group_concat(packed SEPARATOR '')"
    )
    hold_rows = "LOCK IN SHARE MODE"

    def create_engine(self, url: sa.URL) -> sa.Engine:
        driver = url.drivername.partition("+")[2] or "pymysql"
        url = url.set(drivername=f"mysql+{driver}")  # This dialect serves both.
        if driver != "pymysql":
            return sa.create_engine(url)
        require("pymysql", "mysql")
        engine = sa.create_engine(url.set(query=_SETTINGS | dict(url.query)), pool_use_lifo=True)
        sa.event.listen(engine, "connect", _keep_alive)
        return engine

    @contextmanager
    def transaction(self, connection: sa.Connection, *, write: bool) -> Iterator[None]:
        # Writers take no gap locks at this level, which spares them most deadlocks.
        level = "READ COMMITTED" if write else "REPEATABLE READ"
        with connection.begin():
            connection.exec_driver_sql(f"SET TRANSACTION ISOLATION LEVEL {level}")
            connection.exec_driver_sql("START TRANSACTION")
            yield

    def is_in_transaction(self, connection: sa.Connection, *, write: bool) -> bool:
        return not connection.exec_driver_sql("SELECT @@autocommit").scalar()

    def is_contention(self, error: BaseException) -> bool:
        return bool(error.args) and error.args[0] in _CONTENTION

    def lock(self, engine: sa.Engine, name: str) -> AbstractContextManager[bool]:
        # Locks belong to the whole server, and their names hold 64 characters.
        key = sa.func.left(sa.func.concat(f"recsim {name} ", sa.func.database()), 64)
        take, free = sa.func.get_lock(key, 0), sa.func.release_lock(key)
        return server_lock(engine, sa.select(take), sa.select(free))

    def write_records(
        self, connection: sa.Connection, table: sa.Table, records: np.ndarray, merge: Merge
    ) -> int:
        verb, ending = "INSERT", ""
        if merge.replace_if is None:
            verb = "INSERT IGNORE"
        else:
            wins = condition(table, merge.replace_if, "{}", "VALUES({})")
            ending = "ON DUPLICATE KEY UPDATE " + ", ".join(
                f"{name} = IF({wins}, VALUES({name}), {name})" for name in changing_columns(table)
            )
        written = 0
        for start in range(0, len(records), _ROWS_A_STATEMENT):
            part = records[start : start + _ROWS_A_STATEMENT]
            packed = part.tobytes().hex(" ", part.itemsize).replace(" ", "' X'")
            columns = [f"X'{packed}'".split(), *(literals(part, c) for c in fields(table))]
            values = "),(".join(map(",".join, zip(*columns, strict=True)))
            statement = f"{verb} {insert_into(table)} VALUES ({values}) {ending}"
            count = connection.exec_driver_sql(statement).rowcount
            # An upsert counts a replaced row twice, and any other row once.
            written += count - len(part) if ending else count
        return written

    def insert_missing(self, table: sa.Table) -> sa.Insert:
        # IGNORE would also cut a long id, but those are refused before they get here.
        return table.insert().prefix_with("IGNORE")

    def replace_table(
        self, connection: sa.Connection, old: sa.Table, new: sa.Table, exists: bool
    ) -> None:
        quoted = connection.dialect.identifier_preparer.format_table
        aside = f"{new.name}_old"
        make_room = f"{quoted(old)} TO {aside}, " if exists else ""
        connection.exec_driver_sql(f"DROP TABLE IF EXISTS {aside}")  # Left by a crash.
        connection.exec_driver_sql(f"RENAME TABLE {make_room}{quoted(new)} TO {quoted(old)}")
        connection.exec_driver_sql(f"DROP TABLE IF EXISTS {aside}")

    def fetch(self, driver_connection: Any, sql: str, parameters: tuple[Any, ...]) -> list[Any]:
        rows = super().fetch(driver_connection, sql, parameters)
        if rows and isinstance(rows[0][0], bytes):  # A key.
            return [(key.decode(), *rest) for key, *rest in rows]
        return rows


def _keep_alive(driver: Any, _: object) -> None:
    """PyMySQL has no setting for this. Not every system or kind of socket has each option."""
    for name, value in _KEEP_ALIVE.items():
        with suppress(AttributeError, OSError):
            driver._sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
