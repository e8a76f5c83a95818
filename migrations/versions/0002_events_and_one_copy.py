"""Add events, named builds and experiments, and keep each rating and search once, in `packed`.

MySQL commits each statement by itself, so every step looks whether it is still to do.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGBLOB, VARBINARY

revision = "0002"
down_revision = "0001"

# The columns that repeat a field of `packed`, with that field's first byte and size.
RATING_KEY = {"user_id": (0, 4), "item_id": (4, 4)}
SEARCH_KEY = {
    "user_id": (0, 4),
    "query_id": (4, 4),
    "time": (8, 8),
    "item_id": (16, 4),
    "session": (20, 8),
    "results": (28, 4),
}
EVENT_KEY = {"user_id": (0, 4), "time": (8, 8)}
MYSQL = ("mysql", "mariadb")
KEY = (
    sa.Text()
    .with_variant(sa.Text(collation="C"), "postgresql")
    .with_variant(VARBINARY(512), *MYSQL)
)
TEXT = sa.Text().with_variant(LONGBLOB(), *MYSQL)
OPTIONS: dict[str, Any] = {
    "if_not_exists": True,
    "mysql_engine": "InnoDB",
    "mariadb_engine": "InnoDB",
}


def upgrade() -> None:
    _keep_only_packed("recsim_ratings", RATING_KEY, 24, ["rating", "time"])
    _keep_only_packed("recsim_searches", SEARCH_KEY, 36, ["count"])
    _add_column("recsim_blocked", "revision", sa.BigInteger, "0", indexed=True)
    _add_column("recsim_catalogue", "revision", sa.BigInteger, "0", indexed=True)
    _add_column("recsim_catalogue", "withdrawn", sa.SmallInteger, "0")
    _add_column("recsim_erasures", "heir", sa.Integer, None, indexed=True)
    _add_column("recsim_builds", "name", sa.String(40), "default")
    op.create_table(
        "recsim_events",
        sa.Column("user_id", sa.Integer, primary_key=True),
        sa.Column("time", sa.BigInteger, primary_key=True),
        sa.Column("packed", sa.LargeBinary().with_variant(VARBINARY(52), *MYSQL), primary_key=True),
        sa.Column("order_id", KEY),
        sa.CheckConstraint(_agreement(EVENT_KEY, 52), "recsim_events_packed"),
        sqlite_with_rowid=False,
        **OPTIONS,
    )
    op.create_table(
        "recsim_event_types",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("key", KEY, nullable=False),
        sa.UniqueConstraint("key", name="recsim_event_types_key"),
        sqlite_autoincrement=True,
        **OPTIONS,
    )
    op.create_table(
        "recsim_experiments",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", KEY, nullable=False),
        sa.Column("arms", TEXT, nullable=False),
        sa.Column("started", sa.BigInteger, nullable=False),
        sa.Column("ends", sa.BigInteger, nullable=False),
        sa.Column("kept_for", sa.BigInteger),
        sqlite_autoincrement=True,
        **OPTIONS,
    )
    op.create_table(
        "recsim_shown",
        sa.Column("user_key", KEY, primary_key=True),
        sa.Column("time", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("nonce", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("experiment_id", sa.Integer, nullable=False),
        sa.Column("arm", sa.SmallInteger, nullable=False),
        sa.Column("placement", KEY, nullable=False),
        sa.Column("item_keys", TEXT, nullable=False),
        sqlite_with_rowid=False,
        **OPTIONS,
    )
    # Last, so that it commits together with the version number.
    facts = "('unblocked', 0), ('counts', 0), ('shown_lock', 0), ('catalogue', 0)"
    op.execute(f"INSERT INTO recsim_state (name, number) VALUES {facts}")


def _keep_only_packed(table: str, key: dict[str, Any], size: int, copies: list[str]) -> None:
    if _names("get_columns", table, unseen=copies).isdisjoint(copies):
        return
    check = f"CONSTRAINT {table}_packed CHECK ({_agreement(key, size)})"
    if op.get_context().dialect.name != "sqlite":
        drops = "".join(f"DROP COLUMN {name}, " for name in copies)
        op.execute(f"ALTER TABLE {table} {drops}ADD {check}")
        return
    names = ", ".join(key)
    columns = (f"{name} {'INTEGER' if key[name][1] == 4 else 'BIGINT'} NOT NULL" for name in key)
    op.execute(
        f"CREATE TABLE {table}_new ({', '.join(columns)}, packed BLOB NOT NULL, "
        f"PRIMARY KEY ({names}), {check}) WITHOUT ROWID"
    )
    op.execute(f"INSERT INTO {table}_new SELECT {names}, packed FROM {table}")
    op.execute(f"DROP TABLE {table}")
    op.execute("PRAGMA legacy_alter_table = ON")  # Or a view on the table would stop the renaming.
    op.execute(f"ALTER TABLE {table}_new RENAME TO {table}")
    op.execute("PRAGMA legacy_alter_table = OFF")


def _agreement(key: dict[str, Any], size: int) -> str:
    """True where each key column equals its little-endian field."""
    dialect, terms = op.get_context().dialect.name, [f"length(packed) = {size}"]
    for name, (first, length) in key.items():
        field = f"substr(packed, {first + 1}, {length})"
        if dialect == "postgresql":
            type_ = "int4" if length == 4 else "int8"
            parts = (f"(get_byte(packed, {first + n})::{type_} << {8 * n})" for n in range(length))
            terms.append(f"({' | '.join(parts)}) = {name}")
        elif dialect == "sqlite":
            parts = (f"{name} >> {8 * n} & 255" for n in range(length))
            terms.append(f"hex({field}) = printf('{'%02X' * length}', {', '.join(parts)})")
        else:
            terms.append(f"reverse({field}) = right(unhex(lpad(hex({name}), 16, '0')), {length})")
    return " AND ".join(terms)


def _add_column(
    table: str, name: str, type_: Any, default: str | None, *, indexed: bool = False
) -> None:
    if name not in _names("get_columns", table):
        op.add_column(table, sa.Column(name, type_, nullable=not default, server_default=default))
    if indexed and (index := f"{table}_{name}") not in _names("get_indexes", table):
        op.create_index(index, table, [name])


def _names(question: str, table: str, unseen: Any = ()) -> set[str]:
    """`unseen` is the answer while the SQL is only being printed."""
    if op.get_context().as_sql:
        return set(unseen)
    return {found["name"] for found in getattr(sa.inspect(op.get_bind()), question)(table)}
