"""JSON Lines: an object a line. A file that is one array of objects is read whole."""

import json
from collections.abc import Iterator
from itertools import chain

from recsim.errors import InputError
from recsim.files.chunks import BrokenRow, Chunk
from recsim.files.columns.layout import Reading
from recsim.files.formats.memory import mapping_chunk
from recsim.files.formats.text import Block


def json_chunks(blocks: Iterator[Block], name: str, reading: Reading) -> Iterator[Chunk]:
    first = next(blocks)
    if first.text.lstrip().startswith("["):
        try:
            rows = json.loads("".join(block.text for block in chain([first], blocks)))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name} is not valid JSON: {error}. Nothing was imported.") from None
        yield mapping_chunk(rows, range(1, len(rows) + 1), reading, name, f"{name}, row")
        return
    for block in chain([first], blocks):
        rows, numbers, broken = [], [], []
        for number, line in enumerate(block.text.split("\n"), block.first_line):
            try:
                if line.strip():
                    rows.append(json.loads(line))
                    numbers.append(number)
            except (ValueError, RecursionError):
                broken.append(BrokenRow(number, line, "is not valid JSON. Write an object a line."))
        chunk = mapping_chunk(rows, numbers, reading, name, f"{name}, line")
        yield chunk._replace(broken=sorted([*chunk.broken, *broken]))
