"""All that differs between the databases."""

from functools import cache

import sqlalchemy as sa

from recsim.errors import InputError
from recsim.store.dialects.base import Dialect


@cache
def named(name: str) -> Dialect:
    if name == "sqlite":
        from recsim.store.dialects.sqlite import Sqlite

        return Sqlite()
    if name in ("postgresql", "postgres"):
        from recsim.store.dialects.postgres import Postgres

        return Postgres()
    if name in ("mysql", "mariadb"):
        from recsim.store.dialects.mysql import Mysql

        return Mysql()
    raise InputError(f"recsim runs on SQLite, PostgreSQL, MariaDB and MySQL, not on {name!r}.")


def of(connection: sa.Connection | sa.Engine) -> Dialect:
    return named(connection.dialect.name)


def execute(connection: sa.Connection, sql: str) -> None:
    """One statement whose rows, if any, are of no interest."""
    connection.exec_driver_sql(sql).close()
