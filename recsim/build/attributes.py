"""Item attributes, in the form that `where`, `max_per` and `boost` read."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from recsim.arrays.csr import entries_of, indptr_of, row_of_entries
from recsim.data.attribute_text import numbers_of, value_keys
from recsim.data.catalogue import Cells
from recsim.data.vocabulary import UNKNOWN, Vocabulary
from recsim.runtime.compiled import kernel, read_only
from recsim.sources.protocol import Content, Core, Part, Training

# The arrays of all attributes are stored end to end, under these names.
_STORED = ("text", "offsets", "hashes", "lookup", "numbers", "items", "codes")
_ITEMS_KEPT = 2_048

Values = tuple[str, ...]  # Value keys.


class Condition(NamedTuple):
    """One entry of `where`, in a form that can key a cache."""

    name: str
    needs: tuple[Values, ...]  # An item must hold one value from each.
    between: tuple[float, float] | None = None
    is_negated: bool = False

    def count_values(self) -> int:
        return sum(map(len, self.needs))


@dataclass(frozen=True, eq=False)
class Attribute:
    """One column: an entry for each value that an item holds."""

    size: int  # Of the items.
    values: Vocabulary
    numbers: np.ndarray  # float64: each value as a number, or NaN
    items: np.ndarray  # int32, ascending
    codes: np.ndarray  # int32, into values
    is_as_written: bool = False  # Version 1 of the section has values, and not their keys.

    @classmethod
    def of(cls, cells: Cells) -> Attribute:
        return cls._of(len(cells), cells.rows, cells.codes, map(value_keys, cells.values))

    @classmethod
    def of_keys(cls, held: Sequence[Values]) -> Attribute:
        """From each item's value keys."""
        rows = np.arange(len(held), dtype=np.int32)
        return cls._of(len(held), rows, rows, held)

    @classmethod
    def _of(
        cls, size: int, rows: np.ndarray, cells: np.ndarray, keys_by_cell: Iterable[Values]
    ) -> Attribute:
        seen: dict[str, int] = {}
        held = [[seen.setdefault(key, len(seen)) for key in keys] for keys in keys_by_cell]
        values, positions = Vocabulary.of(list(seen))
        numbers = np.empty(len(seen))
        numbers[positions] = numbers_of(list(seen))
        # From the values of each distinct cell to those of each item.
        lengths = np.fromiter(map(len, held), np.int64, len(held))
        _, entries = entries_of(indptr_of(lengths)[cells], lengths[cells])
        codes = positions[np.fromiter(chain.from_iterable(held), np.intp)[entries]]
        items = np.repeat(rows, lengths[cells])
        return cls(size, values, numbers, read_only(items), read_only(codes))

    @cached_property
    def keyed(self) -> Attribute:
        """With the keys of its values, whichever version stored it."""
        if not self.is_as_written:
            return self
        return self._of(self.size, self.items, self.codes, map(value_keys, self.values.keys()))

    def sized(self, size: int) -> Attribute:
        """With more items, which hold nothing."""
        return self if size == self.size else replace(self, size=size)

    @cached_property
    def values_of(self) -> Callable[[int], Values]:
        """An item's value keys. Lists ask for those of the same few items all the time."""
        # Not a method, since a cycle through self would keep a replaced build mapped.
        read = partial(
            _values_of, self.items.data, self.codes.data, self.values, self.is_as_written
        )
        return lru_cache(_ITEMS_KEPT)(read)

    def __reduce__(self) -> tuple[Any, ...]:
        return Attribute, tuple(getattr(self, own.name) for own in fields(self))

    def first_holder(self, key: str) -> int:
        """The first item that holds a value, or UNKNOWN."""
        code = self.values.position(key)
        return UNKNOWN if code == UNKNOWN else self._first_holders.item(code)

    @cached_property
    def _first_holders(self) -> np.ndarray:
        firsts = np.full(len(self.values), UNKNOWN, np.int32)
        firsts[self.codes[::-1]] = self.items[::-1]
        return firsts

    def as_cells(self) -> Cells:
        """As near as can be told to the column that it was made from."""
        keys, held = self.values.keys(), defaultdict(list)
        for item, code in zip(self.items.tolist(), self.codes.tolist(), strict=True):
            held[item].append(keys[code])
        is_list = len(held) < len(self.items)
        cells = (held.get(item) for item in range(self.size))
        return Cells.of([cell if is_list or cell is None else cell[0] for cell in cells])

    def matches(self, condition: Condition) -> np.ndarray:
        """A mask of the items that meet the condition."""
        mask = np.ones(self.size, bool)
        for choices in condition.needs:
            codes, wanted = self.values.positions(choices), np.zeros(len(self.values), bool)
            wanted[codes[codes != UNKNOWN]] = True
            mask &= _holding(self.size, self.items, self.codes, wanted)
        if condition.between is not None:
            low, high = condition.between
            within = (self.numbers >= low) & (self.numbers <= high)
            mask &= _holding(self.size, self.items, self.codes, within)
        return ~mask if condition.is_negated else mask

    def factors(self, by_value: Iterable[tuple[str, float]]) -> np.ndarray:
        """For each item, the product of its values' factors."""
        by_code, factors = np.ones(len(self.values) + 1, np.float32), np.ones(self.size, np.float32)
        for key, factor in by_value:
            by_code[self.values.position(key)] = factor  # The spare last one takes UNKNOWN.
        np.multiply.at(factors, self.items, by_code[self.codes])
        return factors


def _values_of(
    items: Sequence[int], codes: Sequence[int], values: Vocabulary, is_as_written: bool, item: int
) -> Values:
    first = end = bisect_left(items, item)
    while end < len(items) and items[end] == item:
        end += 1
    keys = values.keys(codes[first:end])
    return value_keys(keys) if is_as_written else tuple(keys)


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
    return content[f"{at}.values"], content[f"{at}.numbers"], items, content[f"{at}.codes"], True


PART = Part("attributes", fit, read, version=2)


@kernel
def _holding(size: int, items: np.ndarray, codes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    mask = np.zeros(size, np.bool_)
    for entry in range(len(items)):
        mask[items[entry]] |= wanted[codes[entry]]
    return mask
