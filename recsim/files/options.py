"""What a caller can say about a source."""

import codecs
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import UTC, tzinfo
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict
from zoneinfo import ZoneInfo

from recsim.data.ids import FROM_KEY, IdKind
from recsim.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame
else:
    DataFrame = Iterable  # pandas loads only when reading starts.

# A path, a DataFrame, or rows as tuples or dicts.
DataSource: TypeAlias = (
    str | os.PathLike[str] | DataFrame | Iterable[Sequence[object] | Mapping[str, object]]
)


class ImportOptions(TypedDict, total=False):
    """The keyword options of every import. What is left out is read off the source."""

    columns: Mapping[str, str | int | None] | Sequence[str] | None
    header: bool | None
    ids: IdKind | Mapping[Literal["user", "item"], IdKind] | None
    encoding: str | None
    separator: str | None
    sheet: str | None
    decimal: Literal[".", ","] | None
    date_order: Literal["dmy", "mdy", "ymd"] | None
    time_unit: Literal["s", "ms", "us", "ns", "excel"] | None
    timezone: str | None
    skip_bad_rows: bool


_CHOICES = {
    "header": (None, True, False),
    "decimal": (None, ".", ","),
    "date_order": (None, "dmy", "mdy", "ymd"),
    "time_unit": (None, "s", "ms", "us", "ns", "excel"),
    "skip_bad_rows": (True, False),
}


@dataclass(frozen=True, init=False)
class ReadOptions:
    """The keyword options of `add_ratings`, `add_items` and `add_searches`.

    What is left at None is read off the source, and refused where that is ambiguous.
    """

    # Either {"user": "buyer", "item": 3, "rating": None}: a name, a place from 1, or no column.
    # Or ["user", "item", "time"]: the names of all columns of a source that has no header.
    columns: Mapping[str, str | int | None] | Sequence[str] | None = None
    header: bool | None = None
    ids: IdKind | Mapping[str, IdKind] | None = None  # For both, or {"user": ..., "item": ...}.
    encoding: str | None = None  # None is UTF-8.
    separator: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    time_unit: str | None = None
    timezone: str | None = None  # Of times that name none. None is UTC.
    skip_bad_rows: bool = False

    def __init__(self, **options: Any) -> None:
        known = [field.name for field in fields(self)]
        for name, value in options.items():
            if name not in known:
                near = get_close_matches(name, known, n=1)
                hint = f'Did you mean "{near[0]}"?' if near else f"Choose from: {', '.join(known)}."
                raise InputError(f'There is no option "{name}". {hint}')
            object.__setattr__(self, name, value)
        if self.separator in ("tab", "\\t"):  # A tab is hard to type in a shell.
            object.__setattr__(self, "separator", "\t")
        self._check()

    @property
    def zone(self) -> tzinfo:
        return UTC if self.timezone in (None, "UTC") else ZoneInfo(str(self.timezone))

    def id_kind(self, role: str) -> IdKind | None:
        return self.ids.get(role) if isinstance(self.ids, Mapping) else self.ids

    def _check(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                self._refuse(name, f"one of {', '.join(repr(c) for c in choices if c is not None)}")
        kinds = (None, *FROM_KEY)
        other_roles = isinstance(self.ids, Mapping) and self.ids.keys() - {"user", "item"}
        if other_roles or self.id_kind("user") not in kinds or self.id_kind("item") not in kinds:
            self._refuse("ids", '"text", "integer", "uuid", or a mapping like {"item": "integer"}')
        if isinstance(self.columns, str) or not isinstance(self.columns, Mapping | Sequence | None):
            self._refuse("columns", 'a mapping like {"user": "buyer"}, or a list of names')
        if self.separator is not None and (
            not isinstance(self.separator, str)
            or not self.separator
            or set(self.separator) & set('"\r\n\0')
        ):
            self._refuse("separator", 'text such as ";", with no quote or line end in it')
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except (LookupError, TypeError):
            self._refuse("encoding", 'a name such as "cp1252", "latin-1" or "utf-16"')
        try:
            _ = self.zone
        except (LookupError, ValueError, OSError):
            self._refuse("timezone", 'a name such as "Europe/Paris"')

    def _refuse(self, name: str, wanted: str) -> None:
        raise InputError(f"{name}={getattr(self, name)!r} can't be used. Give {wanted}.")
