"""Rows grouped by several integer columns, with one sort where the columns fit in 63 bits."""

from typing import NamedTuple

import numpy as np

_ROOM = 2**63


class Groups(NamedTuple):
    """Groups in ascending order of their columns."""

    order: np.ndarray  # The rows, group after group.
    starts: np.ndarray  # Where each group begins in `order`.

    def firsts(self) -> np.ndarray:
        """One row of each group."""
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


def group(*columns: np.ndarray) -> Groups:
    key = _packed(columns)
    order = np.argsort(key).astype(np.int32)
    return Groups(order, np.flatnonzero(run_starts(key[order])).astype(np.int32))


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


def _packed(columns: tuple[np.ndarray, ...]) -> np.ndarray:
    key = columns[0]
    for column in columns[1:]:
        while _span(key) * _span(column) >= _ROOM:
            if _span(key) > _span(column):
                key = group(key).labels()
            else:
                column = group(column).labels()
        key = _from_zero(key) * _span(column) + _from_zero(column)
    return key


def _span(column: np.ndarray) -> int:
    return int(column.max()) - int(column.min()) + 1 if len(column) else 1


def _from_zero(column: np.ndarray) -> np.ndarray:
    return np.subtract(column, column.min() if len(column) else 0, dtype=np.int64)
