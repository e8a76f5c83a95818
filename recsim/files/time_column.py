"""A column of times. Quick ways read what they can, and the rule for single cells the rest."""

import re
from contextlib import suppress
from datetime import UTC, timedelta, timezone
from functools import cache, lru_cache, partial
from itertools import chain
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from recsim.data.spelling import Ambiguity, Problem, is_missing, readings_of
from recsim.data.times import (
    FURTHEST,
    MICROSECONDS_IN,
    NO_TIME,
    UNIX_RANGES,
    TimeStyle,
    date_order_of,
    is_compact_date,
    microseconds_of,
    unix_unit_of,
)
from recsim.files.columns import PLAIN_NUMBERS, Checked, distinct, read_each
from recsim.files.options import ReadOptions
from recsim.files.table import OBJECT_BATCH_ROWS

# 2000 to 2050 in a spreadsheet's count of days. As Unix times, all within 1 January 1970.
_SPREADSHEET_DAYS = (36_526, 54_789)
_SAMPLE_CELLS = 50
_UNREAD = -(2**61)  # Out of range, and so is the sum of two.
# Without a zone and with one. pandas gets one form at a time, as 2.2 lends a cell's zone to the
# next, and nothing else, as it would also take "now" and "2024".
_ISO_FORMS = (r"\d{4}-\d\d-\d\d[T\d :.]*$", r"\d{4}-\d\d-\d\d[T ][\d :.]+(?:Z|[+-][\d:]+)$")
_DAY_OR_MONTH_FIRST = re.compile(r"\s*\d\d?[-/. ]+\d")


class Times:
    """Checks one column's times, and remembers from batch to batch how they are written."""

    def __init__(self, options: ReadOptions, from_file: bool) -> None:
        self._style = TimeStyle(options.date_order, options.time_unit, options.zone)
        self._from_file = from_file
        self._time_of_day = lru_cache(2**17)(partial(_time_of_day, local=options.zone is not UTC))

    def check(self, column: pd.Series) -> Checked:
        present = column.notna().to_numpy()
        if present.all():
            return self._check(column)
        checked = self._check(column[present]) if present.any() else Checked(NO_TIME)
        return _placed(checked, present, NO_TIME)

    def _check(self, column: pd.Series) -> Checked:
        if column.dtype.kind == "M":
            index = pd.DatetimeIndex(column).as_unit("us")
            return self._finish(column, index.asi8 if index.tz else self._localised(index.asi8))
        spread = column.iloc[:: len(column) // _SAMPLE_CELLS + 1].tolist()
        sample = [cell for cell in spread if not is_missing(cell)]
        numbers = [min(found.values()) for cell in sample if (found := readings_of(str(cell)))]
        if len(numbers) <= len(sample) / 2:
            self._note_date_order(column, sample)
            return self._finish(column, self._written(column, sample))
        if self._style.unit is None:
            first_day, last_day = _SPREADSHEET_DAYS
            if self._from_file and first_day <= min(numbers) and max(numbers) <= last_day:
                doubt = 'may count days, as spreadsheets do. Say time_unit="excel", or "s".'
                return Checked(0, np.full(len(column), Ambiguity(doubt)))
            if sum(map(is_compact_date, numbers)) < len(numbers) / 2:
                self._style = self._style._replace(unit="unix")
        return self._finish(column, _unix_times(column, self._style.unit, median(numbers)))

    def _finish(self, column: pd.Series, times: np.ndarray) -> Checked:
        if times.min() >= -FURTHEST and times.max() <= FURTHEST:
            return Checked(times)
        unread = (times < -FURTHEST) | (times > FURTHEST)
        codes, cells = distinct(column[unread])
        values, problems = read_each(codes, cells, partial(microseconds_of, style=self._style), 0)
        return _placed(Checked(np.array(values, np.int64)[codes], problems), unread, times)

    def _note_date_order(self, column: pd.Series, sample: list[Any]) -> None:
        if self._style.date_order or not any(_DAY_OR_MONTH_FIRST.match(str(c)) for c in sample):
            return
        order = date_order_of(sample) or date_order_of(
            dict.fromkeys(str(cell).strip().partition(" ")[0].rstrip(",") for cell in column)
        )
        self._style = self._style._replace(date_order=order)

    def _written(self, column: pd.Series, sample: list[Any]) -> np.ndarray:
        kind, in_utc = infer_dtype(column), self._style.zone is UTC
        if kind == "datetime" and in_utc:
            return _parsed_by_pandas(column)
        if kind != "string":
            return np.full(len(column), _UNREAD)
        for iso in _ISO_FORMS if in_utc else ():
            if sum(bool(re.match(iso, cell)) for cell in sample) > len(sample) / 2:
                return _parsed_by_pandas(column.where(column.str.match(iso)))
        # Days and times of day repeat, even where whole cells don't. Each is read once.
        day = cache(partial(_start_of_day, style=TimeStyle(self._style.date_order)))
        time_of_day = self._time_of_day
        starts = range(0, len(column), OBJECT_BATCH_ROWS)
        texts = chain.from_iterable(
            column.iloc[at : at + OBJECT_BATCH_ROWS].tolist() for at in starts
        )
        times = (
            day(text[:cut]) + time_of_day(text[cut:])
            if (cut := 10 if text[10:11] == "T" else text.rfind(" ", 0, text.find(":"))) > 0
            else _UNREAD
            for text in texts
        )
        return self._localised(np.fromiter(times, np.int64, len(column)))

    def _localised(self, wall_times: np.ndarray) -> np.ndarray:
        if self._style.zone is UTC:
            return wall_times
        known = np.where(np.abs(wall_times) < FURTHEST, wall_times, NO_TIME)
        index = pd.DatetimeIndex(known.view("datetime64[us]"))
        return index.tz_localize(self._style.zone, ambiguous="NaT", nonexistent="NaT").asi8


def _parsed_by_pandas(column: pd.Series) -> np.ndarray:
    times = pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True, cache=False)
    return pd.DatetimeIndex(times).as_unit("us").asi8


def _start_of_day(text: str, style: TimeStyle) -> int:
    try:
        return microseconds_of(f"{text} 00:00", style)
    except Problem:
        return _UNREAD


def _time_of_day(text: str, local: bool) -> int:
    """With `local`, one that names its own zone stays unread, since all others will be shifted."""
    try:
        time = microseconds_of(f"1970-01-01{text}", TimeStyle())
        elsewhere = TimeStyle(zone=timezone(timedelta(hours=1)))
        names_zone = local and time == microseconds_of(f"1970-01-01{text}", elsewhere)
    except Problem:
        return _UNREAD
    return _UNREAD if names_zone else time


def _unix_times(column: pd.Series, unit: str | None, typical: float) -> np.ndarray:
    """The quick way for the numbers that are in the column's usual unit."""
    if column.dtype.kind == "O" and infer_dtype(column) in (*PLAIN_NUMBERS, "string"):
        with suppress(OverflowError):
            column = pd.to_numeric(column.astype(object), errors="coerce")
    if column.dtype.kind not in "iuf" or unit in (None, "excel"):
        return np.full(len(column), _UNREAD)
    least, most = 0.0, float("inf")
    if unit == "unix":
        least, most = UNIX_RANGES[unit := unix_unit_of(typical)]
    numbers = column.to_numpy(np.int64 if column.dtype.kind == "i" else np.float64)
    usable = (numbers >= least) & (numbers < min(most, FURTHEST / MICROSECONDS_IN[unit]))
    if not usable.all():
        numbers = np.where(usable, numbers, 0)
    scaled = numbers // 1_000 if unit == "ns" else numbers * MICROSECONDS_IN[unit]
    times = scaled.round().astype(np.int64) if scaled.dtype.kind == "f" else scaled
    times[~usable] = _UNREAD
    return times


def _placed(part: Checked, rows: np.ndarray, others: np.ndarray | int) -> Checked:
    """The whole column, given the result for the rows under a mask."""
    times = np.full(len(rows), others)
    times[rows] = part.values
    if part.problems is None:
        return Checked(times)
    problems = np.full(len(rows), None)
    problems[rows] = part.problems
    return Checked(times, problems)
