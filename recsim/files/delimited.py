"""CSV and its relatives. What isn't plainly regular is split here, strictly, line by line."""

import re
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any

from recsim.data.spelling import usual_decimal_of
from recsim.errors import InputError
from recsim.files.heading import Row, chunk_of, find_header, read_heading
from recsim.files.layout import is_number, is_time, known_roles
from recsim.files.options import ReadOptions
from recsim.files.regular import Format, Parsed, parse_regular
from recsim.files.subjects import RATINGS, Subject
from recsim.files.table import OBJECT_BATCH_ROWS, SAMPLE_ROWS, BrokenRow, Chunk, Layout
from recsim.files.text import MAX_LINE_CHARACTERS, Block

# Those that seldom occur by chance come first.
_SEPARATORS = ("::", "\t", ";", ",", "|")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_THREADS = 2
_UNCLOSED = (
    'opens a quote that is never closed. Close it, or write "" for a quote in a quoted cell.'
)


class Splitter:
    """Splits text into rows. Padding goes, unless it is inside quotes."""

    def __init__(self, separator: str) -> None:
        self.separator = separator
        self.unfinished: Block | None = None
        self.padding = " \t\xa0".replace(separator, "")
        # Files with "::" come from joining cells, with no thought of quotes.
        self.quoting = separator != "::"
        end, pad = rf"{re.escape(separator)}|\n", f"[{self.padding}]*+"
        self._cell = re.compile(
            rf'{pad}(?:=?"((?:[^"]++|"")*+)"{pad}'  # Quoted, maybe as a spreadsheet's ="007".
            rf'|"((?:[^"\\\n]++|\\.)*+)"{pad}'  # With \" for a quote, as database dumps have it.
            rf"|((?:(?!{end}).)*+))({end})"
        )
        self._still_open = re.compile(rf'{pad}"(?:[^"]++|"")*+\Z')

    def rows(self, block: Block, *, more_follows: bool = False) -> Iterator[Row | BrokenRow]:
        """With `more_follows`, a last row that may go on in the next block becomes `unfinished`."""
        text, number, at = block.text, block.first_line, 0
        while at < len(text):
            end = text.index("\n", at) + 1
            line = text[at : end - 1]
            if not (self.quoting and '"' in line):
                yield Row(number, [cell.strip(self.padding) for cell in line.split(self.separator)])
                number, at = number + 1, end
                continue
            cells, stop = self._quoted_row(text, at)
            if cells is not None:
                yield Row(number, cells)
                number, at = number + text.count("\n", at, stop), stop
                continue
            short = len(text) - at <= MAX_LINE_CHARACTERS
            if more_follows and short and self._still_open.match(text, stop):
                self.unfinished = Block(number, text[at:])
                return
            yield BrokenRow(number, line, _UNCLOSED)
            number, at = number + 1, end

    def _quoted_row(self, text: str, at: int) -> tuple[list[str] | None, int]:
        """The cells and the row's end; or None and the start of a cell whose quote stays open."""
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
                cells.append(bare.rstrip(self.padding))
            at = match.end()
            if end == "\n":
                return cells, at
        return None, at


def delimited_chunks(
    blocks: Iterator[Block], name: str, subject: Subject, options: ReadOptions
) -> Iterator[Chunk]:
    first = next(blocks)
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
    traits: dict[str, Any] = {"untyped": True, "separator": splitter.separator}
    plain_numbers = (options.decimal or usual_decimal_of(splitter.separator)) == "."
    numeric_roles = ("time", "rating", "results", "count") if plain_numbers else ("time",)
    form = Format(splitter.separator, splitter.quoting, heading, numeric_roles)

    body = chain([first.from_line(heading.first_number)], blocks)
    for block, parsed in _parsed_ahead(body, form):
        if start := splitter.unfinished:
            block, splitter.unfinished = Block(start.first_line, start.text + block.text), None
            parsed = parse_regular(block, form)
        if parsed:
            yield Chunk(heading.layout, *parsed, place, **traits)
            continue
        rows = splitter.rows(block, more_follows=True)
        while part := list(islice(rows, OBJECT_BATCH_ROWS)):
            yield chunk_of(part, heading, place, **traits)
    if splitter.unfinished:
        yield chunk_of(splitter.rows(splitter.unfinished), heading, place, **traits)


def _parsed_ahead(blocks: Iterator[Block], form: Format) -> Iterator[tuple[Block, Parsed | None]]:
    """pandas parses without the GIL, so the next blocks get ready while the caller works."""
    waiting: deque[tuple[Block, Future[Parsed | None]]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        jobs = ((block, pool.submit(parse_regular, block, form)) for block in blocks)
        waiting.extend(islice(jobs, _THREADS))
        while waiting:
            block, job = waiting.popleft()
            waiting.extend(islice(jobs, 1))
            yield block, job.result()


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
            return len(known_roles(rows[at].cells, subject, options)), rows[at].filled
        width, count = Counter(len(row.cells) for row in rows).most_common(1)[0]
        share = count / len(rows) if width > 1 else 0
        # Ids may hold "::" too. The separator that sets the ratings apart is the real one.
        thirds = (cell for row in rows for cell in row.cells[2:3] if subject is RATINGS)
        rated = sum(is_number(cell) or is_time(cell) for cell in thirds) > 0.8 * len(rows)
        rare = share > 0.8 and separator in _SEPARATORS[:2]
        return 0, rated, rare, share, width

    return max([s for s in _SEPARATORS if s in top.text] or [","], key=merit)
