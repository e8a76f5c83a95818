"""From datetimes, Unix times and written dates to microseconds since 1970, UTC."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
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
UNIX_LIMITS = {"s": 1e11, "ms": 1e14, "us": 1e17}

_NUMERIC_DAY = re.compile(r"(\d{4}|\d\d?)[-/., ]{1,2}(\d\d?)[-/., ]{1,2}(\d{1,4})(?!\d)")
# What dateutil refuses or misreads: a long weekday, 14:30 PM, and GMT+1, which it takes for -1.
_NOISE = re.compile(
    r"^(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? |(?:UTC|GMT) ?(?=[+-])|(?<=[AP])\.(?=M)"
    r"|(?<![\d:])((?:1[3-9]|2\d):[\d:.]+) ?P\.?M\.?"
)
_ZONE_ALONE = re.compile(r"^((?!.*\dT\d)[^:]*\d) ?(Z|UTC|GMT|[+-]\d\d:\d\d)$")
_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d[0-5]\d([0-5]\d)?)?")
_ZONES = {"PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "EST": -5, "EDT": -4, "CET": 1, "CEST": 2}
_DAYS = datetime(2000, 1, 1), datetime(2004, 3, 2)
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
    except ValueError, OverflowError, TypeError:
        raise Problem(_NOT_A_TIME) from None
    if abs(time) > FURTHEST:
        raise Problem("is not a time between the years 1678 and 2261.")
    return time


def is_compact_date(number: object) -> bool:
    """Such as 20240131. As a Unix time, that would be a moment in August 1970."""
    return _COMPACT.fullmatch(str(number).removesuffix(".0")) is not None


def date_order_of(cells: Iterable[object]) -> str | None:
    """The order shown by the first date with a day past the 12th."""
    for day in (_NUMERIC_DAY.match(_tidied(cell)) for cell in cells if isinstance(cell, str)):
        if day and len(day[1]) <= 2:
            # With a short year, 24-01-31 is a date from either end.
            if int(day[1]) > 12 and (len(day[3]) > 2 or "-" not in day[0][:3]):
                return "dmy"
            if int(day[2]) > 12:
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
        unit = next((unit for unit, limit in UNIX_LIMITS.items() if abs(number) < limit), "ns")
    if unit == "excel":
        return round((number - EXCEL_1970) * 86_400) * 10**6
    return int(number // 1_000) if unit == "ns" else round(number * MICROSECONDS_IN[unit])


def _written(text: str, date_order: str | None) -> datetime:
    """Naive unless the text names a zone. dateutil would guess, so it gets the day in order."""
    from dateutil.parser import parse

    text = _tidied(text)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if len(text) > 80 or not re.search(r"\d\D+\d", text):
        raise ValueError(text)
    if day := _NUMERIC_DAY.match(text):
        order = "ymd" if len(day[1]) == 4 else date_order or date_order_of([text])
        if order is None and (len(day[3]) != 4 or int(day[1]) != int(day[2])):
            raise Ambiguity(
                "doesn't show which is the day and which the month. "
                'Say so with date_order="dmy", "mdy" or "ymd".'
            )
        parts = dict(zip(order or "dmy", day.groups(), strict=True))
        if int(parts["m"]) > 12:
            raise Problem(f'is not a date in the order "{order}". Write all dates one way.')
        text = "{y}-{m}-{d}".format(**parts) + text[day.end() :]
    year_first = bool(day) or date_order == "ymd"
    # A part that the text lacks would come from the default.
    moment, other = (parse(text, default=d, yearfirst=year_first, tzinfos=_offset) for d in _DAYS)
    if moment != other:
        raise ValueError(text)
    in_short = moment.year > 2068 and str(moment.year) not in text
    return moment.replace(year=moment.year - 100) if in_short else moment


def _tidied(text: str) -> str:
    text = _ZONE_ALONE.sub(r"\1 00:00\2", " ".join(text.upper().split()))
    return _NOISE.sub(r"\1", re.sub(r"^([^:]*\d{4}|[^:]*(?=:\d\d?:\d\d:)):", r"\1 ", text))


def _offset(zone: str | None, seconds: int | None) -> int | None:
    if zone is None or seconds is not None:
        return seconds
    if zone not in _ZONES:  # Such as IST, which is three zones.
        raise ValueError(zone)
    return _ZONES[zone] * 3_600
