"""What the tables of packed records share: reading some users' rows, and SQL over their bytes."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import sqlalchemy as sa

from recsim.store import dialects
from recsim.store.schema import name_in


def read(connection: sa.Connection, table: sa.Table, where: str) -> np.ndarray:
    dialect, rows = dialects.of(connection), f"FROM {name_in(connection, table)} WHERE {where}"
    fetch = partial(dialect.fetch_on, connection)
    return dialect.record_reader((table.info["record"], rows))(fetch)[0]


def among(connection: sa.Connection, table: sa.Table, field: str, numbers: Iterable[int]) -> str:
    """A condition on any field of the records."""
    if field in table.c:
        return f"{field} IN ({','.join(map(str, numbers))})"
    type_, first = table.info["record"].fields[field]
    spelt = (number.to_bytes(type_.itemsize, "little", signed=True).hex() for number in numbers)
    listed = dialects.of(connection).with_literals(",".join(f"X'{own}'" for own in spelt))
    return f"substr(packed, {first + 1}, {type_.itemsize}) IN ({listed})"


def canonical(values: np.ndarray) -> np.ndarray:
    """Rows are compared by their bytes, so NaN and zero get one form each."""
    return np.where(np.isnan(values), np.nan, values + 0.0)


def bytes_of(record: np.dtype, field: str, packed: str) -> Iterator[str]:
    """An expression for each byte of a field, the highest first, to compare as a row."""
    first = record.fields[field][1]  # type: ignore[index]
    return (f"substr({packed}, {first + n}, 1)" for n in range(record[field].itemsize, 0, -1))


def joined(parts: list[np.ndarray]) -> np.ndarray:
    """Many times faster than np.concatenate, which copies field by field."""
    return np.frombuffer(bytearray().join(parts), parts[0].dtype)  # type: ignore[arg-type]
