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
    return dialect.read_records(fetch, [(table.info["record"], rows)])[0]


def among(field: str, numbers: Iterable[int]) -> str:
    return f"{field} IN ({','.join(map(str, numbers))})"


def bytes_of(record: np.dtype, field: str, packed: str) -> Iterator[str]:
    """An expression for each byte of a field, the highest first, to compare as a row."""
    first = record.fields[field][1]  # type: ignore[index]
    return (f"substr({packed}, {first + n}, 1)" for n in range(record[field].itemsize, 0, -1))


def joined(parts: list[np.ndarray]) -> np.ndarray:
    """Many times faster than np.concatenate, which copies field by field."""
    return np.frombuffer(bytearray().join(parts), parts[0].dtype)  # type: ignore[arg-type]
