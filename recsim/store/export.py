"""Lists in a plain table, for backends in other languages."""

import json
import re
import secrets
import zlib
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import UUID

import sqlalchemy as sa

from recsim.data.ids import fingerprint, fits
from recsim.errors import InputError
from recsim.store import dialects, schema
from recsim.store.bulk.spool import Spool
from recsim.store.connections.database import Database
from recsim.store.tables import builds, erasures, keys

if TYPE_CHECKING:
    import pandas as pd

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,62}")
_STAGING = f"{schema.PREFIX}export_staging"
_KINDS_OF_COLUMN = sa.Boolean, sa.Integer, sa.Float, sa.Uuid, sa.String
_ROWS_AT_ONCE = 50_000
_NUMBERS: dict[str, Any] = {"i": sa.BigInteger, "u": sa.BigInteger, "f": sa.Double, "b": sa.Boolean}


def write_table(database: Database, name: str, frames: Iterable["pd.DataFrame"]) -> int:
    import pandas as pd

    if not isinstance(name, str) or not _NAME.fullmatch(name) or name.lower().startswith(_STAGING):
        raise InputError(f"Can't name a table {name!r}. Use up to 63 letters, digits and _.")
    database.read(_existing, name)  # Refuse before the long work.
    live = database.read(builds.live)
    with Spool() as spool:
        places, rows = [], 0
        types: dict[str, Any] = {}
        for frame in [frames] if isinstance(frames, pd.DataFrame) else frames:
            if not rows:
                types = {column: _type_of(cells) for column, cells in frame.items()}
            for column in types:
                if _is_number(types[column]) and len(frame) and _type_of(frame[column]) is sa.Text:
                    types[column] = sa.Text  # Integer ids past 64 bits.
            for start in range(0, len(frame), _ROWS_AT_ONCE):
                places.append(spool.put(frame.iloc[start : start + _ROWS_AT_ONCE][list(types)]))
            rows += len(frame)

        def fill(connection: sa.Connection, table: sa.Table) -> None:
            for place in places:
                database.dialect.insert_rows(connection, table, _rows_of(spool.get(place), types))

        def write(connection: sa.Connection) -> None:
            old, target = _existing(connection, name), _table(connection, name, types)
            # Refilled, it keeps its grants and its views, and no reader waits or fails.
            # Empty frames don't show their columns' types.
            if old is not None and (not rows or _shape(old) == _shape(target)):
                database.dialect.empty_export(connection, target)
                fill(connection, target)
                return
            if not types:
                raise InputError(f"There are no frames, and so no columns to give {name}.")
            staging = _table(connection, _STAGING, types)
            staging.drop(connection, checkfirst=True)  # MySQL keeps it after a crash.
            database.dialect.create_export(connection, staging)
            fill(connection, staging)
            indexed = [staging.c[0], *(column for column in staging.c if column.name == "rank")]
            sa.Index(_mark(name) + secrets.token_hex(4), *dict.fromkeys(indexed)).create(connection)
            database.dialect.replace_table(connection, target, staging, old is not None)

        database.alter("export", write)
    # The frames may have been made before an erasure.
    database.write(delete_erased, live.revision if live else 0, [name])
    return rows


def delete_ids(connection: sa.Connection, subject: str, own: list[str]) -> None:
    """From every export table, the rows that name these users or items."""
    for column in _id_columns(connection, subject, _exports(connection)):
        _delete(connection, column, own)


def delete_erased(connection: sa.Connection, since: int, names: list[str] | None = None) -> None:
    """The same for those who were erased after a revision, and have not come back."""
    for subject, table in schema.KEYS_OF.items():
        if erased := erasures.since(connection, subject, since):
            for column in _id_columns(connection, subject, names or _exports(connection)):
                listed = map(str, connection.scalars(sa.select(column).distinct()).all())
                gone = [key for key in listed if fingerprint(key) in erased]
                _delete(connection, column, set(gone) - keys.find(connection, table, gone).keys())


def rows_of(connection: sa.Connection, user_key: str) -> dict[str, list[dict[str, Any]]]:
    """By export table, a user's own rows. Other people's ids are left out."""
    found = {}
    for column in _id_columns(connection, "user", _exports(connection)):
        shown = [own for own in column.table.c if own.name not in (column.name, "neighbour")]
        if column.name != "neighbour" and shown:
            select = sa.select(*shown).where(column.in_(_as_held(column, [user_key])))
            if rows := [row._asdict() for row in connection.execute(select)]:
                found[column.table.name] = json.loads(json.dumps(rows, default=_in_json))
    return found


def include_object(found: Any, name: str | None, type_: str, *_: object) -> bool:
    """For Alembic's `context.configure`: keeps autogenerate off recsim's tables and exports.

    >>> assert not recsim.include_object(sa.Table("x", sa.MetaData()), "recsim_ratings", "table")
    """
    if type_ != "table" or name is None:
        return True
    own = name in schema.metadata.tables or name == schema.VERSION_TABLE
    exported = any((index.name or "").startswith(_mark(name)) for index in found.indexes)
    return not (own or exported or name.startswith(_STAGING))


def _mark(table: str) -> str:
    """An index's name. As it is on the table itself, another that takes its name later is safe."""
    return f"{schema.PREFIX}export_{zlib.crc32(table.lower().encode()):08x}_"


def _exports(connection: sa.Connection) -> list[str]:
    dialect = dialects.of(connection)
    indexes = dialect.fetch_on(connection, dialect.list_indexes, schema.schema_of(connection))
    return [table for table, index in indexes if index.startswith(_mark(table))]


def _existing(connection: sa.Connection, name: str) -> sa.Table | None:
    inspector, place = sa.inspect(connection), schema.schema_of(connection)
    if not inspector.has_table(name, place):
        return None
    if name.lower() not in map(str.lower, _exports(connection)):
        raise InputError(f"The table {name} is not an export of recsim's. Choose another name.")
    return _reflected(connection, name)


def _reflected(connection: sa.Connection, name: str) -> sa.Table:
    found = sa.inspect(connection).get_columns(name, schema.schema_of(connection))
    shown = (own for own in found if not own["name"].startswith(schema.PREFIX))
    return sa.Table(name, sa.MetaData(), *(sa.Column(own["name"], own["type"]) for own in shown))


def _shape(table: sa.Table) -> list[tuple[str, Any]]:
    def held(type_: Any) -> Any:
        if getattr(type_, "display_width", None) == 1:  # As MySQL keeps one.
            return sa.Boolean
        return next((kind for kind in _KINDS_OF_COLUMN if isinstance(type_, kind)), None)

    return [(column.name, held(column.type)) for column in table.c]


def _id_columns(connection: sa.Connection, subject: str, names: list[str]) -> Iterator[sa.Column]:
    for name in names:
        columns, own = _reflected(connection, name).c, {subject, f"{subject}_id"}
        if columns[0].name in own:
            own.add("neighbour")
        yield from (column for column in columns if column.name in own)


def _delete(connection: sa.Connection, column: sa.Column[Any], own: Iterable[str]) -> None:
    keys.delete_among(connection, column, _as_held(column, own))


def _as_held(column: sa.Column[Any], own: Iterable[str]) -> list[Any]:
    """The ids that the column could hold, in its type."""
    if isinstance(column.type, sa.Uuid):
        return [UUID(key) for key in own if fits(key, "uuid")]
    if isinstance(column.type, sa.String):
        return list(own)
    return [int(key) for key in own if fits(key, "integer") and abs(int(key)) < 2**63]


def _in_json(cell: object) -> float | str:
    return float(cell) if isinstance(cell, Decimal) else str(cell)


def _type_of(cells: "pd.Series") -> Any:
    if len(cells) and isinstance(cells.iloc[0], UUID):
        return sa.Uuid
    if cells.dtype.kind == "u" and cells.max() >= 2**63:
        return sa.Text
    return _NUMBERS.get(cells.dtype.kind, sa.Text)


def _is_number(type_: Any) -> bool:
    return type_ in _NUMBERS.values()


def _table(connection: sa.Connection, name: str, types: dict[str, Any]) -> sa.Table:
    exact = partial(dialects.of(connection).export_type, connection.dialect)
    columns = [
        sa.Column(own, type_ if _is_number(type_) else exact(type_, indexed=at == 0))
        for at, (own, type_) in enumerate(types.items())
    ]
    return sa.Table(name, sa.MetaData(), *columns)


def _rows_of(frame: "pd.DataFrame", types: dict[str, Any]) -> list[tuple[Any, ...]]:
    columns = []
    for name, type_ in types.items():
        cells = frame[name].to_numpy(object, copy=True)
        if not _is_number(type_):
            cells[:] = list(map(str, cells))
        cells[frame[name].isna().to_numpy()] = None
        columns.append(cells.tolist())
    return list(zip(*columns, strict=True))
