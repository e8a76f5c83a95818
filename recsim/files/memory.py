"""DataFrames, and rows that are tuples or mappings."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from recsim.errors import InputError
from recsim.files.layout import known_roles, named_layout, unnamed_layout
from recsim.files.options import ReadOptions
from recsim.files.subjects import Subject
from recsim.files.table import (
    OBJECT_BATCH_ROWS,
    SAMPLE_ROWS,
    BrokenRow,
    Chunk,
    Layout,
    objects,
)


def frame_chunks(
    frame: pd.DataFrame, subject: Subject, options: ReadOptions, batch_rows: int
) -> Iterator[Chunk]:
    if not len(frame):
        return
    in_index = [name for name in frame.index.names if name and name not in frame.columns]
    if in_index:
        frame = frame.reset_index(in_index)
    columns = [column for _, column in frame.items()]
    names = None if frame.columns.dtype.kind == "i" else list(frame.columns)
    layout = layout_of(names, columns, subject, options, "DataFrame")
    for start in range(0, len(frame), batch_rows):
        rows = range(start, min(start + batch_rows, len(frame)))
        part = [column.iloc[rows.start : rows.stop] for column in columns]
        yield Chunk(layout, part, rows, "DataFrame, position")


def row_chunks(rows: Iterable[Any], subject: Subject, options: ReadOptions) -> Iterator[Chunk]:
    rows, first = iter(rows), 1
    while batch := list(islice(rows, OBJECT_BATCH_ROWS)):
        numbers = np.arange(first, first + len(batch))
        first += len(batch)
        if isinstance(batch[0], Mapping):
            yield mapping_chunk(batch, numbers, subject, options, "The input", "row")
        else:
            yield _tuple_chunk(batch, numbers, subject, options)


def mapping_chunk(
    rows: list[Any],
    numbers: np.ndarray,
    subject: Subject,
    options: ReadOptions,
    origin: str,
    place: str,
) -> Chunk:
    rows, numbers, broken = _only(Mapping, rows, numbers, "is not a mapping of names to values.")
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    if not rows:
        return Chunk(Layout([], {}), [], numbers, place, broken)
    if len(names) > 16_384:
        raise InputError(f"{origin} has more than 16,384 different keys. Keys name columns.")
    columns = [objects([row.get(name) for row in rows]) for name in names]
    layout = layout_of(names, columns, subject, options, origin)
    return Chunk(layout, columns, numbers, place, broken)


def layout_of(
    names: Sequence[Any] | None,
    columns: list[pd.Series],
    subject: Subject,
    options: ReadOptions,
    origin: str,
) -> Layout:
    def sample(at: int) -> list[Any]:
        return columns[at].dropna().iloc[:SAMPLE_ROWS].tolist() if at < len(columns) else []

    if names is None or isinstance(options.columns, Sequence):
        return unnamed_layout(len(columns), sample, subject, options, origin)
    return named_layout(names, sample, subject, options, origin)


def _tuple_chunk(
    rows: list[Any], numbers: np.ndarray, subject: Subject, options: ReadOptions
) -> Chunk:
    names = getattr(rows[0], "_fields", None)  # Named tuples, and SQLAlchemy's rows.
    if names and not known_roles(names, subject, options) >= {*subject.required}:
        names = None
    if len(subject.required) == 1:
        rows = [(row,) if isinstance(row, str) else row for row in rows]
    wanted = f"is not a row. Give a tuple ({', '.join(subject.roles)}) or a dict."
    rows, numbers, broken = _only((Sequence, np.ndarray, np.void), rows, numbers, wanted)
    widths = set(map(len, rows))
    width = max(*widths, len(subject.required), 0)
    if widths != {width}:
        rows = [(*row, *[None] * (width - len(row))) for row in rows]
    columns = [objects(list(map(itemgetter(at), rows))) for at in range(width)]
    layout = layout_of(names, columns, subject, options, "The input")
    columns += [objects([None] * len(rows))] * (len(layout.names) - width)
    return Chunk(layout, columns, numbers, "row", broken)


def _only(
    kinds: Any, rows: list[Any], numbers: np.ndarray, problem: str
) -> tuple[list[Any], np.ndarray, list[BrokenRow]]:
    wrong = {
        kind
        for kind in set(map(type, rows))
        if not issubclass(kind, kinds) or issubclass(kind, str | bytes)
    }
    if not wrong:
        return rows, numbers, []
    bad = np.array([type(row) in wrong for row in rows])
    broken = [BrokenRow(int(numbers[at]), rows[at], problem) for at in np.flatnonzero(bad)]
    return [row for row in rows if type(row) not in wrong], numbers[~bad], broken
