"""From datetimes, Unix times and written dates to microseconds since 1970, UTC."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from recsim.data.spelling import Ambiguity, Problem, is_missing, number_in, readings_of

NO_TIME = int(np.iinfo(np.int64).min)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
# The years 1678 to 2261, which every version of pandas can hold.
FURTHEST = 9_210_000_000 * 10**6

MICROSECONDS_IN = {"s": 10**6, "ms": 10**3, "us": 1, "ns": 1e-3, "excel": 86_400 * 10**6}
EXCEL_1970 = 25_569
# A Unix time's size gives its unit: 10**11 seconds is the year 5138, and as milliseconds 1973.
UNIX_RANGES = {"s": (0, 1e11), "ms": (1e11, 1e14), "us": (1e14, 1e17), "ns": (1e17, math.inf)}

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, len(name))
}
_WRITTEN = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<first>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]{1,2}"
    r"(?P<second>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]{1,2}(?P<third>\d{1,4})"
    r"(?:(?:t|,? |:| at )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<seconds>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap])?(?(half)\.?m\.?))?"
    r" ?(?P<utc>z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?",
    re.ASCII,
)
_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d[0-5]\d([0-5]\d)?)?")
_NOT_A_TIME = "is not a time. Write it as 2024-01-31 14:30:00, or in Unix seconds."


class TimeStyle(NamedTuple):
    """What the cells of one column share."""

    date_order: str | None = None  # "dmy", "mdy" or "ymd"
    unit: str | None = None  # A key of MICROSECONDS_IN, or "unix" for any but Excel's.
    zone: tzinfo = UTC  # For times that name none.


def microseconds_of(cell: object, style: TimeStyle) -> int:
    if is_missing(cell):
        return NO_TIME
    try:
        time = _microseconds_of(cell, style)
    except (ValueError, OverflowError, TypeError):
        raise Problem(_NOT_A_TIME) from None
    if abs(time) > FURTHEST:
        raise Problem("is not a time between the years 1678 and 2261.")
    return time


def unix_unit_of(number: float) -> str:
    return next((unit for unit, (_, end) in UNIX_RANGES.items() if abs(number) < end), "ns")


def is_compact_date(number: object) -> bool:
    """Such as 20240131. As a Unix time, that would be a moment in August 1970."""
    return _COMPACT.fullmatch(str(number).removesuffix(".0")) is not None


def date_order_of(cells: Iterable[object]) -> str | None:
    """The order shown by the first date with a day past the 12th."""
    for cell in cells:
        match = _match_written(cell) if isinstance(cell, str) else None
        if match and len(match["first"]) <= 2 and match["second"].isdigit():
            # With a short year, 24-01-31 is a date from either end.
            short_year = len(match["third"]) <= 2 and "-" in match[0][:3]
            if int(match["first"]) > 12 and not short_year:
                return "dmy"
            if int(match["second"]) > 12:
                return "mdy"
    return None


def _microseconds_of(cell: object, style: TimeStyle) -> int:
    if isinstance(cell, str):
        cell = cell.strip()
        if not readings_of(cell):
            cell = _written(cell, style.date_order)
        else:
            cell = int(cell) if cell.isdigit() else number_in(cell, ".")
    if isinstance(cell, np.datetime64):
        cell = cell.astype("datetime64[us]").item()
    if isinstance(cell, Real | Decimal) and not isinstance(cell, bool):
        number = int(cell) if isinstance(cell, Integral) else float(cell)
        if style.unit is not None or not is_compact_date(number):
            return _counted(number, style.unit)
        cell = datetime.strptime(str(int(number)).ljust(14, "0"), "%Y%m%d%H%M%S")
    if not isinstance(cell, date):
        raise Problem(_NOT_A_TIME)
    moment = cell if isinstance(cell, datetime) else datetime(cell.year, cell.month, cell.day)
    if moment.tzinfo is None:
        moment = datetime.combine(moment.date(), moment.time(), style.zone)
    return (moment - EPOCH) // MICROSECOND


def _counted(number: float, unit: str | None) -> int:
    if unit not in MICROSECONDS_IN:
        unit = unix_unit_of(number)
    if unit == "excel":
        return round((number - EXCEL_1970) * 86_400) * 10**6
    return int(number // 1_000) if unit == "ns" else round(number * MICROSECONDS_IN[unit])


def _match_written(text: str) -> re.Match[str] | None:
    return _WRITTEN.fullmatch(" ".join(text.lower().split()))


def _written(text: str, date_order: str | None) -> datetime:
    match = _match_written(text)
    if match is None:
        return datetime.fromisoformat(text)
    hour = int(match["hour"] or 0)
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "p")
    zone = UTC if match["utc"] else None
    if match["sign"]:
        offset = timedelta(hours=int(match["hours"]), minutes=int(match["minutes"] or 0))
        zone = timezone(offset if match["sign"] == "+" else -offset)
    order = date_order or date_order_of([text])
    year, month, day = _day_of(match["first"], match["second"], match["third"], order)
    seconds, _, fraction = (match["seconds"] or "0").replace(",", ".").partition(".")
    clock = hour, int(match["minute"] or 0), int(seconds), int(fraction[:6].ljust(6, "0"))
    return datetime(year, month, day, *clock, tzinfo=zone)


def _day_of(first: str, second: str, third: str, order: str | None) -> tuple[int, int, int]:
    if first.isalpha():
        order = "mdy"
    elif len(first) == 4:
        order = "ymd"
    elif second.isalpha():
        order = "ymd" if order == "ymd" else "dmy"
    elif order is None and (len(third) != 4 or int(first) != int(second)):
        raise Ambiguity(
            "doesn't show which is the day and which the month. "
            'Say so with date_order="dmy", "mdy" or "ymd".'
        )
    parts = dict(zip(order or "dmy", (first, second, third), strict=True))
    year, month = int(parts["y"]), _MONTHS.get(parts["m"]) or int(parts["m"])
    if month > 12:
        raise Problem(f'is not a date in the order "{order}". Write all dates one way.')
    if len(parts["y"]) == 2:
        year += 2000 if year < 69 else 1900
    return year, month, int(parts["d"])
