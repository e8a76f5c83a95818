"""A table of ratings or events as it was read: in any order, with codes in the place of ids."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from recsim.data.ids import IdKind
from recsim.runtime.shards import Shards

Columns = dict[str, np.ndarray]


class CodedTable(NamedTuple):
    """A guest's user is ABSENT. Where there is a column "row", a later row has a greater one."""

    columns: Shards[Columns]
    keys: Mapping[str, list[str]]  # By code, for "user", "item" and "type".
    kinds: Mapping[str, IdKind]


def in_row_order(columns: Columns) -> Columns:
    """Without the column "row". It changes the dict, so that only one column is held twice."""
    order = columns.pop("row", np.empty(0))
    if (order[1:] < order[:-1]).any():
        order = order.argsort(kind="stable")  # The quickest on long sorted runs.
        for name in columns:
            columns[name] = columns[name][order]
    return columns
