"""What every format hands to the checks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recsim.files.columns.layout import Layout

# Rows that are Python objects take about ten times the memory of columns.
OBJECT_BATCH_ROWS = 100_000
_MOST_JOINED = 64  # Each is a few megabytes of a file, however long its rows are.


class BrokenRow(NamedTuple):
    """A row that could not be split into its cells."""

    number: int
    value: Any
    problem: str


class Chunk(NamedTuple):
    """Consecutive rows of a source, in columns, not yet checked."""

    layout: Layout
    columns: dict[int, pd.Series]  # By place: those that the layout uses.
    numbers: Sequence[int] | np.ndarray  # Each row's line or row in the source.
    place: str  # What comes before such a number in a message: "ratings.csv, line".
    broken: Sequence[BrokenRow] = ()
    untyped: bool = False  # Whether all cells are text, whatever they stand for.
    separator: str | None = None  # Of delimited text.
    # By place, the rows that a column's cells belong to, if it has none for the others.
    sparse: Mapping[int, np.ndarray] | None = None


def joined(chunks: Iterable[Chunk], rows: int, *, whole: bool) -> Iterator[Chunk]:
    """Chunks of about this many rows. Parsing is faster in small ones, and checking in large.

    With `whole`, untyped chunks all become one: an attribute is a number only if all its cells are.
    """
    run: list[Chunk] = []
    for chunk in chunks:
        if run and _form_of(chunk) != _form_of(run[0]):
            yield _as_one(run)
        run.append(chunk)
        size = sum(len(part.numbers) + len(part.broken) for part in run)
        full = (size >= rows or len(run) >= _MOST_JOINED) and not (whole and chunk.untyped)
        if full or chunk.sparse is not None:
            yield _as_one(run)
    if run:
        yield _as_one(run)


def objects(cells: Any) -> pd.Series:
    """A column that holds the cells as they are."""
    return pd.Series(np.fromiter(cells, object, len(cells)), dtype=object, copy=False)


def _form_of(chunk: Chunk) -> object:
    return chunk.layout, [column.dtype for column in chunk.columns.values()]


def _as_one(run: list[Chunk]) -> Chunk:
    """Empties the run."""
    if len(run) == 1:
        return run.pop()
    columns = pd.concat([pd.DataFrame(part.columns, copy=False) for part in run], ignore_index=True)
    numbers = np.concatenate([np.asarray(part.numbers, np.int64) for part in run])
    first, broken = run[0], [row for part in run for row in part.broken]
    run.clear()
    return first._replace(columns=dict(columns.items()), numbers=numbers, broken=broken)
