"""Columns of ids and of queries, as Categoricals."""

import re
from contextlib import suppress
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from recsim.data.cells import key_in, query_in
from recsim.data.ids import IdKind, fits, kind_of
from recsim.data.spelling import Problem, is_blank
from recsim.files.columns.column import Column, as_text, distinct
from recsim.files.columns.layout import Reading
from recsim.limits import MAX_ID_BYTES

# What a spreadsheet leaves of a long number, such as an ISBN.
_ROUNDED = re.compile(r"[0-9][.,][0-9]+E\+[1-9][0-9]")
_WHOLE_FLOAT = re.compile(r"(0|[1-9][0-9]{0,14})\.0")
_NULLS = ("NULL", "\\N")  # As database dumps spell a missing id.
# All that a rule could refuse or change, and a little more.
_ODD = r"^(?:$|[\pZ\pC]|NULL$|\\N$)|[\x00\n]|E\+|\.0$"


class Ids:
    """Reads one column's ids, and remembers the types in which they came."""

    def __init__(self, role: str, reading: Reading, fixed: IdKind | None) -> None:
        asked = reading.options.id_kind(role)
        self.kind = fixed or (asked if role in ("user", "item") else None)
        self._optional, self._exact = role not in reading.subject.required, asked == "text"
        self.kinds_seen: set[IdKind] = set()
        self._floats: bool | None = None  # Settled by the first batch that has an id.

    def __call__(self, column: Column) -> pd.Categorical:
        codes, cells = distinct(column.cells)
        came, untyped = cells.copy(), column.chunk.untyped
        if untyped and not self._exact and self._floats is None:
            self._note_floats(cells)
        if not untyped and set(map(type, cells)) in ({int}, {UUID}):
            with suppress(ValueError):  # Python won't spell an integer of thousands of digits.
                cells = np.fromiter(map(str, cells), object)
        odd = _odd(cells)
        if self.kind not in (None, "text"):
            odd[~odd] = [not fits(key, self.kind) for key in cells[~odd]]
        column.apply(self._key_in_text if untyped else self._key_in, codes, cells, odd)
        kept = came[pd.notna(cells)] if odd.any() else came[:1]
        self.kinds_seen.update(map(kind_of, dict(zip(map(type, kept), kept, strict=True)).values()))
        return _categorical(codes, cells, merge=odd.any())

    def _note_floats(self, cells: np.ndarray) -> None:
        """pandas saves integer ids as 7.0 where their column has a gap. Then all of them end so."""
        gaps = ("", *_NULLS) if self._optional else ("",)
        if any(cell not in gaps for cell in cells):
            all_end_so = all(cell in gaps or _WHOLE_FLOAT.fullmatch(cell) for cell in cells)
            self._floats = all_end_so and (self._optional or self.kind == "integer" or "" in cells)

    def _key_in(self, cell: object) -> str | None:
        return None if self._optional and is_blank(cell) else key_in(cell, self.kind)

    def _key_in_text(self, cell: str) -> str | None:
        if self._optional and not self._exact and cell in _NULLS:
            return None
        if "\n" in cell and not is_blank(cell):
            raise Problem("runs over the end of its line. Look for a stray quote.")
        if _ROUNDED.fullmatch(cell):
            raise Problem(
                "is a long id that a spreadsheet has rounded. Export that column as text."
            )
        return self._key_in(cell[:-2] if self._floats and _WHOLE_FLOAT.fullmatch(cell) else cell)


def queries_in(column: Column) -> pd.Categorical:
    codes, cells = distinct(column.cells)
    column.apply(query_in, codes, cells, odd := _odd(cells))
    return _categorical(codes, cells, merge=odd.any())


def _odd(cells: np.ndarray) -> np.ndarray:
    """Which cells need the rule."""
    if (text := as_text(cells)) is None:
        return np.ones(len(cells), bool)
    long = pc.greater(pc.binary_length(text), MAX_ID_BYTES)
    return np.array(pc.or_(pc.match_substring_regex(text, _ODD), long).fill_null(True))


def _categorical(codes: np.ndarray, keys: np.ndarray, *, merge: object) -> pd.Categorical:
    """7 and "7" are two cells but one key; None is no key."""
    if merge:
        places, keys = pd.factorize(keys)
        codes = places[codes]
    return pd.Categorical.from_codes(codes, pd.Index(keys, dtype=object), validate=False)
