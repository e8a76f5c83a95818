"""Whole tables of records, read in blocks with no Python object for a row."""

from collections.abc import Callable, Generator, Iterator
from queue import SimpleQueue

import numpy as np
import sqlalchemy as sa

from recsim.data.times import NO_TIME
from recsim.runtime.workers import Workers
from recsim.store import dialects
from recsim.store.tables import records

_LEAST_USERS, _MOST_USERS = 16, 2048
_BLOCKS_WANTED = 256


def scan[Block](
    connections: list[sa.Connection],
    table: sa.Table,
    users: range,
    convert: Callable[[np.ndarray], Block],
    condition: str | None = None,
) -> Iterator[Block]:
    """`convert` of each block of records. The connections see one moment."""
    blocks = blocks_of(connections[0], table, users, condition)
    return across(connections, lambda own, where: convert(records.read(own, table, where)), blocks)


def blocks_of(
    connection: sa.Connection, table: sa.Table, users: range, condition: str | None
) -> list[str]:
    """Conditions that between them select each row once."""
    if (blocks := dialects.of(connection).cut_up(connection, table)) is None:
        width = min(max(len(users) // _BLOCKS_WANTED, _LEAST_USERS), _MOST_USERS)
        blocks = [f"user_id >= {first} AND user_id < {first + width}" for first in users[::width]]
    return blocks if condition is None else [f"{block} AND {condition}" for block in blocks]


def with_keys(rows: np.ndarray, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """The records whose item and user, unless a guest, are still there, by `Texts.there`."""
    is_whole = users.take(rows["user_id"], mode="clip") | (rows["user_id"] < 0)
    is_whole &= items.take(rows["item_id"], mode="clip")
    return rows if is_whole.all() else rows[is_whole]


def since_condition(since: int | None) -> str | None:
    """Rows without a time are in every window."""
    return None if since is None else f"(time >= {int(since)} OR time = {NO_TIME})"


def across[Block](
    connections: list[sa.Connection], read: Callable[[sa.Connection, str], Block], blocks: list[str]
) -> Generator[Block]:
    """Each block's result in turn, read on a thread a connection."""
    if len(connections) == 1:  # It may be one that only this thread can use.
        yield from (read(connections[0], block) for block in blocks)
        return
    idle: SimpleQueue[sa.Connection] = SimpleQueue()
    for connection in connections:
        idle.put(connection)

    def read_on_idle(_: None, block: str) -> Block:
        connection = idle.get()
        try:
            return read(connection, block)
        finally:
            idle.put(connection)

    yield from Workers(len(connections)).map(read_on_idle, None, blocks)
