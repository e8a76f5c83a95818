"""Item attributes, and the `where` and `max_per` rules that read them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from recsim.arrays.csr import row_of_entries
from recsim.data.catalogue import Cells
from recsim.data.ids import fingerprint
from recsim.data.vocabulary import UNKNOWN, Vocabulary
from recsim.errors import InputError, nearest_hint
from recsim.limits import MAX_N, check_count
from recsim.runtime.compiled import kernel, read_only
from recsim.sources.protocol import Content, Core, Part, Training

# The arrays of all attributes are stored end to end, under these names.
_STORED = ("text", "offsets", "hashes", "lookup", "numbers", "items", "codes")
_LONGEST_KEPT = 200
_OPERATORS = ("all", "min", "max")
_TRUTHS = {"true": "1", "True": "1", "TRUE": "1", "false": "0", "False": "0", "FALSE": "0"}


class Condition(NamedTuple):
    """One entry of `where`, in a form that can key a cache."""

    name: str
    needs: tuple[tuple[str, ...], ...]  # An item must hold one value from each.
    between: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class Attribute:
    """One column: an entry for each value that an item holds."""

    size: int  # Of the build's items.
    values: Vocabulary
    numbers: np.ndarray  # float64: each value as a number, or NaN
    items: np.ndarray  # int32, ascending
    codes: np.ndarray  # int32, into values

    @classmethod
    def of(cls, cells: Cells) -> "Attribute":
        seen: dict[str, int] = {}
        held = [
            [seen.setdefault(_short(key), len(seen)) for key in dict.fromkeys(_value_keys(cell))]
            for cell in cells.values
        ]
        values, positions = Vocabulary.of(list(seen))
        numbers = np.empty(len(seen))
        numbers[positions] = [_number(key) for key in seen]
        # From the values of each distinct cell to those of each item.
        lengths = np.fromiter(map(len, held), np.int64, len(held))
        counts, ends = lengths[cells.codes], lengths.cumsum()[cells.codes]
        entries = np.arange(counts.sum()) + np.repeat(ends - counts.cumsum(), counts)
        codes = positions[np.fromiter(chain.from_iterable(held), np.intp)[entries]]
        return cls(len(cells), values, numbers, np.repeat(cells.rows, counts), codes)

    @cached_property
    def indptr(self) -> np.ndarray:
        """Where each item's entries start."""
        return np.r_[0, np.bincount(self.items, minlength=self.size).cumsum()]

    def matches(self, condition: Condition) -> np.ndarray:
        """A mask of the items that meet the condition."""
        mask = np.ones(self.size, bool)
        for choices in condition.needs:
            # Version 1 of the section kept long values whole.
            codes = self.values.positions({*choices, *map(_short, choices)})
            mask &= self.holding(codes[codes != UNKNOWN])
        if condition.between is not None:
            low, high = condition.between
            within = (self.numbers >= low) & (self.numbers <= high)
            mask &= _holding(self.size, self.items, self.codes, within)
        return mask

    def holding(self, codes: Sequence[int] | np.ndarray) -> np.ndarray:
        """A mask of the items that hold any of these values."""
        wanted = np.zeros(len(self.values), bool)
        wanted[codes] = True
        return _holding(self.size, self.items, self.codes, wanted)


def fit(data: Training) -> Content:
    pieces: dict[str, list[np.ndarray]] = {name: [] for name in _STORED}
    for attribute in map(Attribute.of, data.columns.values()):
        values = attribute.values
        arrays = values.text, values.offsets, values.hashes, values.owners, attribute.numbers
        for name, array in zip(_STORED, (*arrays, attribute.items, attribute.codes), strict=True):
            pieces[name].append(array)
    content: Content = {"names": list(data.columns)}
    for name in _STORED:
        content[f"{name} starts"] = np.cumsum([0, *map(len, pieces[name])])
        content[name] = np.concatenate(pieces.pop(name) or [np.empty(0)])
    return content


def read(content: Content, core: Core) -> dict[str, Attribute]:
    read_one = _read_one if "codes" in content else _read_one_of_version_1
    names, size = content["names"], len(core.items)
    return {name: Attribute(size, *read_one(content, at)) for at, name in enumerate(names)}


def _read_one(content: Content, at: int) -> tuple[Any, ...]:
    arrays = [content[name][slice(*content[f"{name} starts"][at : at + 2])] for name in _STORED]
    return Vocabulary("text", *arrays[:4]), *arrays[4:]


def _read_one_of_version_1(content: Content, at: int) -> tuple[Any, ...]:
    """It had arrays for each attribute, with a start for every item."""
    items = read_only(row_of_entries(content[f"{at}.indptr"]).astype(np.int32))
    return content[f"{at}.values"], content[f"{at}.numbers"], items, content[f"{at}.codes"]


PART = Part("attributes", fit, read, version=2)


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


def _short(key: str) -> str:
    """A description is only ever compared whole, so the build keeps its hash."""
    return key if len(key) <= _LONGEST_KEPT else f"\0{fingerprint(key)}"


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
def _holding(size: int, items: np.ndarray, codes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    mask = np.zeros(size, np.bool_)
    for entry in range(len(items)):
        mask[items[entry]] |= wanted[codes[entry]]
    return mask
