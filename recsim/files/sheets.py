"""Excel workbooks. Cells become text, so that a sheet reads like the same table saved as CSV."""

from collections.abc import Iterator
from contextlib import closing
from datetime import date, time
from itertools import chain, islice
from typing import IO, Any

from recsim.data.cells import shown
from recsim.errors import InputError
from recsim.files.heading import Row, chunk_of, find_header, read_heading
from recsim.files.layout import known_roles
from recsim.files.options import ReadOptions
from recsim.files.subjects import Subject
from recsim.files.table import OBJECT_BATCH_ROWS, SAMPLE_ROWS, BrokenRow, Chunk, Layout


def sheet_chunks(
    stream: IO[bytes], name: str, subject: Subject, options: ReadOptions
) -> Iterator[Chunk]:
    from openpyxl import load_workbook

    try:
        with (
            closing(load_workbook(stream, read_only=True, data_only=True)) as values,
            closing(load_workbook(stream, read_only=True)) as formulas,
        ):
            sheets = {
                sheet.title: _rows(sheet, formulas[sheet.title])
                for sheet in values.worksheets
                if sheet.sheet_state == "visible" or sheet.title == options.sheet
            }
            tops = {title: list(islice(rows, SAMPLE_ROWS)) for title, rows in sheets.items()}
            title = _choose(tops, name, subject, options)
            place = f"{name}, sheet {shown(title)}, row"
            yield from _chunks(tops[title], sheets[title], place, subject, options)
    except InputError:
        raise
    except (KeyError, SyntaxError, TypeError, ValueError) as error:  # What openpyxl lets through.
        raise InputError(
            f"Can't read {name} as .xlsx: {error}. Save it as .xlsx or CSV."
        ) from error


def _chunks(
    top: list[Row | BrokenRow],
    rest: Iterator[Row | BrokenRow],
    place: str,
    subject: Subject,
    options: ReadOptions,
) -> Iterator[Chunk]:
    if not (sample := _whole(top)):
        yield Chunk(Layout([], {}), [], [], place, [r for r in top if isinstance(r, BrokenRow)])
        return
    widest = max(len(row.cells) for row in sample)
    heading = read_heading([_padded(row, widest) for row in sample], subject, options, place)
    rows = (
        _padded(row, len(heading.layout.names)) if isinstance(row, Row) else row
        for row in chain(top, rest)
        if row.number >= heading.first_number or isinstance(row, BrokenRow)
    )
    while part := list(islice(rows, OBJECT_BATCH_ROWS)):
        yield chunk_of(part, heading, place, untyped=True)


def _choose(
    tops: dict[str, list[Row | BrokenRow]], name: str, subject: Subject, options: ReadOptions
) -> str:
    """The sheet that was named, or the only one with cells, or the only one with a fit header."""
    if options.sheet is not None:
        found = [title for title in tops if title == options.sheet]
    else:
        found = [title for title, top in tops.items() if top] or list(tops)[:1]
    if len(found) > 1:
        found = [title for title in found if _has_header(_whole(tops[title]), subject, options)]
    if len(found) != 1:
        listed = ", ".join(map(shown, tops))
        raise InputError(f"{name} has the sheets {listed}. Name one of them with sheet=.")
    return found[0]


def _has_header(rows: list[Row], subject: Subject, options: ReadOptions) -> bool:
    at = find_header(rows, subject, options)
    return at is not None and known_roles(rows[at].cells, subject, options) >= {*subject.required}


def _rows(sheet: Any, with_formulas: Any) -> Iterator[Row | BrokenRow]:
    """The rows that aren't empty."""
    for view in sheet, with_formulas:
        view.reset_dimensions()  # Some programs state too small a size, and rows would be lost.
    formula_rows = enumerate(with_formulas.iter_rows(values_only=True), 1)
    for number, cells in enumerate(sheet.iter_rows(), 1):
        faults = [cell.value for cell in cells if cell.data_type == "e" and cell.value != "#N/A"]
        # A formula that was never calculated looks like an empty cell. Only then is the sheet
        # parsed a second time.
        if hollow := [c.column for c in cells if c.value is None and _may_be_formula(c)]:
            formulas = next(row for at, row in formula_rows if at == number)
            faults += filter(None, (formulas[column - 1] for column in hollow))
        if faults:
            problem = "is a formula without a result. Repair or recalculate it, and save again."
            yield BrokenRow(number, faults[0], problem)
        elif (row := Row(number, list(map(_text, cells)))).filled:
            yield row


def _may_be_formula(cell: Any) -> bool:
    # A gap in a row has no column, and a formula that gave "" has the type of text.
    return hasattr(cell, "column") and cell.data_type == "n"


def _text(cell: Any) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":
        return ""
    if isinstance(value, date | time):
        return value.isoformat().removesuffix("T00:00:00")
    if cell.data_type != "n":
        return str(value).strip()
    # The format 00000 shows the id 7 as 00007.
    digits = len(cell.number_format) if set(cell.number_format) == {"0"} else 0
    return str(value).upper().removesuffix(".0").zfill(digits)


def _whole(rows: list[Row | BrokenRow]) -> list[Row]:
    return [row for row in rows if isinstance(row, Row)]


def _padded(row: Row, width: int) -> Row:
    """A sheet leaves out the empty cells at a row's end."""
    return Row(row.number, row.cells + [""] * (width - len(row.cells)))
