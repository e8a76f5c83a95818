"""Items' titles and attributes, as the cells of a Catalogue."""

import json
import math
import re
from ast import literal_eval
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from functools import partial
from numbers import Integral, Real
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from recsim.data import spelling
from recsim.data.catalogue import Cells
from recsim.data.cells import is_time, text_in
from recsim.data.spelling import (
    CURRENCY_SIGNS,
    Ambiguity,
    Problem,
    is_blank,
    is_missing,
    readings_of,
)
from recsim.data.times import NO_TIME
from recsim.files.chunks import objects
from recsim.files.columns.column import Column, Rule, distinct
from recsim.files.columns.questions import nearly_all
from recsim.files.columns.subjects import plain
from recsim.files.columns.times import SPREADSHEET_DAYS, Times
from recsim.files.options import ReadOptions

_BOOLEANS = {"true": True, "false": False}
# As numbers these would not read the same: 007, +4420, 1e3, and more digits than a float holds.
_CODE = re.compile(r"-?0[0-9]|\+|[0-9]+[eE][0-9]|-?[0-9]{16}")
# Columns in which a comma parts values, whatever the cells look like.
_LIST_NAMES = re.compile(r"(?:categories|tags|genres|labels|collections|keywords|colou?rs|sizes)$")
_COMMA = re.compile(r"(?<!\\),")
_NAME_ENDINGS = frozenset(["inc", "ltd", "llc", "co", "jr", "sr", "the"])
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
# With a short year, 1.2.10 may be a version and 10-12-14 sizes.
_PLAINLY_A_DATE = re.compile(r"\d{4}|[A-Za-z]{3}|\d/\d|\d\d\.\d\d\.\d\d")
_DATE_NAMES = re.compile(
    r"(?i)(?:\b|_)date(?:\b|_)|timestamp|[_ ]at$|^(?:added|created|released|updated|published)$"
)
_SAMPLE_CELLS = 50
_CELLS_A_BATCH = 500_000


def titles_in(column: Column) -> Cells:
    codes, cells = distinct(column.cells)
    column.apply(lambda cell: None if is_blank(cell) else text_in(cell), codes, cells)
    return _as_cells(column, codes, cells)


def item_batches(keys: Any, columns: dict[str, Cells], good: np.ndarray) -> Iterator[pd.DataFrame]:
    """The good rows' keys, and their cells as dicts. Those are large, so few come at a time."""
    filled = sum(len(column.rows) for column in columns.values())
    step = _CELLS_A_BATCH * len(keys) // (filled + len(keys)) + 1
    for start in range(0, len(keys), step):
        part = slice(start, start + step)
        rows: list[dict[str, Any]] = [{} for _ in good[part]]
        for name, column in columns.items():
            own = slice(*column.rows.searchsorted([start, start + step]))
            cells = column.values[column.codes[own]]
            for row, cell in zip((column.rows[own] - start).tolist(), cells, strict=True):
                rows[row][name] = cell
        batch = pd.DataFrame({"item": keys[part], "cells": objects(rows)}, dtype=object)
        yield batch[good[part]]


def attributes_in(column: Column, options: ReadOptions) -> Cells:
    codes, cells = distinct(column.cells)
    texts = [cell for cell in cells if isinstance(cell, str) and cell]
    if _are_dates(column.name, texts or cells):
        return _as_cells(column, np.arange(len(codes)), _dates_in(column, options))
    separator = _list_separator(column.name, texts)
    rule: Rule = partial(_attribute_in, separator=separator)
    if column.chunk.untyped:
        shared = None if separator else _shared_type(cells, options.decimal, column.usual_decimal)
        rule = shared or partial(_list_or, rule)
    column.apply(rule, codes, cells)
    return _as_cells(column, codes, cells)


def cell_in(name: str, value: Any) -> Any:
    """One title or attribute, as a column of nothing else would hold it. None if it is empty."""
    if name == "title":
        return None if is_blank(value) else text_in(value)
    return _attribute_in(value, _list_separator(name, [value] if isinstance(value, str) else []))


def _as_cells(column: Column, codes: np.ndarray, values: np.ndarray) -> Cells:
    filled = np.flatnonzero(np.array([value is not None for value in values], bool)[codes])
    rows = column.rows_of(filled).astype(np.int32)
    return Cells(len(column.chunk.numbers), rows, codes[filled].astype(np.int32), values)


def _are_dates(name: str, cells: Any) -> bool:
    """Whether they are dates that aren't yet spelt in the ISO way."""
    sample = [str(cell) for cell in cells[:: len(cells) // _SAMPLE_CELLS + 1] if not is_blank(cell)]
    if all(map(_ISO_DAY.match, sample)):
        return False
    may_be_numbers = _DATE_NAMES.search(name) is not None

    def is_date(text: str) -> bool:
        if found := readings_of(text):
            days = SPREADSHEET_DAYS[0] <= min(found.values()) <= SPREADSHEET_DAYS[1]
            return may_be_numbers and (days or is_time(text))
        return _PLAINLY_A_DATE.search(text) is not None and is_time(text)

    return nearly_all(is_date, sample)


def _dates_in(column: Column, options: ReadOptions) -> np.ndarray:
    """ISO text. A stray cell such as "soon" stays as it is, but an unclear date takes an option."""
    as_written = ReadOptions(date_order=options.date_order, time_unit=options.time_unit)
    times = Times(as_written, from_file=True)(column)
    problems, column.problems = column.problems, None
    dated = times != NO_TIME
    values = np.full(len(times), None)
    if problems is not None:
        unclear = np.array([isinstance(problem, Ambiguity) for problem in problems])
        stray = problems.astype(bool) & ~unclear
        values[stray] = column.read(_attribute_in, rows=stray)
        column.refuse(unclear, problems[unclear])
        dated &= ~stray
    spelt = np.datetime_as_string(times[dated].view("datetime64[us]"), "s").tolist()
    values[dated] = [text.removesuffix("T00:00:00") for text in spelt]
    return values


def _shared_type(cells: np.ndarray, decimal: str | None, usual: str | None) -> Rule | None:
    """The rule for a column of text whose cells all spell booleans, or all numbers."""
    filled = [cell for cell in cells if not is_missing(cell)]
    if filled and all(cell.lower() in _BOOLEANS for cell in filled):
        return lambda cell: _BOOLEANS.get(cell.lower())
    bare = [cell.strip(CURRENCY_SIGNS) for cell in filled]
    numbers = filled and all(map(readings_of, bare)) and not any(map(_CODE.match, filled))
    if not numbers or len(set(CURRENCY_SIGNS).intersection("".join(filled))) > 1:
        return None
    mark = decimal or spelling.decimal_mark_of(bare, usual)
    fractions = any(value % 1 for text in bare for value in readings_of(text).values())

    def read(cell: str) -> float | None:
        if is_missing(cell):
            return None
        number = _finite(spelling.number_in(cell.strip(CURRENCY_SIGNS), mark))
        return number if fractions else int(number)

    return read


def _list_or(rule: Rule, cell: str) -> Any:
    if cell.startswith(('["', "['", "[]")):  # As JSON and pandas write a list.
        with suppress(ValueError, SyntaxError, RecursionError):
            return _attribute_in(json.loads(cell) if '"' in cell[:2] else literal_eval(cell))
    return rule(cell)


def _list_separator(name: str, texts: list[str]) -> re.Pattern[str] | None:
    """What parts the values in cells such as Action|Comedy or "Camping, Sale"."""
    # A bar with spaces around it, or in a rare cell, is just text.
    if sum("|" in text and " | " not in text for text in texts) > len(texts) / 20:
        return re.compile(r"\|")
    if not (with_commas := [text for text in texts if "," in text]):
        return None
    if _LIST_NAMES.search(plain(name)):
        return _COMMA
    # Elsewhere the parts must be values in their own right, as "Lee, Ann" and prose have none.
    alone = {text for text in texts if len(text) <= 40 and not readings_of(text)}
    lists = sum(_is_list_of(alone, text) for text in with_commas)
    return _COMMA if lists > max(1, len(with_commas) / 2) else None


def _is_list_of(values: set[str], text: str) -> bool:
    parts = [part.strip() for part in text.split(",")]
    short = max(map(len, parts)) <= 40 and plain(parts[-1]) not in _NAME_ENDINGS
    return short and not values.isdisjoint(parts)


def _attribute_in(cell: Any, separator: re.Pattern[str] | None = None) -> Any:
    if separator and isinstance(cell, str) and cell:
        cell = [part.strip().replace("\\,", ",") for part in separator.split(cell)]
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
