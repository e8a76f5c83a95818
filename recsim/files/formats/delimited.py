"""CSV and its relatives.

Arrow parses the blocks that are valid CSV. It would forgive stray quotes without a word, so the
top of a file, and any block with a fault, is matched cell by cell against one pattern.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from recsim.data.cells import is_number, is_time
from recsim.errors import InputError
from recsim.files.chunks import BrokenRow, Chunk
from recsim.files.columns.layout import SAMPLE_ROWS, Reading
from recsim.files.columns.subjects import RATINGS
from recsim.files.formats.heading import Row, find_header, read_heading
from recsim.files.formats.text import MAX_LINE_CHARACTERS, Block

# Those that seldom occur by chance come first.
_SEPARATORS = ("::", "\t", ";", ",", "|")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_SPACED_DECIMAL = re.compile(r"^ *[\w-]+ +[\w-]+ +\d,\d+(?= |$)", re.MULTILINE)  # 1 10 3,5
_STAND_IN = "\x1f"  # Arrow takes only separators of one byte.
_UNCLOSED = (
    'opens a quote that is never closed. Close it, or write "" for a quote in a quoted cell.'
)


class Splitter:
    """Splits text into cells. Padding goes, unless it is inside quotes."""

    def __init__(self, separator: str) -> None:
        self.separator = separator
        self.unfinished: Block | None = None
        self._padding = " \t\xa0".replace(separator, "")
        self._filler = self._padding + separator * (len(separator) == 1)
        # Files with "::" come from joining cells, with no thought of quotes.
        self._quoting = separator != "::"
        end, pad = rf"{re.escape(separator)}|\n", f"[{self._padding}]*+"
        self._cell = re.compile(
            rf'{pad}(?:=?"((?:[^"]++|"")*)"{pad}'  # Quoted, maybe as a spreadsheet's ="007".
            rf'|"((?:[^"\\\n]++|\\.)*)"{pad}'  # With \" for a quote, as database dumps have it.
            rf"|(.*?))({end})"
        )
        self._empty_lines = re.compile(rf"[{re.escape(self._filler)}\n]*\n")
        self._still_open = re.compile(rf'{pad}"(?:[^"]++|"")*\Z')

    def columns(self, block: Block, width: int) -> tuple[list[pa.Array], np.ndarray] | None:
        """The columns and each row's line; None unless the block is valid CSV of this width."""
        text, separator = block.text, self.separator
        quoted = '"' in text
        if len(separator.encode()) > 1:
            if quoted or _STAND_IN in text:
                return None
            text, separator = text.replace(separator, _STAND_IN), _STAND_IN
        data, end = text.encode(), rf"\x{ord(separator):02x}\n"
        # Arrow would make a whole row of each empty line.
        if np.count_nonzero(np.frombuffer(data, np.uint8) == 10) * width > 2 * len(data):
            return None
        valid = rf'\A(?:(?:"(?:[^"]|"")*"|[^"{end}]*)[{end}])*\z'
        if quoted and not pc.match_substring_regex(data, valid).as_py():
            return None
        padded = any(pad in text for pad in self._padding)
        if quoted and padded:  # Tripled, the quotes come through and shield the padding inside.
            data = data.replace(b'"', b'"""')
        names = list(map(str, range(width)))
        cutting = csv.ParseOptions(
            delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False
        )
        as_text = csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, "string"))
        try:
            columns = csv.read_csv(
                pa.BufferReader(data), csv.ReadOptions(column_names=names), cutting, as_text
            ).columns
        except pa.ArrowInvalid:
            return None
        lines = np.arange(block.first_line, block.first_line + len(columns[0]))
        for column in columns if quoted else ():
            if _holds(column, "\n"):
                lines[1:] += pc.count_substring(column, "\n").to_numpy()[:-1].cumsum()
        return [self._trimmed(c, quoted) for c in columns] if padded else columns, lines

    def rows(self, block: Block, *, more_follows: bool = False) -> Iterator[Row | BrokenRow]:
        """With `more_follows`, a last row that may go on in the next block becomes `unfinished`."""
        text, number, at = block.text, block.first_line, 0
        while at < len(text):
            end = text.index("\n", at) + 1
            line = text[at : end - 1]
            if not line.strip(self._filler) and (empty := self._empty_lines.match(text, at)):
                end = empty.end()
            elif not (self._quoting and '"' in line):
                yield Row(number, [c.strip(self._padding) for c in line.split(self.separator)])
            else:
                cells, stop = self._quoted_row(text, at)
                short = len(text) - at <= MAX_LINE_CHARACTERS
                if not cells and more_follows and short and self._still_open.match(text, stop):
                    self.unfinished = Block(number, text[at:])
                    return
                yield Row(number, cells) if cells else BrokenRow(number, line, _UNCLOSED)
                end = stop if cells else end
            number, at = number + text.count("\n", at, end), end

    def _quoted_row(self, text: str, at: int) -> tuple[list[str], int]:
        """The cells and the row's end; or none and the start of a cell whose quote stays open."""
        cells = []
        while match := self._cell.match(text, at):
            quoted, escaped, bare, end = match.groups()
            if quoted is not None:
                cells.append(quoted.replace('""', '"'))
            elif escaped is not None:
                cells.append(escaped.replace('\\"', '"'))
            elif bare.startswith('"') and bare.count('"') % 2:
                break
            else:
                cells.append(bare.rstrip(self._padding))
            at = match.end()
            if end == "\n":
                return cells, at
        return [], at

    def _trimmed(self, column: pa.ChunkedArray, quoted: bool) -> pa.ChunkedArray:
        if _holds(column, self._padding):
            column = pc.utf8_trim(column, self._padding)
        if quoted and _holds(column, '"'):
            inside = pc.replace_substring(pc.utf8_slice_codeunits(column, 1, -1), '"""', '"')
            column = pc.if_else(pc.starts_with(column, '"'), inside, column)
        return column


def delimited_chunks(blocks: Iterator[Block], name: str, reading: Reading) -> Iterator[Chunk]:
    first, separator, place = next(blocks), reading.options.separator, f"{name}, line"
    if hint := _EXCEL_HINT.match(first.text):
        separator, first = separator or hint[1], first.from_line(first.first_line + 1)
    splitter = Splitter(separator or _find_separator(first, reading))
    if splitter.separator == " " and not separator:  # Spaces may line the columns up.
        blocks = map(_single_spaced, chain([first], blocks))
        first = next(blocks)
    if (rows := _top(first, splitter)) and reading.subject.least_columns > max(
        len(row.cells) for row in rows
    ):
        raise InputError(
            f"{place} {rows[0].number} has only one column. If something other than a comma, "
            'semicolon, tab, space, "|" or "::" parts the cells, name it with separator=.'
        )
    heading = read_heading(rows, reading, place)._replace(separator=splitter.separator)
    for block in chain([first.from_line(max(heading.first_number, first.first_line))], blocks):
        if start := splitter.unfinished:
            block, splitter.unfinished = Block(start.first_line, start.text + block.text), None
        if parsed := rows and splitter.columns(block, len(heading.layout.names)):
            yield heading.chunk(*parsed)
        else:
            yield from heading.chunks(splitter.rows(block, more_follows=True))
    if splitter.unfinished:
        yield from heading.chunks(splitter.rows(splitter.unfinished))


def _holds(column: pa.ChunkedArray, characters: str) -> bool:
    """Many times faster than asking each cell."""
    data = b"".join(part.buffers()[2] for part in column.chunks)
    return any(character.encode()[-1] in data for character in characters)


def _single_spaced(block: Block) -> Block:
    if not any(run in f"\n{block.text}" for run in ("  ", "\n ")):
        return block
    return Block(block.first_line, re.sub(r'("[^"\n]*")|(?<![^ \n]) +', r"\1", block.text))


def _top(block: Block, splitter: Splitter) -> list[Row]:
    rows = (row for row in splitter.rows(block) if isinstance(row, Row) and row.filled)
    return list(islice(rows, SAMPLE_ROWS))


def _find_separator(block: Block, reading: Reading) -> str:
    """The one that reveals a header, or else splits the most rows alike."""
    top = Block(1, block.text[: block.text.find("\n", 50_000) + 1 or None])

    def merit(separator: str) -> tuple[float, ...]:
        if not (rows := _top(top, Splitter(separator))):
            return (0,)
        if (at := find_header(rows, reading)) is not None:
            return len(reading.known_roles(rows[at].cells)), rows[at].filled
        width, count = Counter(len(row.cells) for row in rows).most_common(1)[0]
        share = count / len(rows) if width > 1 else 0
        # Ids may hold "::" too. The separator that sets the ratings apart is the real one.
        thirds = (cell for row in rows for cell in row.cells[2:3] if reading.subject is RATINGS)
        rated = sum(is_number(cell) or is_time(cell) for cell in thirds) > 0.8 * len(rows)
        rare = share > 0.8 and separator in _SEPARATORS[:2]
        return 0, rated, rare, share, width

    # Ids and titles hold spaces too, so those part the cells only where nothing else could.
    if reading.subject.least_columns > 1 and " " in top.text:
        bare = _SPACED_DECIMAL.sub("", top.text)
        if not any(separator in bare for separator in _SEPARATORS):
            return " "
    return max([s for s in _SEPARATORS if s in top.text] or [","], key=merit)
