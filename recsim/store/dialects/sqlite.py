"""SQLite, through the standard library's driver alone: a second copy would break its locks."""

import gc
import os
import socket
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import lru_cache
from itertools import chain
from threading import get_ident
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import sqlalchemy as sa

from recsim.errors import DatabaseError
from recsim.store.dialects.base import (
    Dialect,
    Merge,
    driver_of,
    index_fields,
    on_conflict,
    written_columns,
)

# Running a statement costs more than a row does, so each one carries many.
_ROWS_A_STATEMENT = 120
_ROWS_A_BLOCK = 500_000
_memory_locks: WeakKeyDictionary[sa.Engine, dict[str, threading.Lock]] = WeakKeyDictionary()
_borrowers: dict[int, int] = {}  # The thread that has taken a connection from any pool, by its id.


@sa.event.listens_for(sa.Pool, "checkout")
def _note_borrower(driver: Any, *_: object) -> None:
    _borrowers[id(driver)] = get_ident()


@sa.event.listens_for(sa.Pool, "reset")
def _forget_borrower(driver: Any, *_: object) -> None:
    _borrowers.pop(id(driver), None)


class Sqlite(Dialect):
    in_process = True
    longest_pause = 0.0  # Its driver does the waiting.
    # In a UTF-16 file, group_concat converts the bytes as if they were text. -1 fails the check.
    joined = (
        "CASE WHEN length(CAST('a' AS BLOB)) > 1 THEN -1 END",
        "CAST(group_concat(packed, '') AS BLOB)",
    )
    list_indexes = "SELECT tbl_name, name FROM sqlite_master WHERE type = 'index' AND ? IS NULL"
    json_array = "json_group_array"

    def create_engine(self, url: sa.URL) -> sa.Engine:
        if self.in_memory(url):
            return sa.create_engine(
                url, poolclass=sa.StaticPool, connect_args={"check_same_thread": False}
            )
        if "uri" not in url.query:
            url = url.set(database=os.path.abspath(os.path.expanduser(str(url.database))))
        url = url.set(query={"timeout": "1"} | dict(url.query))  # The store then tries again.
        engine = sa.create_engine(url, max_overflow=-1, pool_size=16, pool_use_lifo=True)
        sa.event.listen(engine, "connect", _configure)
        return engine

    def in_memory(self, url: sa.URL) -> bool:
        path = url.database or ":memory:"
        return path in (":memory:", "file::memory:") or url.query.get("mode") == "memory"

    def explain(self, reason: str) -> str:
        # All that it says when it can't size a side file.
        return reason + ". Check whether the disk is full." * (reason == "disk I/O error")

    def lacks_file(self, engine: sa.Engine) -> bool:
        url = engine.url
        return not (self.in_memory(url) or "uri" in url.query or os.path.exists(str(url.database)))

    @contextmanager
    def transaction(self, connection: sa.Connection, *, write: bool) -> Iterator[None]:
        with _legacy_control(driver_of(connection)), connection.begin():
            _begin(connection, write=write)
            yield

    def is_in_transaction(self, connection: sa.Connection, *, write: bool) -> bool:
        driver: Any = connection.connection.driver_connection
        if getattr(driver, "autocommit", None) is True:
            return False
        if driver.isolation_level is None and not driver.in_transaction:
            return False
        if write:
            _begin(connection, write=True)
        return True

    def is_contention(self, error: BaseException) -> bool:
        return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY

    def is_blocked_by_this_thread(self, engine: sa.Engine) -> bool:
        """SQLite doesn't say who holds its lock, so this looks at the process's connections."""
        for driver in gc.get_objects():
            if issubclass(type(driver), sqlite3.Connection):
                # A closed one raises, and so does one that only another thread may use.
                with suppress(sqlite3.Error, OSError):
                    if (
                        driver.in_transaction
                        and _borrowers.get(id(driver), get_ident()) == get_ident()
                    ):
                        path = driver.execute("PRAGMA database_list").fetchall()[0][2]
                        if os.path.samefile(path, str(engine.url.database)):
                            return True
        return False

    def interrupt(self, engine: sa.Engine, driver: Any) -> None:
        driver.interrupt()

    @contextmanager
    def lock(self, engine: sa.Engine, name: str) -> Iterator[bool]:
        import filelock

        with ExitStack() as stack:
            if self.in_memory(engine.url):
                lock = _memory_locks.setdefault(engine, {}).setdefault(name, threading.Lock())
                if held := lock.acquire(blocking=False):
                    stack.callback(lock.release)
            else:
                with engine.connect() as connection:
                    path = connection.exec_driver_sql("PRAGMA database_list").all()[0].file
                try:
                    stack.enter_context(filelock.FileLock(f"{path}-{name}.lock", timeout=0))
                    held = True
                except filelock.Timeout:
                    held = False
                except OSError as error:
                    raise DatabaseError(f"Can't create a lock beside {path}: {error}") from error
            yield held

    def write_records(
        self,
        connection: sa.Connection,
        table: sa.Table,
        records: np.ndarray,
        merge: Merge,
        texts: np.ndarray | None = None,
    ) -> int:
        whole = len(records) - len(records) % _ROWS_A_STATEMENT
        columns = [records.view(f"V{records.itemsize}"), *(records[n] for n in index_fields(table))]
        columns += [] if texts is None else [texts]
        written = 0
        with closing(driver_of(connection).cursor()) as cursor:
            if whole:  # The table's check is for plain SQL, and would double an import's time.
                cursor.execute("PRAGMA ignore_check_constraints = ON")
            try:
                for span, rows in (slice(whole), _ROWS_A_STATEMENT), (slice(whole, None), 1):
                    if len(records[span]):
                        groups = _parameters([column[span].reshape(-1, rows) for column in columns])
                        cursor.executemany(_insert(table, rows, merge, texts is not None), groups)
                        written += cursor.rowcount
            finally:
                if whole:
                    cursor.execute("PRAGMA ignore_check_constraints = OFF")
        return written

    def add_keys(
        self, connection: sa.Connection, table: sa.Table, columns: dict[str, Sequence[str]]
    ) -> dict[str, int]:
        # With no other writer, the rows get consecutive numbers.
        keys = columns["key"]
        row = f"({','.join('?' * len(columns))})"
        insert = (
            f"INSERT INTO {table.name} ({', '.join(columns)}) VALUES {','.join([row] * len(keys))}"
        )
        values = list(chain.from_iterable(zip(*columns.values(), strict=True)))
        last = connection.exec_driver_sql(insert, tuple(values)).lastrowid
        return dict(zip(keys, range(last - len(keys) + 1, last + 1), strict=True))

    def cut_up(self, connection: sa.Connection, table: sa.Table) -> list[str] | None:
        run = connection.exec_driver_sql
        kind = "SELECT type, sql FROM sqlite_master WHERE name = ? COLLATE NOCASE"
        found = run(kind, (table.name,)).first()
        if table.schema or not found or found.type != "table" or "ROWID" in found.sql.upper():
            return None
        name = connection.dialect.identifier_preparer.format_table(table)
        onward = f"SELECT rowid FROM {name} WHERE rowid >= ? ORDER BY 1 LIMIT 1 OFFSET ?"
        starts = [-(2**63)]
        while (start := run(onward, (starts[-1], _ROWS_A_BLOCK)).scalar()) is not None:
            starts.append(start)
        ends = [start - 1 for start in starts[1:]] + [2**63 - 1]
        return [f"rowid BETWEEN {start} AND {end}" for start, end in zip(starts, ends, strict=True)]

    def insert_rows(
        self, connection: sa.Connection, table: sa.Table, rows: Sequence[tuple[Any, ...]]
    ) -> None:
        name = connection.dialect.identifier_preparer.format_table(table)
        marks = ", ".join("?" * len(table.columns))
        connection.exec_driver_sql(f"INSERT INTO {name} VALUES ({marks})", list(rows))

    def replace_table(
        self, connection: sa.Connection, old: sa.Table, new: sa.Table, exists: bool
    ) -> None:
        quoted = connection.dialect.identifier_preparer.format_table
        if exists:
            old.drop(connection)
        # Otherwise a view on the dropped table makes the renaming fail.
        legacy = _pragma(connection, "legacy_alter_table")
        connection.exec_driver_sql("PRAGMA legacy_alter_table = ON")
        try:
            connection.exec_driver_sql(f"ALTER TABLE {quoted(new)} RENAME TO {quoted(old)}")
        finally:
            connection.exec_driver_sql(f"PRAGMA legacy_alter_table = {legacy}")

    def fetch(self, driver: Any, sql: str, parameters: tuple[Any, ...]) -> list[Any]:
        return driver.execute(sql, parameters).fetchall()

    def can_share_snapshots(self, connection: sa.Connection) -> bool:
        # Outside WAL mode, a writer that waits for one reader would lock the next one out.
        return _pragma(connection, "journal_mode") == "wal"

    def share_snapshot(
        self, connection: sa.Connection, others: Sequence[Callable[[str], object]]
    ) -> bool:
        readers = [*others, connection.exec_driver_sql]
        try:
            for _ in range(20):
                for execute in readers:
                    execute("ROLLBACK")
                # The number changes with each commit by anyone else, and asking starts a read.
                before = _pragma(connection, "data_version")
                for execute in readers:
                    execute("BEGIN")
                    execute("PRAGMA data_version")
                if _pragma(connection, "data_version") == before:
                    return True
            return False
        finally:
            _begin(connection, write=False)  # If another has failed, it goes on alone.

    def place_of(self, engine: sa.Engine) -> object:
        with suppress(OSError):
            file = os.stat(engine.url.database or "")
            return socket.gethostname(), file.st_dev, file.st_ino
        return object()

    def scrub(self, connection: sa.Connection) -> bool:
        # secure_delete would miss the copies that splitting a page leaves in its unused part.
        driver = driver_of(connection)
        with _legacy_control(driver):
            driver.execute("VACUUM")
            tries = (driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall() for _ in range(5))
            return any(not is_busy for ((is_busy, *_),) in tries)


def _configure(driver: sqlite3.Connection, _: object) -> None:
    driver.execute("PRAGMA page_size = 16384")  # Only a new file takes it.
    try:
        driver.execute("PRAGMA journal_mode = WAL")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_READONLY:
            raise
    # Or the WAL stays as large as the largest import.
    driver.execute(f"PRAGMA journal_size_limit = {64 << 20}")
    # Some builds default to ON, which writes zeros over every pruned build.
    driver.execute("PRAGMA secure_delete = FAST")


@contextmanager
def _legacy_control(driver: Any) -> Iterator[None]:
    """Suspends the driver's `autocommit`.

    True makes commit() do nothing. False keeps a transaction open at all times.
    """
    if not isinstance(before := getattr(driver, "autocommit", None), bool):
        yield
        return
    driver.autocommit = sqlite3.LEGACY_TRANSACTION_CONTROL
    driver.commit()
    try:
        yield
    finally:
        with suppress(sqlite3.ProgrammingError):  # SQLAlchemy has closed it.
            driver.autocommit = before


def _pragma(connection: sa.Connection, name: str) -> Any:
    return connection.exec_driver_sql(f"PRAGMA {name}").scalar()


def _begin(connection: sa.Connection, *, write: bool) -> None:
    # The driver begins nothing before a SELECT, and a reader that turns writer can't wait.
    if not connection.connection.driver_connection.in_transaction:  # type: ignore[union-attr]
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")


@lru_cache
def _insert(table: sa.Table, rows: int, merge: Merge, with_text: bool) -> str:
    """Numbered marks would be several times slower."""
    names = written_columns(table, with_text)
    every = ", ".join([f"(?{', ?' * names.count(',')})"] * rows)
    # FAIL spares a journal for each statement. Any error rolls the transaction back anyway.
    insert = f"INSERT OR FAIL INTO {table.name} ({names})"
    return f"{insert} VALUES {every} {on_conflict(table, merge)}"


def _parameters(columns: list[np.ndarray]) -> Iterator[list[Any]]:
    """Each column has a row a statement. The first is `packed`."""
    width = len(columns)
    for packed, *values in zip(*columns, strict=True):
        parameters: list[Any] = [None] * (len(packed) * width)
        # The driver binds a bytearray at once, and looks for an adapter for bytes.
        parameters[::width] = map(bytearray, packed.tolist())
        for at, own in enumerate(values, 1):
            parameters[at::width] = own.tolist()
        yield parameters
