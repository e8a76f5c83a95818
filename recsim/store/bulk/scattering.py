"""recsim's own ratings and events, read onto a cluster: by its workers, or else by the job."""

from collections.abc import Iterable
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from recsim.build.coded import CodedTable, Columns
from recsim.data.searches import ABSENT
from recsim.runtime.cluster import Cluster
from recsim.runtime.shards import Shards
from recsim.store import schema
from recsim.store.bulk import event_log
from recsim.store.bulk.buffers import RATING_COLUMNS, ColumnBuffers, piece_bytes
from recsim.store.bulk.scanning import across, blocks_of, since_condition, with_keys
from recsim.store.connections.remote import RemoteReaders
from recsim.store.tables import records, state
from recsim.store.tables.keys import TextsOf

_TRIED_BLOCKS = 4  # To see how large they are.
_MOST_BLOCKS_A_PIECE = 64


class _BlockReader(NamedTuple):
    table: str
    users: np.ndarray
    items: np.ndarray
    type_codes: np.ndarray | None
    dtypes: dict[str, str]

    def block(self, connection: sa.Connection, block: str) -> Columns:
        rows = records.read(connection, schema.metadata.tables[self.table], block)
        rows = with_keys(rows, self.users, self.items)
        own = {"user": np.maximum(rows["user_id"], ABSENT), "item": rows["item_id"]}
        if self.type_codes is not None:
            own["type"] = self.type_codes.take(rows["type_id"])
        return own | {name: rows[name] for name in self.dtypes if name not in own}

    def joined(self, blocks: Iterable[str], connection: sa.Connection) -> Columns:
        buffers = ColumnBuffers(self.dtypes)
        for block in blocks:
            buffers.extend(self.block(connection, block))
        return buffers.arrays()


def read(
    table: sa.Table,
    connections: list[sa.Connection],
    texts: TextsOf,
    since: int | None,
    cluster: Cluster,
    readers: RemoteReaders | None,
) -> CodedTable | None:
    """The codes are the store's numbers."""
    connection = connections[0]
    if (first := connection.scalar(sa.select(sa.func.min(table.c.user_id)))) is None:
        return None
    users, items = texts(schema.users.c.key), texts(schema.items.c.key)
    keys, dtypes = {"user": users.by_number(), "item": items.by_number()}, RATING_COLUMNS
    type_codes = None
    if table is schema.events:
        keys["type"], type_codes = event_log.type_codes(connection)
        dtypes = event_log.column_types(whole=False)

    reader = _BlockReader(table.name, users.there, items.there, type_codes, dtypes)
    blocks = blocks_of(connection, table, range(first, users.last + 1), since_condition(since))
    if readers:
        tried = blocks[:: len(blocks) // _TRIED_BLOCKS + 1]
        sizes = (sum(c.nbytes for c in reader.block(connection, block).values()) for block in tried)
        count = min(piece_bytes(cluster) // (max(sizes, default=0) + 1) + 1, _MOST_BLOCKS_A_PIECE)
        pieces = readers.read(
            [partial(reader.joined, some) for some in batched(blocks, count, strict=False)]
        )
        columns = Shards[Columns](pieces, [], cluster)
    else:
        buffers = ColumnBuffers(dtypes, cluster)
        for block in across(connections, reader.block, blocks):
            buffers.extend(block)
        columns = buffers.shards()
    kinds = {subject: state.kind(connection, subject) or "text" for subject in schema.KEYS_OF}
    return CodedTable(columns, keys, kinds) if columns.pieces else None
