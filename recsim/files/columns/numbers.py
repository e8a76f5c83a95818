"""Columns of numbers."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from recsim.data.cells import MAX_COUNT, MAX_RATING
from recsim.data.spelling import decimal_mark_of
from recsim.files.columns.column import Column, cast, distinct

PLAIN_NUMBER = r"^-?[0-9]+(\.[0-9]+)?$"


class Numbers:
    """Reads one column's numbers, and remembers its decimal mark from batch to batch."""

    def __init__(self, rule: Callable[..., float], default: np.number, decimal: str | None) -> None:
        self._rule, self._default, self._decimal = rule, default, decimal

    def __call__(self, column: Column) -> np.ndarray:
        numbers = np.asarray(cast(column.cells, pa.float64(), PLAIN_NUMBER))
        # Every rule leaves these as they are.
        if self._default.dtype.kind == "i":
            plain = (numbers >= 0) & (numbers <= MAX_COUNT) & (numbers == numbers.round())
        else:
            plain = np.abs(numbers) <= MAX_RATING
        settled = plain if plain.all() else plain | _blank(column)
        if not (settled.all() and (self._decimal or column.usual_decimal) == "."):
            mark = self._decimal or decimal_mark_of(distinct(column.cells)[1], column.usual_decimal)
            self._decimal = self._decimal or (None if mark == column.usual_decimal else mark)
            odd, numbers = ~(settled & (mark == ".")), numbers.copy()
            numbers[odd] = column.read(lambda cell: self._rule(cell, mark), np.float64, odd)
        if not np.isnan(self._default):
            numbers = np.where(np.isnan(numbers), self._default, numbers)
        return numbers.astype(self._default.dtype, copy=False)


def _blank(column: Column) -> np.ndarray:
    """Only where that is quick to tell."""
    cells = column.cells
    if column.chunk.untyped:
        return np.asarray(cells == "", bool)
    return cells.isna().to_numpy() & (cells.dtype.kind in "iuf")
