"""Items' titles and attributes, as the cells of a Catalogue."""

import json
import math
import re
from ast import literal_eval
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from functools import partial
from itertools import filterfalse
from numbers import Integral, Real
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from recsim.data.cells import shown, text_in
from recsim.data.spelling import Problem, is_blank, is_missing, number_in, readings_of
from recsim.errors import InputError
from recsim.files.columns import Checked, distinct, read_each
from recsim.files.table import Chunk, objects

_BOOLEANS = {"true": True, "false": False}
# As numbers these would not read the same: 007, +4420, 1e3, and more digits than a float holds.
_CODE = re.compile(r"-?0[0-9]|\+|[0-9]+[eE][0-9]|-?[0-9]{16}")
_CURRENCIES = "$€£¥₹"


class TextColumn:
    """What all cells of one column of a text file have in common, and so how to read each."""

    def __init__(self, decimal: str | None) -> None:
        self._decimal = decimal
        self._booleans = self._numbers = True
        self._lists = self._fractions = self._commas = False
        self._marks: set[str] = set()
        self._currencies: set[str] = set()
        self._usual_decimal: str | None = None

    def survey(self, cells: list[str], usual_decimal: str | None) -> None:
        self._usual_decimal = usual_decimal
        self._lists = self._lists or _are_lists(cells)
        for cell in filterfalse(is_missing, cells):
            if not (self._booleans or self._numbers):
                break
            self._booleans = self._booleans and cell.lower() in _BOOLEANS
            self._currencies.update(set(cell) & set(_CURRENCIES))
            readings = {} if _CODE.match(cell) else readings_of(cell.strip(_CURRENCIES))
            self._numbers = self._numbers and bool(readings) and len(self._currencies) <= 1
            self._fractions = self._fractions or any(value % 1 for value in readings.values())
            self._commas = self._commas or "," in cell
            if len(readings) == 1:
                self._marks.update(readings)

    def read(self, cell: str) -> Any:
        if self._booleans != self._numbers:
            if is_missing(cell):
                return None
            return _BOOLEANS[cell.lower()] if self._booleans else self._number(cell)
        if cell.startswith(('["', "['", "[]")):  # As JSON and pandas write a list.
            with suppress(ValueError, SyntaxError, RecursionError):
                return _attribute_in(json.loads(cell) if '"' in cell[:2] else literal_eval(cell))
        return _attribute_in(cell, self._lists)

    def _number(self, cell: str) -> float:
        shown_mark = next(iter(self._marks)) if len(self._marks) == 1 else None
        usual = None if self._commas else self._usual_decimal
        number = _finite(number_in(cell.strip(_CURRENCIES), self._decimal or shown_mark or usual))
        return number if self._fractions else int(number)


def attribute_places(chunk: Chunk) -> dict[str, int]:
    """The columns that have a name and no role."""
    places: dict[str, int] = {}
    for at, name in enumerate(chunk.layout.names):
        if at in chunk.layout.roles.values() or not name:
            continue
        if name in chunk.layout.roles:  # Another column was chosen for that role.
            name = f"{name}_{at + 1}"
        if name in places or not name.isprintable():
            raise InputError(
                f"The column name {shown(name)} is repeated or unprintable. Rename it."
            )
        places[name] = at
    return places


def survey(chunks: Iterable[Chunk], decimal: str | None) -> dict[str, TextColumn]:
    columns: dict[str, TextColumn] = defaultdict(lambda: TextColumn(decimal))
    for chunk in chunks:
        for name, at in attribute_places(chunk).items():
            columns[name].survey(distinct(chunk.columns[at])[1], chunk.usual_decimal)
    return columns


def check_titles(column: pd.Series) -> Checked:
    return _check(*distinct(column), lambda cell: None if is_blank(cell) else text_in(cell))


def check_attributes(column: pd.Series, text: TextColumn | None) -> Checked:
    codes, cells = distinct(column)
    read = text.read if text else partial(_attribute_in, split=_are_lists(cells))
    return _check(codes, cells, read)


def _are_lists(cells: list[Any]) -> bool:
    """Such as Action|Comedy. A bar with spaces around it, or in a rare cell, is just text."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    return sum("|" in text and " | " not in text for text in texts) > len(texts) / 20


def _attribute_in(cell: Any, split: bool = False) -> Any:
    if split and isinstance(cell, str) and cell:
        cell = list(map(str.strip, cell.split("|")))
    if isinstance(cell, list | tuple | np.ndarray):
        return [_single(part) for part in cell if not is_blank(part)]
    if isinstance(cell, set | frozenset):
        return sorted(_attribute_in(list(cell)), key=str)
    return None if is_blank(cell) else _single(cell)


def _single(cell: Any) -> Any:
    if isinstance(cell, str):
        return text_in(cell)
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    if isinstance(cell, Integral):
        return int(cell)
    if isinstance(cell, Real | Decimal):
        return _finite(float(str(cell) if isinstance(cell, np.floating) else cell))
    if isinstance(cell, date | time):
        return cell.isoformat().removesuffix("T00:00:00")
    if isinstance(cell, UUID):
        return str(cell)
    raise Problem("is not text, a number, a boolean or a flat list of those.")


def _finite(number: float) -> float:
    if not math.isfinite(number):
        raise Problem("is not a finite number.")
    return number


def _check(codes: np.ndarray, cells: list[Any], read: Callable[[Any], Any]) -> Checked:
    values, problems = read_each(codes, cells, read, None)
    return Checked(pd.Series(objects(values).to_numpy()[codes], dtype=object), problems)
