"""Files, DataFrames and rows, read as checked batches. pandas loads when reading starts."""

from recsim.data.ids import IdKind
from recsim.files.options import DataSource, ImportOptions, ReadOptions
from recsim.files.reader import Reader
from recsim.files.subjects import ITEMS, RATINGS, SEARCHES
from recsim.files.table import BadRow

__all__ = [
    "BadRow",
    "DataSource",
    "ImportOptions",
    "ReadOptions",
    "Reader",
    "read_items",
    "read_ratings",
    "read_searches",
]


def read_ratings(
    source: DataSource,
    options: ReadOptions | None = None,
    *,
    user_kind: IdKind | None = None,
    item_kind: IdKind | None = None,
) -> Reader:
    """Batches of user and item (Categoricals of keys), rating (NaN if bare) and time."""
    return Reader(source, RATINGS, options, user_kind, item_kind)


def read_items(
    source: DataSource,
    options: ReadOptions | None = None,
    *,
    user_kind: IdKind | None = None,
    item_kind: IdKind | None = None,
) -> Reader:
    """Batches of item (keys), title if the source has one, and attributes, as in a Catalogue."""
    return Reader(source, ITEMS, options, user_kind, item_kind)


def read_searches(
    source: DataSource,
    options: ReadOptions | None = None,
    *,
    user_kind: IdKind | None = None,
    item_kind: IdKind | None = None,
) -> Reader:
    """Batches of query, item, user and session (Categoricals), time, results and count."""
    return Reader(source, SEARCHES, options, user_kind, item_kind)
