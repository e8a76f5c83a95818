"""Items' titles and attributes, in columns that cost what their cells cost."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from recsim.data.attribute_text import name_key
from recsim.data.ids import IdKind


@dataclass(frozen=True, eq=False)
class Cells(Sequence[Any]):
    """One column. It reads as a list with None in its gaps, but holds each value only once."""

    size: int
    rows: np.ndarray  # int32, ascending: those that have a cell
    codes: np.ndarray  # Integers, into values
    values: np.ndarray  # Objects: text, a number, a bool or a list of those.

    @classmethod
    def of(cls, cells: Sequence[Any]) -> Cells:
        if isinstance(cells, Cells):
            return cells
        column = _GrowingColumn()
        for row, cell in enumerate(cells):
            if cell is not None:
                column.add(row, cell)
        return column.cells(len(cells))

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, row: Any) -> Any:
        at = self.rows.searchsorted(row := range(self.size)[row])
        return self.values[self.codes[at]] if at < len(self.rows) and self.rows[at] == row else None

    def __iter__(self) -> Iterator[Any]:
        cells = np.full(self.size, None)
        cells[self.rows] = self.values[self.codes]
        return iter(cells.tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def known(self) -> list[Any]:
        """The cells without the gaps."""
        return list(self.values[self.codes])

    def joined(self, other: Cells) -> Cells:
        """With the cells of a column that has none in the same rows."""
        rows = np.append(self.rows, other.rows)
        codes = np.append(self.codes, other.codes.astype(np.int64) + len(self.values))
        order = np.argsort(rows)
        return Cells(self.size, rows[order], codes[order], np.append(self.values, other.values))

    def moved(self, places: np.ndarray, size: int) -> Cells:
        """Each row's cell at that row's place in a column of this size. A place of -1 drops it."""
        rows = places[self.rows].astype(np.int32)
        order = np.argsort(rows)[np.count_nonzero(rows < 0) :]
        return Cells(size, rows[order], self.codes[order], self.values)


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Columns, each as long as `keys`. "title" is one of them, where items have titles."""

    keys: list[str]  # Distinct, in any order.
    kind: IdKind
    columns: dict[str, Cells]
    withdrawn: np.ndarray | None = None  # bool by row
    revision: int = 0  # Of a store's catalogue.

    @classmethod
    def of(cls, items: Iterable[tuple[str, Mapping[str, Any]]], kind: IdKind) -> Catalogue:
        """From each item's key and its cells by name. Of an item's repeated cells, the last wins.

        Names that differ in case or spacing are one column, unless an item has both.

        >>> list(Catalogue.of([("a", {"size": 1}), ("b", {})], "text").columns["size"])
        [1, None]
        """
        row_of: dict[str, int] = {}
        columns: dict[str, _GrowingColumn] = defaultdict(_GrowingColumn)
        for key, cells in items:
            row = row_of.setdefault(key, len(row_of))
            for name, cell in cells.items():
                column = columns[name]
                if cell is not None:
                    column.add(row, cell)
        done: dict[str, Cells] = {}
        spellings = {"title": "title"}
        for name in list(columns):
            own, first = (
                columns.pop(name).cells(len(row_of)),
                spellings.setdefault(name_key(name), name),
            )
            if first in done and not np.isin(own.rows, done[first].rows).any():
                done[first] = done[first].joined(own)
            else:
                done[name] = own
        return cls(list(row_of), kind, done)

    def listed_rows(self) -> np.ndarray:
        """Those that have not been withdrawn."""
        if self.withdrawn is None:
            return np.arange(len(self.keys))
        return np.flatnonzero(~self.withdrawn)

    def only(self, rows: np.ndarray) -> Catalogue:
        """These rows, in this order."""
        places = np.full(len(self.keys), -1)
        places[rows] = np.arange(len(rows))
        columns = {name: cells.moved(places, len(rows)) for name, cells in self.columns.items()}
        return Catalogue([self.keys[row] for row in rows], self.kind, columns)


class ItemChange(NamedTuple):
    """An item of a store's catalogue, as its latest change left it."""

    key: str
    cells: dict[str, Any]  # None for one that has been cleared.
    number: int
    is_withdrawn: bool
    revision: int


class _GrowingColumn:
    def __init__(self) -> None:
        self._rows, self._codes = array("i"), array("i")
        self._code_of: dict[Any, int] = {}
        self._values: list[Any] = []

    def add(self, row: int, cell: Any) -> None:
        # As keys, 1, 1.0 and True would be one, and a list can't be any.
        key = cell if type(cell) in (str, int) else (repr(cell),)
        if (code := self._code_of.setdefault(key, len(self._values))) == len(self._values):
            self._values.append(cell)
        self._rows.append(row)
        self._codes.append(code)

    def cells(self, size: int) -> Cells:
        rows, last = np.unique(np.array(self._rows, np.int32)[::-1], return_index=True)
        codes = np.array(self._codes, np.min_scalar_type(len(self._values)))[::-1][last]
        return Cells(size, rows, codes, np.fromiter(self._values, object, len(self._values)))
