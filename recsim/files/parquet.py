"""Parquet, a batch at a time."""

from collections.abc import Iterator
from typing import IO, Any

import pandas as pd

from recsim.errors import InputError
from recsim.files.memory import layout_of
from recsim.files.options import ReadOptions
from recsim.files.subjects import Subject
from recsim.files.table import OBJECT_BATCH_ROWS, Chunk, objects
from recsim.runtime.extras import require


def parquet_chunks(
    stream: IO[bytes], name: str, subject: Subject, options: ReadOptions
) -> Iterator[Chunk]:
    arrow, parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")
    layout, first = None, 1
    try:
        file = parquet.ParquetFile(stream)
        # pandas stores a frame's row labels under such a name.
        names = [own for own in file.schema_arrow.names if not own.startswith("__index_level_")]
        for batch in file.iter_batches(OBJECT_BATCH_ROWS):
            columns = [_column(batch.column(own), arrow) for own in names]
            layout = layout or layout_of(names, columns, subject, options, name)
            yield Chunk(layout, columns, range(first, first + len(batch)), f"{name}, row")
            first += len(batch)
    except (arrow.ArrowException, KeyError) as error:
        raise InputError(f"Can't read {name} as Parquet: {error} Nothing was imported.") from error


def _column(array: Any, arrow: Any) -> pd.Series:
    if isinstance(array.type, arrow.BaseExtensionType):  # UUIDs, which would come as bytes.
        return objects(array.to_pylist())
    # As floats, long ids beside a missing one would lose digits.
    return array.to_pandas(integer_object_nulls=True)
