"""Excel workbooks. Cells become text, so that a sheet reads like the same table saved as CSV."""

from collections.abc import Iterator
from contextlib import closing
from datetime import date, time
from itertools import chain, islice
from typing import IO, Any

from openpyxl import load_workbook
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from recsim.data.cells import shown
from recsim.errors import InputError
from recsim.files.chunks import BrokenRow, Chunk
from recsim.files.columns.layout import SAMPLE_ROWS, Reading
from recsim.files.columns.questions import listed
from recsim.files.formats.heading import Row, find_header, read_heading

_NEAR_COLUMNS = 256  # Further right, empty columns close up, so that a stray cell costs little.
_NO_RESULT = "is a formula without a result. Repair or recalculate it, and save again."


class _CellParser(WorkSheetParser):
    """Gives only the cells that a sheet stores, where `iter_rows` fills every gap."""

    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell: dict[str, Any] = super().parse_cell(element)
        # A formula that was never calculated looks empty. One that gave "" is of type text.
        hollow = cell["value"] is None and cell["data_type"] == "n"
        if hollow and (formula := element.find(FORMULA_TAG)) is not None:
            cell.update(value=f"={formula.text or ''}", data_type="e")
        return cell


def sheet_chunks(stream: IO[bytes], name: str, reading: Reading) -> Iterator[Chunk]:
    try:
        with closing(load_workbook(stream, read_only=True, data_only=True)) as book:
            sheets = {
                sheet.title: _rows(sheet, book)
                for sheet in book.worksheets
                if sheet.sheet_state == "visible" or sheet.title == reading.options.sheet
            }
            tops = {title: list(islice(rows, SAMPLE_ROWS)) for title, rows in sheets.items()}
            whole = {title: [r for r in top if isinstance(r, Row)] for title, top in tops.items()}
            title = _choose(whole, name, reading)
            sample, place = whole[title], f"{name}, sheet {shown(title)}, row"
            widest = max((len(row.cells) for row in sample), default=0)
            heading = read_heading([_padded(r, widest) for r in sample], reading, place)
            yield from heading.chunks(
                _padded(row, len(heading.layout.names)) if isinstance(row, Row) else row
                for row in chain(tops[title], sheets[title])
                if row.number >= heading.first_number or isinstance(row, BrokenRow)
            )
    except InputError:
        raise
    except (LookupError, SyntaxError, TypeError, ValueError) as error:  # openpyxl lets these out.
        raise InputError(
            f"Can't read {name} as .xlsx: {error}. Save it as .xlsx or CSV."
        ) from error


def _choose(tops: dict[str, list[Row]], name: str, reading: Reading) -> str:
    """The sheet that was named, or the only one with cells, or the only one with a fit header."""
    if reading.options.sheet is not None:
        found = [title for title in tops if title == reading.options.sheet]
    else:
        found = [title for title, top in tops.items() if top] or list(tops)[:1]
    if len(found) > 1:
        headers = ((title, find_header(tops[title], reading)) for title in found)
        found = [t for t, at in headers if at is not None and reading.suffice(tops[t][at].cells)]
    if len(found) != 1:
        raise InputError(f"{name} has the sheets {listed([*tops])}. Name one of them with sheet=.")
    return found[0]


def _rows(sheet: Any, book: Any) -> Iterator[Row | BrokenRow]:
    """The rows that aren't empty."""
    far: dict[int, int] = {}
    dates = {"date_formats": book._date_formats, "timedelta_formats": book._timedelta_formats}
    with sheet._get_source() as source:
        parser = _CellParser(source, sheet._shared_strings, True, book.epoch, **dates)
        for number, stored in parser.parse():
            cells = [ReadOnlyCell(sheet, **cell) for cell in stored if cell["value"] is not None]
            if faults := [c.value for c in cells if c.data_type == "e" and c.value != "#N/A"]:
                yield BrokenRow(number, faults[0], _NO_RESULT)
                continue
            texts = {}
            for cell in cells:
                if (at := cell.column - 1) >= _NEAR_COLUMNS:
                    at = far.setdefault(at, _NEAR_COLUMNS + len(far))
                texts[at] = _text(cell)
            if any(texts.values()):
                yield Row(number, [texts.get(at, "") for at in range(max(texts) + 1)])


def _text(cell: Any) -> str:
    value = cell.value
    if cell.data_type == "e":
        return ""
    if isinstance(value, date | time):
        return value.isoformat().removesuffix("T00:00:00")
    if cell.data_type != "n":
        # Excel stores a line break as _x000D_, with or without a line feed after it.
        return unescape(str(value)).replace("\r\n", "\n").replace("\r", "\n").strip()
    # The format 00000 shows the id 7 as 00007.
    digits = len(cell.number_format) if set(cell.number_format) == {"0"} else 0
    return str(value).upper().removesuffix(".0").zfill(digits)


def _padded(row: Row, width: int) -> Row:
    """A sheet leaves out the empty cells at a row's end."""
    return Row(row.number, row.cells + [""] * (width - len(row.cells)))
