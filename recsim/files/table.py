"""What every format hands to the checks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from recsim.data.cells import shown
from recsim.data.spelling import usual_decimal_of

if TYPE_CHECKING:
    import pandas as pd

BATCH_ROWS = 1_000_000
# Rows that are Python objects take about ten times the memory of columns.
OBJECT_BATCH_ROWS = 100_000
SAMPLE_ROWS = 200


class BadRow(NamedTuple):
    """A row that can't be used. `column` is None where the fault is in the row as a whole."""

    place: str
    column: str | None
    value: Any
    problem: str

    def __str__(self) -> str:
        column = "" if self.column is None else f", column {shown(self.column)}"
        return f"{self.place}{column}: {shown(self.value)} {self.problem}"


class BrokenRow(NamedTuple):
    """A row that could not be split into its cells."""

    number: int
    value: Any
    problem: str


class Layout(NamedTuple):
    names: list[str]  # Of all columns.
    roles: dict[str, int]  # Which column is the user, the item and so on.


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a source, in columns, not yet checked."""

    layout: Layout
    columns: list["pd.Series"]
    numbers: Sequence[int] | np.ndarray  # Each row's line or row in the source.
    place: str  # What comes before such a number in a message: "ratings.csv, line".
    broken: list[BrokenRow] = field(default_factory=list)
    untyped: bool = False  # Whether all cells are text, whatever they stand for.
    separator: str | None = None  # Of delimited text.

    @property
    def usual_decimal(self) -> str | None:
        return usual_decimal_of(self.separator)


def joined(chunks: Iterable[Chunk], rows: int) -> Iterator[Chunk]:
    """Chunks of about this many rows. Parsing is faster in small ones, and checking in large."""
    run: list[Chunk] = []
    for chunk in chunks:
        if run and (_form_of(chunk) != _form_of(run[0]) or _size_of(run) >= rows):
            yield _as_one(run)
            run = []
        run.append(chunk)
    if run:
        yield _as_one(run)


def _form_of(chunk: Chunk) -> object:
    return chunk.layout, [column.dtype for column in chunk.columns]


def _size_of(run: list[Chunk]) -> int:
    """Wide rows, and rows that are broken, take their room too."""
    return sum((len(c.numbers) + len(c.broken)) * max(1, len(c.columns) // 4) for c in run)


def _as_one(run: list[Chunk]) -> Chunk:
    import pandas as pd

    if len(run) == 1:
        return run[0]
    parts = zip(*(chunk.columns for chunk in run), strict=True)
    return replace(
        run[0],
        columns=[pd.concat(column, ignore_index=True) for column in parts],
        numbers=np.concatenate([np.asarray(chunk.numbers, np.int64) for chunk in run]),
        broken=[row for chunk in run for row in chunk.broken],
    )


def objects(cells: Any) -> "pd.Series":
    """A column that holds the cells as they are."""
    import pandas as pd

    return pd.Series(np.fromiter(cells, object, len(cells)), dtype=object, copy=False)
