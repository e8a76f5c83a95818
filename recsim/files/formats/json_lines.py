"""JSON Lines, with an object a line; or one array of objects. Both are read a block at a time."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from recsim.errors import InputError, LimitError
from recsim.files.chunks import BrokenRow, Chunk
from recsim.files.columns.layout import Reading
from recsim.files.formats.memory import mapping_chunk
from recsim.files.formats.text import MAX_LINE_CHARACTERS, Block

_OPENING, _COMMA = re.compile(r"\s*\[\s*"), re.compile(r"\s*,\s*")


def json_chunks(blocks: Iterator[Block], name: str, reading: Reading) -> Iterator[Chunk]:
    first = next(blocks)
    if _OPENING.match(first.text):
        for rows, places in _elements(chain([first], blocks), name):
            yield mapping_chunk(rows, places, reading, name, f"{name}, row")
        return
    for block in chain([first], blocks):
        rows, numbers, broken = [], [], []
        for number, line in enumerate(block.text.split("\n"), block.first_line):
            try:
                if line.strip():
                    rows.append(json.loads(line))
                    numbers.append(number)
            except ValueError, RecursionError:
                broken.append(BrokenRow(number, line, "is not valid JSON. Write an object a line."))
        chunk = mapping_chunk(rows, numbers, reading, name, f"{name}, line")
        yield chunk._replace(broken=sorted([*chunk.broken, *broken]))


def _elements(blocks: Iterator[Block], name: str) -> Iterator[tuple[list[Any], range]]:
    """Those that end in each block, and their places in the array, from 1."""
    decode, before, text, done = json.JSONDecoder().raw_decode, _OPENING, "", 0
    for block in blocks:
        text, rows, at = text + block.text, [], 0
        while gap := before.match(text, at):
            try:
                row, at = decode(text, gap.end())
            except ValueError, RecursionError:  # It may go on in the next block.
                break
            rows.append(row)
            before = _COMMA
        yield rows, range(done + 1, (done := done + len(rows)) + 1)
        if len(text := text[at:]) > MAX_LINE_CHARACTERS:
            raise LimitError(
                f"{name}, row {done + 1} is not valid JSON, or is longer than the limit of "
                f"{MAX_LINE_CHARACTERS:,} characters. Nothing was imported."
            )
    if "".join(text.split()) != ("]" if done else "[]"):
        raise InputError(f"{name} is not valid JSON at row {done + 1}. Nothing was imported.")
