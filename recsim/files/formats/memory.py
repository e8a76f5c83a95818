"""DataFrames, Parquet, and rows that are tuples or mappings."""

from collections import defaultdict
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
from recsim.files.columns.subjects import EVENTS, ITEMS
from recsim.files.formats.nested import flattened, is_nested

_SAMPLED_CELLS = 1_000_000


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
        yield from _frame_chunks(_frames(ParquetFile(stream)), reading, name, "row", 1)
    except (pa.ArrowException, KeyError) as error:
        raise InputError(f"Can't read {name} as Parquet: {error} Nothing was imported.") from error


def mapping_chunk(
    rows: list[Any], numbers: Any, reading: Reading, origin: str, place: str
) -> Chunk:
    rows, numbers, broken = _only(Mapping, rows, numbers, "is not a mapping of names to values.")
    if reading.subject is EVENTS:
        rows, numbers = flattened(rows, numbers)
    else:  # Only among events does a run of rows lack the item's key.
        reading.keys_seen.clear()
    reading.keys_seen.update(dict.fromkeys(chain.from_iterable(rows)))
    names = list(reading.keys_seen)
    top = rows[: _SAMPLED_CELLS // max(len(names), 1) + 1]

    def sample(at: int) -> list[Any]:
        cells = (row.get(names[at]) for row in top if at < len(names))
        return list(islice((cell for cell in cells if cell is not None), SAMPLE_ROWS))

    layout = reading.layout(names, sample, origin) if rows else Layout([], {})
    sparse = [at for name, at in layout.roles.items() if name not in ITEMS.roles]
    sparse = sparse if reading.subject is ITEMS else []
    dense = set(layout.roles.values()).difference(sparse)
    columns = {at: objects([row.get(names[at]) for row in rows]) for at in dense}
    if not sparse:
        return Chunk(layout, columns, numbers, place, broken)
    holders = defaultdict(list)
    for at, row in enumerate(rows):
        for name in row:
            holders[name].append(at)
    columns |= {at: objects([rows[own][names[at]] for own in holders[names[at]]]) for at in sparse}
    owners = {at: np.array(holders[names[at]]) for at in sparse}
    return Chunk(layout, columns, numbers, place, broken, sparse=owners)


def _layout(names: Any, columns: list[pd.Series], reading: Reading, origin: str) -> Layout:
    def sample(at: int) -> list[Any]:
        return columns[at].dropna().iloc[:SAMPLE_ROWS].tolist() if at < len(columns) else []

    return reading.layout(len(columns) if names is None else names, sample, origin)


def _frame_chunks(
    frames: Iterable[pd.DataFrame], reading: Reading, origin: str, unit: str, first: int
) -> Iterator[Chunk]:
    layout = None
    for frame in frames:
        numbers, place = range(first, first := first + len(frame)), f"{origin}, {unit}"
        if reading.subject is EVENTS and is_nested(frame):
            yield mapping_chunk(frame.to_dict("records"), numbers, reading, origin, place)
            continue
        columns = [column for _, column in frame.items()]
        names = None if frame.columns.dtype.kind == "i" else list(frame.columns)
        layout = layout or _layout(names, columns, reading, origin)
        used = {at: columns[at] for at in layout.roles.values()}
        yield Chunk(layout, used, numbers, place)


def _frames(file: Any) -> Iterator[pd.DataFrame]:
    schema, first = file.schema_arrow, 0
    names = [name for name in schema.names if not name.startswith("__index_level_")]
    # An index that counts in even steps is stored as its start and its step.
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    counted = [index for index in indexes if isinstance(index, dict) and index["name"]]
    for batch in file.iter_batches(OBJECT_BATCH_ROWS):
        places = np.arange(first, first := first + len(batch))
        columns = {index["name"]: index["start"] + index["step"] * places for index in counted}
        yield pd.DataFrame(columns | {name: _series(batch[name]) for name in names}, copy=False)


def _series(array: pa.Array) -> pd.Series:
    # UUIDs would come as bytes; and as floats, long ids beside a missing one would lose digits.
    if isinstance(array.type, pa.BaseExtensionType) or pa.types.is_nested(array.type):
        return objects(array.to_pylist())
    return array.to_pandas(integer_object_nulls=True)


def _tuple_chunk(rows: list[Any], numbers: Any, reading: Reading) -> Chunk:
    names = getattr(rows[0], "_fields", None)  # Named tuples, and SQLAlchemy's rows.
    names = names if names and reading.suffice(names) else None
    if reading.subject.least_columns == 1:
        rows = [(row,) if isinstance(row, str) else row for row in rows]
    wanted = f"is not a row. Give a tuple ({', '.join(reading.subject.roles)}) or a dict."
    rows, numbers, broken = _only((Sequence, np.ndarray, np.void), rows, numbers, wanted)
    widths = set(map(len, rows))
    width = max(*widths, reading.subject.least_columns, 0)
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
