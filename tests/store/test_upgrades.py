"""A store that release 0.1.0 made, upgraded in place on each database."""

import json
import os
import signal
from itertools import count

import pytest
import sqlalchemy as sa

import recsim
from recsim.store import dialects, schema, versions
from tests.fixtures.released import FOLDER, answers
from tests.store.helpers import engine_of, logged, sql, stored
from tests.test_released_formats import nearly

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")]


@pytest.fixture
def released(database_url):
    """The first migration's tables, with the rows of the stored database."""
    source = engine_of(f"sqlite:///file:{FOLDER}/0.1.0.sqlite?immutable=1&uri=true")
    (old := sa.MetaData()).reflect(source)
    with engine_of(database_url).begin() as connection, source.connect() as reading:
        versions._run("0001", sql=False, connection=connection)
        for table in old.sorted_tables:
            connection.execute(table.delete())
            if rows := reading.execute(table.select()).mappings().all():
                connection.execute(table.insert(), list(map(dict, rows)))
            if "id" in table.c and connection.dialect.name == "postgresql":
                connection.execute(
                    sa.select(sa.func.setval(f"{table}_id_seq", sa.func.max(table.c.id)))
                )
    return database_url


def records(url):
    return [
        sorted(bytes(packed) for (packed,) in sql(url, f"SELECT packed FROM recsim_{name}"))
        for name in ("ratings", "searches")
    ]


def check_whole(store):
    expected = json.loads((FOLDER / "0.1.0.json").read_text())
    assert answers(store) == {name: nearly(answer) for name, answer in expected.items()}
    assert logged(store)
    store.rate("after", "the upgrade", 2)
    assert stored(store)["after", "the upgrade"][0] == 2


def test_an_upgrade_killed_at_each_step_loses_nothing_and_can_be_run_again(released):
    before = records(released)

    def upgrade_until(last):
        steps = count(1)

        @sa.event.listens_for(sa.Engine, "after_cursor_execute")
        def die(_connection, _cursor, statement, *_):
            changes = statement.split()[0] in ("ALTER", "CREATE", "DROP", "INSERT", "UPDATE")
            if changes and next(steps) == last:
                os.kill(os.getpid(), signal.SIGKILL)

        recsim.Store(released).migrate()

    # On MySQL each finished step stays, so each attempt gets further.
    for attempt in count(1):
        if (child := os.fork()) == 0:
            try:
                upgrade_until(attempt if "mysql" not in released else (attempt + 3) // 4)
                os._exit(0)
            finally:
                os._exit(1)
        if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) == 0:
            break
        assert code == -signal.SIGKILL
        assert records(released) == before
        with recsim.Store(released) as store, pytest.raises(recsim.SchemaError, match="too old"):
            store.builds()
    assert attempt > 5
    assert records(released) == before
    with recsim.Store(released) as store:
        check_whole(store)


def test_the_printed_sql_upgrades_too(released):
    sql(released, "CREATE VIEW theirs AS SELECT user_id FROM recsim_ratings")
    with recsim.Store(released) as store:
        with engine_of(released, isolation_level="AUTOCOMMIT").connect() as connection:
            for statement in filter(str.strip, store.migration_sql("0001").split(";\n")):
                dialects.base.run(connection, statement)
        assert store.schema_version() == schema.VERSION
        check_whole(store)
        assert sql(released, "SELECT count(*) FROM theirs") == [(len(store.ratings()),)]
