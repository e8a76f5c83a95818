"""Items' titles and attributes, as the cells of a Catalogue."""

import json
import math
import re
from ast import literal_eval
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from functools import partial
from numbers import Integral, Real
from typing import Any
from uuid import UUID

import numpy as np

from recsim.data import spelling
from recsim.data.cells import text_in
from recsim.data.spelling import Problem, is_blank, is_missing, readings_of
from recsim.files.columns.column import Column, Rule, distinct

_BOOLEANS = {"true": True, "false": False}
# As numbers these would not read the same: 007, +4420, 1e3, and more digits than a float holds.
_CODE = re.compile(r"-?0[0-9]|\+|[0-9]+[eE][0-9]|-?[0-9]{16}")
_CURRENCIES = "$€£¥₹"


def titles_in(column: Column) -> np.ndarray:
    return column.read(lambda cell: None if is_blank(cell) else text_in(cell))


def attributes_in(column: Column, decimal: str | None) -> np.ndarray:
    codes, cells = distinct(column.cells)
    rule: Rule = partial(_attribute_in, split=_are_lists(cells))
    if column.chunk.untyped:
        rule = _shared_type(cells, decimal, column.usual_decimal) or partial(_list_or, rule)
    column.apply(rule, codes, cells)
    return cells[codes]


def _shared_type(cells: np.ndarray, decimal: str | None, usual: str | None) -> Rule | None:
    """The rule for a column of text whose cells all spell booleans, or all numbers."""
    filled = [cell for cell in cells if not is_missing(cell)]
    if filled and all(cell.lower() in _BOOLEANS for cell in filled):
        return lambda cell: _BOOLEANS.get(cell.lower())
    bare = [cell.strip(_CURRENCIES) for cell in filled]
    numbers = filled and all(map(readings_of, bare)) and not any(map(_CODE.match, filled))
    if not numbers or len(set(_CURRENCIES).intersection("".join(filled))) > 1:
        return None
    mark = decimal or spelling.decimal_mark_of(bare, usual)
    fractions = any(value % 1 for text in bare for value in readings_of(text).values())

    def read(cell: str) -> float | None:
        if is_missing(cell):
            return None
        number = _finite(spelling.number_in(cell.strip(_CURRENCIES), mark))
        return number if fractions else int(number)

    return read


def _list_or(rule: Rule, cell: str) -> Any:
    if cell.startswith(('["', "['", "[]")):  # As JSON and pandas write a list.
        with suppress(ValueError, SyntaxError, RecursionError):
            return _attribute_in(json.loads(cell) if '"' in cell[:2] else literal_eval(cell))
    return rule(cell)


def _are_lists(cells: np.ndarray) -> bool:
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
