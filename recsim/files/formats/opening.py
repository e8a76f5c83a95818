"""Opening a file: its packing and its format."""

import gzip
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, Any

from recsim.errors import InputError, LimitError
from recsim.files.chunks import Chunk, joined
from recsim.files.columns.layout import Reading
from recsim.files.columns.questions import listed
from recsim.files.columns.subjects import ITEMS
from recsim.files.formats.delimited import delimited_chunks
from recsim.files.formats.json_lines import json_chunks
from recsim.files.formats.memory import parquet_chunks
from recsim.files.formats.text import Block, text_blocks

# Real data packs some tenfold, and deflate's best, on endless repeats, is a thousandfold.
MAX_EXPANSION = 250
FREE_EXPANSION_BYTES = 32_000_000

_GZIP, _ZIP, _PARQUET, _OLD_EXCEL = b"\x1f\x8b", b"PK\x03\x04", b"PAR1\x15", b"\xd0\xcf\x11\xe0"
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_OPENS_AS_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*"[^"]*"\s*:').match
_OF_WORKBOOKS = frozenset(["[Content_Types].xml", "mimetype"])
_NOT_DATA = (".", "readme", "license", "licence")


def file_chunks(path: Path, reading: Reading, rows: int) -> Iterator[Chunk]:
    """Arrow parses without the GIL, so the next chunk gets ready while the caller works."""
    chunks = joined(_file_chunks(path, reading), rows, whole=reading.subject is ITEMS)
    # Nothing waits for the thread, which ends with its pool. The garbage collector may close this
    # generator at any moment, and a wait could then deadlock.
    pool = ThreadPoolExecutor(1)
    job = pool.submit(next, chunks, None)
    while chunk := job.result():
        job = pool.submit(next, chunks, None)
        yield chunk


def _file_chunks(path: Path, reading: Reading) -> Iterator[Chunk]:
    try:
        with ExitStack() as opened:
            file = opened.enter_context(open(os.path.expanduser(path), "rb"))
            stream: Any = file
            name = Path(path).name
            if stream.peek(8).startswith(_ZIP):
                archive = opened.enter_context(zipfile.ZipFile(stream))
                stream.seek(0)
                if _OF_WORKBOOKS.isdisjoint(archive.namelist()):
                    member = _only_member(archive, name)
                    stream, name = opened.enter_context(archive.open(member)), f"{name}/{member}"
            if stream.peek(8).startswith(_GZIP):
                stream = opened.enter_context(gzip.open(stream))
            yield from _chunks(stream, file, name, reading)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, NotImplementedError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Can't read {path}: {reason}. Nothing was imported.") from error


def _chunks(stream: Any, file: IO[bytes], name: str, reading: Reading) -> Iterator[Chunk]:
    if stream.peek(8).startswith(_PARQUET):
        return parquet_chunks(stream, name, reading)
    if stream.peek(8).startswith(_ZIP):
        from recsim.files.formats.sheets import sheet_chunks  # openpyxl is slow to load.

        members = zipfile.ZipFile(stream).infolist()
        _check_expansion(
            sum(own.file_size for own in members), os.fstat(file.fileno()).st_size, name
        )
        return sheet_chunks(stream, name, reading)
    if stream.peek(8).startswith(_OLD_EXCEL):
        raise InputError(f"{name} is an old or a locked workbook. Save it as plain .xlsx or CSV.")
    blocks = text_blocks(stream, name, reading.options.encoding)
    if stream is not file and file.seekable():
        blocks = _metered(blocks, file, name)
    first = next((block for block in blocks if not block.text.isspace()), None)
    is_json = name.lower().removesuffix(".gz").endswith(_JSON_SUFFIXES)
    if first is None:
        if is_json:  # With no header to write, that is how JSON Lines says "no rows".
            return iter(())
        raise InputError(f"{name} is empty. Check the export that made it.")
    read = json_chunks if is_json or _OPENS_AS_JSON(first.text) else delimited_chunks
    return read(chain([first], blocks), name, reading)


def _metered(blocks: Iterator[Block], file: IO[bytes], name: str) -> Iterator[Block]:
    unpacked = 0
    for block in blocks:
        _check_expansion(unpacked := unpacked + len(block.text), file.tell(), name)
        yield block


def _check_expansion(unpacked: int, packed: int, name: str) -> None:
    if unpacked > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed):
        raise LimitError(
            f"{name} unpacks to more than the limit of {MAX_EXPANSION} times its size. "
            "If it really holds data, give it as plain CSV or JSON Lines. Nothing was imported."
        )


def _only_member(archive: zipfile.ZipFile, name: str) -> str:
    files = (member for member in archive.infolist() if not member.is_dir())
    members = [file for file in files if not Path(file.filename).name.lower().startswith(_NOT_DATA)]
    if len(members) != 1:
        names = listed([member.filename for member in members])
        raise InputError(f"{name} should hold one data file, but has {names}. Unpack it first.")
    if members[0].flag_bits & 1:
        raise InputError(f"{name} needs a password. Unpack it first.")
    return members[0].filename
