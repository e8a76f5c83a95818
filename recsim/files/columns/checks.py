"""From a chunk's raw columns to a checked batch and its faults."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from heapq import merge
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from recsim.data.cells import count_in, rating_in
from recsim.data.ids import IdKind
from recsim.data.searches import ABSENT
from recsim.data.spelling import Problem
from recsim.data.times import NO_TIME
from recsim.files.chunks import Chunk
from recsim.files.columns.attributes import attributes_in, titles_in
from recsim.files.columns.column import Column
from recsim.files.columns.keys import Ids, queries_in
from recsim.files.columns.layout import Reading
from recsim.files.columns.numbers import Numbers
from recsim.files.columns.subjects import ITEMS
from recsim.files.columns.times import Times

Fault = tuple[int, str | None, Any, Problem]  # The line or row, the column, the cell and why.

_THREADS = 2
_IDS = ("user", "item", "session")
# Each role's rule, and its value where a cell has none.
_NUMBERS: dict[str, tuple[Callable[..., float], np.number]] = {
    "rating": (rating_in, np.float64(np.nan)),
    "results": (count_in, np.int32(ABSENT)),
    "count": (count_in, np.int32(1)),
}


class Checker:
    """Checks the chunks of one source, in order."""

    def __init__(self, reading: Reading, kinds: Mapping[str, Any], from_file: bool) -> None:
        self._subject, self._from_file = reading.subject, from_file
        self._decimal = reading.options.decimal
        self._ids = {role: Ids(role, reading, kinds.get(role)) for role in _IDS}
        self._readers: dict[str, Callable[[Column], Any]] = {
            **self._ids,
            "query": queries_in,
            "title": titles_in,
            "time": Times(reading.options, from_file),
            **{role: Numbers(*how, self._decimal) for role, how in _NUMBERS.items()},
        }

    def kind_of(self, role: str) -> IdKind | None:
        """The type in which these ids come back. Text is the one that holds a mixture."""
        if not (seen := self._ids[role].kinds_seen):
            return None
        natural = next(iter(seen)) if len(seen) == 1 and not self._from_file else "text"
        return self._ids[role].kind or natural

    def check(self, chunk: Chunk) -> tuple[pd.DataFrame, Iterator[Fault]]:
        """The good rows, and each bad cell and broken row in source order."""
        broken = ((number, None, value, Problem(text)) for number, value, text in chunk.broken)
        if not (rows := len(chunk.numbers)):
            return pd.DataFrame(), broken
        columns = {name: Column(chunk, at) for name, at in chunk.layout.roles.items()}
        with ThreadPoolExecutor(_THREADS) as pool:
            each = pool.map if self._from_file else map
            values = dict(zip(columns, each(self._read, columns, columns.values()), strict=True))
        roles = (role for role in self._subject.roles if role != "title" or role in values)
        values = {role: None if role in values else _absent(role, rows) for role in roles} | values
        batch = pd.DataFrame(values, dtype=object if self._subject is ITEMS else None, copy=False)
        if faulty := [column for column in columns.values() if column.problems is not None]:
            bad = np.any([np.asarray(column.problems, bool) for column in faulty], axis=0)
            batch = batch[~bad].reset_index(drop=True)
            for name in batch.select_dtypes("category"):
                batch[name] = batch[name].cat.remove_unused_categories()
        return batch, merge(broken, *map(_faults, faulty), key=itemgetter(0))

    def _read(self, name: str, column: Column) -> Any:
        if name not in self._subject.roles:
            return attributes_in(column, self._decimal)
        values = self._readers[name](column)
        if name in ("query", "title") and column.chunk.separator:
            _refuse_swallowed_rows(column, column.chunk.separator)
        return values


def _absent(role: str, rows: int) -> Any:
    if role == "time" or role in _NUMBERS:
        return np.full(rows, NO_TIME if role == "time" else _NUMBERS[role][1])
    return pd.Categorical.from_codes(np.full(rows, -1, np.int8), pd.Index([], object))


def _faults(column: Column) -> Iterator[Fault]:
    problems = np.asarray(column.problems)
    for row in np.flatnonzero(problems).tolist():
        yield column.chunk.numbers[row], column.name, column.cells.iloc[row], problems[row]


def _refuse_swallowed_rows(column: Column, separator: str) -> None:
    """Two stray quotes in one column make valid CSV, with the rows between them inside a cell."""
    per_line = len(column.chunk.layout.names) - 1
    for row in np.flatnonzero(column.cells.str.contains("\n", regex=False)).tolist():
        cell = column.cells.iloc[row]
        if cell.count(separator) == cell.count("\n") * per_line:
            column.refuse([row], Problem("takes in the rows below it. Look for a stray quote."))
