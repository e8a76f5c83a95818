"""Opening a file: its packing and its format."""

import gzip
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

from recsim.data.cells import shown
from recsim.errors import InputError
from recsim.files.delimited import delimited_chunks
from recsim.files.json_lines import json_chunks
from recsim.files.options import ReadOptions
from recsim.files.parquet import parquet_chunks
from recsim.files.sheets import sheet_chunks
from recsim.files.subjects import Subject
from recsim.files.table import Chunk
from recsim.files.text import text_blocks

_GZIP, _ZIP, _PARQUET, _OLD_EXCEL = b"\x1f\x8b", b"PK\x03\x04", b"PAR1\x15", b"\xd0\xcf\x11\xe0"
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_OPENS_AS_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*"[^"]*"\s*:').match
_NOT_DATA = (".", "readme", "license", "licence")


def file_chunks(path: Path, subject: Subject, options: ReadOptions) -> Iterator[Chunk]:
    try:
        with ExitStack() as opened:
            stream: Any = opened.enter_context(open(os.path.expanduser(path), "rb"))
            name = path.name
            if _opens_with(stream, _ZIP) and not _is_workbook(stream):
                archive = opened.enter_context(zipfile.ZipFile(stream))
                member = _only_member(archive, name)
                stream, name = opened.enter_context(archive.open(member)), f"{name}/{member}"
            if _opens_with(stream, _GZIP):
                stream = opened.enter_context(gzip.open(stream))
            yield from _chunks(stream, name, subject, options)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, NotImplementedError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Can't read {path}: {reason}. Nothing was imported.") from error


def _chunks(stream: Any, name: str, subject: Subject, options: ReadOptions) -> Iterator[Chunk]:
    if _opens_with(stream, _PARQUET):
        return parquet_chunks(stream, name, subject, options)
    if _opens_with(stream, _ZIP):
        return sheet_chunks(stream, name, subject, options)
    if _opens_with(stream, _OLD_EXCEL):
        raise InputError(f"{name} is an old or a locked workbook. Save it as plain .xlsx or CSV.")
    blocks = text_blocks(stream, name, options.encoding)
    first = next((block for block in blocks if not block.text.isspace()), None)
    is_json = name.lower().removesuffix(".gz").endswith(_JSON_SUFFIXES)
    if first is None:
        if is_json:  # With no header to write, that is how JSON Lines says "no rows".
            return iter(())
        raise InputError(f"{name} is empty. Check the export that made it.")
    read = json_chunks if is_json or _OPENS_AS_JSON(first.text) else delimited_chunks
    return read(chain([first], blocks), name, subject, options)


def _opens_with(stream: Any, signature: bytes) -> bool:
    return bool(stream.peek(len(signature)).startswith(signature))


def _is_workbook(stream: Any) -> bool:
    with zipfile.ZipFile(stream) as archive:
        found = {"[Content_Types].xml", "mimetype"} & set(archive.namelist())
    stream.seek(0)
    return bool(found)


def _only_member(archive: zipfile.ZipFile, name: str) -> str:
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir()
        and not PurePosixPath(member.filename).name.lower().startswith(_NOT_DATA)
    ]
    if len(members) != 1:
        listed = ", ".join(shown(member.filename) for member in members[:10]) or "none"
        raise InputError(f"{name} should hold one data file, but has {listed}. Unpack it first.")
    if members[0].flag_bits & 1:
        raise InputError(f"{name} needs a password. Unpack it first.")
    return members[0].filename
