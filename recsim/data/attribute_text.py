"""The forms in which attribute names and values are compared."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np

from recsim.data.ids import fingerprint
from recsim.data.spelling import Problem
from recsim.data.times import TimeStyle, date_order_of, microseconds_of
from recsim.errors import InputError

_LONGEST_KEPT = 200
_TRUTHS = {"true": "1", "false": "0"}
_NAME_GAP = re.compile(r"[\s_]+")
_SPLIT_NUMBER = re.compile(r"(?<=\d)\s+(?=\d)")  # 1 1/2 is not 11/2.
_DAY = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d{4}")
_NUMBER_START = frozenset("+-.0123456789")


@lru_cache(16_384)
def name_key(name: str) -> str:
    """An attribute's name without case, spaces or underscores.

    >>> name_key("In Stock") == name_key("in_stock")
    True
    """
    return _NAME_GAP.sub("", _folded(str(name))) or name


def spelling_among(name: str, names: Collection[str]) -> str | None:
    """The one of these names that is meant."""
    if name in names:
        return name
    key = name_key(name)
    return next((own for own in names if name_key(own) == key), None)


def value_keys(values: Any) -> tuple[str, ...]:
    """The distinct keys of one value, or of several.

    As with ids, 5, 5.0 and "5" are one value. So are True, "true" and 1.

    >>> value_keys([" Head  Torch", "head torch", 5.0, True])
    ('headtorch', '5', '1')
    """
    if isinstance(values, str | float | int) or not isinstance(values, Iterable):
        return (value_key(values),)
    return tuple(dict.fromkeys(map(value_key, values)))


def value_key(value: Any) -> str:
    if isinstance(value, str):
        return _text_key(value)
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    if isinstance(value, float | np.floating | Decimal):
        return str(int(value) if float(value).is_integer() else float(str(value)))
    if isinstance(value, date):
        return _text_key(value.isoformat().removesuffix("T00:00:00"))
    if value is None or isinstance(value, Iterable):
        raise InputError(f"{value!r} is not a value. Use text, a number, a date or a bool.")
    return str(value)


def numbers_of(keys: Sequence[str]) -> np.ndarray:
    """What `min` and `max` compare: each value as a number, a date as Unix seconds, or NaN."""
    numbers, days = np.full(len(keys), np.nan), []
    for at, key in enumerate(keys):
        if key[:1] in _NUMBER_START:
            try:
                numbers[at] = float(key)
            except ValueError:
                days += [at] if _DAY.match(key) else []
    style = TimeStyle(date_order_of(keys[at] for at in days if not keys[at][:4].isdigit()))
    for at in days:
        with suppress(Problem):
            numbers[at] = microseconds_of(keys[at], style) / 1e6
    return numbers


def _text_key(text: str) -> str:
    key = _folded(text)
    if len(words := key.split()) != 1 or words[0] != key:
        key = " ".join("".join(part.split()) for part in _SPLIT_NUMBER.split(key))
    # A description is only ever compared whole, so its hash will do.
    return _TRUTHS.get(key, key) if len(key) <= _LONGEST_KEPT else f"\0{fingerprint(key)}"


def _folded(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text.casefold())
