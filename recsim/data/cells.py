"""The checks on single values, shared by the readers and by single writes. No pandas here."""

import math
import re
import reprlib
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from numbers import Real

import numpy as np

from recsim.data.events import type_named
from recsim.data.ids import IdKind, fits, key_of
from recsim.data.spelling import (
    Ambiguity,
    Problem,
    bare_amount,
    is_blank,
    is_missing,
    number_in,
)
from recsim.data.times import TimeStyle, microseconds_of
from recsim.errors import InputError, LimitError
from recsim.limits import MAX_ID_BYTES, MAX_QUERY_CHARACTERS

# Far above any count, and its square still fits the model's single precision.
MAX_RATING = 1e15
MAX_COUNT = 2**31 - 1
MAX_TYPE_CHARACTERS = 100
TRADES = ("purchase", "refund")  # The types of event that a quantity of 0 undoes.

_YEAR_1973 = 10**14
_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")
_KIND_NAMES = {"integer": "plain integers", "uuid": "UUIDs"}
_THUMBS = {"true": 1, "yes": 1, "like": 1, "up": 1, "false": 0, "no": 0, "dislike": -1, "down": -1}


def checked_key(id_: object, kind: IdKind | None, what: str) -> str:
    """The key of an id that is about to be stored. `what` is such as "user" or "order"."""
    return _checked(what, id_, key_in, kind)


def checked_rating(value: object) -> float | None:
    """The rating as a float, or None for a bare event."""
    rating = _checked("rating", value, rating_in)
    return None if math.isnan(rating) else rating


def checked_time(value: object) -> int:
    """Microseconds since 1970 from a datetime, a date, a Unix time or text; NO_TIME from None."""
    return _checked("time", value, microseconds_of, TimeStyle())


def checked_event(
    type_: object, quantity: object, price: object, has_order: bool
) -> tuple[str, float, float]:
    """An event's type, quantity and price as they are stored. NaN stands for none.

    >>> checked_event(None, -2, "$9.50", has_order=True)
    ('refund', 2.0, 9.5)
    """
    if isinstance(type_, int | float):
        raise InputError(f'type: {type_} is no word, such as "view". To store a rating, call rate.')
    units, cost = _checked("quantity", quantity, amount_in), _checked("price", price, amount_in)
    bought = has_order or not (math.isnan(units) and math.isnan(cost))
    name = event_type(_checked("type", type_, type_in), bought, units < 0)
    if units == 0 and name in TRADES:
        raise InputError(f"quantity: 0 is no {name}. Give another quantity, or leave it out.")
    if cost < 0 and name != "refund":
        raise InputError(f'price: {shown(price)} is below 0. Money paid back is a "refund".')
    return name, abs(units) or math.nan, abs(cost)


def event_type(name: str | None, bought: bool, negative: bool) -> str:
    """`bought` is whether the event has an order, a quantity or a price."""
    if negative:
        return "remove_from_cart" if name in ("cart", "remove_from_cart") else "refund"
    return name or ("purchase" if bought else "view")


def checked_query(text: object) -> str:
    return _checked("query", text, query_in)


def _checked[Checked](
    what: str, value: object, read: Callable[..., Checked], *how: object
) -> Checked:
    try:
        return read(value, *how)
    except Problem as problem:
        error = LimitError if problem.past_limit else InputError
        raise error(f"{what}: {shown(value)} {problem}") from None


def shown(value: object) -> str:
    """A value as a message quotes it: short, and with control characters spelt out."""
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, int) and value.bit_length() > 256:
        return "a huge integer"
    if not isinstance(value, str):
        return reprlib.Repr().repr(value) if isinstance(value, list | dict) else repr(value)[:80]
    text = value if len(value) <= 60 else f"{value[:57]}..."
    return '"' + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text) + '"'


def is_number(cell: object) -> bool:
    try:
        return not math.isnan(rating_in(cell, "."))
    except Problem:
        return False


def is_time(cell: object) -> bool:
    """Whether the cell is a date, or a number too large to be anything but a Unix time."""
    try:
        return isinstance(cell, date) or microseconds_of(cell, TimeStyle()) > _YEAR_1973
    except Problem as problem:
        return isinstance(problem, Ambiguity)


def key_in(cell: object, kind: IdKind | None) -> str:
    if is_blank(cell):
        raise Problem("is empty, and an id is needed here.")
    if isinstance(cell, np.floating) and abs(cell) >= 2 ** (np.finfo(cell.dtype).nmant + 1):
        raise Problem("is a float too large to be exact. Keep ids as integers or text.")
    try:
        key = key_of(cell)
    except ValueError:
        raise Problem("is not an id. Use text, an integer or a UUID.") from None
    if len(storable(key).encode()) > MAX_ID_BYTES:
        raise Problem(f"is longer than an id's limit of {MAX_ID_BYTES} bytes.", past_limit=True)
    if kind is not None and not fits(key, kind):
        raise Problem(
            f"can't join ids that are {_KIND_NAMES[kind]}. To allow any id, make them text, "
            'with store.set_id_kinds(user="text") or item="text".'
        )
    return key


def rating_in(cell: object, decimal: str | None = None) -> float:
    """NaN for a bare event. `decimal` is the decimal mark, where that is known."""
    if is_missing(cell):
        return math.nan
    if isinstance(cell, str):
        thumb = _THUMBS.get(cell.strip().lower())
        rating = number_in(cell, decimal) if thumb is None else thumb
    elif isinstance(cell, Real | Decimal | np.bool_):
        rating = cell  # type: ignore[assignment]
    else:
        raise Problem("is not a number.")
    if abs(float(rating) if isinstance(rating, np.generic) else rating) > MAX_RATING:
        raise Problem(f"is not a finite number of at most {MAX_RATING:g}.")
    return float(rating)


def count_in(cell: object, decimal: str | None) -> float:
    number = rating_in(cell, decimal)
    if number % 1 > 0 or number < 0 or number > MAX_COUNT:
        raise Problem(f"is not a whole number from 0 to {MAX_COUNT:,}.")
    return number


def amount_in(cell: object, decimal: str | None = None) -> float:
    """A quantity or a price; NaN if there is none."""
    if isinstance(cell, bool | np.bool_) or (
        isinstance(cell, str) and cell.strip().lower() in _THUMBS
    ):
        raise Problem("is not a number.")
    written = isinstance(cell, str) and re.search("[0-9]", cell)
    return rating_in(bare_amount(str(cell)) if written else cell, decimal)


def type_in(cell: object) -> str | None:
    if is_blank(cell) or (isinstance(cell, str) and cell in ("NULL", "\\N")):
        return None
    if len(name := type_named(text_in(cell))) > MAX_TYPE_CHARACTERS:
        limit = f"{MAX_TYPE_CHARACTERS} characters"
        raise Problem(f"is longer than a type's limit of {limit}.", past_limit=True)
    if _CONTROL.search(name):
        raise Problem("holds a control character. Remove it.")
    return name


def query_in(cell: object) -> str:
    if is_blank(cell):
        raise Problem("is empty, and a query is needed here.")
    text = text_in(cell)
    if len(text) > MAX_QUERY_CHARACTERS:
        limit = f"{MAX_QUERY_CHARACTERS:,} characters"
        raise Problem(f"is longer than a query's limit of {limit}.", past_limit=True)
    return text


def text_in(cell: object) -> str:
    """Spreadsheets and JSON hold a title or a query such as 1984 as a number."""
    if isinstance(cell, str):
        return storable(str.__str__(cell))
    if isinstance(cell, Real | Decimal) and not isinstance(cell, bool):
        return str(cell).removesuffix(".0")
    raise Problem("is not text.")


def storable(text: str) -> str:
    if "\0" in text:
        raise Problem("holds a NUL character, which databases refuse. Remove it.")
    if not text.isascii() and _SURROGATE.search(text):
        raise Problem("is not valid Unicode. Check how it was decoded.")
    return text
