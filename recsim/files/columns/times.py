"""Columns of times."""

from contextlib import suppress
from datetime import UTC, timedelta, timezone
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype

from recsim.data import times
from recsim.data.spelling import Ambiguity, Problem, is_missing, readings_of
from recsim.data.times import FURTHEST, MICROSECONDS_IN, NO_TIME, UNIX_LIMITS, TimeStyle
from recsim.files.columns.column import Column, as_text, cast, distinct
from recsim.files.columns.numbers import PLAIN_NUMBER
from recsim.files.options import ReadOptions

# 2000 to 2050 in a spreadsheet's count of days. As Unix times, all within 1 January 1970.
SPREADSHEET_DAYS = (36_526, 54_789)
_SAMPLE_CELLS = 50
_UNREAD = -(2**61)  # Out of range, and so is the sum of two.
_ISO = r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?%s)?$"
_PARTS = (
    r"^(?P<day>[^:]*(?:\d{4}:|[Tt ]))(?P<clock>\d\d?:\d\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?(?P<zone>[^:,.\d].*)?$"
)
_ELSEWHERE = TimeStyle(zone=timezone(timedelta(hours=1)))


class Times:
    """Reads one column's times, and remembers from batch to batch how they are written."""

    def __init__(self, options: ReadOptions, from_file: bool) -> None:
        self._style = TimeStyle(options.date_order, options.time_unit, options.timezone or UTC)
        self._from_file = from_file

    def __call__(self, column: Column) -> np.ndarray:
        found = self._plain_times(column)
        if found.min() >= -FURTHEST and found.max() <= FURTHEST:
            return found
        unread, found = (found < -FURTHEST) | (found > FURTHEST), found.copy()
        self._note_date_order(distinct(column.cells[unread])[1])
        rule = partial(times.microseconds_of, style=self._style)
        found[unread] = column.read(rule, np.int64, unread)
        return found

    def _plain_times(self, column: Column) -> np.ndarray:
        """Out of range where a cell is left to the rule."""
        cells, in_utc = column.cells, self._style.zone is UTC
        if cells.dtype.kind == "M" or (in_utc and infer_dtype(cells) == "datetime"):
            moments = pd.to_datetime(cells, errors="coerce", utc=in_utc, cache=False)
            index = pd.DatetimeIndex(moments).as_unit("us")
            return index.asi8 if index.tz else self._localised(index.asi8)
        filled = cells.dropna() if cells.hasnans else cells
        spread = (filled.iat[at] for at in range(0, len(filled), len(filled) // _SAMPLE_CELLS + 1))
        sample = [str(cell) for cell in spread if not is_missing(cell)]
        numbers = [min(found.values()) for cell in sample if (found := readings_of(cell))]
        if len(numbers) <= len(sample) / 2:
            return self._written(column)
        if self._style.unit is None:
            first_day, last_day = SPREADSHEET_DAYS
            if self._from_file and first_day <= min(numbers) and max(numbers) <= last_day:
                doubt = 'may count days, as spreadsheets do. Say time_unit="excel", or "s".'
                column.refuse(cells.notna().to_numpy(), Ambiguity(doubt))
                return np.zeros(len(cells), np.int64)
            if sum(map(times.is_compact_date, numbers)) < len(numbers) / 2:
                self._style = self._style._replace(unit="unix")
        return self._counted(column, all(map(str.isdigit, sample)), float(np.median(numbers)))

    def _counted(self, column: Column, whole: bool, typical: float) -> np.ndarray:
        """The numbers that are in the column's usual unit."""
        unit, least, most = self._style.unit, 0.0, np.inf
        if unit in (None, "excel"):
            return np.full(len(column.cells), _UNREAD)
        if unit == "unix":
            limits = [0, *UNIX_LIMITS.values(), np.inf]
            at = sum(typical >= limit for limit in UNIX_LIMITS.values())
            unit, least, most = [*UNIX_LIMITS, "ns"][at], limits[at], limits[at + 1]
        form = (pa.int64(), "^[0-9]{1,19}$") if whole else (pa.float64(), PLAIN_NUMBER)
        numbers, scale = (
            np.asarray(cast(column.cells, *form).fill_null(-1)),
            MICROSECONDS_IN[str(unit)],
        )
        usable = (numbers >= least) & (numbers < min(most, FURTHEST / scale))
        scaled = numbers // 1_000 if unit == "ns" else numbers * scale
        scaled[~usable] = _UNREAD
        return scaled if whole else scaled.round().astype(np.int64)

    def _written(self, column: Column) -> np.ndarray:
        if (text := as_text(column.cells)) is None:
            return np.full(len(column.cells), _UNREAD)
        if pc.any(pc.ends_with(text[:_SAMPLE_CELLS], " UTC")).as_py():  # As BigQuery writes it.
            text = pc.replace_substring(text, " UTC", "Z")
        for zone, ending in (None, ""), ("UTC", r"(?:Z|[+-]\d\d(?::?\d\d)?)"):
            if pc.any(pc.match_substring_regex(text[:_SAMPLE_CELLS], _ISO % ending)).as_py():
                moments = cast(text, pa.timestamp("us", zone), _ISO % ending).cast(pa.int64())
                if moments.null_count < len(text) / 2:
                    found = np.asarray(moments.fill_null(_UNREAD))
                    return found if zone else self._localised(found)
        # Days and minutes repeat, even where whole cells don't. Each is read once.
        parts = pc.extract_regex(text.cast(pa.string()), _PARTS).flatten()
        day, clock, seconds, zone = (part.fill_null("") for part in parts)
        day_codes, days = distinct(day.to_pandas())
        clock_codes, clocks = distinct(pc.binary_join_element_wise(clock, zone, "").to_pandas())
        self._note_date_order(days)
        found = _read(days, "{}00:00", TimeStyle(self._style.date_order))[day_codes]
        in_utc = _read(clocks, "1970-01-01 {}", TimeStyle())
        in_seconds = np.asarray(pc.utf8_lpad(seconds, 1, "0").cast(pa.float64()))
        found += in_utc[clock_codes] + (in_seconds * 10**6 + 1e-4).astype(np.int64)
        if self._style.zone is UTC:
            return found
        names_zone = in_utc == _read(clocks, "1970-01-01 {}", _ELSEWHERE)
        return np.where(names_zone[clock_codes], found, self._localised(found))

    def _note_date_order(self, cells: np.ndarray) -> None:
        order = self._style.date_order or times.date_order_of(cells)
        self._style = self._style._replace(date_order=order)

    def _localised(self, wall_times: np.ndarray) -> np.ndarray:
        if self._style.zone is UTC:
            return wall_times
        known = np.where(np.abs(wall_times) < FURTHEST, wall_times, NO_TIME)
        index = pd.DatetimeIndex(known.view("datetime64[us]"))
        return index.tz_localize(self._style.zone, ambiguous="NaT", nonexistent="NaT").asi8


def _read(parts: np.ndarray, form: str, style: TimeStyle) -> np.ndarray:
    found = np.full(len(parts), _UNREAD)
    for at in np.flatnonzero(parts):
        with suppress(Problem):
            found[at] = times.microseconds_of(form.format(parts[at]), style)
    return found
