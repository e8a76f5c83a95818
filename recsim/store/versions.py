"""Which version of the schema a database has, and bringing it up to date."""

import io
import threading
from importlib.resources import files
from typing import Any

import sqlalchemy as sa

from recsim.errors import SchemaError
from recsim.store import schema

_versions = sa.table(schema.VERSION_TABLE, sa.column("version_num"))
_alembic_lock = threading.Lock()  # Alembic keeps the running migration in module globals.


def stored(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(schema.VERSION_TABLE):
        return None
    return connection.scalar(sa.select(_versions.c.version_num))


def check(version: str | None, database: str) -> None:
    fix = "Run `recsim migrate`, or call store.migrate()."
    if version is None:
        raise SchemaError(f"{database} has no recsim tables yet. Check the URL. If it's new: {fix}")
    refuse_newer(version, database)
    if version != schema.VERSION:
        raise SchemaError(
            f"The database is too old: {database} has schema {version}, and this recsim needs "
            f"{schema.VERSION}. {fix}"
        )


def refuse_newer(version: str | None, database: str) -> None:
    if version is not None and version > schema.VERSION:  # Revisions are numbers of one length.
        raise SchemaError(
            f"The library is too old: {database} has schema {version}, and this recsim knows "
            f"only up to {schema.VERSION}. Upgrade recsim."
        )


def upgrade(connection: sa.Connection) -> None:
    _run("head", sql=False, connection=connection)


def upgrade_sql(dialect: str, since: str | None) -> str:
    script = io.StringIO()
    _run(
        f"{since}:head" if since else "head",
        sql=True,
        dialect_name=dialect,
        output_buffer=script,
        literal_binds=True,
    )
    return script.getvalue()


def _run(target: str, *, sql: bool, **environment: Any) -> None:
    from alembic import command, util
    from alembic.config import Config

    config = Config(attributes=environment)
    config.set_main_option("script_location", str(files("recsim.migrations")).replace("%", "%%"))
    try:
        with _alembic_lock:
            command.upgrade(config, target, sql=sql)
    except util.CommandError as error:
        raise SchemaError(f"Can't migrate: {error}") from error
