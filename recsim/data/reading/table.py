"""What every format hands to the checks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from recsim.data.cells import shown

if TYPE_CHECKING:
    import pandas as pd

BATCH_ROWS = 500_000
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
    usual_decimal: str | None = "."  # None where 1.234 may well be a thousand and more.


def objects(cells: Any) -> "pd.Series":
    """A column that holds the cells as they are."""
    import pandas as pd

    return pd.Series(np.fromiter(cells, object, len(cells)), dtype=object, copy=False)
