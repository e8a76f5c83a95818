"""Columns of ids, queries and other words, as Categoricals."""

import re
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from recsim.data.cells import key_in, query_in
from recsim.data.ids import IdKind, fits, kind_of
from recsim.data.spelling import Problem, is_blank
from recsim.files.columns.column import Column, Rule, as_text, distinct
from recsim.files.columns.layout import Reading
from recsim.files.columns.subjects import EVENTS
from recsim.limits import MAX_ID_BYTES

# What a spreadsheet leaves of a long number, such as an ISBN.
_ROUNDED = re.compile(r"[0-9][.,][0-9]+E\+[1-9][0-9]")
_WHOLE_FLOAT = re.compile(r"(0|[1-9][0-9]{0,14})[.,]0")
_NULLS = frozenset(["NULL", "\\N"])  # As database dumps spell a missing id.
# Trackers and their exports have more ways. As one user, each would tie strangers together.
_NOBODY = _NULLS | {"null", "None", "nan", "NaN", "N/A", "n/a", "undefined", "(not set)"}
_NUMERIC = re.compile(r"-?[0-9]+([.,]0)?")
# All that a rule could refuse or change, and a little more.
_ODD = r"^(?:$|[\pZ\pC]|[nN\\].{1,3}$|-1$|undefined$|\(not )|[\x00\n]|E\+|[.,]0$"


class Ids:
    """Reads one column's ids, and remembers the types in which they came."""

    def __init__(self, role: str, reading: Reading, fixed: IdKind | None) -> None:
        asked, events = reading.options.id_kind(role), reading.subject is EVENTS
        self.kind = fixed or (asked if role in ("user", "item") else None)
        self._optional = role not in reading.subject.required
        self._may_lack, self._events = self._optional or events, events
        self._nulls = _NULLS if self._optional or events else frozenset()
        if events and self._optional:
            self._nulls = _NOBODY | ({"-1"} if role == "session" else set())
        elif events:
            self._nulls |= {"(not set)"}
        self._exact = asked == "text"
        self.kinds_seen: set[IdKind] = set()
        self._floats: bool | None = None  # Settled by the first batch that has an id.

    def __call__(self, column: Column) -> pd.Categorical:
        codes, cells = distinct(column.cells)
        came, untyped = cells.copy(), column.chunk.untyped
        if untyped and not self._exact and self._floats is None:
            self._note_spelling(cells)
        if not untyped and set(map(type, cells[present := pd.notna(cells)])) in ({int}, {UUID}):
            with suppress(ValueError):  # Python won't spell an integer of thousands of digits.
                cells[present] = np.fromiter(map(str, cells[present]), object)
        odd = _odd(cells)
        if self.kind not in (None, "text"):
            odd[~odd] = [not fits(key, self.kind) for key in cells[~odd]]
        column.apply(partial(self._key_in, untyped=untyped), codes, cells, odd)
        kept = np.r_[came[~odd][:1], came[odd][pd.notna(cells[odd])]]
        self.kinds_seen.update(map(kind_of, dict(zip(map(type, kept), kept, strict=True)).values()))
        return _categorical(codes, cells, odd)

    def _note_spelling(self, cells: np.ndarray) -> None:
        """pandas saves integer ids as 7.0 where their column has a gap, and R the gap as NA."""
        gaps = self._nulls | {""}
        if not any(cell not in gaps for cell in cells):
            return
        among_numbers = (c in gaps or c == "NA" or _NUMERIC.fullmatch(c) for c in cells[:1_000])
        if self._events and self._optional and all(among_numbers):
            self._nulls, gaps = self._nulls | {"NA"}, gaps | {"NA"}
        all_end_so = all(cell in gaps or _WHOLE_FLOAT.fullmatch(cell) for cell in cells)
        self._floats = all_end_so and (self._optional or self.kind == "integer" or "" in cells)

    def _key_in(self, cell: Any, untyped: bool) -> str | None:
        if self._may_lack and is_blank(cell):
            return None
        spells_null = isinstance(cell, str) and cell in self._nulls and not self._exact
        if spells_null and (untyped or self._events):
            return None
        if untyped and "\n" in cell and not is_blank(cell):
            raise Problem("runs over the end of its line. Look for a stray quote.")
        if untyped and _ROUNDED.fullmatch(cell):
            raise Problem(
                "is a long id that a spreadsheet has rounded. Export that column as text."
            )
        was_integer = untyped and self._floats and _WHOLE_FLOAT.fullmatch(cell)
        return key_in(cell[:-2] if was_integer else cell, self.kind)


def queries_in(column: Column) -> pd.Categorical:
    codes, cells = distinct(column.cells)
    column.apply(query_in, codes, cells, odd := _odd(cells))
    return _categorical(codes, cells, odd)


def words_in(column: Column, rule: Rule) -> pd.Categorical:
    codes, cells = distinct(column.cells)
    column.apply(rule, codes, cells)
    return _categorical(codes, cells, np.ones(len(cells), bool))


def _odd(cells: np.ndarray) -> np.ndarray:
    """Which cells need the rule."""
    if (text := as_text(cells)) is None:
        return np.ones(len(cells), bool)
    long = pc.greater(pc.binary_length(text), MAX_ID_BYTES)
    return np.array(pc.or_(pc.match_substring_regex(text, _ODD), long).fill_null(True))


def _categorical(codes: np.ndarray, keys: np.ndarray, ruled: np.ndarray) -> pd.Categorical:
    """Of the keys that a rule gave, None is no key, and "7" from 7 may be there already."""
    if pd.notna(keys[ruled]).any():
        places, keys = pd.factorize(keys)
        codes = places[codes]
    elif ruled.any():
        codes, keys = np.where(ruled, -1, (~ruled).cumsum() - 1)[codes], keys[~ruled]
    return pd.Categorical.from_codes(codes, pd.Index(keys, dtype=object), validate=False)
