"""The top of a text file or a sheet: title rows, then a header or none."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsim.data.cells import is_number, is_time
from recsim.errors import InputError
from recsim.files.chunks import OBJECT_BATCH_ROWS, BrokenRow, Chunk
from recsim.files.columns.layout import Layout, Reading, check_width
from recsim.files.columns.questions import Sample, listed
from recsim.files.columns.subjects import SEARCHES

_MOST_TITLE_ROWS = 30
_CELLS_A_CHUNK = 1_000_000
_has_digit = re.compile("[0-9]").search


class Row(NamedTuple):
    number: int
    cells: list[str]  # "" where empty.

    @property
    def width(self) -> int:
        """Up to the last cell that holds something."""
        return next((at for at in range(len(self.cells), 0, -1) if self.cells[at - 1]), 0)

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


class Heading(NamedTuple):
    """What the top says about the rows below it."""

    layout: Layout
    place: str  # Such as "ratings.csv, line".
    first_number: int  # The data starts at this line or row.
    header: list[str] | None = None
    separator: str | None = None

    def chunks(self, rows: Iterator[Row | BrokenRow]) -> Iterator[Chunk]:
        width = len(self.layout.names)
        for first in rows:
            numbers, cells, broken = [], [], []
            for row in chain(
                [first], islice(rows, min(OBJECT_BATCH_ROWS, _CELLS_A_CHUNK // width))
            ):
                if isinstance(row, BrokenRow):
                    broken.append(row)
                elif len(row.cells) == width or row.width <= width < len(row.cells):
                    numbers.append(row.number)
                    cells += row.cells[:width]
                elif row.filled:
                    broken.append(_misfit(row, width))
            columns = [pa.array(cells[at::width], pa.string()) for at in range(width)]
            yield self.chunk(columns, np.array(numbers, np.int64))._replace(broken=broken)

    def chunk(self, columns: list[pa.Array], numbers: np.ndarray) -> Chunk:
        """Empty rows go, and so do repeats of the header in joined files."""
        unwanted = _rows_like([""] * len(columns), columns)
        if self.header and len(columns) > 1:
            unwanted |= _rows_like(self.header, columns)
        if unwanted.any():
            columns, numbers = [column.filter(~unwanted) for column in columns], numbers[~unwanted]
        used = self.layout.roles.values()
        cells = {at: pd.Series(pd.arrays.ArrowExtensionArray(columns[at])) for at in used}
        return Chunk(self.layout, cells, numbers, self.place, (), True, self.separator)


def find_header(rows: list[Row], reading: Reading) -> int | None:
    """The place among the rows of the first that names columns and has only titles above it."""
    if reading.options.header is False:
        return None
    best, most_known = None, 0
    for at, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        known = len(reading.known_roles(row.cells))
        if known <= most_known or row.filled < reading.subject.least_columns:
            continue
        if known == 1 and row.cells[2:3] == ["order"]:  # A type of event, in its place.
            continue
        if any(is_number(cell) or is_time(cell) for cell in row.cells[:2]):
            continue
        # One familiar word below rows as full as its own is data: a film called "Movie".
        as_full = [above for above in rows[:at] if above.filled >= row.filled]
        stands_apart = at <= 3 and row.number > rows[at - 1].number + 1
        if not as_full or (known > 1 and len(as_full) <= 3) or stands_apart:
            best, most_known = at, known
            if known >= reading.subject.least_columns and row.filled > 1:
                break
    return best


def read_heading(rows: list[Row], reading: Reading, place: str) -> Heading:
    """`rows` are the first that aren't empty."""
    if not rows:
        return Heading(Layout([""], {}), place, 1)
    check_width(rows[0].width, f"{place} {rows[0].number}")
    at = find_header(rows, reading)
    if at is None and reading.options.header:
        at = _past_titles(rows, 1)
    if at is None:
        return _without_header(rows[_past_titles(rows, 2) :], reading, place)
    header, body = rows[at], rows[at + 1 :]
    names, origin = header.cells[: header.width], f"{place} {header.number}"
    layout = reading.layout(names, _sample_of(body), origin)
    values = layout.roles.get("rating", layout.roles.get("time"))
    for row in rows[:at]:
        as_full = row.width == header.width and row.filled > 2
        if as_full and values is not None and is_number(row.cells[values]):
            raise InputError(
                f"{place} {row.number} looks like data, but the header comes below it, at "
                f"{header.number}. Move the header to the top."
            )
    return Heading(layout, place, header.number + 1, names)


def _misfit(row: Row, width: int) -> BrokenRow:
    found = max(row.width, min(len(row.cells), width))
    fix = "Quote a cell that holds the separator." if found > width else "Add the others."
    problem = f"has {found} cell{'s' * (found > 1)} where {width} are expected. {fix}"
    return BrokenRow(row.number, ", ".join(row.cells), problem)


def _rows_like(cells: list[str], columns: list[pa.Array]) -> np.ndarray:
    alike = np.ones(len(columns[0]), bool)
    for cell, column in zip(cells, columns, strict=True):
        if alike.any():
            alike &= pc.equal(column, cell).to_numpy(zero_copy_only=False)
    return alike


def _without_header(rows: list[Row], reading: Reading, place: str) -> Heading:
    first, origin = rows[0], f"{place} {rows[0].number}"
    required, options = reading.subject.required, reading.options
    if options.header is None and any(isinstance(name, str) for name in reading.chosen.values()):
        reading.layout(first.cells, _sample_of([]), origin)
    any_word_fits = reading.subject is SEARCHES and options.columns is None
    if options.header is None and (any_word_fits or _differs_from_the_rest(rows)):
        raise InputError(
            f"{origin}: {listed(first.cells[:8])} may be a header, but names no "
            f"{' or '.join(required)} column. If it is one, say which column is which "
            f'with columns={{"{required[0]}": "its name"}}, or pass header=True with '
            "columns by place. If it is data, pass header=False."
        )
    lengths = Counter(len(row.cells) for row in rows)
    usual = max(lengths, key=lambda length: (lengths[length], length == len(first.cells)))
    width = max(row.width for row in rows if len(row.cells) == usual)
    if width < usual and reading.subject.least_columns <= width < len(reading.subject.roles):
        width += 1  # An optional column may be empty in all of the first rows.
    layout = reading.layout(width, _sample_of(rows), origin)
    return Heading(layout, place, first.number)


def _past_titles(rows: list[Row], gap: int) -> int:
    """Skip comments, and lone cells that are `gap` lines above the table.

    Where no header marks the table's start, only a gap tells a title from a row that was cut.
    """
    start = 0
    for at, row in enumerate(rows[: min(_MOST_TITLE_ROWS, len(rows) - 1)]):
        comment = row.cells[0].startswith("# ")
        if not comment and (row.filled > 1 or rows[-1].filled == 1):
            break
        if comment or rows[at + 1].number - row.number >= gap:
            start = at + 1
    return start


def _differs_from_the_rest(rows: list[Row]) -> bool:
    """Whether the first row is all words, above a column in which every cell has a digit."""
    first, sample = rows[0], _sample_of(rows[1:])
    if first.filled < min(2, rows[-1].filled) or any(map(_has_digit, first.cells)):
        return False
    columns = ([c for c in sample(at) if c != ""] for at, name in enumerate(first.cells) if name)
    return any(column and all(map(_has_digit, column)) for column in columns)


def _sample_of(rows: list[Row]) -> Sample:
    return lambda at: [row.cells[at] for row in rows if at < len(row.cells)]
