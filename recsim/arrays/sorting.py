"""Sorting and grouping by integer columns."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np


class Groups(NamedTuple):
    """Groups in ascending order of their columns."""

    order: np.ndarray  # The rows, group after group.
    starts: np.ndarray  # Where each group begins in `order`.

    def firsts(self) -> np.ndarray:
        """The first row of each group."""
        return self.order[self.starts]

    def sizes(self) -> np.ndarray:
        return np.diff(self.starts, append=len(self.order))

    def labels(self) -> np.ndarray:
        """The group of each row."""
        labels = np.empty(len(self.order), np.int32)
        labels[self.order] = np.repeat(np.arange(len(self.starts), dtype=np.int32), self.sizes())
        return labels

    def reduce(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        return operation.reduceat(values[self.order], self.starts)


def sort_with_rows(keys: np.ndarray, key_bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Non-negative int64 keys in stable order, and the row of each. Overwrites `keys`.

    NumPy sorts plain integers many times faster than it finds their order, so each key carries
    its row in its low bits.
    """
    row_bits = len(keys).bit_length()
    if key_bits + row_bits > 63:
        rows = group(keys).order
        return keys[rows], rows
    rows = np.arange(len(keys), dtype=np.int32 if row_bits < 32 else np.int64)
    keys <<= row_bits
    keys |= rows
    keys.sort()
    np.bitwise_and(keys, (1 << row_bits) - 1, out=rows, casting="unsafe")
    keys >>= row_bits
    return keys, rows


def group(*columns: np.ndarray) -> Groups:
    """As `np.lexsort` on integer columns, the first of which counts most, but far faster."""
    if not len(columns[0]):
        return Groups(np.zeros(0, np.int32), np.zeros(0, np.int32))
    width = 63 - len(columns[0]).bit_length()
    digits = [digit.view(np.int64) for digit in _digits(columns, width)]
    keys, order = sort_with_rows(digits[0].copy(), width)
    for digit in digits[1:]:
        keys, rows = sort_with_rows(digit[order], width)
        order = order[rows]
    starts = run_starts(keys, *(digit[order] for digit in digits[:-1]))
    return Groups(order, np.flatnonzero(starts).astype(np.int32))


def _digits(columns: tuple[np.ndarray, ...], width: int) -> Iterator[np.ndarray]:
    """The columns' bits end to end, in pieces of this width, the least significant first."""
    digit, used = np.zeros(len(columns[0]), np.uint64), 0
    for column in reversed(columns):
        low = column.min()
        if not (bits := (int(column.max()) - int(low)).bit_length()):
            continue
        rest = np.subtract(column, low, dtype=np.int64).view(np.uint64)
        while used + bits > width:
            taken = width - used
            yield digit | (rest & (2**taken - 1)) << used
            rest >>= taken
            digit[:], used, bits = 0, 0, bits - taken
        rest <<= used
        digit |= rest
        used += bits
    yield digit


def run_starts(*columns: np.ndarray) -> np.ndarray:
    """Whether each row differs from the row before it."""
    starts = np.zeros(len(columns[0]), bool)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return starts


def run_origins(*columns: np.ndarray) -> np.ndarray:
    """For each row, the first row of its run of equal rows."""
    starts = run_starts(*columns)
    return np.flatnonzero(starts)[np.cumsum(starts) - 1]


def descending(values: np.ndarray) -> np.ndarray:
    """Integers for `group` that put the largest first. Positive floats sort as their bits do."""
    return -values.astype(np.float32, copy=False).view(np.int32)


def contains(ascending: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """`np.isin(wanted, ascending)`, without sorting either again."""
    if not len(ascending):
        return np.zeros(wanted.shape, bool)
    return ascending.take(ascending.searchsorted(wanted), mode="clip") == wanted
