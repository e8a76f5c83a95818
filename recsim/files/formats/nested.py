"""Events that hold their fields in groups, or several lines in one row, made into plain rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from recsim.errors import LimitError
from recsim.files.chunks import Chunk
from recsim.files.columns.layout import Layout
from recsim.files.columns.subjects import FIELD_GROUPS, LINE_LISTS, plain

MAX_CELLS_AN_EVENT = 1_000_000

_NESTED = (dict, list, tuple, np.ndarray)
_ITEM_KEYS = frozenset(["item", "item_id", "itemId", "product_id", "productId", "sku"])
# BigCommerce writes all of an order's lines in one cell.
_PACKED_LINE = (
    r"(?s)Product ID: (?P<item>\d+), Product Qty: (?P<quantity>[^,]*), .*?"
    r"Product Name: (?P<title>.*?), Product (?:.*?, Product )??Unit Price: (?P<price>\S*?),? "
)


def is_nested(frame: pd.DataFrame) -> bool:
    groups = (frame[name].dropna() for name in FIELD_GROUPS + LINE_LISTS if name in frame)
    return any(len(column) and isinstance(column.iloc[0], _NESTED) for column in groups)


def flattened(rows: list[Any], numbers: Any) -> tuple[list[Any], Any]:
    """A row for each line of each event, and each one's number in the source."""
    flat: list[Any] = []
    counts = []
    for row in rows:
        lines = [row] if set(map(type, row.values())).isdisjoint(_NESTED) else _lines_of(row)
        flat += lines
        counts.append(len(lines))
    return flat, np.repeat(np.asarray(numbers, np.int64), counts)


def unpacked(chunk: Chunk) -> Chunk:
    """The chunk with a row for each line that is packed into its item column."""
    (names, roles), columns = chunk.layout, chunk.columns
    if "item" not in roles or plain(name := names[roles["item"]]) != "productdetails":
        return chunk
    cells = (columns[roles["item"]].astype(object).fillna("").astype(str) + " ").astype(object)
    found = cells.reset_index(drop=True).str.findall(_PACKED_LINE)
    rows = np.repeat(np.arange(len(found)), [len(own) or 1 for own in found])
    parts = ["item", "quantity", "title", "price"]
    lines = pd.DataFrame([line for own in found for line in own or [("",) * 4]], columns=parts)
    places = {part: len(names) + at for at, part in enumerate(parts)} | {"item": roles["item"]}
    return chunk._replace(
        layout=Layout([*names, "", *[name] * 3], roles | places),
        columns={at: own.iloc[rows].reset_index(drop=True) for at, own in columns.items()}
        | {at: lines[part] for part, at in places.items()},
        numbers=np.asarray(chunk.numbers)[rows],
    )


def _lines_of(row: Mapping[str, Any]) -> list[dict[str, Any]]:
    fields = _fields_of(row)
    lists = (fields.pop(name) for name in LINE_LISTS if isinstance(fields.get(name), _NESTED[1:]))
    lines = [line for own in list(lists) for line in own]
    if len(lines) * len(fields) > MAX_CELLS_AN_EVENT:
        raise LimitError(
            f"An event has {len(lines):,} items and {len(fields):,} fields, which is past the "
            f"limit of {MAX_CELLS_AN_EVENT:,} cells. Nothing was imported."
        )
    return [fields | _line(line) for line in lines] or [fields]


def _fields_of(row: Mapping[str, Any], depth: int = 0) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in row.items():
        if name in FIELD_GROUPS and isinstance(value, _NESTED) and depth < 2:
            group = value if isinstance(value, dict) else dict(filter(None, map(_pair, value)))
            inner = _fields_of(group, depth + 1)
            fields |= {key: own for key, own in inner.items() if row.get(key) is None}
        elif isinstance(value, dict):
            fields |= {f"{name}.{key}": own for key, own in value.items()}
        elif fields.get(name) is None:
            fields[name] = value
    return fields


def _pair(entry: Any) -> tuple[str, Any] | None:
    """Google Analytics has {"key": ..., "value": {"int_value": ...}}, with a slot for each type."""
    if not isinstance(entry, dict) or not isinstance(slots := entry.get("value"), dict):
        return None
    return str(entry.get("key")), next((own for own in slots.values() if own is not None), None)


def _line(line: Any) -> dict[str, Any]:
    if not isinstance(line, dict):
        return {"item_id": line}
    # Beside a product's id, a bare "id" numbers the line.
    names: dict[Any, Any] = {
        "id": "item_id" if _ITEM_KEYS.isdisjoint(line) else "line_id",
        "name": "item_name",
    }
    return {names.get(name) or name: value for name, value in line.items()}
