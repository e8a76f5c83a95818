"""DataFrames, streamed into one file."""

import gzip
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from recsim.errors import InputError
from recsim.runtime.files import replacing

_ID_COLUMNS = frozenset(["user", "item", "neighbour", "session", "order"])
# Programs look ids up, so those that can compute nothing stay exact: numbers, and random tokens.
_HARMLESS_ID = re.compile(r"[+-][0-9]+(\.[0-9]+)?|-(?=.*[A-Za-z])[A-Za-z0-9_-]{10,}")
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def write_frames(frames: Iterable[pd.DataFrame], path: str | os.PathLike[str]) -> int:
    """Write frames with the same columns as .csv, .csv.gz or .parquet, and count their rows.

    The file appears whole or not at all.
    """
    name = Path(path).name.lower()
    if not name.endswith((".csv", ".csv.gz", ".parquet")):
        raise InputError(f"Can't tell the format of {path}. End it in .csv, .csv.gz or .parquet.")
    write = _write_parquet if name.endswith(".parquet") else _write_csv
    with replacing(path) as temporary:
        return sum(write(_with_columns_first(frames), temporary))


def _with_columns_first(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """At least one frame, and an empty one only if all are: its types can't be trusted."""
    frames, last = iter(frames), pd.DataFrame()
    for last in frames:
        if len(last):
            break
    return chain([last], filter(len, frames))


def _write_csv(frames: Iterable[pd.DataFrame], path: Path) -> Iterator[int]:
    packed = path.suffix.lower() == ".gz"
    with gzip.open(path, "wb", compresslevel=3) if packed else path.open("wb") as file:
        for at, frame in enumerate(frames):
            if at == 0:
                file.write(",".join(map(_quoted, map(str, frame.columns))).encode() + b"\n")
            columns = [_csv_cells(column) for _, column in frame.items()]
            if len(frame):
                file.write("\n".join(map(",".join, zip(*columns, strict=True))).encode() + b"\n")
            yield len(frame)


def _csv_cells(column: pd.Series) -> list[str]:
    """Each distinct value is spelt once, which is several times faster than `to_csv`."""
    codes, values = pd.factorize(column)
    if column.dtype.kind in "iub":
        cells = list(map(str, values.tolist()))
    elif column.dtype.kind == "f":
        cells = np.asarray(values).astype(str).tolist()  # The shortest that reads back the same.
    else:
        spell = _inert_id if column.name in _ID_COLUMNS else _inert
        cells = list(map(spell, map(str, values.tolist())))
    return np.array([*cells, ""], object)[codes].tolist()  # A missing value has the code -1.


def _inert_id(text: str) -> str:
    return text if _HARMLESS_ID.fullmatch(text) else _inert(text)


def _inert(text: str) -> str:
    """After an apostrophe, a spreadsheet shows a formula as text."""
    runs = text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r", "\n"))
    return _quoted(f"'{text}" if runs else text)


def _quoted(text: str) -> str:
    # Spreadsheets also split at semicolons and tabs, and readers trim unquoted spaces.
    if text != text.strip() or not frozenset('",;\t\r\n').isdisjoint(text):
        return '"' + text.replace('"', '""') + '"'
    return text


def _write_parquet(frames: Iterator[pd.DataFrame], path: Path) -> Iterator[int]:
    # Objects as text: UUIDs, integers past 64 bits, and a column that has no value yet.
    typed = (f.astype({name: "string" for name in f if f[name].dtype == "O"}) for f in frames)
    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in typed)
    first = next(tables)
    with parquet.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))
            yield len(table)
