"""A build as bytes: a JSON header, then plain arrays that can be mapped where they lie.

Types come from the annotations of the class that is asked for, never from the file, so opening
one runs none of its content.
"""

import json
import math
import struct
import zlib
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from recsim.config.section import Section
from recsim.errors import DamagedBuildError
from recsim.runtime.compiled import read_only

FORMAT = 1

_MAGIC = b"\x89RECSIM\n"
_OPENING = struct.Struct("<8sIQ")  # magic, format, header length
_CHECKSUM = struct.Struct("<I")
_ALIGNMENT = 64

Stored = TypeVar("Stored")


def pack(value: object) -> Iterator[memoryview]:
    """The archive in pieces, which share the arrays' memory."""
    arrays: list[np.ndarray] = []
    header = json.dumps(_describe(value, arrays), default=np.generic.item).encode()
    blocks = [_OPENING.pack(_MAGIC, FORMAT, len(header)) + header]
    blocks += [array.reshape(-1).view(np.uint8) for array in arrays]  # type: ignore[misc]
    checksum = 0
    for block in blocks:
        for piece in memoryview(block), memoryview(bytes(-len(block) % _ALIGNMENT)):
            checksum = zlib.crc32(piece, checksum)
            yield piece
    yield memoryview(_CHECKSUM.pack(checksum))


def unpack(kind: type[Stored], buffer: Any, place: str) -> Stored:
    """What `pack` wrote, as read-only views of the buffer. `place` names it in errors."""
    whole = memoryview(buffer).toreadonly()
    if len(whole) < _OPENING.size + _CHECKSUM.size or whole[: len(_MAGIC)] != _MAGIC:
        raise DamagedBuildError(f"{place} is not a recsim model.")
    _, format_, header_size = _OPENING.unpack_from(whole)
    if format_ > FORMAT:
        raise DamagedBuildError(
            f"{place} has format {format_}, and this release reads up to {FORMAT}. Upgrade recsim."
        )
    body, ending = whole[: -_CHECKSUM.size], whole[-_CHECKSUM.size :]
    if _CHECKSUM.pack(zlib.crc32(body)) != ending:
        raise DamagedBuildError(f"{place} is damaged: its checksum is wrong. Build it again.")
    header_end = _OPENING.size + header_size
    header = json.loads(bytes(whole[_OPENING.size : header_end]))
    data = body[_aligned(header_end) :]

    def mapped(array: dict[str, Any]) -> np.ndarray:
        # Unlike np.ndarray, frombuffer refuses to read object pointers.
        flat = np.frombuffer(data, array["dtype"], math.prod(array["shape"]), array["start"])
        return flat.reshape(array["shape"])

    return _restore(kind, header, mapped)


def arrays_in(value: object, path: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Each array of a storable value, with its dotted name."""
    if isinstance(value, np.ndarray):
        yield path, value
    for name in _field_names(type(value)):
        yield from arrays_in(getattr(value, name), f"{path}.{name}".lstrip("."))
    if isinstance(value, dict):
        for name, member in value.items():
            yield from arrays_in(member, f"{path}.{name}")


def locked(value: Stored) -> Stored:
    """The value as `unpack` would give it, without the copy: its arrays are read-only views."""
    arrays: list[np.ndarray] = []
    described = _describe(value, arrays)
    return _restore(type(value), described, lambda array: read_only(arrays[array["index"]].view()))


def _describe(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        start = sum(_aligned(earlier.nbytes) for earlier in arrays)
        arrays.append(np.ascontiguousarray(value))
        return {
            "dtype": value.dtype.str,
            "shape": value.shape,
            "start": start,
            "index": len(arrays) - 1,
        }
    if isinstance(value, Section):
        return value.model_dump(mode="json")
    if names := _field_names(type(value)):
        return {name: _describe(getattr(value, name), arrays) for name in names}
    if isinstance(value, dict):
        return {name: _describe(member, arrays) for name, member in value.items()}
    return value


def _restore(kind: Any, stored: Any, array_of: Callable[[Any], np.ndarray]) -> Any:
    if stored is None:
        return None
    if get_origin(kind) in (Union, UnionType):
        kind = next(option for option in get_args(kind) if option is not NoneType)
    if kind is np.ndarray:
        return array_of(stored)
    if get_origin(kind) is dict:
        return {name: _restore(get_args(kind)[1], item, array_of) for name, item in stored.items()}
    if get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, Section):
        return kind(**stored)
    if _field_names(kind):
        # A field that an older build lacks takes its default.
        hints = get_type_hints(kind)
        return kind(
            **{name: _restore(hints[name], item, array_of) for name, item in stored.items()}
        )
    return stored


def _field_names(kind: Any) -> tuple[str, ...]:
    if is_dataclass(kind):
        return tuple(field.name for field in fields(kind))
    return getattr(kind, "_fields", ())


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT
