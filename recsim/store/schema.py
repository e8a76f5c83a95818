"""recsim's tables. The revisions in migrations/ must add up to exactly this."""

from typing import Any

import numpy as np
import sqlalchemy as sa
from sqlalchemy.dialects.mysql import LONGBLOB, VARBINARY

from recsim.data.ids import encode
from recsim.limits import MAX_ID_BYTES

PREFIX = "recsim_"
VERSION = "0002"
VERSION_TABLE = "recsim_alembic_version"
MYSQL = ("mysql", "mariadb")


class Utf8(sa.TypeDecorator[str]):
    """Text kept as bytes, as MySQL's collations merge ids by case, accent or trailing space."""

    impl = sa.VARBINARY
    cache_ok = True

    def __init__(self, length: int | None = None) -> None:
        self.length = length
        super().__init__(length)

    def load_dialect_impl(self, dialect: sa.Dialect) -> Any:
        return VARBINARY(self.length) if self.length else LONGBLOB()

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> bytes | None:
        return None if value is None else encode(value)

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> str | None:
        return None if value is None else value.decode()


KEY = (
    sa.Text()
    .with_variant(sa.Text(collation="C"), "postgresql")
    .with_variant(Utf8(MAX_ID_BYTES), *MYSQL)
)
TEXT = sa.Text().with_variant(Utf8(), *MYSQL)
NAME = sa.String(40)

# A rating, search or event is one of these records, in the column `packed`. The database strings
# those together at a third of the cost of handing over numbers. Only the key's fields are columns
# too, and a CHECK in the migration refuses any row in which they differ from the record.
RATING = np.dtype([("user_id", "<i4"), ("item_id", "<i4"), ("rating", "<f8"), ("time", "<i8")])
SEARCH = np.dtype(
    [
        ("user_id", "<i4"),
        ("query_id", "<i4"),
        ("time", "<i8"),
        ("item_id", "<i4"),
        ("session", "<i8"),
        ("results", "<i4"),
        ("count", "<i4"),
    ]
)
EVENT = np.dtype(
    [
        ("user_id", "<i4"),
        ("item_id", "<i4"),
        ("time", "<i8"),
        ("order", "<i8"),
        ("session", "<i8"),
        ("price", "<f8"),
        ("quantity", "<f4"),
        ("type_id", "<i4"),
        ("repeat", "<i4"),
    ]
)
_GUEST_NUMBERS = 65_536

metadata = sa.MetaData()


def _table(name: str, *parts: Any, **options: Any) -> sa.Table:
    engines: dict[str, Any] = {f"{dialect}_engine": "InnoDB" for dialect in MYSQL}
    return sa.Table(PREFIX + name, metadata, *parts, **engines, **options)


def _key_table(name: str, *parts: Any) -> sa.Table:
    """Numbers for the caller's keys. A number is never given out twice."""
    return _table(
        name,
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("key", KEY, nullable=False),
        *parts,
        sa.UniqueConstraint("key", name=f"{PREFIX}{name}_key"),
        sqlite_autoincrement=True,
    )


def _record_table(name: str, record: np.dtype, key: list[str], text: str | None = None) -> sa.Table:
    packed = sa.LargeBinary().with_variant(VARBINARY(record.itemsize), *MYSQL)
    return _table(
        name,
        *[
            sa.Column(field, sa.Integer if record[field].itemsize == 4 else sa.BigInteger)
            for field in key
            if field != "packed"
        ],
        sa.Column("packed", packed, nullable=False),
        *([sa.Column(text, KEY)] if text else []),
        sa.PrimaryKeyConstraint(*key),
        sqlite_with_rowid=False,
        info={"record": record, "text": text},
    )


# A row a fact, so that a server locks each by itself.
state = _table(
    "state",
    sa.Column("name", NAME, primary_key=True),
    sa.Column("number", sa.BigInteger),
    sa.Column("word", NAME),
)

users = _key_table("users")
items = _key_table("items")
# A query is too long for an index, so its key is its fingerprint.
queries = _key_table("queries", sa.Column("text", TEXT, nullable=False))

ratings = _record_table("ratings", RATING, ["user_id", "item_id"])

# All but the count is the key, so nothing is NULL. No click is item 0. No user is minus the
# query's id, which spreads anonymous rows over the key's range for reading in blocks.
searches = _record_table(
    "searches",
    SEARCH,
    ["user_id", "query_id", "time", "item_id", "session", "results"],
)

# The order in a record is a hash of `order_id`. A guest has a `guest_number` for a user.
events = _record_table("events", EVENT, ["user_id", "time", "packed"], text="order_id")
event_types = _key_table("event_types")

catalogue = _table(
    "catalogue",
    sa.Column("item_id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("cells", TEXT, nullable=False),  # A JSON object: column name to value.
    sa.Column("revision", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("withdrawn", sa.SmallInteger, nullable=False, server_default="0"),
    sa.Index(f"{PREFIX}catalogue_revision", "revision"),
)

# A row stays when its item is shown again, so that workers need read only what has changed.
hidden = _table(
    "hidden",
    sa.Column("key", KEY, primary_key=True),
    sa.Column("shown", sa.SmallInteger, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Index(f"{PREFIX}hidden_revision", "revision"),
)

blocked = _table(
    "blocked",
    sa.Column("fingerprint", NAME, primary_key=True),
    sa.Column("text", TEXT, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False, server_default="0"),
    sa.Index(f"{PREFIX}blocked_revision", "revision"),
)

erasures = _table(
    "erasures",
    sa.Column("subject", NAME, primary_key=True),
    sa.Column("fingerprint", NAME, primary_key=True),
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("heir", sa.Integer),  # The user into whom this one was merged.
    sa.Index(f"{PREFIX}erasures_revision", "revision"),
    sa.Index(f"{PREFIX}erasures_heir", "heir"),
)

builds = _table(
    "builds",
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("token", NAME, nullable=False),
    sa.Column("created", sa.BigInteger, nullable=False),
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("info", TEXT, nullable=False),
    sa.Column("size", sa.BigInteger),  # NULL until every chunk is in.
    sa.Column("replaced", sa.Integer),  # The build that was live before it.
    sa.Column("name", NAME, nullable=False, server_default="default"),
    sqlite_autoincrement=True,
)

chunks = _table(
    "chunks",
    sa.Column("build_id", sa.Integer, primary_key=True),
    sa.Column("start", sa.BigInteger, primary_key=True),
    sa.Column("checksum", sa.BigInteger, nullable=False),
    sa.Column("data", sa.LargeBinary().with_variant(LONGBLOB(), *MYSQL), nullable=False),
)

experiments = _table(
    "experiments",
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", KEY, nullable=False),
    sa.Column("arms", TEXT, nullable=False),  # A JSON list of names.
    sa.Column("started", sa.BigInteger, nullable=False),
    sa.Column("ends", sa.BigInteger, nullable=False),
    sa.Column("kept_for", sa.BigInteger),
    sqlite_autoincrement=True,
)

# A row a list. It has keys, as the application's own tables hold ids that recsim never numbers.
shown = _table(
    "shown",
    sa.Column("user_key", KEY, primary_key=True),
    sa.Column("time", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("nonce", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("experiment_id", sa.Integer, nullable=False),
    sa.Column("arm", sa.SmallInteger, nullable=False),
    sa.Column("placement", KEY, nullable=False),
    sa.Column("item_keys", TEXT, nullable=False),  # A JSON list.
    sqlite_with_rowid=False,
)

KEYS_OF = {"user": users, "item": items}


def guest_number(visit: np.ndarray) -> np.ndarray:
    """From the hash of a session or else an order. It keeps a visit's events near each other."""
    return -1 - visit % _GUEST_NUMBERS


def schema_of(bind: sa.Connection | sa.Engine) -> str | None:
    """Where `schema_translate_map` puts the tables that name no schema."""
    return (bind.get_execution_options().get("schema_translate_map") or {}).get(None)


def name_in(bind: sa.Connection | sa.Engine, table: sa.TableClause) -> str:
    """A table's name for SQL text, to which SQLAlchemy doesn't apply that map."""
    names = bind.get_execution_options().get("schema_translate_map") or {}
    quote = bind.dialect.identifier_preparer.quote
    place = names.get(table.schema, table.schema)
    return f"{quote(place)}.{quote(table.name)}" if place else quote(table.name)
