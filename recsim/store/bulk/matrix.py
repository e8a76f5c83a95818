"""From the stored ratings, in the table's order, to the matrix in the order of the ids."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from recsim.arrays.csr import entries_of
from recsim.arrays.sorting import sort_with_rows
from recsim.data.ratings import Ratings
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import Vocabulary
from recsim.runtime.workers import Workers
from recsim.store import schema
from recsim.store.bulk.buffers import ColumnBuffers
from recsim.store.bulk.scanning import scan
from recsim.store.tables import state
from recsim.store.tables.keys import TextsOf

_ENTRIES_A_BLOCK = 1 << 16  # Its arrays stay in the processor's cache.


class _NumberedIds(NamedTuple):
    vocabulary: Vocabulary
    position: np.ndarray  # By number.


def read(
    connections: list[sa.Connection], texts: TextsOf, precision: type
) -> Callable[[Workers], Ratings]:
    """Sorting needs no database, so it is left for the caller to run after the transaction."""
    connection = connections[0]
    if connection.scalar(sa.select(schema.ratings.c.user_id).limit(1)) is None:
        nobody, none = Vocabulary.of([])[0], np.empty(0, np.int32)
        kinds = (state.kind(connection, subject) or "text" for subject in schema.KEYS_OF)
        ids = [replace(nobody, kind=kind) for kind in kinds]
        return lambda _: Ratings(
            ids[0], ids[1], np.zeros(1, np.int64), none, none.astype(precision), None
        )
    users, items = texts(schema.users.c.key), texts(schema.items.c.key)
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
    columns = ColumnBuffers(
        {"user": "i4", "length": "i4", "item": "i4", "value": precision, "time": "i8"}
    )
    for block in scan(connections, schema.ratings, range(1, users.last + 1), split):
        columns.extend(block)
    return partial(
        _arrange,
        _NumberedIds(*users.vocabulary(used_users, state.kind(connection, "user"))),
        _NumberedIds(*items.vocabulary(used_items, state.kind(connection, "item"))),
        columns.arrays(),
    )


def _arrange(
    users: _NumberedIds, items: _NumberedIds, columns: dict[str, np.ndarray], workers: Workers
) -> Ratings:
    """Empties `columns` as it goes, so that only one column is ever held twice."""
    if columns["time"].max(initial=NO_TIME) == NO_TIME:
        del columns["time"]
    owners, lengths = users.position[columns.pop("user")], columns.pop("length")
    by_owner = owners.argsort()
    starts, lengths = (np.cumsum(lengths, dtype=np.int64) - lengths)[by_owner], lengths[by_owner]
    first_run = np.r_[0, np.cumsum(np.bincount(owners, minlength=len(users.vocabulary)))]
    indptr = np.r_[0, np.cumsum(lengths, dtype=np.int64)][first_run]
    entries, n_items = int(indptr[-1]), len(items.vocabulary)
    marks = indptr.searchsorted(np.arange(0, entries, _ENTRIES_A_BLOCK))
    blocks = list(pairwise(np.unique(np.append(marks, len(users.vocabulary))).tolist()))
    indices = np.empty(entries, np.int32)
    source = np.empty(entries, np.min_scalar_type(entries))

    def for_each_block(function: Callable[..., None], shared: np.ndarray | None) -> None:
        with workers.sharing(shared) as pool:
            list(pool.map(function, blocks))

    def sort(numbers: np.ndarray, block: tuple[int, int]) -> None:
        own, runs = indptr[block[0] : block[1] + 1], slice(*first_run[list(block)])
        rows = entries_of(starts[runs], lengths[runs])[1]
        positions = items.position.take(numbers.take(rows))
        cells = np.repeat(np.arange(len(own) - 1) * n_items, np.diff(own))
        cells += positions
        order = sort_with_rows(cells, (len(own) * n_items).bit_length())[1]
        indices[own[0] : own[-1]] = positions.take(order)
        source[own[0] : own[-1]] = rows.take(order)

    def in_order(column: np.ndarray) -> np.ndarray:
        def gather(_: None, block: tuple[int, int]) -> None:
            span = slice(indptr[block[0]], indptr[block[1]])
            column.take(source[span], out=arranged[span], mode="clip")  # "raise" would buffer.

        arranged = np.empty_like(column)
        for_each_block(gather, None)
        return arranged

    for_each_block(sort, columns.pop("item"))
    values = in_order(columns.pop("value"))
    times = in_order(columns.pop("time")) if "time" in columns else None
    return Ratings(users.vocabulary, items.vocabulary, indptr, indices, values, times)
