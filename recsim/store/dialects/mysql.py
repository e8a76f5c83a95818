"""MariaDB and MySQL."""

import json
import socket
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import islice
from typing import Any

import numpy as np
import sqlalchemy as sa
from sqlalchemy.dialects.mysql import LONGTEXT

from recsim.limits import MAX_ID_BYTES
from recsim.runtime.extras import require
from recsim.store.dialects import base
from recsim.store.dialects.base import CONNECT_SECONDS, KEEP, Dialect, Merge, server_lock

_SETTINGS = {"connect_timeout": str(CONNECT_SECONDS), "charset": "utf8mb4"}
# A connection whose packets vanish then ends within about half a minute.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4, "TCP_USER_TIMEOUT": 30_000}
_CONTENTION = {1020, 1205, 1213}  # Row changed since it was read, lock timeout, deadlock.
_LONG_STRINGS = f"group_concat_max_len = {256 << 20}"
# group_concat cuts silently. Each server obeys one of the comments, for this statement alone.
_SELECT = f"/*M! SET STATEMENT {_LONG_STRINGS} FOR */ SELECT /*+ SET_VAR({_LONG_STRINGS}) */"
# Both keep a statement below the smallest usual max_allowed_packet.
_ROWS_A_STATEMENT = 8192
_KEYS_A_STATEMENT = 400


class Mysql(Dialect):
    select_joined = f"{_SELECT} count(*), group_concat(packed SEPARATOR '')"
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
        if merge is KEEP:
            verb = "INSERT IGNORE"
        else:
            wins = base.condition(table, merge, "{}", "VALUES({})")
            ending = "ON DUPLICATE KEY UPDATE " + ", ".join(
                f"{name} = IF({wins}, VALUES({name}), {name})"
                for name in base.changing_columns(table)
            )
        written = 0
        for start in range(0, len(records), _ROWS_A_STATEMENT):
            part = records[start : start + _ROWS_A_STATEMENT]
            packed = part.tobytes().hex(" ", part.itemsize).replace(" ", "' X'")
            columns = [
                f"X'{packed}'".split(),
                *(base.literals(part, c) for c in base.fields(table)),
            ]
            values = "),(".join(map(",".join, zip(*columns, strict=True)))
            statement = f"{verb} {base.insert_into(table)} VALUES ({values}) {ending}"
            count = connection.exec_driver_sql(statement).rowcount
            # An upsert counts a replaced row twice, and any other row once.
            written += count - len(part) if ending else count
        return written

    def find_keys(
        self, connection: sa.Connection, table: sa.Table, keys: Sequence[str], *, hold: bool
    ) -> list[tuple[str, int]]:
        # Answered from the key's index alone, it would lock that entry and not the row.
        counted = "length(t.text)" if "text" in table.c else "*"
        # PyMySQL takes microseconds for each parameter and each row, so they go in strings.
        ((count, found, numbers),) = self.fetch_on(
            connection,
            f"{_SELECT} count({counted}), group_concat(t.key SEPARATOR X'00'), group_concat(id) "
            f"FROM {table.name} t WHERE t.key IN ({','.join(map(_literal, keys))}) "
            f"{self.hold_rows if hold else ''}",
        )
        if not count:
            return []
        return list(zip(found.decode().split("\0"), json.loads(f"[{numbers}]"), strict=True))

    def add_keys(
        self, connection: sa.Connection, table: sa.Table, columns: dict[str, Sequence[str]]
    ) -> dict[str, int]:
        rows = map(",".join, zip(*(map(_literal, own) for own in columns.values()), strict=True))
        insert = f"INSERT IGNORE INTO {table.name} (`{'`, `'.join(columns)}`) VALUES"
        while some := list(islice(rows, _KEYS_A_STATEMENT)):
            connection.exec_driver_sql(f"{insert} ({'),('.join(some)})")
        return dict(self.find_keys(connection, table, columns["key"], hold=True))

    def replace_table(
        self, connection: sa.Connection, old: sa.Table, new: sa.Table, exists: bool
    ) -> None:
        quoted = connection.dialect.identifier_preparer.format_table
        aside = f"{new.name}_old"
        make_room = f"{quoted(old)} TO {aside}, " if exists else ""
        connection.exec_driver_sql(f"DROP TABLE IF EXISTS {aside}")  # Left by a crash.
        connection.exec_driver_sql(f"RENAME TABLE {make_room}{quoted(new)} TO {quoted(old)}")
        connection.exec_driver_sql(f"DROP TABLE IF EXISTS {aside}")

    def export_type(self, dialect: sa.Dialect, type_: Any, *, indexed: bool) -> Any:
        collation = f"utf8mb4_{'nopad' if getattr(dialect, 'is_mariadb', False) else '0900'}_bin"
        return sa.String(MAX_ID_BYTES, collation) if indexed else LONGTEXT(collation=collation)

    def fetch(self, driver_connection: Any, sql: str, parameters: tuple[Any, ...]) -> list[Any]:
        rows = super().fetch(driver_connection, sql, parameters)
        if rows and isinstance(rows[0][0], bytes):  # A key.
            return [(key.decode(), *rest) for key, *rest in rows]
        return rows


def _literal(text: str) -> str:
    return f"X'{text.encode().hex()}'"


def _keep_alive(driver: Any, _: object) -> None:
    """PyMySQL has no setting for this. Not every system or kind of socket has each option."""
    for name, value in _KEEP_ALIVE.items():
        with suppress(AttributeError, OSError):
            driver._sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
