"""`where`, `boost` and `max_per` as callers write them, checked and made fit to key a cache."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from math import isnan
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from recsim.build.attributes import Condition, Values
from recsim.data.attribute_text import value_keys
from recsim.data.spelling import Ambiguity, Problem
from recsim.data.times import NO_TIME, TimeStyle, microseconds_of
from recsim.errors import InputError, nearest_hint
from recsim.limits import MAX_N, check_count

_OPERATORS = ("all", "min", "max", "not")
_MOST_BOOST = 1e6
_LONGEST_CACHED = 200
_DAY = 86_400 * 10**6


class Boosted(NamedTuple):
    """One entry of `boost`."""

    name: str
    factors: tuple[tuple[str, float], ...]  # By value key.

    def count_values(self) -> int:
        return len(self.factors)


def conditions_of(where: Mapping[str, Any]) -> tuple[Condition, ...]:
    _require_mapping("where", where, '{"brand": "acme"}')
    return tuple([one for name, wanted in where.items() for one in _conditions(name, wanted)])


def boosts_of(boost: Mapping[str, Mapping[Any, float]]) -> tuple[Boosted, ...]:
    _require_mapping("boost", boost, '{"brand": {"acme": 1.5}}')
    return tuple([Boosted(name, tuple(_factors(name, own))) for name, own in boost.items()])


def caps_of(max_per: Mapping[str, int]) -> dict[str, int]:
    _require_mapping("max_per", max_per, '{"brand": 2}')
    return {
        name: check_count(f'max_per["{name}"]', cap, MAX_N, least=1)
        for name, cap in max_per.items()
    }


def _require_mapping(argument: str, given: object, example: str) -> None:
    if not isinstance(given, (dict, Mapping)):  # The test for a dict is much quicker.
        raise InputError(f"{argument}={given!r} is not a mapping such as {example}.")


def _factors(name: str, by_value: Mapping[Any, float]) -> Iterator[tuple[str, float]]:
    _require_mapping(f'boost["{name}"]', by_value, '{"acme": 1.5}')
    for value, factor in by_value.items():
        is_number = isinstance(factor, Real | Decimal) and not isinstance(factor, bool)
        if not (is_number and 1 / _MOST_BOOST <= float(factor) <= _MOST_BOOST):
            raise InputError(
                f'boost["{name}"][{value!r}]={factor!r}: give a factor from {1 / _MOST_BOOST:f} '
                f"to {_MOST_BOOST:,.0f}. To leave items out, use `where`."
            )
        yield from ((key, float(factor)) for key in _keys("boost", name, value))


def _conditions(name: str, wanted: Any, is_negated: bool = False) -> list[Condition]:
    if type(wanted) is str and len(wanted) < _LONGEST_CACHED:
        return [_equal_to(name, wanted, is_negated)]
    if not isinstance(wanted, Mapping):
        return [Condition(name, (_keys("where", name, wanted),), None, is_negated)]
    operators = _OPERATORS[:-1] if is_negated else _OPERATORS
    for operator in wanted.keys() - operators:
        hint = nearest_hint(operator, operators)
        raise InputError(f'where["{name}"]: unknown key "{operator}". {hint}')
    conditions = _conditions(name, wanted["not"], True) if "not" in wanted else []
    needs = tuple((key,) for key in _keys("where", name, wanted.get("all", ())))
    low, high = wanted.get("min"), wanted.get("max")
    if low is not None or high is not None:
        between = _bound(name, low, -np.inf), _bound(name, high, np.inf)
        conditions.append(Condition(name, needs, between, is_negated))
    elif needs or not conditions:
        conditions.append(Condition(name, needs, None, is_negated and bool(needs)))
    return conditions


@lru_cache(4_096)
def _equal_to(name: str, text: str, is_negated: bool) -> Condition:
    return Condition(name, (value_keys(text),), None, is_negated)


def _keys(argument: str, name: str, values: Any) -> Values:
    try:
        return value_keys(values)
    except InputError as error:
        raise InputError(f'{argument}["{name}"]: {error}') from None


def _bound(name: str, bound: Any, absent: float) -> float:
    if bound is None:
        return absent
    with suppress(ValueError):
        is_number = isinstance(bound, (int, float, Real))
        if not isnan(number := float(bound if is_number else str(bound))):
            return number
    hint = ""
    try:
        if (time := microseconds_of(bound, TimeStyle())) != NO_TIME:
            # A last day counts whole.
            return (time + (_DAY - 1) * (absent > 0 and ":" not in str(bound))) / 1e6
    except Problem as problem:
        hint = " Write the year first, as in 2025-01-31." if isinstance(problem, Ambiguity) else ""
    raise InputError(f'where["{name}"]: the bound {bound!r} is not a number or a date.{hint}')
