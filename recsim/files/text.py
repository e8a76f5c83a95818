"""Bytes to blocks of whole lines."""

import codecs
import io
from collections.abc import Iterator
from typing import IO, NamedTuple

from recsim.errors import InputError, LimitError

MAX_LINE_CHARACTERS = 4_000_000
BLOCK_BYTES = 4_000_000


class Block(NamedTuple):
    first_line: int
    text: str  # Whole lines, each ending in "\n".

    def from_line(self, number: int) -> "Block":
        return Block(number, self.text.split("\n", number - self.first_line)[-1])


def text_blocks(stream: IO[bytes], name: str, encoding: str | None) -> Iterator[Block]:
    characters = codecs.getincrementaldecoder(encoding or "utf-8-sig")()
    decoder = io.IncrementalNewlineDecoder(characters, translate=True)
    line, rest = 1, ""
    while True:
        data = stream.read(BLOCK_BYTES)
        try:
            text = rest + decoder.decode(data, final=not data)
        except UnicodeError as error:
            raise _undecodable(error, name, line, encoding) from None
        # Files that were joined keep each part's byte order mark.
        text = text.removeprefix("\ufeff").replace("\n\ufeff", "\n")
        first_end = text.find("\n")
        if (len(text) if first_end < 0 else first_end) > MAX_LINE_CHARACTERS:
            raise LimitError(
                f"{name}, line {line} is longer than the limit of {MAX_LINE_CHARACTERS:,} "
                "characters. Put each row on a line of its own."
            )
        if not data:
            if text:
                yield Block(line, text.removesuffix("\n") + "\n")
            return
        end = text.rfind("\n") + 1
        text, rest = text[:end], text[end:]
        if text:
            yield Block(line, text)
            line += text.count("\n")


def _undecodable(error: UnicodeError, name: str, line: int, encoding: str | None) -> InputError:
    if isinstance(error, UnicodeDecodeError):
        before = error.object[: error.start].decode(encoding or "utf-8", "replace")
        line += before.replace("\r\n", "\n").replace("\r", "\n").count("\n")
    return InputError(
        f"{name}, line {line} is not {encoding or 'UTF-8'} text. Name the file's encoding with "
        'encoding=, such as "cp1252", "latin-1" or "utf-16". Nothing was imported.'
    )
