"""Opening a file: its packing and its format."""

from collections.abc import Iterator
from pathlib import Path

from recsim.data.reading.delimited import delimited_chunks
from recsim.data.reading.options import ReadOptions
from recsim.data.reading.subjects import Subject
from recsim.data.reading.table import Chunk
from recsim.data.reading.text import text_blocks
from recsim.errors import InputError


def file_chunks(path: Path, subject: Subject, options: ReadOptions) -> Iterator[Chunk]:
    try:
        with path.open("rb") as stream:
            blocks = text_blocks(stream, path.name, options.encoding)
            yield from delimited_chunks(blocks, path.name, subject, options)
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror or error}.") from error
