"""Several shops in one database."""

import pandas as pd
import pytest
import sqlalchemy as sa

import recsim
from tests.cases import COSINE, F, ids
from tests.store.helpers import dump, engine_of, history, logged, on, rebuild_lock, sql, stored

SERVERS = on("postgresql", "mariadb", "mysql")


@pytest.fixture
def de(store, database_url):
    """The name of a schema beside that of `store`. On MySQL, a schema is a database."""
    name = f"De {sa.make_url(database_url).database}"
    yield name
    if "mysql" in database_url:
        sql(database_url, f"DROP DATABASE IF EXISTS `{name}`")


def engine_in(url, name):
    return sa.create_engine(url).execution_options(schema_translate_map={None: name})


@SERVERS
@pytest.mark.parametrize("by_url", [False, True])
def test_two_shops_are_wholly_apart(store, database_url, de, by_url):
    store.add_ratings([("u1", "theirs"), ("u2", "theirs")])
    store.add_searches([("their query", "theirs", "u1")])
    store.write_table("best", pd.DataFrame({"user": ["u1"], "item": ["theirs"]}))
    before = dump(database_url)
    engine = engine_in(database_url, de)
    with recsim.Store(f"{database_url}?schema={de}" if by_url else engine) as shop:
        assert shop.schema_version() is None
        shop.migrate()
        shop.add_ratings([*F, *((f"crowd {n}", "Z") for n in range(3000))])
        shop.add_items([("A", "Tent")])
        shop.log_search("tent", "u1", "A")
        with rebuild_lock(store):
            recsim.rebuild(shop, COSINE)
        with recsim.Recommender(shop, timeout=60) as rec:
            shop.rate("u9", "B")
            shop.hide_item("C")
            assert ids(rec.recommend("u9", fallback=False)) == ["A"]
            for _ in range(2):
                shop.write_table("best", rec.recommend_all(1))
        with engine_of(database_url).begin() as connection:
            shop.within(connection).rate("joined", "A")
            assert not connection.get_execution_options().get("schema_translate_map")
        with engine.begin() as connection:
            store.within(connection).rate("joined", "B")
        assert sorted(item for item, *_ in history(shop, "joined")) == ["A", "B"]
        assert logged(shop) == [("tent", "A", 1)]
        shop.forget_user("u1")
        assert history(shop, "u1") == logged(shop) == []
        recsim.purge(shop)
    with engine.connect() as connection:
        best = sa.Table("best", sa.MetaData(), sa.Column("user"))
        assert {"u1", "u2"} & set(connection.scalars(best.select())) == {"u2"}
    engine.dispose()
    assert dump(database_url) == before
    assert sql(database_url, "SELECT * FROM best") == [("u1", "theirs")]


@SERVERS
def test_the_applications_table_is_the_shops_own(store, database_url, de):
    engine = engine_in(database_url, de)
    recsim.Store(engine).migrate()
    for schema, item in (None, "theirs"), (de, "ours"):
        rows = pd.DataFrame({"user_id": ["ann"], "item_id": [item]})
        rows.to_sql("orders", engine_of(database_url), schema=schema, index=False)
    quoted = engine.dialect.identifier_preparer.quote(de)
    for source in "orders", f"SELECT * FROM {quoted}.orders":
        shop = recsim.Store(engine, ratings=source)
        assert list(stored(shop)) == [("ann", "ours")]
        assert [item for item, *_ in history(shop, "ann")] == ["ours"]
    with pytest.raises(recsim.InputError, match="Name the schema"):
        recsim.Store(engine, ratings="SELECT * FROM orders").ratings()
    engine.dispose()


def test_sqlite_asks_for_a_file_a_shop():
    with pytest.raises(recsim.InputError, match="its own file"):
        recsim.Store("sqlite:///shop.db?schema=de")
