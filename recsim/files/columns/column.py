"""One column of a chunk.

Arrow reads the cells that are plainly right. Any other goes through the rule for single cells,
once for each distinct value, so the two can't disagree about what is wrong.
"""

from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype

from recsim.data.spelling import Problem
from recsim.files.chunks import Chunk

Rule = Callable[[Any], Any]
Rows = np.ndarray | slice | list[int]
ALL = slice(None)
_CASTABLE = ("string", "floating", "integer", "mixed-integer-float")  # As pandas describes cells.
_SAMPLE_CELLS, _FEW_CELLS = 20_000, 200


class Column:
    """Raw cells, and what was found wrong with them."""

    def __init__(self, chunk: Chunk, at: int) -> None:
        self.chunk, self.name, self.cells = chunk, chunk.layout.names[at], chunk.columns[at]
        self.rows = (chunk.sparse or {}).get(at)  # Of the cells, unless each row has one.
        # Semicolons come from places where 1.234 may well be a thousand and more.
        self.usual_decimal = None if chunk.separator == ";" else "."
        self.problems: np.ndarray | None = None  # A Problem or None for each cell.

    def refuse(self, rows: Rows, problems: Problem | np.ndarray | None) -> None:
        if self.problems is None:
            self.problems = np.full(len(self.cells), None)
        self.problems[rows] = problems

    def bad_cells(self) -> np.ndarray:
        return np.flatnonzero([] if self.problems is None else self.problems)

    def rows_of(self, cells: np.ndarray) -> np.ndarray:
        return cells if self.rows is None else self.rows[cells]

    def read(self, rule: Rule, dtype: type = object, rows: Rows = ALL) -> np.ndarray:
        """The rule's result for each of these rows. Where it refuses: None, NaN or 0."""
        codes, cells = distinct(self.cells.iloc[rows])
        self.apply(rule, codes, cells, rows=rows)
        whole = np.issubdtype(dtype, np.integer)
        return (np.where(cells, cells, 0) if whole else cells).astype(dtype)[codes]

    def apply(self, rule: Rule, codes: Any, cells: Any, only: Rows = ALL, rows: Rows = ALL) -> None:
        """Overwrites the distinct cells, or `only` some of them, with the rule's results."""
        problems = {}
        for at in np.arange(len(cells))[only].tolist():
            try:
                cells[at] = rule(cells[at])
            except Problem as problem:
                cells[at], problems[at] = None, problem.with_traceback(None)
        if problems:
            self.refuse(rows, np.array(list(map(problems.get, range(len(cells)))))[codes])


def cast(cells: pd.Series | pa.Array, type_: pa.DataType, pattern: str) -> pa.Array:
    """Null where a cell is not plainly of that type, as text is if it fits the pattern."""
    kind = infer_dtype(cells) if isinstance(cells, pd.Series) else "string"
    if kind in _CASTABLE:
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            array = pa.array(cells, from_pandas=True) if isinstance(cells, pd.Series) else cells
            if kind == "string" and pc.min(lengths := pc.binary_length(array)).as_py() == 0:
                array = pc.if_else(pc.equal(lengths, 0), None, array)
            with suppress(pa.ArrowInvalid):
                array[:100].cast(type_)  # Failing on every cell is slow.
                return array.cast(type_)
            if kind == "string":
                return pc.if_else(pc.match_substring_regex(array, pattern), array, None).cast(type_)
    return pa.nulls(len(cells), type_)


def as_text(cells: Any) -> pa.Array | None:
    """None unless each cell is valid text or missing."""
    try:
        return pa.array(cells, from_pandas=True) if infer_dtype(cells) == "string" else None
    except pa.ArrowException, UnicodeError:
        return None


def distinct(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each row's code, and the object that each code stands for."""
    if column.dtype != object and getattr(column.dtype, "storage", None) != "python":
        codes, found = pd.factorize(column, use_na_sentinel=False)
        # As Python floats, narrow ones would hide that they have lost digits.
        floats = found.dtype.kind == "f"
        return codes, np.fromiter(found.array, object) if floats else np.array(found.astype(object))
    # Equal cells are often one object, and addresses hash many times faster than text or UUIDs.
    cells = np.asarray(column.array)
    sample = cells[:_SAMPLE_CELLS]
    if len(cells) < 1_000 or len(set(map(id, sample))) > 0.999 * len(sample):
        return _distinct_objects(cells)
    codes, examples = _by_key(np.frombuffer(cells.tobytes(), np.intp), cells)
    merged, found = _distinct_objects(examples)
    return codes if len(found) == len(examples) else merged[codes], found


def _distinct_objects(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """pandas would take True for 1, and end text at a NUL."""
    if len(cells) < _FEW_CELLS:  # Then a call to pandas costs more than all else.
        code_of: dict[tuple[type, Any], int] = {}
        with suppress(TypeError):
            codes = [code_of.setdefault((type(cell), cell), len(code_of)) for cell in cells]
            return np.array(codes, np.intp), np.fromiter((cell for _, cell in code_of), object)
    if (text := as_text(cells)) is not None:
        return _by_key(pd.arrays.ArrowExtensionArray(text), cells)
    if infer_dtype(cells) in ("integer", "floating", "empty"):
        return _by_key(cells, cells)
    if set(map(type, cells)) == {UUID}:  # Their own hash and comparison run as Python code.
        return _by_key(np.fromiter(map(attrgetter("int"), cells), object), cells)
    with suppress(TypeError):  # Lists have no hash.
        return _by_key(np.fromiter(zip(map(type, cells), cells, strict=True), object), cells)
    return np.arange(len(cells)), cells.copy()


def _by_key(keys: Any, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    codes, found = pd.factorize(keys, use_na_sentinel=False)
    examples = np.empty(len(found), np.intp)
    examples[codes] = np.arange(len(codes))
    return codes, cells[examples]
