"""PostgreSQL. COPY needs psycopg 3; an application's Engine may bring another driver."""

import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import numpy as np
import sqlalchemy as sa

from recsim.runtime.extras import require
from recsim.store.dialects import base
from recsim.store.dialects.base import KEEP, Dialect, Merge, driver_of, index_fields, run
from recsim.store.schema import name_in, state

_SETTINGS = {
    "connect_timeout": str(base.CONNECT_SECONDS),
    "client_encoding": "utf8",
    # A connection whose packets vanish then ends within about half a minute.
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
}
# A snapshot's connections wait for each other unseen by the server, so an ALTER TABLE between two
# of them would queue the application for good. So a read gives way at once, and starts again.
_BRIEF_LOCKS = "SET LOCAL lock_timeout = '100ms'"
# A connection may idle while the others of its snapshot read, or while a block is prepared.
_READ = f"REPEATABLE READ; {_BRIEF_LOCKS}; SET LOCAL idle_in_transaction_session_timeout = 0"
_WRITE = "READ COMMITTED; {}; SET LOCAL idle_in_transaction_session_timeout = '30min'"
_NO_TIMEOUTS = (
    "SELECT set_config(name, '0', true) FROM pg_settings WHERE name = 'transaction_timeout'"
)
_CONTENTION = {"40001", "40P01", "55P03"}  # Serialisation, deadlock, lock timeout.
_POOLED = "recsim: behind a pooler"
_COPY_START = b"PGCOPY\n\xff\r\n\x00" + bytes(8)
_COPY_END = b"\xff\xff"
_LEAST_TO_COPY = 2048
_LEAST_TO_ANALYSE = 200_000
_SAMPLE = 64
_ROWS_A_STATEMENT = 16_384
_PAGES_A_BLOCK = 256  # The server copies a block several times, best within its cache.
_TEXTS = "json_array_elements_text(CAST(? AS json))"  # Drivers spell out an array slowly.
_to_json = json.JSONEncoder(ensure_ascii=False).encode  # SQL_ASCII takes no escapes.


class Postgres(Dialect):
    use_schema = "SET search_path TO"
    joined = "NULL", "string_agg(packed, '')"
    # With a plain number, it would sort all of a user's rows, expecting fewer than that.
    few_rows = "LIMIT (SELECT {})"
    json_array = "json_agg"
    hold_rows = "FOR KEY SHARE"
    list_indexes = (
        "SELECT tablename, indexname FROM pg_indexes "
        "WHERE coalesce(schemaname = CAST(? AS text), schemaname = ANY(current_schemas(false)))"
    )

    def create_engine(self, url: sa.URL) -> sa.Engine:
        driver = url.drivername.partition("+")[2] or "psycopg"
        url = url.set(drivername=f"postgresql+{driver}")
        if driver == "psycopg":
            require("psycopg", "postgres")
            url = url.set(query=_SETTINGS | dict(url.query))
        return sa.create_engine(url, **base.POOL)

    @contextmanager
    def transaction(self, connection: sa.Connection, *, write: bool) -> Iterator[None]:
        with _autocommit(connection.connection, False), connection.begin():
            settings = _WRITE.format(_usual_locks()) if write else _READ
            run(connection, f"SET TRANSACTION ISOLATION LEVEL {settings}")
            yield

    def is_in_transaction(self, connection: sa.Connection, *, write: bool) -> bool:
        return not driver_of(connection).autocommit

    def without_transaction(self, pooled: Any) -> AbstractContextManager[None]:
        return _autocommit(pooled, True)

    def interrupt(self, engine: sa.Engine, driver: Any) -> None:
        # psycopg's plain cancel holds the GIL while it waits for the server.
        if hasattr(driver, "cancel_safe"):
            driver.cancel_safe(timeout=base.CONNECT_SECONDS)
        else:
            driver.cancel()

    @contextmanager
    def lock(self, engine: sa.Engine, name: str) -> Iterator[bool]:
        """It belongs to an idle transaction, as a pooler would pass a session's on to others."""
        with engine.connect() as connection, self.transaction(connection, write=True):
            connection.detach()  # The work under the lock may need the pool's only place.
            run(connection, f"SET LOCAL idle_in_transaction_session_timeout = 0; {_NO_TIMEOUTS}")
            # The table's number is the same for every role, and differs for every store.
            take = "SELECT pg_try_advisory_xact_lock(?, CAST(CAST(to_regclass(?) AS oid) AS int))"
            try:
                yield bool(
                    run(connection, take, _number(name), name_in(connection, state)).scalar()
                )
            finally:
                with suppress(sa.exc.DBAPIError):  # If the server has gone, so has the lock.
                    connection.rollback()

    @contextmanager
    def taking_turns(self, connection: sa.Connection, name: str) -> Iterator[None]:
        run(connection, f"SELECT pg_advisory_xact_lock({_number(name)})")
        yield

    @contextmanager
    def in_schema(self, connection: sa.Connection, schema: str) -> Iterator[None]:
        before = run(connection, "SHOW search_path").scalar()
        change = "SELECT set_config('search_path', ?, true)"
        run(connection, change, connection.dialect.identifier_preparer.quote_identifier(schema))
        yield
        run(connection, change, before)

    def can_share_snapshots(self, connection: sa.Connection) -> bool:
        return not connection.info[_POOLED]  # It may have no other connection to give.

    def share_snapshot(
        self, connection: sa.Connection, others: Sequence[Callable[[str], object]]
    ) -> bool:
        try:
            name = connection.scalar(sa.select(sa.func.pg_export_snapshot()))
        except sa.exc.DBAPIError as error:  # It writes a file, and the disk may be full.
            if error.connection_invalidated:
                raise
            run(connection, f"ROLLBACK AND CHAIN; SET TRANSACTION ISOLATION LEVEL {_READ}")
            return False
        for execute in others:
            execute(f"SET TRANSACTION SNAPSHOT '{name}'")
        return True

    def is_contention(self, error: BaseException) -> bool:
        # After a table has changed, the rollback makes the driver prepare its statements anew.
        is_stale = _code(error) == "0A000" and "RevalidateCachedQuery" in _routine(error)
        return _code(error) in _CONTENTION or is_stale

    def is_foreign_text(self, error: BaseException) -> bool:
        return _code(error) == "22P05"

    def fetch(self, driver: Any, sql: str, parameters: tuple[Any, ...]) -> list[Any]:
        if not hasattr(driver, "pgconn"):  # Not psycopg 3.
            return super().fetch(driver, sql, parameters)
        with driver.cursor(binary=True) as cursor:
            return cursor.execute(sql.replace("?", "%s"), parameters).fetchall()

    def with_literals(self, sql: str) -> str:
        return sql.replace("X'", "bytea '\\x")

    def cut_up(self, connection: sa.Connection, table: sa.Table) -> list[str] | None:
        if (connection.dialect.server_version_info or ()) < (14,):  # It can't seek to a page.
            return None
        # Views, and tables with partitions or children, have their rows elsewhere.
        pages = run(
            connection,
            "SELECT pg_relation_size(oid) / current_setting('block_size')::int FROM pg_class "
            "WHERE oid = to_regclass(?) AND relkind = 'r' AND NOT relhassubclass",
            name_in(connection, table),
        ).scalar()
        if pages is None:
            return None
        return [
            f"ctid >= '({first},0)' AND ctid < '({first + _PAGES_A_BLOCK},0)'"
            for first in range(0, pages, _PAGES_A_BLOCK)
        ]

    def find_keys(
        self, connection: sa.Connection, table: sa.Table, keys: Sequence[str], *, hold: bool
    ) -> list[tuple[str, int]]:
        if len(keys) == 1:
            return super().find_keys(connection, table, keys, hold=hold)
        select = f"SELECT key, id FROM {name_in(connection, table)} WHERE key IN (SELECT {_TEXTS})"
        return self.fetch_on(connection, f"{select} {self.hold_rows * hold}", _to_json(keys))

    def write_records(
        self,
        connection: sa.Connection,
        table: sa.Table,
        records: np.ndarray,
        merge: Merge,
        texts: np.ndarray | None = None,
    ) -> int:
        # COPY is much faster, but fails on a key that is taken. A sample shows whether to try it.
        if merge is KEEP and len(records) >= _LEAST_TO_COPY and _can_copy(connection):
            where = " OR ".join(_key_is(table, one) for one in records[:: len(records) // _SAMPLE])
            sample = f"SELECT 1 FROM {name_in(connection, table)} WHERE {where} LIMIT 1"
            if not run(connection, sample).first():
                taken = connection.dialect.loaded_dbapi.errors.UniqueViolation
                with suppress(taken), connection.begin_nested():
                    _copy(connection, table, records, texts)
                    return len(records)
        ending = self.with_literals(base.on_conflict(table, merge))
        return _insert(connection, table, records, ending, texts)

    def add_keys(
        self, connection: sa.Connection, table: sa.Table, columns: dict[str, Sequence[str]]
    ) -> dict[str, int]:
        insert = (
            f"INSERT INTO {name_in(connection, table)} ({', '.join(columns)}) "
            f"SELECT {', '.join([_TEXTS] * len(columns))} ON CONFLICT DO NOTHING RETURNING key, id"
        )
        return dict(self.fetch_on(connection, insert, *map(_to_json, columns.values())))

    def insert_rows(
        self, connection: sa.Connection, table: sa.Table, rows: Sequence[tuple[Any, ...]]
    ) -> None:
        if not _can_copy(connection):
            super().insert_rows(connection, table, rows)
            return
        copying = f"COPY {name_in(connection, table)} FROM STDIN"
        with driver_of(connection).cursor() as cursor, cursor.copy(copying) as copy:
            for row in rows:
                copy.write_row(row)

    def note_growth(self, connection: sa.Connection, table: sa.Table, rows: int) -> None:
        if rows >= _LEAST_TO_ANALYSE:
            run(connection, f"ANALYZE (SKIP_LOCKED) {name_in(connection, table)} (user_id)")

    def export_type(self, dialect: sa.Dialect, type_: Any, *, indexed: bool) -> Any:
        return sa.Uuid(as_uuid=False) if type_ is sa.Uuid else sa.Text()

    def create_export(self, connection: sa.Connection, table: sa.Table) -> None:
        table.create(connection)
        # Without this, a table in a publication refuses every DELETE.
        run(connection, f"ALTER TABLE {name_in(connection, table)} REPLICA IDENTITY FULL")

    def empty_export(self, connection: sa.Connection, table: sa.Table) -> None:
        name = name_in(connection, table)
        lacks_identity = (  # As those of release 0.1 do.
            "SELECT relreplident = 'd' AND EXISTS (SELECT FROM pg_publication_tables p "
            "WHERE p.tablename = relname) FROM pg_class WHERE oid = to_regclass(?)"
        )
        if run(connection, lacks_identity, name).scalar():
            _without_queueing(connection, f"ALTER TABLE {name} REPLICA IDENTITY FULL")
        connection.execute(table.delete())

    def replace_table(
        self, connection: sa.Connection, old: sa.Table, new: sa.Table, exists: bool
    ) -> None:
        _without_queueing(connection, f"DROP TABLE IF EXISTS {name_in(connection, old)}")
        name = connection.dialect.identifier_preparer.quote(old.name)
        run(connection, f"ALTER TABLE {name_in(connection, new)} RENAME TO {name}")


@contextmanager
def _autocommit(pooled: Any, wanted: bool) -> Iterator[None]:
    driver = pooled.dbapi_connection
    if _POOLED not in pooled.info:
        pooled.info[_POOLED] = _is_behind_a_pooler(driver)
    before = driver.autocommit
    driver.commit()  # What the Engine's listeners have set. With nothing open, it costs nothing.
    driver.autocommit = wanted
    try:
        yield
    finally:
        if not getattr(driver, "closed", False):
            driver.autocommit = before


def _is_behind_a_pooler(driver: Any) -> bool:
    """A pooler greets its client with a process number of its own making."""
    if not hasattr(driver, "info"):
        return False
    with driver.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        is_pooled = cursor.fetchone()[0] != driver.info.backend_pid
    if is_pooled and hasattr(driver, "prepare_threshold"):
        driver.prepare_threshold = None  # The next transaction may reach another process.
    return is_pooled


def _without_queueing(connection: sa.Connection, statement: str) -> None:
    """New readers would wait behind a statement that waits for old ones."""
    run(connection, f"{_BRIEF_LOCKS}; {statement}; {_usual_locks()}")


def _usual_locks() -> str:
    return f"SET LOCAL lock_timeout = '{base.LOCK_SECONDS}s'"


def _number(name: str) -> int:
    return zlib.crc32(f"recsim {name}".encode()) >> 1


def _code(error: BaseException) -> str | None:
    return getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)


def _routine(error: BaseException) -> str:
    return getattr(getattr(error, "diag", None), "source_function", None) or ""


def _can_copy(connection: sa.Connection) -> bool:
    return connection.dialect.driver == "psycopg" and not connection.dialect.is_async


def _key_is(table: sa.Table, record: np.void) -> str:
    return " AND ".join(f"{name} = {record[name]}" for name in index_fields(table))


def _spans(records: np.ndarray) -> Iterator[slice]:
    return (slice(n, n + _ROWS_A_STATEMENT) for n in range(0, len(records), _ROWS_A_STATEMENT))


def _insert(
    connection: sa.Connection,
    table: sa.Table,
    records: np.ndarray,
    ending: str,
    texts: np.ndarray | None,
) -> int:
    fields, size = index_fields(table), records.itemsize
    names = base.written_columns(table, texts is not None)
    into = f"INSERT INTO {name_in(connection, table)} ({names})"
    if len(records) == 1:
        one = [records[name].item() for name in fields] + ([] if texts is None else [texts[0]])
        statement = f"{into} VALUES (?{', ?' * len(one)}) {ending}"
        return run(connection, statement, records.tobytes(), *one).rowcount
    arrays = ["unnest(CAST(CAST(? AS text) AS int8[]))"] * len(fields) + [_TEXTS] * (
        texts is not None
    )
    given = names.removeprefix("packed, ")
    statement = (
        f"{into} SELECT substr(CAST(? AS bytea), CAST(n AS int) * {size} - {size - 1}, {size}), "
        f"{given} FROM ROWS FROM ({', '.join(arrays)}) WITH ORDINALITY given({given}, n) {ending}"
    )
    written = 0
    for span in _spans(records):
        columns = [f"{{{str(records[name][span].tolist())[1:-1]}}}" for name in fields]
        columns += [] if texts is None else [_to_json(texts[span].tolist())]
        written += run(connection, statement, records[span].tobytes(), *columns).rowcount
    return written


def _copy(
    connection: sa.Connection, table: sa.Table, records: np.ndarray, texts: np.ndarray | None
) -> None:
    names = base.written_columns(table, texts is not None)
    copying = f"COPY {name_in(connection, table)} ({names}) FROM STDIN (FORMAT binary)"
    with driver_of(connection).cursor() as cursor, cursor.copy(copying) as copy:
        copy.write(_COPY_START)
        for span in _spans(records):  # The server works on one while the next is made.
            columns = [records[span].view(f"V{records.itemsize}")]
            columns += [records[name][span] for name in index_fields(table)]
            if texts is not None:
                columns.append(np.array([(text or "").encode() for text in texts[span].tolist()]))
            copy.write(_copy_rows(columns))
        copy.write(_COPY_END)


def _copy_rows(columns: list[np.ndarray]) -> bytes:
    """Binary COPY: a row is its number of fields, then each one's length and big-endian value.

    The last column may be text, which is NULL where it is empty.
    """
    layout: list[tuple[str, Any]] = [("fields", ">i2")]
    for at, column in enumerate(columns):
        layout += [(f"length {at}", ">i4"), (f"value {at}", column.dtype.newbyteorder(">"))]
    rows = np.empty(len(columns[0]), layout)
    rows["fields"] = len(columns)
    for at, column in enumerate(columns):
        rows[f"length {at}"], rows[f"value {at}"] = column.itemsize, column
    if column.dtype.kind != "S":
        return rows.tobytes()
    lengths = np.strings.str_len(column)
    rows[f"length {at}"] = np.where(lengths, lengths, -1)
    kept = np.arange(rows.itemsize) < (rows.itemsize - column.itemsize + lengths)[:, None]
    return rows.view(np.uint8)[kept.ravel()].tobytes()
