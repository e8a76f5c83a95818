"""What each database must provide, and the parts that they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import sqlalchemy as sa

from recsim.store.schema import name_in

CONNECT_SECONDS = 10
LOCK_SECONDS = 5  # A write that waits longer for a lock lets go of its own, and starts again.
# Kept, not opened for each burst of requests. An idle one is dropped when the server drops it.
POOL: dict[str, Any] = {"pool_size": 15, "max_overflow": 0, "pool_use_lifo": True}

# When a record replaces the row that has its key: SQL over the packed `{old}` and `{new}`.
Merge = str | None
KEEP = None


class Dialect(ABC):
    in_process = False  # Not a server: one writer at a time, and file locks that a fork copies.
    longest_pause = 1.0  # In seconds, between two attempts at a lock.
    use_schema = ""  # The statement, for a script.
    # Aggregates: the number of rows to check the other by (NULL where it is sure to be right),
    # and their `packed` values end to end.
    joined: tuple[str, str]
    select = "SELECT"  # Opens a statement whose aggregates may be long.
    few_rows = "LIMIT {}"  # After an ORDER BY that an index gives, so that the rest go unread.
    json_array = ""  # The aggregate, for those that can `cut_up`.
    hold_rows = ""  # Ends a SELECT whose rows must not be deleted before the commit.
    list_indexes: str  # Each index's table and name in a schema, or in the default one for NULL.

    # Connections and transactions

    @abstractmethod
    def create_engine(self, url: sa.URL) -> sa.Engine:
        """An Engine with recsim's own driver and settings. It doesn't connect yet."""

    @abstractmethod
    def transaction(
        self, connection: sa.Connection, *, write: bool
    ) -> AbstractContextManager[None]:
        """A write sees others' commits as it goes. A read sees one moment."""

    @abstractmethod
    def is_in_transaction(self, connection: sa.Connection, *, write: bool) -> bool:
        """Ready the application's connection for a savepoint. False under autocommit."""

    def without_transaction(self, pooled: Any) -> AbstractContextManager[None]:
        """Spare a lone statement its BEGIN and ROLLBACK, where that is free."""
        return nullcontext()

    @abstractmethod
    def interrupt(self, engine: sa.Engine, driver: Any) -> None:
        """From another thread, end the statement that a driver's connection is running."""

    @abstractmethod
    def lock(self, engine: sa.Engine, name: str) -> AbstractContextManager[bool]:
        """Try for a lock on this store, which frees itself when its holder dies."""

    def taking_turns(self, connection: sa.Connection, name: str) -> AbstractContextManager[None]:
        """Within a write, wait for the others of that name, even if they change tables."""
        return nullcontext()

    def in_schema(self, connection: sa.Connection, schema: str) -> AbstractContextManager[None]:
        """Within a write, make this the schema of all tables that name none."""
        raise NotImplementedError

    def can_share_snapshots(self, connection: sa.Connection) -> bool:
        return False

    def share_snapshot(
        self, connection: sa.Connection, others: Sequence[Callable[[str], object]]
    ) -> bool:
        """Try to make others see what `connection` will. None has read anything yet.

        Each of them is a function that runs a statement in its transaction.
        """
        return False

    def place_of(self, engine: sa.Engine) -> object:
        """What is equal in two processes only if the URL leads both to the same database."""
        return None  # A server knows whether a snapshot is its own.

    def in_memory(self, url: sa.URL) -> bool:
        return False

    def lacks_file(self, engine: sa.Engine) -> bool:
        """Whether connecting would create the database."""
        return False

    # Errors

    @abstractmethod
    def is_contention(self, error: BaseException) -> bool:
        """Whether the driver's error only means that another transaction was in the way."""

    def is_foreign_text(self, error: BaseException) -> bool:
        """Whether the error means that the column's character set lacks a parameter's letters."""
        return False

    def is_blocked_by_this_thread(self, engine: sa.Engine) -> bool:
        return False

    def explain(self, reason: str) -> str:
        """The driver's reason for a failure, with what it leaves unsaid."""
        return reason

    # Reading

    def fetch(self, driver: Any, sql: str, parameters: tuple[Any, ...]) -> list[Any]:
        """One SELECT, with ? for parameters, straight through a driver that is not asyncio's."""
        with driver.cursor() as cursor:
            cursor.execute(sql.replace("?", "%s"), parameters)
            return list(cursor.fetchall())

    def fetch_on(self, connection: sa.Connection, sql: str, *parameters: Any) -> list[Any]:
        if connection.dialect.is_async:
            return list(run(connection, sql, *parameters))
        return self.fetch(driver_of(connection), sql, parameters)

    def record_reader(self, *parts: tuple[np.dtype, str]) -> Callable[..., list[np.ndarray]]:
        """For each record type and its "FROM ...", an array that the database strings together.

        The result takes a `fetch`, and the parameters that each part has. It makes one round trip.
        """
        count, joined = self.joined
        each = (f"(SELECT {count} n, {joined} p {rows}) t{n}" for n, (_, rows) in enumerate(parts))
        select = f"{self.select} * FROM {', '.join(each)}"

        def read(fetch: Callable[..., list[Any]], *values: Any) -> list[np.ndarray]:
            (found,), arrays = fetch(select, *values * len(parts)), []
            for (record, rows), length, packed in zip(parts, found[::2], found[1::2], strict=True):
                if length is not None and length * record.itemsize != len(packed or b""):
                    packed = b"".join(row[0] for row in fetch(f"SELECT packed {rows}", *values))
                arrays.append(np.frombuffer(packed or b"", record))
            return arrays

        return read

    def with_literals(self, sql: str) -> str:
        """Of SQL that spells bytes as X'00ff'."""
        return sql

    def cut_up(self, connection: sa.Connection, table: sa.Table) -> list[str] | None:
        """Conditions that cut a table into blocks by where rows lie, if the database can."""
        return None

    def among(self, column: sa.Column[int], numbers: Sequence[int]) -> sa.ColumnElement[bool]:
        """IN, without the cost of a parameter a number."""
        return column.op("IN", is_comparison=True)(sa.text(f"({','.join(map(str, numbers))})"))

    def find_keys(
        self, connection: sa.Connection, table: sa.Table, keys: Sequence[str], *, hold: bool
    ) -> list[tuple[str, int]]:
        """The numbers of those that are there. `hold` keeps them from being deleted."""
        marks = ",".join("?" * len(keys))
        select = f"SELECT t.key, id FROM {name_in(connection, table)} t WHERE t.key IN ({marks})"
        return self.fetch_on(connection, f"{select} {self.hold_rows if hold else ''}", *keys)

    def decoded(self, texts: Sequence[Any]) -> Sequence[str]:
        """Text from recsim's own tables, as `fetch` gave it."""
        return texts

    def in_utc(self, connection: sa.Connection, time: Any, rows: sa.FromClause) -> Any:
        """A time column of the application's, read so that the session's zone has no effect."""
        return time

    # Writing

    @abstractmethod
    def write_records(
        self,
        connection: sa.Connection,
        table: sa.Table,
        records: np.ndarray,
        merge: Merge,
        texts: np.ndarray | None = None,
    ) -> int:
        """Insert records with distinct keys. `texts` are text or None, for the table's text column.

        Returns the number inserted or, where all keys are taken, the number replaced.
        """

    @abstractmethod
    def add_keys(
        self, connection: sa.Connection, table: sa.Table, columns: dict[str, Sequence[str]]
    ) -> dict[str, int]:
        """Their numbers. Those that another writer has just added may be left out."""

    def insert_rows(
        self, connection: sa.Connection, table: sa.Table, rows: Sequence[tuple[Any, ...]]
    ) -> None:
        """Plain rows, a value a column."""
        names = table.columns.keys()
        connection.execute(table.insert(), [dict(zip(names, row, strict=True)) for row in rows])

    def note_growth(self, connection: sa.Connection, table: sa.Table, rows: int) -> None:  # noqa: B027
        """Tell the planner of an import, where it wouldn't notice in time."""

    def scrub(self, connection: sa.Connection) -> bool:
        """Clear deleted data out of the files, where a client can. False: try again."""
        return True

    # Export tables

    def export_type(self, dialect: sa.Dialect, type_: Any, *, indexed: bool) -> Any:
        """The column for text or UUIDs, in which ids that differ stay apart."""
        return sa.Text()

    def create_export(self, connection: sa.Connection, table: sa.Table) -> None:
        """A table whose rows may repeat, in a form that replication takes."""
        table.create(connection)

    def empty_export(self, connection: sa.Connection, table: sa.Table) -> None:
        connection.execute(table.delete())

    @abstractmethod
    def replace_table(
        self, connection: sa.Connection, old: sa.Table, new: sa.Table, exists: bool
    ) -> None:
        """Put `new` in the place of `old`, if that `exists`, in one step for readers."""


def driver_of(connection: sa.Connection) -> Any:
    return connection.connection.dbapi_connection


def run(connection: sa.Connection, sql: str, *parameters: Any) -> sa.CursorResult[Any]:
    """SQL text with ? for parameters, whatever marks the driver takes."""
    if (style := connection.dialect.paramstyle) == "numeric_dollar":
        sql = sql.replace("?", "${}").format(*range(1, len(parameters) + 1))
    return connection.exec_driver_sql(
        sql.replace("?", "%s") if "format" in style else sql, parameters
    )


def index_fields(table: sa.Table) -> list[str]:
    """The fields of a record that are columns too."""
    return [name for name in table.columns.keys() if name in table.info["record"].names]  # noqa: SIM118


def written_columns(table: sa.Table, with_text: bool) -> str:
    return ", ".join(["packed", *index_fields(table), *([table.info["text"]] if with_text else [])])


def on_conflict(table: sa.Table, merge: Merge) -> str:
    """The clause that SQLite and PostgreSQL share."""
    if merge is KEEP:
        return "ON CONFLICT DO NOTHING"
    key = ", ".join(table.primary_key.columns.keys())
    replaces = condition(merge, f"{table.name}.packed", "excluded.packed")
    return f"ON CONFLICT ({key}) DO UPDATE SET packed = excluded.packed WHERE {replaces}"


def condition(merge: str, old: str, new: str) -> str:
    return f"{old} <> {new} AND ({merge.format(old=old, new=new)})"
