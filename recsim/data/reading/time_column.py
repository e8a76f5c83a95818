"""A column of times, checked at once."""

from datetime import UTC, datetime
from itertools import repeat
from operator import floordiv, sub
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from recsim.data.reading.columns import Checked, distinct, read_each
from recsim.data.reading.options import ReadOptions
from recsim.data.spelling import Ambiguity, is_missing
from recsim.data.times import (
    EPOCH,
    FURTHEST,
    MICROSECOND,
    MICROSECONDS_IN,
    NO_TIME,
    UNIT_BOUNDS,
    TimeStyle,
    date_order_of,
    is_compact_date,
    microseconds_of,
)

# 2000 to 2050 in a spreadsheet's count of days. As Unix times, all within 1 January 1970.
_SPREADSHEET_DAYS = (36_526, 54_789)


class Times:
    """Checks one column's times, and remembers from batch to batch how they are written."""

    def __init__(self, options: ReadOptions, from_file: bool) -> None:
        self._style = TimeStyle(options.date_order, options.time_unit, options.zone)
        self._from_file = from_file

    def check(self, column: pd.Series) -> Checked:
        if column.dtype == object and infer_dtype(column, skipna=False) in ("integer", "floating"):
            column = column.infer_objects()
        if column.dtype.kind in "iuf" and self._style.unit is None:
            self._note_unit(column.dropna().to_numpy())
            if self._style.unit is None and self._may_count_days(column):
                doubt = 'may count days, as spreadsheets do. Say time_unit="excel", or "s".'
                return Checked(None, np.where(column.notna(), Ambiguity(doubt), None))  # type: ignore[call-overload]
        times = self._at_once(column)
        if times is not None and _in_range(times):
            return Checked(times)
        codes, cells = distinct(column)
        self._note_unit(cells)
        if self._style.date_order is None:
            self._style = self._style._replace(date_order=date_order_of(cells))
        values, problems = read_each(codes, cells, lambda c: microseconds_of(c, self._style), 0)
        return Checked(np.array(values, np.int64)[codes], problems)

    def _at_once(self, column: pd.Series) -> np.ndarray | None:
        if column.dtype.kind == "M":
            index = pd.DatetimeIndex(column)
            if index.tz is None and self._style.zone is not UTC:
                return None
            return index.as_unit("us").asi8
        if column.dtype.kind in "iuf":
            return _unix_times(column, self._style.unit)
        return self._iso_times(column.tolist())

    def _iso_times(self, cells: list[Any]) -> np.ndarray | None:
        """ISO text or datetimes, all with a zone or all without, in loops that stay in C."""
        try:
            if isinstance(cells[0], str):
                if min(map(len, cells)) < len("2024-01-31") or any(map(str.isdigit, cells)):
                    return None
                cells = list(map(datetime.fromisoformat, cells))
            if cells[0].tzinfo is None and self._style.zone is not UTC:
                return None
            epoch = EPOCH if cells[0].tzinfo else EPOCH.replace(tzinfo=None)
            spans = map(sub, cells, repeat(epoch))
            return np.fromiter(map(floordiv, spans, repeat(MICROSECOND)), np.int64, len(cells))
        except (AttributeError, TypeError, ValueError):
            return None

    def _note_unit(self, cells: Any) -> None:
        """One number that can't be a date like 20240131 shows that the column has none."""
        if self._style.unit is not None or self._may_count_days(cells):
            return
        numbers = (cell for cell in cells[:1_000] if str(cell).replace(".", "", 1).isdigit())
        verdicts = [is_compact_date(number) for number in numbers if not is_missing(number)]
        if sum(verdicts) < len(verdicts) / 2:
            self._style = self._style._replace(unit="unix")

    def _may_count_days(self, cells: Any) -> bool:
        if not self._from_file or isinstance(cells, list) or not len(cells):
            return False
        return bool(_SPREADSHEET_DAYS[0] <= cells.min() and cells.max() <= _SPREADSHEET_DAYS[1])


def _unix_times(column: pd.Series, unit: str | None) -> np.ndarray | None:
    """The quick way for numbers of one unit."""
    missing = column.isna().to_numpy()
    if missing.all():
        return np.full(len(column), NO_TIME)
    numbers = (column[~missing] if missing.any() else column).to_numpy()
    least, most = numbers.min().item(), numbers.max().item()
    if unit == "unix" and least >= 0:
        sizes = np.searchsorted(list(UNIT_BOUNDS.values())[:-1], [least, most], "right")
        unit = list(UNIT_BOUNDS)[sizes[0]] if sizes[0] == sizes[1] else None
    if unit not in UNIT_BOUNDS or max(-least, most) * MICROSECONDS_IN[unit] > FURTHEST:
        return None
    numbers = numbers.astype(np.float64 if numbers.dtype.kind == "f" else np.int64, copy=False)
    scaled = numbers // 1_000 if unit == "ns" else numbers * MICROSECONDS_IN[unit]
    scaled = scaled.round().astype(np.int64) if scaled.dtype.kind == "f" else scaled
    if not missing.any():
        return scaled
    times = np.full(len(column), NO_TIME)
    times[~missing] = scaled
    return times


def _in_range(times: np.ndarray) -> bool:
    return bool(times.max() <= FURTHEST and not ((times < -FURTHEST) & (times != NO_TIME)).any())
