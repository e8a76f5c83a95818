"""What each database must provide, and the parts that they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import numpy as np
import sqlalchemy as sa

from recsim.data.times import NO_TIME

CONNECT_SECONDS = 10


# When a record replaces the row that has its key: SQL over `{old[column]}` and `{new[column]}`.
# Once true it must stay true as the columns change one by one, for MySQL tests it anew for each.
Merge = str | None
KEEP = None


class Dialect(ABC):
    in_process = False  # Not a server: one writer at a time, and file locks that a fork copies.
    # The number of rows to check it by (NULL where it is sure to be right), and their `packed`
    # values end to end.
    select_joined: str
    json_array = ""  # The aggregate, for those that can `cut_up`.
    hold_rows = ""  # Ends a SELECT whose rows must not be deleted before the commit.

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

    @abstractmethod
    def is_contention(self, error: BaseException) -> bool:
        """Whether the driver's error only means that another writer was in the way."""

    @abstractmethod
    def lock(self, engine: sa.Engine, name: str) -> AbstractContextManager[bool]:
        """Try for a lock that frees itself when its holder dies."""

    @abstractmethod
    def write_records(
        self, connection: sa.Connection, table: sa.Table, records: np.ndarray, merge: Merge
    ) -> int:
        """Insert records with distinct keys.

        Returns the number inserted or, where all keys are taken, the number replaced.
        """

    @abstractmethod
    def replace_table(
        self, connection: sa.Connection, old: sa.Table, new: sa.Table, exists: bool
    ) -> None:
        """Put `new` in the place of `old`, if that `exists`, in one step for readers."""

    def read_records(
        self, fetch: Callable[..., list[Any]], table: sa.Table, where: str, *parameters: Any
    ) -> np.ndarray:
        """The rows as one array, which the database has strung together."""
        record, rows = table.info["record"], f"FROM {table.name} WHERE {where}"
        count, joined = fetch(f"{self.select_joined} {rows}", *parameters)[0]
        if count is not None and count * record.itemsize != len(joined or b""):
            joined = b"".join(row[1] for row in fetch(f"SELECT 1, packed {rows}", *parameters))
        return np.frombuffer(joined or b"", record)

    def insert_rows(
        self, connection: sa.Connection, table: sa.Table, rows: Sequence[tuple[Any, ...]]
    ) -> None:
        """Plain rows, a value a column."""
        names = table.columns.keys()
        connection.execute(table.insert(), [dict(zip(names, row, strict=True)) for row in rows])

    def among(self, column: sa.Column[int], numbers: Sequence[int]) -> sa.ColumnElement[bool]:
        """IN, without the cost of a parameter a number."""
        return column.op("IN", is_comparison=True)(sa.text(f"({','.join(map(str, numbers))})"))

    def find_keys(
        self, connection: sa.Connection, table: sa.Table, keys: Sequence[str], *, hold: bool
    ) -> list[tuple[str, int]]:
        """The numbers of those that are there. `hold` keeps them from being deleted."""
        marks = ",".join("?" * len(keys))
        select = f"SELECT t.key, id FROM {table.name} t WHERE t.key IN ({marks})"
        return self.fetch_on(connection, f"{select} {self.hold_rows if hold else ''}", *keys)

    @abstractmethod
    def add_keys(
        self, connection: sa.Connection, table: sa.Table, columns: dict[str, Sequence[str]]
    ) -> dict[str, int]:
        """Their numbers. Those that another writer has just added may be left out."""

    def note_growth(self, connection: sa.Connection, table: sa.Table, rows: int) -> None:  # noqa: B027
        """Tell the planner of an import, where it wouldn't notice in time."""

    def fetch_on(self, connection: sa.Connection, sql: str, *parameters: Any) -> list[Any]:
        return self.fetch(driver_of(connection), sql, parameters)

    def without_transaction(self, driver_connection: Any) -> AbstractContextManager[None]:
        """Spare a lone statement its BEGIN and ROLLBACK, where that is free."""
        return nullcontext()

    def fetch(self, driver_connection: Any, sql: str, parameters: tuple[Any, ...]) -> list[Any]:
        """One SELECT, with ? for parameters, straight through the driver."""
        with driver_connection.cursor() as cursor:
            cursor.execute(sql.replace("?", "%s"), parameters)
            return list(cursor.fetchall())

    def share_snapshot(self, connection: sa.Connection, others: list[sa.Connection]) -> bool:
        """Try to make the others see what `connection` will. None has read anything yet."""
        return False

    def cut_up(self, connection: sa.Connection, table: sa.Table) -> list[str] | None:
        """Conditions that cut a table into blocks by where rows lie, if the database can."""
        return None

    def in_memory(self, url: sa.URL) -> bool:
        return False

    def explain(self, reason: str) -> str:
        """The driver's reason for a failure, with what it leaves unsaid."""
        return reason

    def export_type(self, dialect: sa.Dialect, type_: Any, *, indexed: bool) -> Any:
        """The column for text or UUIDs, in which ids that differ stay apart."""
        return sa.Text()

    def lacks_file(self, engine: sa.Engine) -> bool:
        """Whether connecting would create the database."""
        return False

    def scrub(self, connection: sa.Connection) -> bool:
        """Clear deleted data out of the files, where a client can. False: try again."""
        return True


def driver_of(connection: sa.Connection) -> Any:
    return connection.connection.driver_connection


def column_values(records: np.ndarray, column: sa.Column[Any]) -> tuple[np.ndarray, np.ndarray]:
    """A field of the records, and where it stands for NULL."""
    values = records[column.name]
    if not column.nullable:
        return values, np.zeros(len(values), bool)
    return values, np.isnan(values) if values.dtype.kind == "f" else values == NO_TIME


def literals(records: np.ndarray, column: sa.Column[Any]) -> list[str]:
    values, null = column_values(records, column)
    spelt = list(map(repr, values.tolist()))
    for row in np.flatnonzero(null).tolist():
        spelt[row] = "NULL"
    return spelt


def fields(table: sa.Table) -> list[sa.Column[Any]]:
    return [table.c[name] for name in table.info["record"].names]


def insert_into(table: sa.Table) -> str:
    return f"INTO {table.name} (packed, {', '.join(table.info['record'].names)})"


def changing_columns(table: sa.Table) -> list[str]:
    """The columns outside the key, in the order in which MySQL changes them."""
    return [column.name for column in fields(table)[::-1] if not column.primary_key] + ["packed"]


def on_conflict(table: sa.Table, merge: Merge) -> str:
    """The clause that SQLite and PostgreSQL share."""
    if merge is KEEP:
        return "ON CONFLICT DO NOTHING"
    key = ", ".join(table.primary_key.columns.keys())
    changes = ", ".join(f"{name} = excluded.{name}" for name in changing_columns(table))
    wins = condition(table, merge, f"{table.name}.{{}}", "excluded.{}")
    return f"ON CONFLICT ({key}) DO UPDATE SET {changes} WHERE {wins}"


def condition(table: sa.Table, replace_if: str, old: str, new: str) -> str:
    names = changing_columns(table)
    sides = {
        side: {name: pattern.format(name) for name in names}
        for side, pattern in (("old", old), ("new", new))
    }
    return f"{{old[packed]}} <> {{new[packed]}} AND ({replace_if})".format(**sides)


@contextmanager
def server_lock(engine: sa.Engine, take: sa.Select[Any], free: sa.Select[Any]) -> Iterator[bool]:
    with engine.connect() as connection:
        held = bool(connection.scalar(take))
        connection.commit()
        # Back in the pool, the connection would keep the lock.
        connection.detach()
        try:
            yield held
        finally:
            # Closing frees it too, but a moment later. If the server has gone, so has the lock.
            with suppress(sa.exc.DBAPIError):
                connection.scalar(free)
                connection.commit()
