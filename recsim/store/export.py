"""Lists in a plain table, for backends in other languages."""

import re
import secrets
import zlib
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import UUID

import sqlalchemy as sa

from recsim.errors import InputError
from recsim.store import dialects, schema
from recsim.store.bulk.spool import Spool
from recsim.store.connections.database import Database

if TYPE_CHECKING:
    import pandas as pd

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,62}")
_STAGING = f"{schema.PREFIX}export_staging"
_ROWS_AT_ONCE = 50_000
_NUMBERS: dict[str, Any] = {"i": sa.BigInteger, "u": sa.BigInteger, "f": sa.Double, "b": sa.Boolean}


def write_table(database: Database, name: str, frames: Iterable["pd.DataFrame"]) -> int:
    import pandas as pd

    if not isinstance(name, str) or not _NAME.fullmatch(name) or name.lower().startswith(_STAGING):
        raise InputError(f"Can't name a table {name!r}. Use up to 63 letters, digits and _.")
    database.read(_is_there, name)  # Refuse before the long work.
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

        def write(connection: sa.Connection) -> None:
            target, is_there = sa.Table(name, sa.MetaData()), _is_there(connection, name)
            if is_there and not rows:  # Empty frames don't show their columns' types.
                connection.execute(target.delete())
                return
            if not types:
                raise InputError(f"There are no frames, and so no columns to give {name}.")
            staging = _staging_table(connection, types)
            staging.drop(connection, checkfirst=True)  # MySQL keeps it after a crash.
            staging.create(connection)
            for place in places:
                database.dialect.insert_rows(connection, staging, _rows_of(spool.get(place), types))
            indexed = [staging.c[0], *(column for column in staging.c if column.name == "rank")]
            sa.Index(_mark(name) + secrets.token_hex(4), *dict.fromkeys(indexed)).create(connection)
            database.dialect.replace_table(connection, target, staging, is_there)

        with database.turn("export"):
            database.write(write)
    return rows


def _is_export(table: str, index_names: Iterable[str | None]) -> bool:
    """The mark is on the table itself, so another that takes its name later is safe."""
    return any(name and name.startswith(_mark(table)) for name in index_names)


def include_object(found: Any, name: str | None, type_: str, *_: object) -> bool:
    """For Alembic's `context.configure`: keeps autogenerate off recsim's tables and exports."""
    if type_ != "table" or name is None:
        return True
    own = name in schema.metadata.tables or name == schema.VERSION_TABLE
    exported = name.startswith(_STAGING) or _is_export(name, (i.name for i in found.indexes))
    return not (own or exported)


def _mark(table: str) -> str:
    return f"{schema.PREFIX}export_{zlib.crc32(table.lower().encode()):08x}_"


def _is_there(connection: sa.Connection, name: str) -> bool:
    inspector = sa.inspect(connection)
    if not inspector.has_table(name):
        return False
    if not _is_export(name, (index["name"] for index in inspector.get_indexes(name))):
        raise InputError(f"The table {name} is not an export of recsim's. Choose another name.")
    return True


def _type_of(cells: "pd.Series") -> Any:
    if len(cells) and isinstance(cells.iloc[0], UUID):
        return sa.Uuid
    if cells.dtype.kind == "u" and cells.max() >= 2**63:
        return sa.Text
    return _NUMBERS.get(cells.dtype.kind, sa.Text)


def _is_number(type_: Any) -> bool:
    return type_ in _NUMBERS.values()


def _staging_table(connection: sa.Connection, types: dict[str, Any]) -> sa.Table:
    exact = partial(dialects.of(connection).export_type, connection.dialect)
    columns = [
        sa.Column(name, type_ if _is_number(type_) else exact(type_, indexed=at == 0))
        for at, (name, type_) in enumerate(types.items())
    ]
    return sa.Table(_STAGING, sa.MetaData(), *columns)


def _rows_of(frame: "pd.DataFrame", types: dict[str, Any]) -> list[tuple[Any, ...]]:
    columns = []
    for name, type_ in types.items():
        cells = frame[name].to_numpy(object, copy=True)
        if not _is_number(type_):
            cells[:] = list(map(str, cells))
        cells[frame[name].isna().to_numpy()] = None
        columns.append(cells.tolist())
    return list(zip(*columns, strict=True))
