"""DataFrames, Parquet, and rows that are tuples or mappings."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsim.errors import InputError
from recsim.files.chunks import OBJECT_BATCH_ROWS, BrokenRow, Chunk, objects
from recsim.files.columns.layout import SAMPLE_ROWS, Layout, Reading


def memory_chunks(source: Any, reading: Reading, rows: int) -> Iterator[Chunk]:
    if isinstance(source, pd.DataFrame):
        if in_index := [name for name in source.index.names if name and name not in source]:
            source = source.reset_index(in_index)
        parts = (source.iloc[start : start + rows] for start in range(0, len(source), rows))
        yield from _frame_chunks(parts, reading, "DataFrame", "position", 0)
        return
    not_rows = isinstance(source, Mapping | bytes) or hasattr(source, "read")
    if not_rows or not isinstance(source, Iterable):
        raise InputError(
            f"Can't read {reading.subject.name} from a {type(source).__name__}. "
            "Give a path, a pandas DataFrame, or rows as tuples or dicts."
        )
    source, numbers = iter(source), range(1)
    while batch := list(islice(source, OBJECT_BATCH_ROWS)):
        numbers = range(numbers.stop, numbers.stop + len(batch))
        if isinstance(batch[0], Mapping):
            yield mapping_chunk(batch, numbers, reading, "The input", "row")
        else:
            yield _tuple_chunk(batch, numbers, reading)


def parquet_chunks(stream: IO[bytes], name: str, reading: Reading) -> Iterator[Chunk]:
    from pyarrow.parquet import ParquetFile

    try:
        batches = ParquetFile(stream).iter_batches(OBJECT_BATCH_ROWS)
        yield from _frame_chunks(map(_as_frame, batches), reading, name, "row", 1)
    except (pa.ArrowException, KeyError) as error:
        raise InputError(f"Can't read {name} as Parquet: {error} Nothing was imported.") from error


def mapping_chunk(
    rows: list[Any], numbers: Any, reading: Reading, origin: str, place: str
) -> Chunk:
    rows, numbers, broken = _only(Mapping, rows, numbers, "is not a mapping of names to values.")
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    if len(names) > 16_384:
        raise InputError(f"{origin} has more than 16,384 different keys. Keys name columns.")
    columns = [objects([row.get(name) for row in rows]) for name in names]
    layout = _layout(names, columns, reading, origin) if rows else Layout([], {})
    return Chunk(layout, {at: columns[at] for at in layout.roles.values()}, numbers, place, broken)


def _layout(names: Any, columns: list[pd.Series], reading: Reading, origin: str) -> Layout:
    def sample(at: int) -> list[Any]:
        return columns[at].dropna().iloc[:SAMPLE_ROWS].tolist() if at < len(columns) else []

    return reading.layout(len(columns) if names is None else names, sample, origin)


def _frame_chunks(
    frames: Iterable[pd.DataFrame], reading: Reading, origin: str, unit: str, first: int
) -> Iterator[Chunk]:
    layout = None
    for frame in frames:
        columns = [column for _, column in frame.items()]
        names = None if frame.columns.dtype.kind == "i" else list(frame.columns)
        layout = layout or _layout(names, columns, reading, origin)
        used = {at: columns[at] for at in layout.roles.values()}
        yield Chunk(layout, used, range(first, first := first + len(frame)), f"{origin}, {unit}")


def _as_frame(batch: pa.RecordBatch) -> pd.DataFrame:
    # UUIDs would come as bytes; and as floats, long ids beside a missing one would lose digits.
    columns = {
        name: objects(array.to_pylist())
        if isinstance(array.type, pa.BaseExtensionType)
        else array.to_pandas(integer_object_nulls=True)
        for name in batch.schema.names
        if not name.startswith("__index_level_") and (array := batch.column(name))
    }
    return pd.DataFrame(columns, copy=False)


def _tuple_chunk(rows: list[Any], numbers: Any, reading: Reading) -> Chunk:
    names = getattr(rows[0], "_fields", None)  # Named tuples, and SQLAlchemy's rows.
    names = names if names and reading.suffice(names) else None
    if len(reading.subject.required) == 1:
        rows = [(row,) if isinstance(row, str) else row for row in rows]
    wanted = f"is not a row. Give a tuple ({', '.join(reading.subject.roles)}) or a dict."
    rows, numbers, broken = _only((Sequence, np.ndarray, np.void), rows, numbers, wanted)
    widths = set(map(len, rows))
    width = max(*widths, len(reading.subject.required), 0)
    if widths != {width}:
        rows = [(*row, *[None] * (width - len(row))) for row in rows]
    columns = [objects(list(map(itemgetter(at), rows))) for at in range(width)]
    layout = _layout(names, columns, reading, "The input")
    columns += [objects([None] * len(rows))] * (len(layout.names) - width)
    return Chunk(layout, dict(enumerate(columns)), numbers, "row", broken)


def _only(
    kinds: Any, rows: list[Any], numbers: Any, problem: str
) -> tuple[list[Any], Any, list[BrokenRow]]:
    types = set(map(type, rows))
    wrong = {own for own in types if not issubclass(own, kinds) or issubclass(own, str | bytes)}
    if not wrong:
        return rows, numbers, []
    bad = np.array([type(row) in wrong for row in rows])
    broken = [BrokenRow(numbers[at], rows[at], problem) for at in np.flatnonzero(bad).tolist()]
    return [row for row in rows if type(row) not in wrong], np.array(numbers)[~bad], broken
