"""Bytes to blocks of whole lines."""

import io
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from recsim.errors import InputError, LimitError

MAX_LINE_CHARACTERS = 4_000_000
BLOCK_CHARACTERS = 4_000_000

_OPENS_AN_ARRAY = re.compile(r'\ufeff?\s*\[\s*\{\s*"').match  # JSON may be all on one line.


class Block(NamedTuple):
    first_line: int
    text: str  # Whole lines, each ending in "\n"; or any stretch of a JSON array.

    def from_line(self, number: int) -> Block:
        return Block(number, self.text.split("\n", number - self.first_line)[-1])


def text_blocks(stream: IO[bytes], name: str, encoding: str | None) -> Iterator[Block]:
    line, is_array = 1, None
    try:
        # Bytes that are no text come through as surrogates, and `encode` tells where they are.
        with io.TextIOWrapper(stream, encoding or "utf-8", "surrogateescape") as file:
            while text := file.read(BLOCK_CHARACTERS):
                if is_array is None:
                    is_array = bool(_OPENS_AN_ARRAY(text))
                if not is_array:
                    text += file.readline(MAX_LINE_CHARACTERS + 1)
                    text += "" if text.endswith("\n") else "\n"
                # Files that were joined keep each part's byte order mark.
                text = text.removeprefix("\ufeff").replace("\n\ufeff", "\n")
                lines = int(np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == 10))
                if len(text) - 2 - text.rfind("\n", 0, -1) > MAX_LINE_CHARACTERS:
                    raise LimitError(
                        f"{name}, line {line + lines - 1} is longer than the limit of "
                        f"{MAX_LINE_CHARACTERS:,} characters. Put each row on a line of its own."
                    )
                yield Block(line, text)
                line += lines
    except UnicodeError as error:
        if isinstance(error, UnicodeEncodeError):
            line += error.object.count("\n", 0, error.start)
        raise InputError(
            f"{name}, line {line} is not {encoding or 'UTF-8'} text. Name the file's encoding with "
            'encoding=, such as "cp1252", "latin-1" or "utf-16". Nothing was imported.'
        ) from None
