"""MariaDB and MySQL."""

import json
import socket
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import islice
from typing import Any

import numpy as np
import sqlalchemy as sa
from sqlalchemy.dialects.mysql import LONGTEXT

from recsim.limits import MAX_ID_BYTES
from recsim.runtime.extras import require
from recsim.store.dialects import base
from recsim.store.dialects.base import KEEP, Dialect, Merge, run
from recsim.store.schema import PREFIX, name_in, schema_of

_SETTINGS = {"connect_timeout": str(base.CONNECT_SECONDS), "charset": "utf8mb4"}
# A connection whose packets vanish then ends within about half a minute.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4, "TCP_USER_TIMEOUT": 30_000}
_LOCK_TIMEOUT, _IN_TRANSACTION = 1205, 1568
_CONTENTION = {1020, _LOCK_TIMEOUT, 1213}  # Also: row changed since it was read, and deadlock.
_FOREIGN_TEXT = {1267, 1270, 1271, 3988}  # Mixes of collations, and a conversion between them.
_TIMESTAMP = 7  # The protocol's code for the type.
_LONG_STRINGS = f"group_concat_max_len = {256 << 20}"
# Locks belong to the whole server, and their names hold 64 characters.
_LOCK_NAME = "left(concat('recsim ', ?, ' ', coalesce(?, database())), 64)"
# These keep a statement below the smallest usual max_allowed_packet.
_ROWS_A_STATEMENT, _ROWS_WITH_TEXT = 8192, 3000
_KEYS_A_STATEMENT = 400


class Mysql(Dialect):
    use_schema = "USE"
    joined = "count(*)", "group_concat(packed SEPARATOR '')"
    # group_concat cuts silently. Each server obeys one of the comments, for this statement alone.
    select = f"/*M! SET STATEMENT {_LONG_STRINGS} FOR */ SELECT /*+ SET_VAR({_LONG_STRINGS}) */"
    hold_rows = "LOCK IN SHARE MODE"
    list_indexes = (
        "SELECT table_name, index_name FROM information_schema.statistics "
        "WHERE table_schema = coalesce(?, database()) AND seq_in_index = 1"
    )

    def create_engine(self, url: sa.URL) -> sa.Engine:
        driver = url.drivername.partition("+")[2] or "pymysql"
        url = url.set(drivername=f"mysql+{driver}")  # This dialect serves both.
        if driver == "pymysql":
            require("pymysql", "mysql")
            url = url.set(query=_SETTINGS | dict(url.query))
        engine = sa.create_engine(url, **base.POOL)
        sa.event.listen(engine, "connect", _configure)
        return engine

    @contextmanager
    def transaction(self, connection: sa.Connection, *, write: bool) -> Iterator[None]:
        # Writers take no gap locks at this level, which spares them most deadlocks.
        level = "READ COMMITTED" if write else "REPEATABLE READ"
        with connection.begin():
            try:
                run(connection, f"SET TRANSACTION ISOLATION LEVEL {level}")
            except sa.exc.DBAPIError as error:
                if error.orig is None or error.orig.args[:1] != (_IN_TRANSACTION,):
                    raise
                run(connection, "COMMIT")  # What the Engine's listeners have begun.
                run(connection, f"SET TRANSACTION ISOLATION LEVEL {level}")
            run(connection, "START TRANSACTION")
            yield

    def is_in_transaction(self, connection: sa.Connection, *, write: bool) -> bool:
        return not run(connection, "SELECT @@autocommit").scalar()

    def interrupt(self, engine: sa.Engine, driver: Any) -> None:
        with closing(engine.pool.recreate().connect()) as other:  # The pool may have none left.
            other.detach()
            other.cursor().execute(f"KILL QUERY {int(driver.thread_id())}")

    @contextmanager
    def lock(self, engine: sa.Engine, name: str) -> Iterator[bool]:
        with engine.connect() as connection:
            connection.detach()  # Back in the pool, it would keep the setting.
            run(connection, "SET SESSION wait_timeout = 2000000")
            with _named_lock(connection, name, 0) as held:
                connection.commit()
                yield held

    @contextmanager
    def taking_turns(self, connection: sa.Connection, name: str) -> Iterator[None]:
        with _named_lock(connection, name, base.LOCK_SECONDS) as held:
            if not held:
                timeout = _LOCK_TIMEOUT, f"Another {name} is under way."
                raise connection.dialect.loaded_dbapi.OperationalError(*timeout)
            yield
            run(connection, "COMMIT")  # Before the next one has its turn.

    @contextmanager
    def in_schema(self, connection: sa.Connection, schema: str) -> Iterator[None]:
        quoted = connection.dialect.identifier_preparer.quote_identifier
        before = run(connection, "SELECT database()").scalar()
        run(connection, f"USE {quoted(schema)}")
        try:
            yield
        finally:
            if before and not connection.invalidated:
                run(connection, f"USE {quoted(before)}")

    def is_contention(self, error: BaseException) -> bool:
        return bool(error.args) and error.args[0] in _CONTENTION

    def is_foreign_text(self, error: BaseException) -> bool:
        return bool(error.args) and error.args[0] in _FOREIGN_TEXT

    def find_keys(
        self, connection: sa.Connection, table: sa.Table, keys: Sequence[str], *, hold: bool
    ) -> list[tuple[str, int]]:
        # Answered from the key's index alone, it would lock that entry and not the row.
        counted = "length(t.text)" if "text" in table.c else "*"
        # PyMySQL takes microseconds for each parameter and each row, so they go in strings.
        ((count, found, numbers),) = self.fetch_on(
            connection,
            f"{self.select} count({counted}), group_concat(t.key SEPARATOR X'00'), "
            f"group_concat(id) FROM {name_in(connection, table)} t "
            f"WHERE t.key IN ({','.join(map(_literal, keys))}) {self.hold_rows * hold}",
        )
        if not count:
            return []
        return list(zip(found.decode().split("\0"), json.loads(f"[{numbers}]"), strict=True))

    def decoded(self, texts: Sequence[Any]) -> Sequence[str]:
        return list(map(bytes.decode, texts))

    def in_utc(self, connection: sa.Connection, time: Any, rows: sa.FromClause) -> Any:
        with connection.execute(sa.select(time).select_from(rows).limit(0)) as result:
            if result.cursor.description[0][1] != _TIMESTAMP:  # type: ignore[index]
                return time
        since = sa.func.nullif(sa.func.unix_timestamp(time), 0) * 1_000_000
        epoch: Any = sa.literal_column("TIMESTAMP '1970-01-01 00:00:00'")
        return sa.func.timestampadd(sa.literal_column("MICROSECOND"), since, epoch)

    def write_records(
        self,
        connection: sa.Connection,
        table: sa.Table,
        records: np.ndarray,
        merge: Merge,
        texts: np.ndarray | None = None,
    ) -> int:
        verb, ending = "INSERT IGNORE", ""
        if merge is not KEEP:
            replaces = base.condition(merge, "packed", "VALUES(packed)")
            verb = "INSERT"
            ending = f"ON DUPLICATE KEY UPDATE packed = IF({replaces}, VALUES(packed), packed)"
        names = base.written_columns(table, texts is not None)
        opening = f"{verb} INTO {name_in(connection, table)} ({names}) VALUES"
        written, step = 0, _ROWS_A_STATEMENT if texts is None else _ROWS_WITH_TEXT
        for start in range(0, len(records), step):
            part = records[start : start + step]
            packed = part.tobytes().hex(" ", part.itemsize).replace(" ", "' X'")
            fields = [map(str, part[name].tolist()) for name in base.index_fields(table)]
            if texts is not None:
                fields.append(map(_literal, texts[start : start + step].tolist()))
            values = "),(".join(map(",".join, zip(f"X'{packed}'".split(), *fields, strict=True)))
            count = run(connection, f"{opening} ({values}) {ending}").rowcount
            # An upsert counts a replaced row twice, and any other row once.
            written += count - len(part) if ending else count
        return written

    def add_keys(
        self, connection: sa.Connection, table: sa.Table, columns: dict[str, Sequence[str]]
    ) -> dict[str, int]:
        rows = map(",".join, zip(*(map(_literal, own) for own in columns.values()), strict=True))
        insert = (
            f"INSERT IGNORE INTO {name_in(connection, table)} (`{'`, `'.join(columns)}`) VALUES"
        )
        while some := list(islice(rows, _KEYS_A_STATEMENT)):
            run(connection, f"{insert} ({'),('.join(some)})")
        return dict(self.find_keys(connection, table, columns["key"], hold=True))

    def export_type(self, dialect: sa.Dialect, type_: Any, *, indexed: bool) -> Any:
        collation = f"utf8mb4_{'nopad' if _is_mariadb(dialect) else '0900'}_bin"
        return sa.String(MAX_ID_BYTES, collation) if indexed else LONGTEXT(collation=collation)

    def create_export(self, connection: sa.Connection, table: sa.Table) -> None:
        """Managed servers ask for a primary key. SELECT * doesn't show this one."""
        plain = str(sa.schema.CreateTable(table).compile(connection))
        columns = plain[plain.index("(") + 1 : plain.rindex(")")]
        key = f"{PREFIX}row BIGINT AUTO_INCREMENT INVISIBLE PRIMARY KEY"
        run(
            connection,
            f"CREATE TABLE {name_in(connection, table)} ({columns}, {key}) ENGINE=InnoDB",
        )

    def replace_table(
        self, connection: sa.Connection, old: sa.Table, new: sa.Table, exists: bool
    ) -> None:
        aside = name_in(connection, sa.table(f"{new.name}_old"))
        target, staged = name_in(connection, old), name_in(connection, new)
        run(connection, f"DROP TABLE IF EXISTS {aside}")  # Left by a crash.
        # New readers would wait behind a RENAME that waits for old ones. MySQL's least wait is 1 s.
        before = run(connection, "SELECT @@lock_wait_timeout").scalar()
        run(connection, f"SET lock_wait_timeout = {int(not _is_mariadb(connection.dialect))}")
        try:
            run(connection, f"RENAME TABLE {f'{target} TO {aside}, ' * exists}{staged} TO {target}")
        finally:
            if not connection.invalidated:
                run(connection, f"SET lock_wait_timeout = {before}")
        run(connection, f"DROP TABLE IF EXISTS {aside}")


@contextmanager
def _named_lock(connection: sa.Connection, name: str, seconds: int) -> Iterator[bool]:
    key = name, schema_of(connection)
    held = run(connection, f"SELECT get_lock({_LOCK_NAME}, {seconds})", *key).scalar()
    try:
        yield bool(held)
    finally:
        with suppress(sa.exc.SQLAlchemyError):  # If the server has gone, so has the lock.
            run(connection, f"SELECT release_lock({_LOCK_NAME})", *key)


def _is_mariadb(dialect: sa.Dialect) -> bool:
    return getattr(dialect, "is_mariadb", False)


def _literal(text: str | None) -> str:
    return "NULL" if text is None else f"X'{text.encode().hex()}'"


def _configure(driver: Any, _: object) -> None:
    with closing(driver.cursor()) as cursor:  # The wait for a table's lock is a year by default.
        seconds = base.LOCK_SECONDS
        cursor.execute(f"SET lock_wait_timeout = {seconds}, innodb_lock_wait_timeout = {seconds}")
    # PyMySQL has no setting for these. Not every system or kind of socket has each option.
    for name, value in _KEEP_ALIVE.items():
        with suppress(AttributeError, OSError):
            driver._sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
