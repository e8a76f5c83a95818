"""The application's rows, as sources for the reader."""

import json
from collections.abc import Generator
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import sqlalchemy as sa

from recsim.store import dialects
from recsim.store.application.selects import Selects
from recsim.store.bulk.scanning import across

if TYPE_CHECKING:
    import pandas as pd

_ROWS_A_FETCH = 2000
_INTEGERS = b"0123456789-, "
_FLOATS = _INTEGERS + b".e+null"


def rows(connection: sa.Connection, selects: Selects) -> Generator[tuple[Any, ...]]:
    streamed = selects.everything.execution_options(yield_per=_ROWS_A_FETCH)
    with connection.execute(streamed) as result:
        # Unlike Rows, plain tuples soon leave the garbage collector's sight.
        yield from map(tuple, chain.from_iterable(result.partitions()))


def frames(connections: list[sa.Connection], selects: Selects) -> "Generator[pd.DataFrame] | None":
    """Several times faster, as each column of a block comes as one JSON array.

    None unless the source is a table that the database can cut up. The column "row" has its key.
    """
    import pandas as pd

    dialect = dialects.of(connections[0])
    if selects.table is None or not (blocks := dialect.cut_up(connections[0], selects.table)):
        return None
    columns = selects.columns.copy()
    if "rating" not in columns:  # Repeats then differ only in their times.
        columns.pop("row", None)
    wanted = (getattr(sa.func, dialect.json_array)(column) for column in columns.values())
    select = selects.everything.order_by(None).with_only_columns(
        *(sa.cast(array, sa.Text) for array in wanted)
    )

    def read(connection: sa.Connection, block: str) -> "pd.DataFrame":
        arrays = connection.execute(select.where(sa.text(block))).one()
        return pd.DataFrame(dict(zip(columns, map(_cells, arrays), strict=True)), copy=False)

    return across(connections, read, blocks)


def _cells(array: str | None) -> Any:
    from recsim.files.chunks import objects

    text = (array or "[]").encode()[1:-1]
    if not text.translate(None, _INTEGERS):
        numbers = np.fromstring(text, np.int64, sep=",")
        if not len(numbers) or (numbers.min() > -(2**62) and numbers.max() < 2**62):  # Not clipped.
            return numbers
    elif not text.translate(None, _FLOATS):
        return np.fromstring(text.replace(b"null", b"nan"), sep=",")
    return objects(json.loads(b"[%b]" % text))
