"""From a chunk's raw columns to a checked batch and its bad rows."""

from collections import defaultdict
from collections.abc import Iterator
from heapq import merge
from operator import itemgetter

import numpy as np
import pandas as pd

from recsim.data.ids import IdKind
from recsim.data.searches import ABSENT
from recsim.data.spelling import Problem
from recsim.data.times import NO_TIME
from recsim.files.attributes import (
    TextColumn,
    attribute_places,
    check_attributes,
    check_titles,
)
from recsim.files.columns import (
    Checked,
    FloatIds,
    Numbers,
    categorical,
    check_keys,
    check_queries,
    without_nulls,
)
from recsim.files.options import ReadOptions
from recsim.files.subjects import ITEMS, Subject
from recsim.files.table import BadRow, Chunk
from recsim.files.time_column import Times

_DEFAULTS: dict[str, np.number] = {
    "rating": np.float64(np.nan),
    "time": np.int64(NO_TIME),
    "results": np.int32(ABSENT),
    "count": np.int32(1),
}

# A column's name in the batch: its place in the chunk (None if it has none), and its result.
Results = dict[str, tuple[int | None, Checked]]


class Checker:
    """Checks the chunks of one source, in order."""

    def __init__(
        self,
        subject: Subject,
        options: ReadOptions,
        kinds: dict[str, IdKind | None],
        from_file: bool,
        text_columns: dict[str, TextColumn],
    ) -> None:
        self._subject = subject
        self._options = options
        self._kinds = kinds
        self._from_file = from_file
        self._text_columns = text_columns
        self._times = Times(options, from_file)
        self._numbers: dict[str, Numbers] = defaultdict(lambda: Numbers(options.decimal))
        self._float_ids: dict[str, FloatIds] = defaultdict(FloatIds)
        self._kinds_seen: dict[str, set[IdKind]] = defaultdict(set)

    def kind_of(self, role: str) -> IdKind | None:
        """The type in which these ids come back. Text is the one that holds a mixture."""
        seen = self._kinds_seen[role]
        if not seen:
            return None
        natural = next(iter(seen)) if len(seen) == 1 and not self._from_file else "text"
        return self._kinds.get(role) or natural

    def check(self, chunk: Chunk) -> Results:
        if not len(chunk.numbers):
            return {}
        results: Results = {}
        for role in self._subject.roles:
            if (at := chunk.layout.roles.get(role)) is not None:
                results[role] = at, self._check_role(role, chunk.columns[at], chunk)
            elif role in _DEFAULTS:
                results[role] = None, Checked(np.full(len(chunk.numbers), _DEFAULTS[role]))
            elif role != "title":
                nothing = np.full(len(chunk.numbers), -1, np.int8)
                results[role] = None, Checked(categorical(nothing, []))
        if self._subject is ITEMS:
            for name, at in attribute_places(chunk).items():
                text = self._text_columns.get(name)
                results[name] = at, check_attributes(chunk.columns[at], text)
        return results

    def _check_role(self, role: str, column: pd.Series, chunk: Chunk) -> Checked:
        match role:
            case "rating":
                return self._numbers[role].ratings(column, chunk.usual_decimal)
            case "results" | "count":
                default = int(_DEFAULTS[role])
                return self._numbers[role].counts(column, chunk.usual_decimal, default)
            case "time":
                return self._times.check(column)
            case "query":
                return _with_swallowed_rows(check_queries(column), column, chunk)
            case "title":
                return _with_swallowed_rows(check_titles(column), column, chunk)
        optional = role not in self._subject.required
        if chunk.untyped and self._options.id_kind(role) != "text":
            if optional:
                column = without_nulls(column)
            expected = optional or self._kinds.get(role) == "integer"
            column = self._float_ids[role].restored(column, expected)
        keys, kinds = check_keys(
            column, self._kinds.get(role), optional=optional, untyped=chunk.untyped
        )
        self._kinds_seen[role] |= kinds
        if self._subject is ITEMS:
            return keys._replace(values=pd.Series(np.asarray(keys.values), dtype=object))
        return keys


def _with_swallowed_rows(checked: Checked, column: pd.Series, chunk: Chunk) -> Checked:
    """Two stray quotes in one column make valid CSV, with the rows between them inside a cell."""
    if chunk.separator is None:
        return checked
    problems, per_line = checked.problems, len(chunk.columns) - 1
    for row in np.flatnonzero(column.str.contains("\n", regex=False)):
        cell = column.iloc[row]
        if cell.count(chunk.separator) == cell.count("\n") * per_line:
            problems = np.full(len(column), None) if problems is None else problems
            problems[row] = Problem("takes in the rows below it. Look for a stray quote.")
    return checked._replace(problems=problems)


def bad_rows(chunk: Chunk, results: Results) -> Iterator[tuple[BadRow, Problem]]:
    """Each bad cell and broken row, in source order."""

    def bad_cells(at: int, problems: np.ndarray) -> Iterator[tuple[int, BadRow, Problem]]:
        for row in np.flatnonzero(problems).tolist():
            number, cell = chunk.numbers[row], chunk.columns[at].iloc[row]
            place, name = f"{chunk.place} {number}", chunk.layout.names[at]
            yield number, BadRow(place, name, cell, str(problems[row])), problems[row]

    broken = (
        (number, BadRow(f"{chunk.place} {number}", None, value, text), Problem(text))
        for number, value, text in chunk.broken
    )
    by_column = [
        bad_cells(at, checked.problems)
        for at, checked in results.values()
        if at is not None and checked.problems is not None
    ]
    for _, row, problem in merge(broken, *by_column, key=itemgetter(0)):
        yield row, problem


def good_rows(results: Results) -> pd.DataFrame:
    batch = pd.DataFrame({name: column.values for name, (_, column) in results.items()}, copy=False)
    faults = [c.problems.astype(bool) for _, c in results.values() if c.problems is not None]
    if not faults:
        return batch
    batch = batch[~np.any(faults, axis=0)].reset_index(drop=True)
    for name in batch.select_dtypes("category"):
        batch[name] = batch[name].cat.remove_unused_categories()
    return batch
