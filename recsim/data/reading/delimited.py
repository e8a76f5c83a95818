"""CSV and its relatives.

pandas parses the blocks that are plainly regular. It pads short lines and forgives stray quotes
without a word, so any other block is split here, strictly and with true line numbers.
"""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

import pandas as pd

from recsim.data.reading.heading import Heading, Row, chunk_of, find_header, read_heading
from recsim.data.reading.layout import count_known
from recsim.data.reading.options import ReadOptions
from recsim.data.reading.subjects import Subject
from recsim.data.reading.table import OBJECT_BATCH_ROWS, SAMPLE_ROWS, BrokenRow, Chunk, Layout
from recsim.data.reading.text import MAX_LINE_CHARACTERS, Block
from recsim.errors import InputError

# Those that seldom occur by chance come first.
_SEPARATORS = ("::", "\t", ";", ",", "|")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_STAND_IN = "\x1f"  # pandas' fast parser takes only separators of one byte.
_NUMERIC_ROLES = ("time", "results", "count")
_UNCLOSED = 'opens a quote that is never closed. Close it, or write "" for a quote in a quoted cell.'


class Splitter:
    """Splits text into rows. Padding goes, unless it is inside quotes."""

    def __init__(self, separator: str) -> None:
        self.separator = separator
        self.padding = " \t\xa0".replace(separator, "")
        # Files with "::" come from joining cells, with no thought of quotes.
        self.quoting = separator != "::"
        end, pad = rf"{re.escape(separator)}|\n", f"[{self.padding}]*+"
        self._cell = re.compile(
            rf'{pad}(?:=?"((?:[^"]++|"")*+)"{pad}|((?:(?!{end}).)*+))({end})',
        )
        self._still_open = re.compile(rf'{pad}"(?:[^"]++|"")*+\Z')

    def rows(self, block: Block, *, more_follows: bool = False) -> Iterator[Row | BrokenRow | Block]:
        """With `more_follows`, a last row that may go on in the next block comes as a Block."""
        text, number, at = block.text, block.first_line, 0
        while at < len(text):
            end = text.index("\n", at) + 1
            line = text[at : end - 1]
            if not (self.quoting and '"' in line):
                cells = line.split(self.separator)
                yield Row(number, [cell.strip(self.padding) for cell in cells])
                number, at = number + 1, end
                continue
            cells, stop = self._quoted_row(text, at)
            if cells is not None:
                yield Row(number, cells)
                number, at = number + text.count("\n", at, stop), stop
                continue
            short = len(text) - at <= MAX_LINE_CHARACTERS
            if more_follows and short and self._still_open.match(text, stop):
                yield Block(number, text[at:])
                return
            yield BrokenRow(number, line, _UNCLOSED)
            number, at = number + 1, end

    def _quoted_row(self, text: str, at: int) -> tuple[list[str] | None, int]:
        """The cells and the row's end; or None and the start of a cell whose quote stays open."""
        cells = []
        while match := self._cell.match(text, at):
            quoted, bare, end = match.groups()
            if quoted is None and bare.startswith('"') and bare.count('"') % 2:
                break
            cells.append(bare.rstrip(self.padding) if quoted is None else quoted.replace('""', '"'))
            at = match.end()
            if end == "\n":
                return cells, at
        return None, at


def delimited_chunks(
    blocks: Iterator[Block], name: str, subject: Subject, options: ReadOptions
) -> Iterator[Chunk]:
    first = next((block for block in blocks if not block.text.isspace()), None)
    if first is None:
        return
    separator = options.separator
    if hint := _EXCEL_HINT.match(first.text):
        separator, first = separator or hint[1], first.from_line(first.first_line + 1)
    splitter = Splitter(separator or _find_separator(first, subject, options))
    sample, place = _sample(first, splitter), f"{name}, line"
    if sample and len(subject.required) > max(len(row.cells) for row in sample):
        raise InputError(
            f"{place} {sample[0].number} has only one column. If something other than a comma, "
            'semicolon, tab, "|" or "::" parts the cells, name it with separator=.'
        )
    if not sample:
        broken = [row for row in splitter.rows(first) if isinstance(row, BrokenRow)]
        yield Chunk(Layout([], {}), [], [], place, broken)
        return
    heading = read_heading(sample, subject, options, place)
    # Semicolons come from the places that write a thousand as 1.000.
    traits = {"untyped": True, "usual_decimal": None if splitter.separator == ";" else "."}

    unfinished = None
    for block in chain([first.from_line(heading.first_number)], blocks):
        if unfinished:
            block, unfinished = Block(unfinished.first_line, unfinished.text + block.text), None
        if (frame := _parse_regular(block.text, splitter, heading)) is not None:
            numbers = range(block.first_line, block.first_line + len(frame))
            yield Chunk(heading.layout, [c for _, c in frame.items()], numbers, place, **traits)
            continue
        rows = splitter.rows(block, more_follows=True)
        while part := list(islice(rows, OBJECT_BATCH_ROWS)):
            if isinstance(part[-1], Block):
                unfinished = part.pop()
            yield chunk_of(part, heading, place, **traits)
    if unfinished:
        yield chunk_of(splitter.rows(unfinished), heading, place, **traits)


def _sample(block: Block, splitter: Splitter) -> list[Row]:
    rows = (row for row in splitter.rows(block) if isinstance(row, Row) and row.filled)
    return list(islice(rows, SAMPLE_ROWS))


def _find_separator(block: Block, subject: Subject, options: ReadOptions) -> str:
    """The one that reveals a header, or else splits the most rows alike."""
    top = Block(1, block.text[: block.text.find("\n", 50_000) + 1 or None])

    def merit(separator: str) -> tuple[float, ...]:
        rows = _sample(top, Splitter(separator))
        if not rows:
            return (0,)
        at = find_header(rows, subject, options)
        if at is not None:
            return count_known(rows[at].cells, subject, options), rows[at].filled
        width, count = Counter(len(row.cells) for row in rows).most_common(1)[0]
        share = count / len(rows) if width > 1 else 0
        return 0, share > 0.8 and separator in _SEPARATORS[:2], share, width

    return max([s for s in _SEPARATORS if s in top.text] or [","], key=merit)


def _parse_regular(text: str, splitter: Splitter, heading: Heading) -> pd.DataFrame | None:
    """The block's columns, if each line is one full row with no padding and no odd quote."""
    separator, width = splitter.separator, len(heading.layout.names)
    if len(separator.encode()) > 1:
        if _STAND_IN in text:
            return None
        text, separator = text.replace(separator, _STAND_IN), _STAND_IN
    text = "\n" + text.rstrip("\n") + "\n"
    quoted = splitter.quoting and '"' in text
    if width == 1 or not _is_tidy(text, separator, splitter.padding, quoted):
        return None
    roles = heading.layout.roles
    inferred = {roles[role] for role in _NUMERIC_ROLES[:1] if role in roles}
    try:
        with warnings.catch_warnings(action="ignore"):
            frame = pd.read_csv(
                io.BytesIO(text[1:].encode()),
                sep=separator,
                header=None,
                dtype={at: object for at in range(width) if at not in inferred},
                na_filter=False,
                skip_blank_lines=False,
                quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
                low_memory=False,
            )
    except ValueError:
        return None
    lines = text.count("\n") - 1
    if frame.shape != (lines, width):
        return None
    if quoted or text.count(separator) != lines * (width - 1):
        # Then a short line shows only by its empty last cell.
        if (frame[width - 1] == "").any():
            return None
    elif f"\n{separator * (width - 1)}\n" in text:
        return None
    if heading.header and (frame[0] == heading.header[0]).any():
        return None
    return frame


def _is_tidy(text: str, separator: str, padding: str, quoted: bool) -> bool:
    edges = (separator, "\n")
    for pad in padding:
        if pad in text and any(pad + edge in text or edge + pad in text for edge in edges):
            return False
    if quoted:
        opening = sum(text.count(edge + '"') for edge in edges)
        closing = sum(text.count('"' + edge) for edge in edges)
        if not opening == closing == text.count('"') / 2:
            return False
    return "\0" not in text
