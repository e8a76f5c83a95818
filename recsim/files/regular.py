"""The quick way through delimited text.

pandas pads short lines and forgives stray quotes without a word. So it gets only the blocks in
which every row has all its cells, with no padding and with quotes in their proper places.
"""

import csv
import io
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from recsim.files.heading import Heading
from recsim.files.text import Block

_NEWLINE, _QUOTE, _ZERO, _NINE = b'\n"09'
_STAND_IN = "\x1f"  # pandas' fast parser takes only separators of one byte.
_ID_ROLES = ("user", "item", "session")

Parsed = tuple[list[pd.Series], np.ndarray]  # The columns, and each row's line.


class Format(NamedTuple):
    separator: str
    quoting: bool
    heading: Heading
    numeric_roles: tuple[str, ...]  # Those that pandas may read as numbers.


def parse_regular(block: Block, form: Format) -> Parsed | None:
    """None if the block is not regular."""
    text, separator, layout = block.text, form.separator, form.heading.layout
    if not text or "\0" in text or _STAND_IN in text:
        return None
    if len(separator.encode()) > 1:
        text, separator = text.replace(separator, _STAND_IN), _STAND_IN
    raw = text.encode()
    data = np.frombuffer(raw, np.uint8)
    quoted = form.quoting and '"' in text
    cells = _cell_bounds(data, ord(separator), len(layout.names), quoted)
    if cells is None or _has_padding(text, data, *cells):
        return None
    starts, ends = cells
    if quoted:  # From here on, only what is inside the quotes matters.
        in_quotes = data[starts] == _QUOTE
        starts, ends = starts + in_quotes, ends - in_quotes
    opens_empty = starts[:, 0] == ends[:, 0]
    if (starts[opens_empty] == ends[opens_empty]).all(axis=1).any():
        return None

    frame = _parse(raw, form._replace(separator=separator, quoting=quoted), starts, ends)
    header, first = form.heading.header, frame[0]
    if len(frame) != len(starts) or (header and _is_text(first) and (first == header[0]).any()):
        return None
    is_newline, lines = data == _NEWLINE, np.arange(len(starts))
    if np.count_nonzero(is_newline) > len(lines):
        lines = np.flatnonzero(is_newline).searchsorted(starts[:, 0])
    return [column for _, column in frame.items()], lines + block.first_line


def _parse(raw: bytes, form: Format, starts: np.ndarray, ends: np.ndarray) -> pd.DataFrame:
    """pandas is several times faster where it may choose a column's type, even if that is text."""
    data, layout = np.frombuffer(raw, np.uint8), form.heading.layout
    numeric = {at for role, at in layout.roles.items() if role in form.numeric_roles}
    textual = [at for at in range(len(layout.names)) if at not in numeric]
    integers = {
        at
        for role, at in layout.roles.items()
        if role in _ID_ROLES and _open_like_integers(data, starts[:, at], ends[:, at])
    }

    def parse(as_text: Iterable[int]) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(raw),
            sep=form.separator,
            header=None,
            dtype=dict.fromkeys(as_text, str),
            keep_default_na=False,
            na_values={at: [""] for at in numeric},
            quoting=csv.QUOTE_MINIMAL if form.quoting else csv.QUOTE_NONE,
            low_memory=False,
        )

    may_pass_for_numbers = {at for at in textual if data[starts[:, at]].max() <= _NINE}
    frame = parse(may_pass_for_numbers - integers)
    if all(_is_text(frame[at]) or (at in integers and frame[at].dtype == int) for at in textual):
        return frame
    return parse(textual)  # A spelling such as 1e3 or TRUE was lost.


def _is_text(column: pd.Series) -> bool:
    return infer_dtype(column, skipna=False) == "string"


def _cell_bounds(
    data: np.ndarray, separator: int, width: int, quoted: bool
) -> tuple[np.ndarray, np.ndarray] | None:
    """Where each cell starts and ends, a row a row. Blank lines are left out."""
    is_end = data == _NEWLINE
    is_end |= data == separator
    if quoted:
        is_quote = data == _QUOTE
        quotes = np.flatnonzero(is_quote)
        # The block ends in a newline, so index -1 serves a quote at its very start.
        outer = np.r_[quotes[::2] - 1, quotes[1::2] + 1]
        if len(quotes) % 2 or not (is_end[outer] | is_quote[outer]).all():
            return None
        is_end &= ~np.logical_xor.accumulate(is_quote)
    ends = np.flatnonzero(is_end)
    starts = np.r_[0, ends[:-1] + 1]
    ends_row = data[ends] == _NEWLINE
    blank = ends_row & (starts == ends) & np.r_[True, ends_row[:-1]]
    if blank.any():
        starts, ends, ends_row = starts[~blank], ends[~blank], ends_row[~blank]
    rows = np.count_nonzero(ends_row)
    if not rows or len(ends) != rows * width or not ends_row[width - 1 :: width].all():
        return None
    return starts.reshape(rows, width), ends.reshape(rows, width)


def _has_padding(text: str, data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> bool:
    filled = starts < ends
    for pad in " \t\xa0":
        if pad in text:
            spelt = pad.encode()
            at_start = (data[starts] == spelt[0]) & filled
            at_end = (data[ends - len(spelt)] == spelt[0]) & filled
            for places in starts[at_start], ends[at_end] - len(spelt):
                if (data[places + len(spelt) - 1] == spelt[-1]).any():
                    return True
    return False


def _open_like_integers(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> bool:
    """Then, read as integers, they spell the same again: no sign, leading zero or space."""
    first, last, lengths = data[starts], data[ends - 1], ends - starts
    plain = (first <= _NINE) & ((first > _ZERO) | (first == _ZERO) & (lengths == 1))
    return bool(plain.all() and last.min() >= _ZERO and lengths.max() < 19)
