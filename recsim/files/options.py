"""What a caller can say about a source."""

import os
from collections.abc import Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Literal, TypedDict, Unpack
from zoneinfo import ZoneInfo

from recsim.data.ids import IdKind
from recsim.errors import InputError, nearest_hint

if TYPE_CHECKING:
    from pandas import DataFrame
else:
    DataFrame = Iterable  # pandas loads only when reading starts.

# A path, a DataFrame, or rows as tuples or dicts.
DataSource = str | os.PathLike[str] | DataFrame | Iterable[Sequence[object] | Mapping[str, object]]


class ImportOptions(TypedDict, total=False):
    """The keyword options of every import. What is left out is read off the source."""

    columns: Mapping[str, str | int | None] | Sequence[str | None] | None
    header: bool | None
    ids: IdKind | Mapping[Literal["user", "item"], IdKind] | None
    encoding: str | None
    separator: str | None
    sheet: str | None
    decimal: Literal[".", ","] | None
    date_order: Literal["dmy", "mdy", "ymd"] | None
    time_unit: Literal["s", "ms", "us", "ns", "excel"] | None
    timezone: str | ZoneInfo | None
    skip_bad_rows: bool


_WANTED = {
    "columns": 'Give a mapping like {"user": "buyer"}, or a list of names',
    "ids": 'Give "text", "integer", "uuid", or a mapping like {"item": "integer"}',
    "encoding": 'Give a name such as "cp1252", "latin-1" or "utf-16"',
    "separator": 'Give text such as ";", with no quote or line end in it',
    "timezone": 'Give a name such as "Europe/Paris"',
}


class ReadOptions(SimpleNamespace):
    """`ImportOptions` as attributes: checked, and None where left out."""

    def __init__(self, **options: Unpack[ImportOptions]) -> None:
        known = ImportOptions.__annotations__
        for name in options.keys() - known.keys():
            raise InputError(f'There is no option "{name}". {nearest_hint(name, known)}')
        super().__init__(**dict.fromkeys(known))
        for name, value in options.items():
            if value is not None:
                setattr(self, name, _checked(name, value))

    def id_kind(self, role: str) -> IdKind | None:
        return self.ids.get(role) if isinstance(self.ids, Mapping) else self.ids


def _checked(name: str, value: object) -> object:
    from pydantic import TypeAdapter, ValidationError

    try:
        value = TypeAdapter(ImportOptions.__annotations__[name]).validate_python(value)
        if name == "encoding":
            "".encode(str(value))
        if name == "separator" and (not value or set(str(value)) & set('"\r\n\0')):
            raise ValueError(value)
        if name == "separator" and value in ("tab", "\\t"):  # A tab is hard to type in a shell.
            return "\t"
        if name == "timezone":
            return None if value == "UTC" else ZoneInfo(str(value))
        return value
    except (LookupError, ValueError, OSError) as error:
        said = error.errors()[0]["msg"] if isinstance(error, ValidationError) else None
        raise InputError(f"{name}={value!r} can't be used. {_WANTED.get(name, said)}.") from None
