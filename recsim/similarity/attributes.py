"""Which of a catalogue's columns describe its items, of what kind each is, and its weight."""

import re
from collections.abc import Mapping
from typing import Any

from recsim.config.content import ContentSettings
from recsim.config.section import nearest_hint
from recsim.errors import ConfigError
from recsim.similarity.columns import SET_SEPARATOR, Column, encode_column, numbers_of, text_of

TITLE = "title"
MAX_TEXT_CHARACTERS = 1_000  # A long description says what the item is in its opening.
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|sku|ean|upc|isbn|gtin|code|zip))$|[a-z](Id|ID)$")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:")
_FLAGS = {False, True, "0", "1", "true", "false", "yes", "no"}
# A column in which nearly every value is its item's own says nothing about likeness.
_ID_LIKE_SHARE = 0.9


def describing_columns(
    cells: Mapping[str, list[Any]], settings: ContentSettings, numbers_as: str = "quantile"
) -> dict[str, tuple[Column, float]]:
    """The encoded columns and their weights, by name.

    Quantiles are proof against outliers and power laws alike.
    """
    for table in ("weights", "kinds"):
        for name in sorted(getattr(settings, table).keys() - cells.keys()):
            hint = nearest_hint(name, cells)
            raise ConfigError(f'content.{table}: the items have no column "{name}". {hint}')
    columns = {}
    for name in sorted(cells):
        if settings.weights.get(name) == 0:
            continue
        kind = settings.kinds.get(name) or _kind_of(
            name, cells[name], name in settings.weights, numbers_as
        )
        if kind == "text":
            openings = [text_of(cell)[:MAX_TEXT_CHARACTERS] for cell in cells[name]]
            columns[name] = encode_column(name, openings, kind)
        elif kind is not None:
            columns[name] = encode_column(name, cells[name], kind)
    weights = {TITLE: max(len(columns) - 1, 1)} | settings.weights
    return {name: (column, weights.get(name, 1)) for name, column in columns.items()}


def _kind_of(name: str, cells: list[Any], is_wanted: bool, numbers_as: str) -> str | None:
    """The kind that the cells suggest, or None for a column that is best left out."""
    known = [cell for cell in cells if cell is not None]
    if not known:
        return None
    if name == TITLE:
        return "text"
    if list in set(map(type, known)):
        return "set"
    distinct = list(set(known))
    if len(distinct) == 1 and len(known) == len(cells) > 2 and not is_wanted:
        return None
    if all((cell.lower() if isinstance(cell, str) else cell) in _FLAGS for cell in distinct):
        return "asymmetric"
    if not _ID_NAME.search(name):
        if _are_numbers(distinct):
            return numbers_as
        texts = [cell for cell in distinct if isinstance(cell, str) and "://" not in cell[:12]]
        if 10 * sum(SET_SEPARATOR in text for text in texts) > len(distinct):
            return "set"
        phrases = sum(" " in text and not _TIMESTAMP.match(text) for text in texts)
        if 2 * phrases > len(distinct) and 2 * len(distinct) > len(known):
            return "text"
    is_id_like = len(distinct) > _ID_LIKE_SHARE * len(known)
    return None if is_id_like and not is_wanted else "nominal"


def _are_numbers(cells: list[Any]) -> bool:
    try:
        numbers_of(cells)
    except (TypeError, ValueError, OverflowError):
        return False
    return True
