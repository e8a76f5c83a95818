"""From a chunk's raw columns to a checked batch and its faults."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from heapq import merge
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from recsim.data import cells
from recsim.data.ids import IdKind
from recsim.data.searches import ABSENT
from recsim.data.spelling import Problem, is_blank, is_missing
from recsim.data.times import NO_TIME
from recsim.errors import InputError
from recsim.files.chunks import Chunk
from recsim.files.columns import events
from recsim.files.columns.attributes import attributes_in, item_batches, titles_in
from recsim.files.columns.column import Column, distinct
from recsim.files.columns.keys import Ids, queries_in, words_in
from recsim.files.columns.layout import Reading
from recsim.files.columns.numbers import Numbers
from recsim.files.columns.subjects import EVENTS, ITEMS, Subject
from recsim.files.columns.times import Times

Fault = tuple[int, str | None, Any, Problem]  # The line or row, the column, the cell and why.

_THREADS = 2
_IDS = ("user", "item", "order", "session", "visitor")
# Each role's rule, and its value where a cell has none.
_NUMBERS: dict[str, tuple[Callable[..., float], np.number]] = {
    "rating": (cells.rating_in, np.float64(np.nan)),
    "quantity": (cells.amount_in, np.float64(np.nan)),
    "refunded": (cells.rating_in, np.float64(0)),  # A quantity, or a flag.
    "price": (cells.amount_in, np.float64(np.nan)),
    "line_total": (cells.amount_in, np.float64(np.nan)),
    "results": (cells.count_in, np.int32(ABSENT)),
    "count": (cells.count_in, np.int32(1)),
}
_TOTAL = re.compile(r"(?:(?:grand |order |sub-?)?totals?|sum|summe|gesamt)[: ]*", re.IGNORECASE)


class Checker:
    """Checks the chunks of one source, in order."""

    def __init__(self, reading: Reading, kinds: Mapping[str, Any], from_file: bool) -> None:
        self._subject, self._options, self._from_file = reading.subject, reading.options, from_file
        self._ids = {role: Ids(role, reading, kinds.get(role)) for role in _IDS}
        self._events = events.EventRules(self._ids["user"].kind in (None, "text"))
        self._shops: set[str] = set()
        self._readers: dict[str, Callable[[Column], Any]] = {
            **self._ids,
            **{role: Numbers(*how, self._options.decimal) for role, how in _NUMBERS.items()},
            "time": Times(self._options, from_file),
            "query": queries_in,
            "title": titles_in if self._subject is ITEMS else partial(words_in, rule=_line_title),
            "type": partial(words_in, rule=cells.type_in),
            "status": events.statuses_in,
            "cancelled": events.cancellations_in,
            "shop": self._refuse_second_shop,
        }
        self.passed_over: dict[str, int] = {}

    def kind_of(self, role: str) -> IdKind | None:
        """The type in which these ids come back. Text is the one that holds a mixture."""
        ids, visitors = self._ids[role], self._ids["visitor"].kinds_seen
        if not (seen := ids.kinds_seen | (visitors if role == "user" else set())):
            return None
        return ids.kind or (next(iter(seen)) if len(seen) == 1 and not self._from_file else "text")

    def check(self, chunk: Chunk) -> tuple[Iterable[pd.DataFrame], Iterator[Fault]]:
        """The good rows, and each bad cell and broken row in source order."""
        broken = ((number, None, value, Problem(text)) for number, value, text in chunk.broken)
        if not (rows := len(chunk.numbers)):
            return (), broken
        columns = {name: Column(chunk, at) for name, at in chunk.layout.roles.items()}
        if self._subject is EVENTS and (clock := columns.pop("clock", None)):
            columns["time"].cells = _with_clocks(columns["time"].cells, clock.cells)
        with ThreadPoolExecutor(_THREADS) as pool:
            each = pool.map if self._from_file and self._subject is not ITEMS else map
            values = dict(zip(columns, each(self._read, columns, columns.values()), strict=True))
        roles = [role for role in self._subject.roles if role != "title"]
        values |= {role: _absent(role, rows) for role in roles if role not in values}
        passed = self._events.apply(values, columns) if self._subject is EVENTS else {}
        if self._from_file and self._subject in (EVENTS, ITEMS):
            passed = {"a row of totals": _totals(values, self._subject)} | passed
        # Whatever else a row holds that is passed over, it is of no concern.
        left_out = self._count(passed, rows)
        faults = merge(broken, *(_faults(c, left_out) for c in columns.values()), key=itemgetter(0))
        good = ~left_out
        for column in columns.values():
            good[column.rows_of(column.bad_cells())] = False
        if self._subject is ITEMS:
            return item_batches(np.asarray(values.pop("item")), values, good), faults
        roles += [role for role in ("title", "returned") if role in values]
        batch = pd.DataFrame({role: values[role] for role in roles}, copy=False)
        if not good.all():
            batch = batch[good].reset_index(drop=True)
        if "returned" in batch:
            batch = events.with_refunds(batch)
        if self._subject is EVENTS or not good.all():
            for name in batch.select_dtypes("category"):
                batch[name] = _without_unused(batch[name].array)
        return [batch], faults

    def _read(self, name: str, column: Column) -> Any:
        if self._subject is ITEMS and name not in ITEMS.roles:
            return attributes_in(column, self._options)
        values = self._readers[name](column)
        if name in ("query", "title", "type") and column.chunk.separator:
            _refuse_swallowed_rows(column, column.chunk.separator)
        return values

    def _count(self, passed: dict[str, np.ndarray], rows: int) -> np.ndarray:
        """Counts each row under its first reason, and returns the mask of them all."""
        left_out = np.zeros(rows, bool)
        for reason, mask in passed.items():
            if count := int(np.count_nonzero(mask & ~left_out)):
                self.passed_over[reason] = self.passed_over.get(reason, 0) + count
                left_out |= mask
        return left_out

    def _refuse_second_shop(self, column: Column) -> None:
        shops = (cell for cell in distinct(column.cells)[1] if not is_missing(cell))
        self._shops.update(str(shop).removesuffix(".0") for shop in shops)
        if len(self._shops) > 1:
            one, other = map(cells.shown, sorted(self._shops)[:2])
            raise InputError(
                f"Column {cells.shown(column.name)} names several shops: {one}, {other}. Their ids "
                "would be mixed, so give each shop a store of its own, with only its rows. If they "
                'share their users and items, say columns={"shop": None}. Nothing was imported.'
            )


def _absent(role: str, rows: int) -> Any:
    if role == "time" or role in _NUMBERS:
        return np.full(rows, NO_TIME if role == "time" else _NUMBERS[role][1])
    return pd.Categorical.from_codes(np.full(rows, -1, np.int8), pd.Index([], object))


def _line_title(cell: object) -> str | None:
    """A title comes as a bonus, and never makes a row bad."""
    usable = isinstance(cell, str) and not is_missing(cell) and cell != "(not set)"
    return " ".join(words) if usable and "".join(words := str(cell).split()).isprintable() else None


def _with_clocks(days: pd.Series, clocks: pd.Series) -> pd.Series:
    days, clocks = (own.astype("string").fillna("") for own in (days, clocks))
    return (days + " " + clocks).str.strip()


def _totals(values: dict[str, Any], subject: Subject) -> np.ndarray:
    """Rows with a word such as "Total" for an id, and nothing that a real row would have."""

    def says_total(ids: pd.Categorical, rows: Any = slice(None)) -> np.ndarray:
        codes, places = np.unique(ids.codes[rows], return_inverse=True)
        keys = np.append(ids.categories, "")[codes]
        return np.array([_TOTAL.fullmatch(key) is not None for key in keys], bool)[places]

    if subject is EVENTS:
        ids = [values[role] for role in ("item", "user", "order", "session")]
        found = (ids[0].codes < 0) | np.all([own.codes < 0 for own in ids[1:]], axis=0)
        found[found] = np.any([says_total(own, found) for own in ids], axis=0)
        return found
    if not (found := says_total(values["item"])).any():
        return found
    if "title" in values:
        return found & [is_blank(title) or cells.is_number(title) for title in values["title"]]
    return found & (np.arange(len(found)) == len(found) - 1)


def _without_unused(column: pd.Categorical) -> pd.Categorical:
    used = np.zeros(len(column.categories) + 1, bool)
    used[column.codes] = True
    if used[:-1].all():
        return column
    codes = np.append(used[:-1].cumsum() - 1, -1)[column.codes]
    return pd.Categorical.from_codes(codes, column.categories[used[:-1]], validate=False)


def _faults(column: Column, left_out: np.ndarray) -> Iterator[Fault]:
    bad, problems = column.bad_cells(), np.asarray(column.problems)
    for at, row in zip(bad.tolist(), column.rows_of(bad).tolist(), strict=True):
        if not left_out[row]:
            yield column.chunk.numbers[row], column.name, column.cells.iloc[at], problems[at]


def _refuse_swallowed_rows(column: Column, separator: str) -> None:
    """Two stray quotes in one column make valid CSV, with the rows between them inside a cell."""
    per_line = len(column.chunk.layout.names) - 1
    for row in np.flatnonzero(column.cells.str.contains("\n", regex=False)).tolist():
        cell = column.cells.iloc[row]
        if cell.count(separator) == cell.count("\n") * per_line:
            column.refuse([row], Problem("takes in the rows below it. Look for a stray quote."))
