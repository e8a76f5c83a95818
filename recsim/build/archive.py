"""A build as bytes: named sections, whose arrays can be mapped where they lie.

    the opening | each array, aligned | the directory, in JSON | the directory's length | a CRC-32

The directory comes last, so a writer needs only one piece of one array at a time. Opening an
archive runs none of its content.
"""

import json
import math
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from recsim.arrays.csr import Csr
from recsim.build import format_1
from recsim.data.vocabulary import Vocabulary
from recsim.errors import DamagedBuildError
from recsim.runtime.compiled import read_only
from recsim.runtime.shards import Streamed
from recsim.sources.protocol import Content

FORMAT = 2

_MAGIC = b"\x89RECSIM\n"
_OPENING = struct.Struct("<8sIQ")  # magic, format, and in format 1 the header's length
_LENGTH = struct.Struct("<Q")
_CHECKSUM = struct.Struct("<I")
_ALIGNMENT = 64
# The compound values that a section may hold, and the names under which their members are stored.
_COMPOUNDS: dict[str, tuple[type, tuple[str, ...]]] = {
    "csr": (Csr, ("indptr", "indices", "values")),
    "vocabulary": (Vocabulary, ("kind", "text", "offsets", "hashes", "owners")),
}


class StoredSection(NamedTuple):
    name: str
    version: int
    content: Content
    required: bool = False  # Whether a reader that doesn't know it must refuse the build.


def pack(sections: Iterable[StoredSection]) -> Iterator[memoryview]:
    """The archive in pieces, which share the arrays' memory."""
    checksum = 0
    for piece in _body(sections):
        checksum = zlib.crc32(piece, checksum)
        yield memoryview(piece)
    yield memoryview(_CHECKSUM.pack(checksum))


def unpack(buffer: Any, place: str, *, check: bool = True) -> list[StoredSection]:
    """What `pack` wrote, as read-only views of the buffer. `place` names it in errors.

    To `check` it reads every byte.
    """
    whole = memoryview(buffer).toreadonly()
    if len(whole) < _OPENING.size + _CHECKSUM.size or whole[: len(_MAGIC)] != _MAGIC:
        raise DamagedBuildError(f"{place} is not a recsim model.")
    _, format_, header_size = _OPENING.unpack_from(whole)
    if format_ > FORMAT:
        raise DamagedBuildError(
            f"{place} has format {format_}, and this release reads up to {FORMAT}. Upgrade recsim."
        )
    body, ending = whole[: -_CHECKSUM.size], whole[-_CHECKSUM.size :]
    if check and _CHECKSUM.pack(zlib.crc32(body)) != ending:
        raise DamagedBuildError(f"{place} is damaged: its checksum is wrong. Build it again.")

    def mapped(array: dict[str, Any], first: int = 0) -> np.ndarray:
        # Unlike np.ndarray, frombuffer refuses to read object pointers.
        count, start = math.prod(array["shape"]), first + array["start"]
        return np.frombuffer(body, array["dtype"], count, start).reshape(array["shape"])

    if format_ == 1:
        end = _OPENING.size + header_size
        header = json.loads(bytes(body[_OPENING.size : end]))
        converted = format_1.convert(header, lambda array: mapped(array, end + -end % _ALIGNMENT))
        return locked(StoredSection(name, 1, content) for name, content in converted.items())
    (size,) = _LENGTH.unpack(body[-_LENGTH.size :])
    directory = json.loads(bytes(body[-_LENGTH.size - size : -_LENGTH.size]))
    return [_restored(entry, mapped) for entry in directory]


def locked(sections: Iterable[StoredSection]) -> list[StoredSection]:
    """As `unpack` would give them, without the copy: their arrays are read-only views."""
    return [
        _restored(_described(section, lambda array: array), lambda array: read_only(array.view()))
        for section in sections
    ]


def arrays_in(sections: Iterable[StoredSection]) -> Iterator[tuple[str, np.ndarray]]:
    """Each array, with the names of its section and its value."""
    for section in sections:
        for name, value in section.content.items():
            arrays: list[np.ndarray] = []
            _tagged(value, arrays.append)
            yield from ((f"{section.name}.{name}", array) for array in arrays)


def _body(sections: Iterable[StoredSection]) -> Iterator[Any]:
    yield _OPENING.pack(_MAGIC, FORMAT, 0)
    size, directory = _OPENING.size, []
    arrays: list[tuple[Any, dict[str, Any]]] = []

    def note(array: np.ndarray | Streamed) -> dict[str, Any]:
        arrays.append((array, {}))
        return arrays[-1][1]

    for section in sections:
        directory.append(_described(section, note))
        while arrays:
            array, place = arrays.pop(0)
            yield bytes(padding := -size % _ALIGNMENT)
            size = start = size + padding
            dtype = np.dtype(array.dtype)
            for piece in array.pieces if isinstance(array, Streamed) else [array]:
                yield np.ascontiguousarray(piece, dtype).reshape(-1).view(np.uint8)
                size += piece.size * dtype.itemsize
            shape = getattr(array, "shape", [(size - start) // dtype.itemsize])
            place.update(dtype=dtype.str, shape=shape, start=start)
    text = json.dumps(directory, default=np.generic.item).encode()
    yield text + _LENGTH.pack(len(text))


def _described(section: StoredSection, place_of: Callable[[Any], Any]) -> dict[str, Any]:
    content = {name: _tagged(value, place_of) for name, value in section.content.items()}
    return section._asdict() | {"content": content}


def _restored(entry: dict[str, Any], array_at: Callable[[Any], np.ndarray]) -> StoredSection:
    content = {name: _untagged(value, array_at) for name, value in entry["content"].items()}
    return StoredSection(entry["name"], entry["version"], content, entry["required"])


def _tagged(value: Any, place_of: Callable[[Any], Any]) -> tuple[str, Any]:
    if isinstance(value, np.ndarray | Streamed):
        return "array", place_of(value)
    for tag, (kind, members) in _COMPOUNDS.items():
        if isinstance(value, kind):
            return tag, {name: _tagged(getattr(value, name), place_of) for name in members}
    return "json", value


def _untagged(tagged: tuple[str, Any], array_at: Callable[[Any], np.ndarray]) -> Any:
    tag, value = tagged
    if tag in _COMPOUNDS:
        kind, members = _COMPOUNDS[tag]
        return kind(*(_untagged(value[name], array_at) for name in members))
    return array_at(value) if tag == "array" else value
