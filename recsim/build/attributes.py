"""Item attributes, and the `where` and `max_per` rules that read them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from recsim.data.vocabulary import UNKNOWN, Vocabulary
from recsim.errors import InputError, nearest_hint
from recsim.limits import MAX_N, check_count
from recsim.runtime.compiled import kernel
from recsim.sources.protocol import Content, Core, Part, Training

_STORED = ("values", "numbers", "indptr", "codes")
_OPERATORS = ("all", "min", "max")
_TRUTHS = {"true": "1", "True": "1", "TRUE": "1", "false": "0", "False": "0", "FALSE": "0"}


class Condition(NamedTuple):
    """One entry of `where`, in a form that can key a cache."""

    name: str
    needs: tuple[tuple[str, ...], ...]  # An item must hold one value from each.
    between: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class Attribute:
    """One column: each item's values, in CSR form."""

    values: Vocabulary
    numbers: np.ndarray  # float64: each value as a number, or NaN
    indptr: np.ndarray  # int64
    codes: np.ndarray  # int32, into values

    @classmethod
    def of(cls, cells: Sequence[Any]) -> "Attribute":
        seen: dict[str, int] = {}
        codes: list[int] = []
        indptr = [0]
        for cell in cells:
            if cell is not None:
                for key in dict.fromkeys(_value_keys(cell)):
                    codes.append(seen.setdefault(key, len(seen)))
            indptr.append(len(codes))
        values, positions = Vocabulary.of(list(seen))
        numbers = np.empty(len(seen))
        numbers[positions] = [_number(key) for key in seen]
        return cls(values, numbers, np.array(indptr, np.int64), positions[np.array(codes, np.intp)])

    def matches(self, condition: Condition) -> np.ndarray:
        """A mask of the items that meet the condition."""
        mask = np.ones(len(self.indptr) - 1, bool)
        for choices in condition.needs:
            codes = self.values.positions(choices)
            mask &= self.holding(codes[codes != UNKNOWN])
        if condition.between is not None:
            low, high = condition.between
            mask &= _holding(
                self.indptr, self.codes, (self.numbers >= low) & (self.numbers <= high)
            )
        return mask

    def holding(self, codes: Sequence[int] | np.ndarray) -> np.ndarray:
        """A mask of the items that hold any of these values."""
        wanted = np.zeros(len(self.values), bool)
        wanted[codes] = True
        return _holding(self.indptr, self.codes, wanted)


def fit(data: Training) -> Content:
    content: Content = {"names": list(data.columns)}
    for at, attribute in enumerate(map(Attribute.of, data.columns.values())):
        content |= {f"{at}.{name}": getattr(attribute, name) for name in _STORED}
    return content


def read(content: Content, core: Core) -> dict[str, Attribute]:
    return {
        name: Attribute(*(content[f"{at}.{own}"] for own in _STORED))
        for at, name in enumerate(content["names"])
    }


PART = Part("attributes", fit, read)


def conditions_of(where: Mapping[str, Any]) -> tuple[Condition, ...]:
    if not isinstance(where, Mapping):
        raise InputError(f'where={where!r} is not a mapping such as {{"brand": "acme"}}.')
    return tuple([_condition(name, wanted) for name, wanted in where.items()])


def attribute_named(attributes: Mapping[str, Attribute], name: str, argument: str) -> Attribute:
    if name in attributes:
        return attributes[name]
    hint = nearest_hint(name, attributes) if attributes else "Add items, then rebuild."
    raise InputError(f'{argument}: the build has no item attribute "{name}". {hint}')


class Caps:
    """At most so many entries of a list for each value of an attribute."""

    def __init__(self, attributes: Mapping[str, Attribute], max_per: Mapping[str, int]) -> None:
        if not isinstance(max_per, Mapping):
            raise InputError(f'max_per={max_per!r} is not a mapping such as {{"brand": 2}}.')
        self._caps = [
            (
                attribute_named(attributes, name, "max_per"),
                check_count(f'max_per["{name}"]', cap, MAX_N, least=1),
            )
            for name, cap in max_per.items()
        ]

    def unused(self) -> list[Counter[int]]:
        """For each cap, how often a list holds each value: never, so far."""
        return [Counter() for _ in self._caps]

    def admit(self, items: np.ndarray, used: list[Counter[int]], n: int) -> list[int]:
        """The places of the first n items that fit, which are counted in `used`."""
        columns = [
            (column.indptr.data, column.codes.data, cap, counts)
            for (column, cap), counts in zip(self._caps, used, strict=True)
        ]
        admitted: list[int] = []
        for place, item in enumerate(items.data):
            if len(admitted) == n:
                break
            slots = [
                (counts, code, cap)
                for indptr, codes, cap, counts in columns
                for code in codes[indptr[item] : indptr[item + 1]]
            ]
            if all(counts[code] < cap for counts, code, cap in slots):
                for counts, code, _ in slots:
                    counts[code] += 1
                admitted.append(place)
        return admitted

    def full(self, used: list[Counter[int]]) -> np.ndarray:
        """A mask of the items that no longer fit."""
        masks = [
            column.holding([code for code, count in counts.items() if count == cap])
            for (column, cap), counts in zip(self._caps, used, strict=True)
        ]
        return np.logical_or.reduce(masks)


def _condition(name: str, wanted: Any) -> Condition:
    if not isinstance(wanted, Mapping):
        return Condition(name, (_value_keys(wanted),))
    for operator in wanted.keys() - _OPERATORS:
        raise InputError(
            f'where["{name}"]: unknown key "{operator}". {nearest_hint(operator, _OPERATORS)}'
        )
    needs = tuple((key,) for key in _value_keys(wanted.get("all", [])))
    low, high = wanted.get("min"), wanted.get("max")
    if low is None and high is None:
        return Condition(name, needs)
    return Condition(name, needs, (_bound(name, low, -np.inf), _bound(name, high, np.inf)))


def _value_keys(values: Any) -> tuple[str, ...]:
    if isinstance(values, str | float | int) or not isinstance(values, Iterable):
        return (_value_key(values),)
    return tuple(map(_value_key, values))


def _value_key(value: Any) -> str:
    """As with ids, 5, 5.0 and "5" are one value. So are True, "true" and 1."""
    if isinstance(value, str):
        return _TRUTHS.get(value, value)
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    if isinstance(value, float | np.floating | Decimal):
        return str(int(value) if float(value).is_integer() else float(str(value)))
    if value is None or isinstance(value, Iterable):
        raise InputError(f"where: {value!r} is not a value. Use text, a number or a bool.")
    return str(value)


def _number(key: str) -> float:
    try:
        return float(key)
    except ValueError:
        return np.nan


def _bound(name: str, bound: Any, absent: float) -> float:
    if bound is None:
        return absent
    number = float(bound) if isinstance(bound, Real) else _number(str(bound))
    if np.isnan(number):
        raise InputError(f'where["{name}"]: the bound {bound!r} is not a number.')
    return number


@kernel
def _holding(indptr: np.ndarray, codes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    mask = np.zeros(len(indptr) - 1, np.bool_)
    for item in range(len(mask)):
        for entry in range(indptr[item], indptr[item + 1]):
            mask[item] |= wanted[codes[entry]]
    return mask
