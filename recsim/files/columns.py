"""Whole columns checked at once.

Each check has a quick way for a clean column. Any other goes through the rule for single cells,
once for each distinct value, so the two can't disagree about what is wrong.
"""

import re
from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from recsim.data.cells import MAX_COUNT, MAX_RATING, count_in, key_in, query_in, rating_in
from recsim.data.ids import IdKind, fits, kind_of
from recsim.data.spelling import Problem, decimal_mark_of, is_blank
from recsim.limits import MAX_ID_BYTES, MAX_QUERY_CHARACTERS

# What a spreadsheet leaves of a long number, such as an ISBN, and a cell that ran over its line.
_DAMAGED_IN_FILE = re.compile(r"\n|\A[0-9][.,][0-9]+E\+[1-9][0-9]\Z")
_WHOLE_FLOAT = re.compile(r"^(0|[1-9][0-9]{0,14})\.0$")
PLAIN_NUMBERS = ("floating", "integer", "mixed-integer-float")  # As pandas describes objects.
_SAMPLE_CELLS = 20_000


class Checked(NamedTuple):
    values: Any
    problems: np.ndarray | None = None  # A Problem or None for each row; None if all are good.


def distinct(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's code, and the cell that each code stands for."""
    if column.dtype == object or getattr(column.dtype, "storage", None) == "python":
        return _distinct_objects(np.asarray(column.array))
    plain_numbers = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iufb"
    return _factorized(column.to_numpy() if plain_numbers else column.array)


def read_each(
    codes: np.ndarray, cells: list[Any], read: Callable[[Any], Any], fill: Any
) -> Checked:
    """The result for each distinct cell, and the problems by row."""
    values, problems = [], np.full(len(cells), None)
    for at, cell in enumerate(cells):
        try:
            values.append(read(cell))
        except Problem as problem:
            values.append(fill)
            problems[at] = problem.with_traceback(None)
    return Checked(values, problems[codes] if problems.any() else None)


def categorical(codes: np.ndarray, keys: list[str]) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, pd.Index(keys, dtype=object), validate=False)


def check_keys(
    column: pd.Series, kind: IdKind | None, *, optional: bool, untyped: bool
) -> tuple[Checked, set[IdKind]]:
    """A Categorical of keys, and the types in which the ids came."""
    codes, cells = distinct(column)
    types = set(map(type, cells))
    if types == {int} and kind != "uuid" and -(2**64) < min(cells) <= max(cells) < 2**64:
        return Checked(categorical(codes, list(map(str, cells)))), {"integer"}
    if types == {UUID} and kind != "integer":
        return Checked(categorical(codes, list(map(str, cells)))), {"uuid"}
    if types == {str} and _are_plain_keys(cells, kind):
        return Checked(categorical(codes, cells)), {"text"}

    def read(cell: object) -> str | None:
        if optional and is_blank(cell):
            return None
        if untyped and (damage := _DAMAGED_IN_FILE.search(str(cell))):
            raise Problem(
                "runs over the end of its line. Look for a stray quote."
                if damage[0] == "\n"
                else "is a long id that a spreadsheet has rounded. Export that column as text."
            )
        return key_in(cell, kind)

    keys, problems = read_each(codes, cells, read, None)
    kinds = {kind_of(cell) for cell, key in zip(cells, keys, strict=True) if key is not None}
    return Checked(_merged(codes, keys), problems), kinds


def without_nulls(column: pd.Series) -> pd.Series:
    """Database dumps spell out a missing id. As an item, it would tie queries together."""
    if column.dtype.kind == "O" and (nulls := column.isin(("NULL", "\\N"))).any():
        return column.mask(nulls, "")
    return column


class FloatIds:
    """pandas saves integer ids as 7.0 where their column has a gap. Then all of them end so."""

    def __init__(self) -> None:
        self._found: bool | None = None  # Settled by the first batch that has an id.

    def restored(self, column: pd.Series, expected: bool) -> pd.Series:
        """Unless floats are `expected`, it takes a gap to show that 1.0 is not the id itself."""
        if self._found is None and (filled := column[column != ""]).size:
            likely = expected or filled.size < column.size
            self._found = likely and all(_WHOLE_FLOAT.fullmatch(str(cell)) for cell in filled)
        return (
            column.astype(str).str.replace(_WHOLE_FLOAT, r"\1", regex=True)
            if self._found
            else column
        )


def check_queries(column: pd.Series) -> Checked:
    codes, cells = distinct(column)
    if set(map(type, cells)) == {str} and _are_plain(cells, MAX_QUERY_CHARACTERS):
        return Checked(categorical(codes, cells))
    queries, problems = read_each(codes, cells, query_in, None)
    return Checked(_merged(codes, queries), problems)


class Numbers:
    """Checks one column's numbers, and remembers its decimal mark from batch to batch."""

    def __init__(self, decimal: str | None) -> None:
        self._decimal = decimal

    def ratings(self, column: pd.Series, usual_decimal: str | None) -> Checked:
        values = as_floats(column)
        if values is not None and not ((values > MAX_RATING) | (values < -MAX_RATING)).any():
            return Checked(values)
        return self._each(column, usual_decimal, rating_in, np.float64)

    def counts(self, column: pd.Series, usual_decimal: str | None, default: int) -> Checked:
        values = as_floats(column)
        if values is not None:
            missing = np.isnan(values)
            if (missing | (values == values.clip(0, MAX_COUNT).round())).all():
                return Checked(np.where(missing, default, values).astype(np.int32))
        return self._each(
            column, usual_decimal, lambda cell, mark: count_in(cell, mark, default), np.int32
        )

    def _each(
        self, column: pd.Series, usual: str | None, read: Callable[..., float], dtype: type
    ) -> Checked:
        codes, cells = distinct(column)
        mark = self._decimal or decimal_mark_of(cells, usual)
        if mark != usual:
            self._decimal = mark
        values, problems = read_each(codes, cells, lambda cell: read(cell, mark), 0)
        return Checked(np.array(values, dtype)[codes], problems)


def as_floats(column: pd.Series) -> np.ndarray | None:
    """The column with NaN for missing cells, if it holds nothing but numbers."""
    plain_objects = column.dtype == object and infer_dtype(column) in PLAIN_NUMBERS
    if not plain_objects and column.dtype.kind not in "iufb":
        return None
    try:
        return column.to_numpy(np.float64, na_value=np.nan)
    except OverflowError:
        return None


def _factorized(cells: Any) -> tuple[np.ndarray, list[Any]]:
    codes, found = pd.factorize(cells)
    # As Python floats, narrow ones would hide that they have lost digits.
    levels = list(found) if found.dtype.kind == "f" else found.tolist()
    if len(codes) and codes.min() < 0:
        codes = np.where(codes < 0, len(levels), codes)
        levels.append(None)
    return codes, levels


def _distinct_objects(cells: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    # Equal cells are often one object, and addresses hash many times faster than text or UUIDs.
    sample = cells[:_SAMPLE_CELLS]
    if len(cells) < 1_000 or len(set(map(id, sample))) > 0.999 * len(sample):
        return _distinct_values(cells)
    codes, addresses = pd.factorize(np.frombuffer(cells.tobytes(), np.intp))
    examples = np.empty(len(addresses), np.intp)
    examples[codes] = np.arange(len(codes))
    merged, levels = _distinct_values(cells[examples])
    return codes if np.array_equal(merged, np.arange(len(merged))) else merged[codes], levels


def _distinct_values(cells: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    if _hash_apart(cells):
        return _factorized(cells)
    if set(map(type, cells)) == {UUID}:  # Their own hash and comparison run as Python code.
        codes, numbers = pd.factorize(np.fromiter(map(attrgetter("int"), cells), object))
        examples = np.empty(len(numbers), object)
        examples[codes] = cells
        return codes, examples.tolist()
    typed = list(zip(map(type, cells), cells, strict=True))
    try:
        places = {pair: at for at, pair in enumerate(dict.fromkeys(typed))}
    except TypeError:  # Lists have no hash.
        return np.arange(len(cells)), cells.tolist()
    return np.fromiter(map(places.get, typed), np.intp, len(typed)), [cell for _, cell in places]


def _hash_apart(cells: np.ndarray) -> bool:
    """pandas takes True for 1, and ends text at a NUL or a lone surrogate."""
    kind = infer_dtype(cells)
    if kind != "string":
        return kind in ("integer", "floating", "empty")
    parts = (cells[at : at + _SAMPLE_CELLS].tolist() for at in range(0, len(cells), _SAMPLE_CELLS))
    try:
        return all(_is_storable("".join(part)) for part in parts)
    except TypeError:  # With a missing cell among them, pandas compares whole objects.
        return True


def _is_storable(text: str) -> bool:
    try:
        return "\0" not in text and (text.isascii() or bool(text.encode()))
    except UnicodeEncodeError:
        return False


def _are_plain(texts: list[str], longest: int) -> bool:
    return (
        max(map(len, texts)) <= longest
        and all(map(str.strip, texts))
        and _is_storable("".join(texts))
    )


def _are_plain_keys(keys: list[str], kind: IdKind | None) -> bool:
    joined = "".join(keys)
    return (
        _are_plain(keys, MAX_ID_BYTES // 4)  # A character takes up to four bytes.
        and "\n" not in joined
        and "E+" not in joined
        and (kind in (None, "text") or all(fits(key, kind) for key in keys))
    )


def _merged(codes: np.ndarray, keys: list[str | None]) -> pd.Categorical:
    """7 and "7" are two cells but one key; None is no key."""
    places, merged = pd.factorize(np.array(keys, object))
    return categorical(places[codes], merged)
