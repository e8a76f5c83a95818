import logging
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pandas as pd
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import recsim
from recsim.store import schema
from recsim.store.export import include_object
from recsim.store.tables import state
from tests.store.helpers import (
    database_of,
    engine_of,
    history,
    sql,
)


def differences(url, metadata, **options):
    with engine_of(url).connect() as connection:
        return compare_metadata(MigrationContext.configure(connection, opts=options), metadata)


def described(url):
    """All that reflection shows, since autogenerate overlooks primary keys and collations."""
    found = sa.MetaData()
    found.reflect(engine := engine_of(url), only=list(schema.metadata.tables))
    for table in found.tables.values():  # Only the migrations have these. Other tests try them.
        table.constraints -= {one for one in table.constraints if type(one) is sa.CheckConstraint}
    tables = {
        name: str(sa.schema.CreateTable(t).compile(engine)) for name, t in found.tables.items()
    }
    indexes = {index.name for table in found.tables.values() for index in table.indexes}
    found.drop_all(engine)
    return tables, indexes


def test_the_migrations_add_up_to_the_schema(store, database_url):
    assert store.schema_version() == schema.VERSION
    migrated = described(database_url)
    schema.metadata.create_all(engine_of(database_url))
    assert migrated == described(database_url)


def test_the_applications_tables_history_and_logging_stay_as_they_are(database_url):
    sql(
        database_url,
        "CREATE TABLE ratings (id int)",
        "CREATE TABLE alembic_version (version_num varchar(32))",
        "INSERT INTO alembic_version VALUES ('theirs')",
    )
    root = logging.getLogger()
    before = root.level, list(root.handlers)
    with recsim.Store(database_url) as store:
        store.migrate()
        store.write_table("best", [pd.DataFrame({"item": ["X"]})])
    assert (root.level, root.handlers) == before
    assert sql(database_url, "SELECT * FROM alembic_version") == [("theirs",)]
    found = differences(database_url, sa.MetaData(), include_object=include_object)
    assert [(change, table.name) for change, table in found] == [("remove_table", "ratings")]


def test_workers_may_all_migrate_at_once(database_url):
    def start_up(number):
        with recsim.Store(database_url) as store:
            store.migrate()
            store.rate(number, "X")
            return database_of(store).read(state.get, "identity").word

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(start_up, range(4)))) == 1


def test_the_offline_sql_makes_a_working_store(database_url):
    with recsim.Store(database_url) as store:
        script = store.migration_sql()
        assert store.schema_version() is None
        with engine_of(database_url, isolation_level="AUTOCOMMIT").connect() as connection:
            for statement in filter(str.strip, script.split(";\n")):
                connection.exec_driver_sql(statement)
        store.rate("a", "X")
        assert len(store.ratings()) == 1
        assert "CREATE" not in store.migration_sql(since=schema.VERSION)


def test_each_side_that_is_too_old_says_what_to_do(store, database_url):
    sql(database_url, f"UPDATE {schema.VERSION_TABLE} SET version_num = '0000'")
    with recsim.Store(database_url) as other:
        with pytest.raises(recsim.SchemaError, match=r"database is too old.*recsim migrate"):
            history(other, "a")
        sql(database_url, f"UPDATE {schema.VERSION_TABLE} SET version_num = '9999'")
        for call in other.builds, other.migrate:
            with pytest.raises(recsim.SchemaError, match=r"library is too old.*Upgrade recsim"):
                call()


def test_only_migrating_creates_a_sqlite_file(tmp_path):
    store = recsim.Store(f"sqlite:///{tmp_path}/shop.db")
    for call in (
        store.ratings,
        store.builds,
        lambda: store.rate(1, 2),
        lambda: recsim.rebuild(store),
    ):
        with pytest.raises(recsim.SchemaError, match=r"no recsim tables.*migrate"):
            call()
    assert list(tmp_path.iterdir()) == []


def test_a_sqlite_file_in_utf16_works(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.executescript("PRAGMA encoding = 'UTF-16'; CREATE TABLE theirs (id)")
    with recsim.Store(f"sqlite:///{tmp_path}/shop.db") as store:
        store.migrate()
        store.add_ratings([("é", "X", 4.5), ("b", "Y", 1)])
        assert store.ratings().rating.tolist() == [1, 4.5]


@pytest.mark.slow
def test_a_current_database_needs_neither_alembic_nor_pandas(sqlite_store, tmp_path):
    script = """
import sys, recsim
store = recsim.Store(sys.argv[1])
store.migrate(), store.rate("a", "X"), store.hide_item("X"), store.builds()
assert not {"alembic", "pandas"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script, f"sqlite:///{tmp_path}/shop.db"], check=True)
