"""The top of a text file or a sheet: title rows, then a header or none."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from recsim.data.cells import shown
from recsim.errors import InputError
from recsim.files.layout import (
    Sample,
    chosen_columns,
    is_number,
    is_time,
    known_roles,
    named_layout,
    unnamed_layout,
)
from recsim.files.options import ReadOptions
from recsim.files.subjects import SEARCHES, Subject
from recsim.files.table import BrokenRow, Chunk, Layout, objects

_MOST_TITLE_ROWS = 30


class Row(NamedTuple):
    number: int
    cells: list[Any]  # "" where empty.

    @property
    def width(self) -> int:
        """Up to the last cell that holds something."""
        width = len(self.cells)
        while width and self.cells[width - 1] == "":
            width -= 1
        return width

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


class Heading(NamedTuple):
    layout: Layout
    header: list[Any] | None
    first_number: int  # The data starts at this line or row.


def find_header(rows: list[Row], subject: Subject, options: ReadOptions) -> int | None:
    """The place among the rows of the first that names columns and has only titles above it."""
    if options.header is False:
        return None
    best, most_known = None, 0
    for at, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        known = len(known_roles(row.cells, subject, options))
        if known <= most_known or row.filled < len(subject.required):
            continue
        if any(is_number(cell) or is_time(cell) for cell in row.cells[:2]):
            continue
        # One familiar word below rows as full as its own is data: a film called "Movie".
        as_full = [above for above in rows[:at] if above.filled >= row.filled]
        if not as_full or (known > 1 and len(as_full) <= 3) or _stands_apart(rows, at):
            best, most_known = at, known
            if known >= len(subject.required) and row.filled > 1:
                break
    return best


def read_heading(rows: list[Row], subject: Subject, options: ReadOptions, place: str) -> Heading:
    """`rows` are the first that aren't empty. `place` is such as "ratings.csv, line"."""
    at = find_header(rows, subject, options)
    if at is None and options.header:
        at = _past_titles(rows, 1)
    if at is None:
        return _without_header(rows[_past_titles(rows, 2) :], subject, options, place)
    header, body = rows[at], rows[at + 1 :]
    names, origin = header.cells[: header.width], f"{place} {header.number}"
    if isinstance(options.columns, Sequence):
        layout = unnamed_layout(len(names), _sample_of(body), subject, options, origin)
    else:
        layout = named_layout(names, _sample_of(body), subject, options, origin)
    for row in rows[:at]:
        if row.width == header.width and _holds_values(row, layout):
            raise InputError(
                f"{place} {row.number} looks like data, but the header comes below it, at "
                f"{header.number}. Move the header to the top."
            )
    return Heading(layout, names, header.number + 1)


def chunk_of(rows: Iterable[Row | BrokenRow], heading: Heading, place: str, **traits: Any) -> Chunk:
    """The rows in columns. Empty rows go, and so do repeats of the header in joined files."""
    width = len(heading.layout.names)
    numbers, cells, broken = [], [], []
    for row in rows:
        if isinstance(row, BrokenRow):
            broken.append(row)
            continue
        own = row.cells if len(row.cells) == width else row.cells[:width]
        if len(row.cells) == width or (len(own) == width and row.width <= width):
            if own.count("") < width and (own != heading.header or width == 1):
                numbers.append(row.number)
                cells += own
        elif row.filled:
            found = max(row.width, len(own))
            fix = "Quote a cell that holds the separator." if found > width else "Add the others."
            problem = f"has {found} cell{'s' * (found > 1)} where {width} are expected. {fix}"
            broken.append(BrokenRow(row.number, ", ".join(map(str, row.cells)), problem))
    columns = [objects(cells[at::width]) for at in range(width)]
    return Chunk(heading.layout, columns, numbers, place, broken, **traits)


def _without_header(rows: list[Row], subject: Subject, options: ReadOptions, place: str) -> Heading:
    first, origin = rows[0], f"{place} {rows[0].number}"
    by_name = any(isinstance(name, str) for name in chosen_columns(options, subject).values())
    if by_name and options.header is None:
        named_layout(first.cells, _sample_of([]), subject, options, origin)
    in_doubt = options.header is None and (
        _differs_from_the_rest(rows) or (subject is SEARCHES and options.columns is None)
    )
    if in_doubt:
        raise InputError(
            f"{origin}: {', '.join(map(shown, first.cells[:8]))} may be a header, but names no "
            f"{' or '.join(subject.required)} column. If it is one, say which column is which "
            f'with columns={{"{subject.required[0]}": "its name"}}, or pass header=True with '
            "columns by place. If it is data, pass header=False."
        )
    lengths = Counter(len(row.cells) for row in rows)
    usual = max(lengths, key=lambda length: (lengths[length], length == len(first.cells)))
    width = max(row.width for row in rows if len(row.cells) == usual)
    if width < usual and len(subject.required) <= width < len(subject.roles):
        width += 1  # An optional column may be empty in all of the first rows.
    layout = unnamed_layout(width, _sample_of(rows), subject, options, origin)
    return Heading(layout, None, first.number)


def _past_titles(rows: list[Row], gap: int) -> int:
    """Skip comments, and lone cells that are `gap` lines above the table.

    Where no header marks the table's start, only a gap tells a title from a row that was cut.
    """
    start = 0
    for at, row in enumerate(rows[: min(_MOST_TITLE_ROWS, len(rows) - 1)]):
        comment = str(row.cells[0]).startswith("# ")
        if not comment and (row.filled > 1 or rows[-1].filled == 1):
            break
        if comment or rows[at + 1].number - row.number >= gap:
            start = at + 1
    return start


def _stands_apart(rows: list[Row], at: int) -> bool:
    return at <= 3 and rows[at].number > rows[at - 1].number + 1


def _holds_values(row: Row, layout: Layout) -> bool:
    at = layout.roles.get("rating", layout.roles.get("time"))
    return row.filled > 2 and at is not None and is_number(row.cells[at])


def _differs_from_the_rest(rows: list[Row]) -> bool:
    """Whether the first row is all words, above a column in which every cell has a digit."""

    def has_digit(cell: object) -> bool:
        return re.search("[0-9]", str(cell)) is not None

    first, sample = rows[0], _sample_of(rows[1:])
    if first.filled < min(2, rows[-1].filled) or any(map(has_digit, first.cells)):
        return False
    columns = ([c for c in sample(at) if c != ""] for at, name in enumerate(first.cells) if name)
    return any(column and all(map(has_digit, column)) for column in columns)


def _sample_of(rows: list[Row]) -> Sample:
    return lambda at: [row.cells[at] for row in rows if at < len(row.cells)]
