"""Create recsim's tables.

MySQL commits each CREATE by itself, so every step here can be run again after a crash.
"""

import secrets
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGBLOB, VARBINARY

revision = "0001"
down_revision = None

MYSQL = ("mysql", "mariadb")
KEY = (
    sa.Text()
    .with_variant(sa.Text(collation="C"), "postgresql")
    .with_variant(VARBINARY(512), *MYSQL)
)
TEXT = sa.Text().with_variant(LONGBLOB(), *MYSQL)
NAME = sa.String(40)


def upgrade() -> None:
    _create_key_table("recsim_users")
    _create_key_table("recsim_items")
    _create_key_table("recsim_queries", sa.Column("text", TEXT, nullable=False))
    _create(
        "recsim_ratings",
        sa.Column("user_id", sa.Integer, primary_key=True),
        sa.Column("item_id", sa.Integer, primary_key=True),
        sa.Column("packed", sa.LargeBinary().with_variant(VARBINARY(24), *MYSQL), nullable=False),
        sa.Column("rating", sa.Double),
        sa.Column("time", sa.BigInteger),
        sqlite_with_rowid=False,
    )
    _create(
        "recsim_searches",
        sa.Column("user_id", sa.Integer, primary_key=True),
        sa.Column("query_id", sa.Integer, primary_key=True),
        sa.Column("time", sa.BigInteger, primary_key=True),
        sa.Column("item_id", sa.Integer, primary_key=True),
        sa.Column("session", sa.BigInteger, primary_key=True),
        sa.Column("results", sa.Integer, primary_key=True),
        sa.Column("packed", sa.LargeBinary().with_variant(VARBINARY(36), *MYSQL), nullable=False),
        sa.Column("count", sa.Integer, nullable=False),
        sqlite_with_rowid=False,
    )
    _create(
        "recsim_catalogue",
        sa.Column("item_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("cells", TEXT, nullable=False),
    )
    _create(
        "recsim_hidden",
        sa.Column("key", KEY, primary_key=True),
        sa.Column("shown", sa.SmallInteger, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
    )
    _create(
        "recsim_blocked",
        sa.Column("fingerprint", NAME, primary_key=True),
        sa.Column("text", TEXT, nullable=False),
    )
    _create(
        "recsim_erasures",
        sa.Column("subject", NAME, primary_key=True),
        sa.Column("fingerprint", NAME, primary_key=True),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
    )
    for table in "recsim_hidden", "recsim_erasures":
        if op.get_context().as_sql or not sa.inspect(op.get_bind()).get_indexes(table):
            op.create_index(f"{table}_revision", table, ["revision"])
    _create(
        "recsim_builds",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("token", NAME, nullable=False),
        sa.Column("created", sa.BigInteger, nullable=False),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("info", TEXT, nullable=False),
        sa.Column("size", sa.BigInteger),
        sa.Column("replaced", sa.Integer),
        sqlite_autoincrement=True,
    )
    _create(
        "recsim_chunks",
        sa.Column("build_id", sa.Integer, primary_key=True),
        sa.Column("start", sa.BigInteger, primary_key=True),
        sa.Column("checksum", sa.BigInteger, nullable=False),
        sa.Column("data", sa.LargeBinary().with_variant(LONGBLOB(), *MYSQL), nullable=False),
    )
    if op.get_context().dialect.name == "postgresql":
        # Trying to compress a build would take most of the time of publishing it.
        op.execute("ALTER TABLE recsim_chunks ALTER data SET STORAGE EXTERNAL")
    state = _create(
        "recsim_state",
        sa.Column("name", NAME, primary_key=True),
        sa.Column("number", sa.BigInteger),
        sa.Column("word", NAME),
    )
    # Last, so that it commits together with the version number.
    op.bulk_insert(
        state,
        [
            {"name": "identity", "number": None, "word": secrets.token_hex(16)},
            {"name": "revision", "number": 0, "word": None},
            {"name": "live_build", "number": None, "word": None},
            {"name": "bulk_lock", "number": None, "word": None},
            {"name": "user_kind", "number": None, "word": None},
            {"name": "item_kind", "number": None, "word": None},
        ],
    )


def _create(name: str, *parts: Any, **options: Any) -> sa.Table:
    return op.create_table(
        name, *parts, if_not_exists=True, mysql_engine="InnoDB", mariadb_engine="InnoDB", **options
    )


def _create_key_table(name: str, *parts: Any) -> None:
    _create(
        name,
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("key", KEY, nullable=False),
        *parts,
        sa.UniqueConstraint("key", name=f"{name}_key"),
        sqlite_autoincrement=True,
    )
