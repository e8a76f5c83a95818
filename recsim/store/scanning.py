"""Whole tables of records, read in blocks with no Python object for a row."""

from collections.abc import Callable, Iterator
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

import numpy as np
import sqlalchemy as sa

from recsim.runtime.workers import Workers
from recsim.store import dialects

Block = TypeVar("Block")

_LEAST_USERS, _MOST_USERS = 16, 2048
_BLOCKS_WANTED = 256


def scan(
    connections: list[sa.Connection],
    table: sa.Table,
    users: range,
    convert: Callable[[np.ndarray], Block],
    condition: str | None = None,
) -> Iterator[Block]:
    """`convert` of each block of records, on a thread a connection. They see one moment."""
    dialect = dialects.of(connections[0])
    blocks = dialect.page_ranges(connections[0], table)
    if blocks is None:
        width = min(max(len(users) // _BLOCKS_WANTED, _LEAST_USERS), _MOST_USERS)
        blocks = [f"user_id >= {first} AND user_id < {first + width}" for first in users[::width]]
    idle: SimpleQueue[sa.Connection] = SimpleQueue()
    for connection in connections:
        idle.put(connection)

    def read(_: None, block: str) -> Block:
        connection = idle.get()
        try:
            where = block if condition is None else f"{block} AND {condition}"
            records = dialect.read_records(partial(dialect.fetch_on, connection), table, where)
        finally:
            idle.put(connection)
        return convert(records)

    if len(connections) == 1:  # It may be one that only this thread can use.
        return (read(None, block) for block in blocks)
    return Workers(len(connections)).map(read, None, blocks)
