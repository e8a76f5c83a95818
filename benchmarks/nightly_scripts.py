"""What people run instead of recsim: `python -m benchmarks.nightly_scripts NAME URL OUT THREADS`.

Each reads a plain table of ratings, finds each item's 100 cosine neighbours and saves them.
The peers count an item among its own neighbours, so they are asked for one more.
"""

import sys
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

QUERY = "SELECT user_id, item_id, rating FROM plain"
K = 100


def with_pandas(url: str, out: str, threads: int) -> None:
    import pandas as pd
    from implicit.nearest_neighbours import CosineRecommender

    ratings = pd.read_sql(QUERY, url)
    users, items = (ratings[name].astype("category").cat.codes for name in ("user_id", "item_id"))
    model = CosineRecommender(K=K + 1, num_threads=threads)
    model.fit(csr_matrix((ratings.rating, (users, items))), show_progress=False)
    model.save(out)


def adbc_connection(url: str) -> Any:
    if url.startswith("sqlite"):
        from adbc_driver_sqlite.dbapi import connect

        url = url.removeprefix("sqlite:///")
    else:
        from adbc_driver_postgresql.dbapi import connect
    return connect(url.replace("+psycopg", ""))


def with_adbc(url: str, out: str, threads: int) -> None:
    with adbc_connection(url) as connection, connection.cursor() as cursor:
        cursor.execute(QUERY)
        _finish_as_an_expert(cursor.fetch_arrow_table(), out, threads)


def with_connectorx(url: str, out: str, threads: int) -> None:
    import connectorx

    url = url.replace("+psycopg", "")
    split = {"partition_on": "user_id", "partition_num": threads}
    _finish_as_an_expert(
        connectorx.read_sql(url, QUERY, return_type="arrow", **split), out, threads
    )


def _finish_as_an_expert(table: Any, out: str, threads: int) -> None:
    import similaripy

    users, items, values = (column.to_numpy() for column in table.columns)
    rows = csr_matrix((values.astype(np.float32), (items, users)))
    graph = similaripy.cosine(
        rows, k=K + 1, num_threads=threads, verbose=False, format_output="csr"
    )
    np.savez(out, data=graph.data, indices=graph.indices, indptr=graph.indptr)


SCRIPTS = {"pandas": with_pandas, "ADBC": with_adbc, "connectorx": with_connectorx}

if __name__ == "__main__":
    name, url, out, threads = sys.argv[1:]
    SCRIPTS[name](url, out, int(threads))
