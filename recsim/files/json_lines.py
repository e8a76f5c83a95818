"""JSON Lines: an object a line. A file that is one array of objects is read whole."""

import json
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from recsim.errors import InputError
from recsim.files.memory import mapping_chunk
from recsim.files.options import ReadOptions
from recsim.files.subjects import Subject
from recsim.files.table import OBJECT_BATCH_ROWS, BrokenRow, Chunk
from recsim.files.text import Block


def json_chunks(
    blocks: Iterator[Block], name: str, subject: Subject, options: ReadOptions
) -> Iterator[Chunk]:
    first = next(blocks)
    blocks = chain([first], blocks)
    if first.text.lstrip().startswith("["):
        try:
            rows = json.loads("".join(block.text for block in blocks))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name} is not valid JSON: {error}. Nothing was imported.") from None
        yield mapping_chunk(rows, np.arange(len(rows)) + 1, subject, options, name, f"{name}, row")
        return
    lines = enumerate(
        chain.from_iterable(b.text[:-1].split("\n") for b in blocks), first.first_line
    )
    while batch := list(islice(lines, OBJECT_BATCH_ROWS)):
        rows, numbers, broken = [], [], []
        for number, line in batch:
            try:
                rows.append(json.loads(line))
                numbers.append(number)
            except (ValueError, RecursionError):
                if line.strip():
                    problem = "is not valid JSON. Write one whole object on each line."
                    broken.append(BrokenRow(number, line, problem))
        chunk = mapping_chunk(rows, np.array(numbers), subject, options, name, f"{name}, line")
        chunk.broken[:] = sorted(chunk.broken + broken)
        yield chunk
