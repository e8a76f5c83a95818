"""Which version of the schema a database has, and bringing it up to date."""

import io
import threading
from contextlib import nullcontext
from importlib.resources import files
from typing import Any

import sqlalchemy as sa

from recsim.errors import SchemaError
from recsim.store import dialects, schema

_versions = sa.Table(schema.VERSION_TABLE, sa.MetaData(), sa.Column("version_num"))
_alembic_lock = threading.Lock()  # Alembic keeps the running migration in module globals.


def stored(connection: sa.Connection) -> str | None:
    inspector, name = sa.inspect(connection), schema.schema_of(connection)
    if (name and not inspector.has_schema(name)) or not inspector.has_table(_versions.name, name):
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
    name = schema.schema_of(connection)
    if name and not sa.inspect(connection).has_schema(name):
        connection.execute(sa.schema.CreateSchema(name))
    # The revisions hold SQL text, which no schema_translate_map reaches.
    with dialects.of(connection).in_schema(connection, name) if name else nullcontext():
        _run("head", sql=False, connection=connection, version_table_schema=name)


def upgrade_sql(engine: sa.Engine, since: str | None) -> str:
    script = io.StringIO()
    if name := schema.schema_of(engine):
        quoted = engine.dialect.identifier_preparer.quote_identifier(name)
        script.write(f"{dialects.of(engine).use_schema} {quoted};\n\n")
    target, dialect = f"{since}:head" if since else "head", engine.dialect.name
    _run(target, sql=True, dialect_name=dialect, output_buffer=script, literal_binds=True)
    return script.getvalue()


def _run(target: str, *, sql: bool, **environment: Any) -> None:
    from alembic import command, context, op, util
    from alembic.config import Config

    config = Config(attributes=environment)
    config.set_main_option("script_location", str(files("recsim.migrations")).replace("%", "%%"))
    with _alembic_lock:
        # This may be running inside a revision of the application's, which needs them back.
        theirs = [proxy for own in (context, op) if (proxy := getattr(own, "_proxy", None))]
        try:
            command.upgrade(config, target, sql=sql)
        except util.CommandError as error:
            raise SchemaError(f"Can't migrate: {error}") from error
        finally:
            for proxy in theirs:
                proxy._install_proxy()
