"""The caller's ids. Inside recsim each is its key: the text that spells it."""

import hashlib
import re
import zlib
from collections.abc import Callable, Iterable
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Literal
from uuid import UUID

from recsim.errors import InputError

Id = str | int | UUID
IdKind = Literal["text", "integer", "uuid"]

FROM_KEY: dict[IdKind, Callable[[str], Any]] = {"text": str, "integer": int, "uuid": UUID}

_SPELLING = {
    "integer": re.compile(r"0|-?[1-9][0-9]*"),
    "uuid": re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
}
_LARGEST_EXACT_FLOAT = 2**53


def key_of(id_: object) -> str:
    """The key of an id: 7, 7.0 and "7" all give "7"."""
    if type(id_) is str:
        return id_
    if type(id_) is int or isinstance(id_, str | UUID):
        return str(id_)
    if isinstance(id_, Real) and not isinstance(id_, bool):
        exact = isinstance(id_, Integral) or abs(float(id_)) < _LARGEST_EXACT_FLOAT
        if exact and id_ % 1 == 0:
            return str(int(id_))  # type: ignore[call-overload]
    if isinstance(id_, Decimal) and id_.is_finite() and id_ == id_.to_integral_value():
        return str(int(id_))
    raise InputError(f"{id_!r} is not an id. Use text, an integer or a UUID.")


def each_of(values: object, argument: str) -> Iterable[Any]:
    """Several values, or a single one."""
    if (axes := getattr(values, "ndim", 1)) > 1:  # A DataFrame would give its column names.
        raise InputError(f"{argument}: this is a table. Give one column of it.")
    if axes and isinstance(values, Iterable) and not isinstance(values, str | bytes):
        return values
    return [values]


def keys_of(ids: object, argument: str) -> list[str]:
    """The keys of several ids, or of a single one."""
    ids = each_of(ids, argument)
    try:
        return list(map(key_of, ids))
    except InputError as error:
        raise InputError(f"{argument}: {error}") from None


def kind_of(id_: object) -> IdKind:
    return "text" if isinstance(id_, str) else "uuid" if isinstance(id_, UUID) else "integer"


def fits(key: str, kind: IdKind) -> bool:
    """Whether the key can come back in this type and still be spelt the same."""
    return kind == "text" or _SPELLING[kind].fullmatch(key) is not None


def encode(key: str) -> bytes:
    # A look-up with a lone surrogate must find nothing, not raise.
    return key.encode("utf-8", "surrogatepass")


def fingerprint(key: str) -> str:
    """Recognises an erased id without keeping it: 40 hex digits.

    It opens with the CRC by which a `Vocabulary` is indexed, so finding its owner takes no scan.
    """
    spelt = encode(key)
    return f"{zlib.crc32(spelt):08x}{hashlib.sha256(spelt).hexdigest()[:32]}"
