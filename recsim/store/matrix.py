"""From the stored ratings, in the table's order, to the matrix in the order of the ids."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from recsim.arrays.csr import entries_of
from recsim.arrays.sorting import sort_with_rows
from recsim.data.ids import IdKind
from recsim.data.ratings import Ratings
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import Vocabulary
from recsim.runtime.workers import Workers
from recsim.store import schema, state
from recsim.store.growing import Columns
from recsim.store.keys import AllKeys, Texts
from recsim.store.scanning import scan

_ENTRIES_A_BLOCK = 1 << 16  # Its arrays stay in the processor's cache.


class Ids(NamedTuple):
    vocabulary: Vocabulary
    position: np.ndarray  # By number.


class Unsorted(NamedTuple):
    users: Ids
    items: Ids
    columns: dict[str, np.ndarray]


def read(connections: list[sa.Connection], ids: AllKeys, precision: type = np.float32) -> Unsorted:
    connection = connections[0]
    users, items = ids.users, ids.items
    used_users, used_items = np.zeros(users.last + 1, bool), np.zeros(items.last + 1, bool)

    def split(records: np.ndarray) -> dict[str, np.ndarray]:
        user, item = records["user_id"].copy(), records["item_id"].copy()
        starts = np.flatnonzero(np.r_[len(user) > 0, user[1:] != user[:-1]])
        if not (users.has(user[starts]).all() and items.has(item).all()):
            return split(records[users.has(user) & items.has(item)])
        used_users[user[starts]] = used_items[item] = True
        return {
            "user": user[starts],
            "length": np.diff(starts, append=len(user)),
            "item": item,
            "value": records["rating"].astype(precision),
            "time": records["time"].copy(),
        }

    # Users come as runs: a user's number, and how many rows in a row are theirs.
    columns = Columns(
        {"user": "i4", "length": "i4", "item": "i4", "value": precision, "time": "i8"}
    )
    for block in scan(connections, schema.ratings, range(1, users.last + 1), split):
        columns.extend(block)
    return Unsorted(
        _ids(users, used_users, state.kind(connection, "user")),
        _ids(items, used_items, state.kind(connection, "item")),
        columns.arrays(),
    )


def arrange(unsorted: Unsorted, workers: Workers) -> Ratings:
    """Empties `unsorted.columns` as it goes, so that only one column is ever held twice."""
    users, items, columns = unsorted
    if columns["time"].max(initial=NO_TIME) == NO_TIME:
        del columns["time"]
    runs = _Runs.of(users.position[columns.pop("user")], columns.pop("length"), users.vocabulary)
    entries = int(runs.indptr[-1])
    marks = runs.indptr.searchsorted(np.arange(0, entries, _ENTRIES_A_BLOCK))
    blocks = list(pairwise(np.unique(np.append(marks, len(users.vocabulary))).tolist()))
    indices = np.empty(entries, np.int32)
    source = np.empty(entries, np.min_scalar_type(entries))

    def for_each_block(function: Callable[..., None], shared: np.ndarray | None) -> None:
        with workers.sharing(shared) as pool:
            list(pool.map(function, blocks))

    def sort(numbers: np.ndarray, block: tuple[int, int]) -> None:
        indptr = runs.indptr[block[0] : block[1] + 1]
        rows = runs.rows_of(*block)
        positions = items.position.take(numbers.take(rows))
        order = _order_in_rows(positions, np.diff(indptr), len(items.vocabulary))
        indices[indptr[0] : indptr[-1]] = positions.take(order)
        source[indptr[0] : indptr[-1]] = rows.take(order)

    def in_order(column: np.ndarray) -> np.ndarray:
        def gather(_: None, block: tuple[int, int]) -> None:
            span = slice(runs.indptr[block[0]], runs.indptr[block[1]])
            column.take(source[span], out=arranged[span], mode="clip")  # "raise" would buffer.

        arranged = np.empty_like(column)
        for_each_block(gather, None)
        return arranged

    for_each_block(sort, columns.pop("item"))
    values = in_order(columns.pop("value"))
    times = in_order(columns.pop("time")) if "time" in columns else None
    return Ratings(users.vocabulary, items.vocabulary, runs.indptr, indices, values, times)


class _Runs(NamedTuple):
    """The runs, by their users' positions."""

    starts: np.ndarray
    lengths: np.ndarray
    first_of_user: np.ndarray
    indptr: np.ndarray

    @classmethod
    def of(cls, positions: np.ndarray, lengths: np.ndarray, users: Vocabulary) -> "_Runs":
        order = positions.argsort()
        starts = (np.cumsum(lengths, dtype=np.int64) - lengths)[order]
        lengths = lengths[order]
        first_of_user = np.r_[0, np.cumsum(np.bincount(positions, minlength=len(users)))]
        indptr = np.r_[0, np.cumsum(lengths, dtype=np.int64)][first_of_user]
        return cls(starts, lengths, first_of_user, indptr)

    def rows_of(self, first_user: int, end_user: int) -> np.ndarray:
        span = slice(self.first_of_user[first_user], self.first_of_user[end_user])
        return entries_of(self.starts[span], self.lengths[span])[1]


def _order_in_rows(positions: np.ndarray, lengths: np.ndarray, n_items: int) -> np.ndarray:
    cells = np.repeat(np.arange(len(lengths)) * n_items, lengths)
    cells += positions
    return sort_with_rows(cells, (len(lengths) * n_items).bit_length())[1]


def _ids(keys: Texts, used: np.ndarray, kind: IdKind | None) -> Ids:
    numbers = np.flatnonzero(used)
    vocabulary, positions = Vocabulary.of(keys.of(numbers), kind or "text")
    by_number = np.zeros(len(used), np.int32)
    by_number[numbers] = positions
    return Ids(vocabulary, by_number)
