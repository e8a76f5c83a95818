"""Which of a catalogue's columns describe its items, of what kind each is, and its weight."""

import re
from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np

from recsim.config.content import ContentSettings
from recsim.data.catalogue import Cells
from recsim.errors import ConfigError, nearest_hint
from recsim.similarity.bags import has_word_gaps
from recsim.similarity.records.columns import Column, Kind, encode_column, members_of, text_of

TITLE = "title"
MAX_TEXT_CHARACTERS = 1_000  # A long description says what the item is in its opening.
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|sku|ean|upc|isbn|gtin|code|zip))$|[a-z](Id|ID)$")
_LINK_OR_TIME = re.compile(r"\w+://|\d{4}-\d\d-\d\d[ T]\d\d:")
_FLAGS = {False, True, "0", "1", "true", "false", "yes", "no"}
_NEARLY_ALL = 0.9
_SENTENCE_WORDS = 6
_SAMPLE = 2_000
_RARE = 50  # Where more columns than this are each filled for under 1 item in so many, they pool.
_POOLED = "\nrare columns"  # No real name holds a line break.


class Described(NamedTuple):
    """A column that describes the items."""

    names: list[str]  # Its own, or those of the rare columns that it pools.
    kind: Kind
    column: Column
    weight: float


def describing_columns(
    cells: Mapping[str, Sequence[Any]], settings: ContentSettings, numbers_as: str = "quantile"
) -> dict[str, tuple[Column, float]]:
    """The encoded columns and their weights, by name."""
    described = described_columns(cells, settings, numbers_as)
    return {name: (own.column, own.weight) for name, own in described.items()}


def described_columns(
    cells: Mapping[str, Sequence[Any]], settings: ContentSettings, numbers_as: str = "quantile"
) -> dict[str, Described]:
    """Quantiles are proof against outliers and power laws alike."""
    for table in ("weights", "kinds"):
        for name in sorted(getattr(settings, table).keys() - cells.keys()):
            hint = nearest_hint(name, cells)
            raise ConfigError(f'content.{table}: the items have no column "{name}". {hint}')
    sparse = {name: Cells.of(cells[name]) for name in sorted(cells)}
    size = max(map(len, sparse.values()), default=0)
    # An item that was rated but never catalogued has no cell at all.
    has_cell = np.zeros(size, bool)
    for own in sparse.values():
        has_cell[own.rows] = True
    described = int(has_cell.sum())
    columns: dict[str, tuple[list[str], Kind, Column]] = {}
    rare = [
        name
        for name, own in sparse.items()
        if len(own.rows) * _RARE < size and name not in (TITLE, *settings.weights, *settings.kinds)
    ]
    if len(rare) > _RARE:
        columns[_POOLED] = rare, "set", _pooled([sparse.pop(name) for name in rare], size)
    for name, own in sparse.items():
        if settings.weights.get(name) == 0:
            continue
        column = list(own)
        kind: Kind | None = settings.kinds.get(name)
        if not kind:
            known = own.known()
            is_wanted = name in settings.weights
            if not known or (_is_constant(known, described) and not is_wanted and name != TITLE):
                continue
            kind = _kind_of(name, known, is_wanted, numbers_as)
            if kind == numbers_as:
                column = list(map(number_in, column))  # A stray "n/a" is a gap.
        if kind == "text":
            column = [text_of(cell)[:MAX_TEXT_CHARACTERS] for cell in column]
        if kind is not None:
            columns[name] = [name], kind, encode_column(name, column, kind)
    weights = {TITLE: max(len(columns) - 1, 1)} | settings.weights
    return {name: Described(*own, weights.get(name, 1)) for name, own in columns.items()}


def _pooled(columns: list[Cells], size: int) -> Column:
    """One set of (column, value) pairs. A column of its own costs a cell for every item."""
    pairs: list[Any] = [None] * size
    for at, column in enumerate(columns):
        for row, cell in zip(column.rows.tolist(), column.known(), strict=True):
            pairs[row] = pairs[row] or []
            pairs[row] += [f"{at}={member}" for member in members_of(cell)]
    return encode_column(_POOLED, pairs, "set")


def _kind_of(name: str, cells: list[Any], is_wanted: bool, numbers_as: str) -> str | None:
    """The kind that these known cells suggest, or None for a column that is best left out."""
    if name == TITLE:
        return "text"
    if list in set(map(type, cells)):
        return _kind_of_lists(cells, is_wanted)
    distinct = set(cells)
    if all((cell.lower() if isinstance(cell, str) else cell) in _FLAGS for cell in distinct):
        return "asymmetric"
    if not _ID_NAME.search(name):
        if _share(_is_number, cells) >= _NEARLY_ALL:
            return numbers_as
        if 2 * len(distinct) > len(cells) and _share(_is_phrase, cells) > 0.5:
            return "text"
    # A column in which nearly every value is its item's own says nothing about likeness.
    return None if len(distinct) > _NEARLY_ALL * len(cells) and not is_wanted else "nominal"


def _kind_of_lists(cells: list[Any], is_wanted: bool) -> str | None:
    members = [member for cell in _sample_of(cells) for member in members_of(cell)]
    if _share(_is_sentence, members) > 0.5:
        return "text"
    # An embedding or a gallery shares no member, and would cost more than all other columns.
    return None if _share(_is_one_off, members) > 0.5 and not is_wanted else "set"


def _is_constant(known: list[Any], described: int) -> bool:
    """A value that only some items have is a flag, but a few gaps don't make it one."""
    return len(known) > max(_NEARLY_ALL * described, 2) and all(cell == known[0] for cell in known)


def _share(test: Callable[[Any], bool], cells: list[Any]) -> float:
    sample = _sample_of(cells)
    return sum(map(test, sample)) / max(len(sample), 1)


def _sample_of(cells: list[Any]) -> list[Any]:
    return cells if len(cells) <= _SAMPLE else Random(0).sample(cells, _SAMPLE)


def number_in(cell: Any) -> float | None:
    try:
        return None if cell is None else float(cell)
    except ValueError, OverflowError:
        return None


def _is_number(cell: Any) -> bool:
    return number_in(cell) is not None


def _is_phrase(cell: Any) -> bool:
    return isinstance(cell, str) and has_word_gaps(cell) and not _LINK_OR_TIME.match(cell)


def _is_sentence(cell: Any) -> bool:
    return _is_phrase(cell) and cell.count(" ") + 1 >= _SENTENCE_WORDS


def _is_one_off(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(_LINK_OR_TIME.match(cell))
    return isinstance(cell, float) and not cell.is_integer()
