"""recsim's own ratings and events, passed on to a cluster block by block as they are read."""

import numpy as np
import sqlalchemy as sa

from recsim.build.coded import CodedTable, Columns
from recsim.data.searches import ABSENT
from recsim.runtime.cluster import Cluster
from recsim.store import schema
from recsim.store.bulk import event_log
from recsim.store.bulk.buffers import RATING_COLUMNS, ColumnBuffers
from recsim.store.bulk.scanning import scan, since_condition, with_keys
from recsim.store.tables import state
from recsim.store.tables.keys import TextsOf


def read(
    table: sa.Table,
    connections: list[sa.Connection],
    texts: TextsOf,
    since: int | None,
    cluster: Cluster,
) -> CodedTable | None:
    """The codes are the store's numbers."""
    connection = connections[0]
    if (first := connection.scalar(sa.select(sa.func.min(table.c.user_id)))) is None:
        return None
    users, items = texts(schema.users.c.key), texts(schema.items.c.key)
    keys, dtypes = {"user": users.by_number(), "item": items.by_number()}, RATING_COLUMNS
    if table is schema.events:
        keys["type"], type_codes = event_log.type_codes(connection)
        dtypes = event_log.column_types(whole=False)

    def split(rows: np.ndarray) -> Columns:
        rows = with_keys(rows, users, items)
        own = {"user": np.maximum(rows["user_id"], ABSENT), "item": rows["item_id"]}
        if "type" in dtypes:
            own["type"] = type_codes.take(rows["type_id"])
        return own | {name: rows[name] for name in dtypes if name not in own}

    buffers = ColumnBuffers(dtypes, cluster)
    numbers = range(first, users.last + 1)
    for block in scan(connections, table, numbers, split, since_condition(since)):
        buffers.extend(block)
    kinds = {subject: state.kind(connection, subject) or "text" for subject in schema.KEYS_OF}
    return CodedTable(columns, keys, kinds) if (columns := buffers.shards()).pieces else None
