"""PostgreSQL. COPY needs psycopg 3; an application's Engine may bring another driver."""

import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import numpy as np
import sqlalchemy as sa

from recsim.runtime.extras import require
from recsim.store.dialects import base
from recsim.store.dialects.base import CONNECT_SECONDS, KEEP, Dialect, Merge, driver_of, server_lock

_SETTINGS = {
    "connect_timeout": str(CONNECT_SECONDS),
    "client_encoding": "utf8",
    # A connection whose packets vanish then ends within about half a minute.
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
}
_CONTENTION = {"40001", "40P01", "55P03"}  # Serialisation, deadlock, lock timeout.
_COPY_START = b"PGCOPY\n\xff\r\n\x00" + bytes(8)
_COPY_END = b"\xff\xff"
_LEAST_TO_COPY = 2048
_LEAST_TO_ANALYSE = 200_000
_SAMPLE = 64
_ROWS_A_STATEMENT = 16_384
_PAGES_A_BLOCK = 1024
_TEXTS = "json_array_elements_text(CAST(? AS json))"  # Drivers spell out an array slowly.


class Postgres(Dialect):
    select_joined = "SELECT NULL, string_agg(packed, '')"
    json_array = "json_agg"
    hold_rows = "FOR KEY SHARE"

    def create_engine(self, url: sa.URL) -> sa.Engine:
        driver = url.drivername.partition("+")[2] or "psycopg"
        url = url.set(drivername=f"postgresql+{driver}")
        if driver == "psycopg":
            require("psycopg", "postgres")
            url = url.set(query=_SETTINGS | dict(url.query))
        return sa.create_engine(url, pool_use_lifo=True)

    @contextmanager
    def transaction(self, connection: sa.Connection, *, write: bool) -> Iterator[None]:
        level = "READ COMMITTED" if write else "REPEATABLE READ"
        with _autocommit(driver_of(connection), False), connection.begin():
            connection.exec_driver_sql(f"SET TRANSACTION ISOLATION LEVEL {level}")
            yield

    def is_in_transaction(self, connection: sa.Connection, *, write: bool) -> bool:
        return not driver_of(connection).autocommit

    def is_contention(self, error: BaseException) -> bool:
        return (getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)) in _CONTENTION

    def lock(self, engine: sa.Engine, name: str) -> AbstractContextManager[bool]:
        # Each schema of a database may hold a store of its own.
        key = (
            zlib.crc32(f"recsim {name}".encode()) >> 1,
            sa.func.hashtext(sa.func.current_schema()),
        )
        take, free = sa.func.pg_try_advisory_lock(*key), sa.func.pg_advisory_unlock(*key)
        return server_lock(engine, sa.select(take), sa.select(free))

    def write_records(
        self, connection: sa.Connection, table: sa.Table, records: np.ndarray, merge: Merge
    ) -> int:
        if (
            merge is not KEEP
            or len(records) < _LEAST_TO_COPY
            or connection.dialect.driver != "psycopg"
        ):
            return _insert(connection, table, records, merge)
        # COPY is much faster, but fails on a key that is taken. A sample shows whether to try it.
        sample = records[:: len(records) // _SAMPLE]
        where = " OR ".join(_key_is(table, record) for record in sample)
        if not connection.exec_driver_sql(f"SELECT 1 FROM {table.name} WHERE {where}").first():
            with (
                suppress(connection.dialect.loaded_dbapi.errors.UniqueViolation),
                connection.begin_nested(),
            ):
                _copy(connection, table, records)
                return len(records)
        return _insert(connection, table, records, merge)

    def find_keys(
        self, connection: sa.Connection, table: sa.Table, keys: Sequence[str], *, hold: bool
    ) -> list[tuple[str, int]]:
        if len(keys) == 1:
            return super().find_keys(connection, table, keys, hold=hold)
        select = f"SELECT key, id FROM {table.name} WHERE key IN (SELECT {_TEXTS})"
        ending = self.hold_rows if hold else ""
        return self.fetch_on(connection, f"{select} {ending}", json.dumps(keys))

    def add_keys(
        self, connection: sa.Connection, table: sa.Table, columns: dict[str, Sequence[str]]
    ) -> dict[str, int]:
        insert = (
            f"INSERT INTO {table.name} ({', '.join(columns)}) "
            f"SELECT {', '.join([_TEXTS] * len(columns))} ON CONFLICT DO NOTHING RETURNING key, id"
        )
        return dict(self.fetch_on(connection, insert, *map(json.dumps, columns.values())))

    def note_growth(self, connection: sa.Connection, table: sa.Table, rows: int) -> None:
        if rows >= _LEAST_TO_ANALYSE:
            connection.exec_driver_sql(f"ANALYZE (SKIP_LOCKED) {table.name} (user_id)")

    def cut_up(self, connection: sa.Connection, table: sa.Table) -> list[str] | None:
        if (connection.dialect.server_version_info or ()) < (14,):  # It can't seek to a page.
            return None
        # Views, and tables with partitions or children, have their rows elsewhere.
        pages = connection.exec_driver_sql(
            "SELECT pg_relation_size(oid) / current_setting('block_size')::int FROM pg_class "
            "WHERE oid = to_regclass(%s) AND relkind = 'r' AND NOT relhassubclass",
            (connection.dialect.identifier_preparer.format_table(table),),
        ).scalar()
        if pages is None:
            return None
        return [
            f"ctid >= '({first},0)' AND ctid < '({first + _PAGES_A_BLOCK},0)'"
            for first in range(0, pages, _PAGES_A_BLOCK)
        ]

    def insert_rows(
        self, connection: sa.Connection, table: sa.Table, rows: Sequence[tuple[Any, ...]]
    ) -> None:
        if connection.dialect.driver != "psycopg":
            super().insert_rows(connection, table, rows)
            return
        name = connection.dialect.identifier_preparer.format_table(table)
        with (
            driver_of(connection).cursor() as cursor,
            cursor.copy(f"COPY {name} FROM STDIN") as copy,
        ):
            for row in rows:
                copy.write_row(row)

    def replace_table(
        self, connection: sa.Connection, old: sa.Table, new: sa.Table, exists: bool
    ) -> None:
        def shape(table: sa.Table) -> list[tuple[str, str]]:
            columns = sa.inspect(connection).get_columns(table.name)
            return [(column["name"], repr(column["type"])) for column in columns]

        quoted = connection.dialect.identifier_preparer.format_table
        if exists and shape(old) == shape(new):
            # Refilled, the table keeps its grants and the views on it.
            connection.exec_driver_sql(f"LOCK TABLE {quoted(old)} IN EXCLUSIVE MODE")
            connection.execute(old.delete())
            connection.exec_driver_sql(f"INSERT INTO {quoted(old)} SELECT * FROM {quoted(new)}")
            new.drop(connection)
        else:
            old.drop(connection, checkfirst=True)
            connection.exec_driver_sql(f"ALTER TABLE {quoted(new)} RENAME TO {quoted(old)}")

    def export_type(self, dialect: sa.Dialect, type_: Any, *, indexed: bool) -> Any:
        return sa.Uuid(as_uuid=False) if type_ is sa.Uuid else sa.Text()

    def fetch(self, driver_connection: Any, sql: str, parameters: tuple[Any, ...]) -> list[Any]:
        if not hasattr(driver_connection, "pgconn"):  # Not psycopg 3.
            return super().fetch(driver_connection, sql, parameters)
        with driver_connection.cursor(binary=True) as cursor:
            return cursor.execute(sql.replace("?", "%s"), parameters).fetchall()

    def without_transaction(self, driver_connection: Any) -> AbstractContextManager[None]:
        return _autocommit(driver_connection, True)

    def share_snapshot(self, connection: sa.Connection, others: list[sa.Connection]) -> bool:
        try:
            name = connection.scalar(sa.select(sa.func.pg_export_snapshot()))
        except sa.exc.DBAPIError as error:  # It writes a file, and the disk may be full.
            if error.connection_invalidated:
                raise
            connection.exec_driver_sql("ROLLBACK AND CHAIN")  # Begins again at the same level.
            return False
        for other in others:
            other.exec_driver_sql(f"SET TRANSACTION SNAPSHOT '{name}'")
        return True


@contextmanager
def _autocommit(driver: Any, wanted: bool) -> Iterator[None]:
    before = driver.autocommit
    driver.autocommit = wanted
    try:
        yield
    finally:
        if not getattr(driver, "closed", False):
            driver.autocommit = before


def _key_is(table: sa.Table, record: np.void) -> str:
    return " AND ".join(f"{name} = {record[name]}" for name in table.primary_key.columns.keys())  # noqa: SIM118


def _insert(connection: sa.Connection, table: sa.Table, records: np.ndarray, merge: Merge) -> int:
    columns, size = base.fields(table), records.itemsize
    names = ", ".join(column.name for column in columns)
    arrays = ", ".join(f"CAST(%s AS {c.type.compile(connection.dialect)}[])" for c in columns)
    statement = (
        f"INSERT {base.insert_into(table)} "
        f"SELECT substr(CAST(%s AS bytea), CAST(n AS int) * {size} - {size - 1}, {size}), {names} "
        f"FROM unnest({arrays}) WITH ORDINALITY AS given({names}, n) "
        + base.on_conflict(table, merge)
    )
    written = 0
    for part in np.split(records, range(_ROWS_A_STATEMENT, len(records), _ROWS_A_STATEMENT)):
        values = part.tobytes(), *(f"{{{','.join(base.literals(part, c))}}}" for c in columns)
        written += connection.exec_driver_sql(statement, values).rowcount
    return written


def _copy(connection: sa.Connection, table: sa.Table, records: np.ndarray) -> None:
    names = ", ".join(table.info["record"].names)
    copying = f"COPY {table.name} (packed, {names}) FROM STDIN (FORMAT binary)"
    with driver_of(connection).cursor() as cursor, cursor.copy(copying) as copy:
        copy.write(_COPY_START)
        # The server works on one part while the next is made.
        for part in np.split(records, range(_ROWS_A_STATEMENT, len(records), _ROWS_A_STATEMENT)):
            copy.write(_copy_rows(part, base.fields(table)))
        copy.write(_COPY_END)


def _copy_rows(records: np.ndarray, columns: list[sa.Column[Any]]) -> bytes:
    """Binary COPY: a row is its number of fields, then each one's length and big-endian value."""
    cells = {"packed": (records.view(f"V{records.itemsize}"), np.zeros(len(records), bool))}
    cells |= {column.name: base.column_values(records, column) for column in columns}
    layout: list[tuple[str, Any]] = [("fields", ">i2")]
    for name, (values, _) in cells.items():
        layout += [(f"{name} length", ">i4"), (name, values.dtype.newbyteorder(">"))]
    rows = np.empty(len(records), layout)
    rows["fields"] = len(cells)
    kept = np.ones((len(rows), rows.itemsize), bool)
    for name, (values, null) in cells.items():
        rows[name] = values
        # A NULL is the length -1, and no value.
        rows[f"{name} length"] = np.where(null, -1, values.itemsize)
        start = rows.dtype.fields[name][1]  # type: ignore[index]
        kept[null, start : start + values.itemsize] = False
    return rows.view(np.uint8)[kept.ravel()].tobytes()
