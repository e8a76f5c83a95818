"""Whole sources in memory, under the same rules as the store's."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from recsim.data.catalogue import Catalogue, Cells
from recsim.data.events import KNOWN_TYPES, EventLog
from recsim.data.hashes import hashes_in
from recsim.data.ratings import Ratings, ratings_from_columns
from recsim.data.searches import ABSENT, SearchLog
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import Vocabulary
from recsim.files import (
    DataSource,
    ReadOptions,
    read_events,
    read_items,
    read_ratings,
    read_searches,
)

if TYPE_CHECKING:
    import pandas as pd


def collect_ratings(
    source: DataSource | Ratings | None, options: ReadOptions | None = None
) -> Ratings:
    if isinstance(source, Ratings):
        return source
    reader = read_ratings(() if source is None else source, options)
    batches = list(reader.in_large_batches())
    user_keys, user_codes = _keys_and_codes(batches, "user")
    item_keys, item_codes = _keys_and_codes(batches, "item")
    values, times = _joined(batches, "rating", np.float32), _joined(batches, "time", np.int64)
    del batches
    users, user_positions = Vocabulary.of(user_keys, reader.user_kind or "text")
    items, item_positions = Vocabulary.of(item_keys, reader.item_kind or "text")
    ratings = ratings_from_columns(
        users, items, user_positions[user_codes], item_positions[item_codes], values, times
    )
    return replace(ratings, counts=reader.holds_counts)


def collect_events(
    source: DataSource | EventLog | None, options: ReadOptions | None = None
) -> EventLog:
    """The rows in source order."""
    if isinstance(source, EventLog):
        return source
    reader = read_events(() if source is None else source, options)
    batches, hashes = [], {name: [np.empty(0, np.int64)] for name in ("order", "session")}
    for batch in reader.in_large_batches():
        for name, own in hashes.items():
            own.append(hashes_in(batch.pop(name).array))
        batches.append(batch)
    user_keys, user = _keys_and_codes(batches, "user")
    item_keys, item = _keys_and_codes(batches, "item")
    names, type_ = _keys_and_codes(batches, "type")
    users, user_positions = Vocabulary.of(user_keys, reader.user_kind or "text")
    items, item_positions = Vocabulary.of(item_keys, reader.item_kind or "text")
    types = [*KNOWN_TYPES, *sorted(set(names).difference(KNOWN_TYPES))]
    time, quantity = _joined(batches, "time", np.int64), _joined(batches, "quantity", np.float32)
    order, session = (np.concatenate(own) for own in hashes.values())
    return EventLog(
        users=users,
        items=items,
        types=types,
        user=np.append(user_positions, np.int32(ABSENT))[user],
        item=item_positions[item],
        type=np.array(list(map(types.index, names)), np.int16)[type_],
        time=time if (time != NO_TIME).any() else None,
        order=order if (order != ABSENT).any() else None,
        session=session if (session != ABSENT).any() else None,
        quantity=None if np.isnan(quantity).all() else quantity,
    )


def collect_items(source: DataSource | Catalogue, options: ReadOptions | None = None) -> Catalogue:
    """Where an item has several rows, the last cell that has a value wins in each column."""
    if isinstance(source, Catalogue):
        return source
    reader = read_items(source, options)
    rows = (row for batch in reader for row in zip(batch["item"], batch["cells"], strict=True))
    found = Catalogue.of(rows, "text")
    # A column that is empty in every row can still be named in a filter.
    names = [*reader.columns.keys() & {"title"}, *reader.attributes]
    empty = Cells.of([None] * len(found.keys))
    return Catalogue(
        found.keys, reader.item_kind or "text", dict.fromkeys(names, empty) | found.columns
    )


def collect_searches(
    source: DataSource | SearchLog, options: ReadOptions | None = None
) -> SearchLog:
    if isinstance(source, SearchLog):
        return source
    reader = read_searches(source, options)
    batches = list(reader.in_large_batches())
    spellings, query = _keys_and_codes(batches, "query")
    item_keys, item = _keys_and_codes(batches, "item")
    return SearchLog(
        spellings=spellings,
        item_keys=item_keys,
        item_kind=reader.item_kind or "text",
        query=query,
        item=item,
        user=_keys_and_codes(batches, "user")[1],
        session=_keys_and_codes(batches, "session")[1].astype(np.int64),
        time=_joined(batches, "time", np.int64),
        results=_joined(batches, "results", np.int32),
        count=_joined(batches, "count", np.int32),
    )


def _keys_and_codes(batches: list["pd.DataFrame"], name: str) -> tuple[list[str], np.ndarray]:
    """The distinct keys of a column over all batches, and each row's place among them."""
    from pandas.api.types import union_categoricals

    if not batches:
        return [], np.empty(0, np.int32)
    columns = [batch[name].array for batch in batches]
    whole = union_categoricals(columns) if len(columns) > 1 else columns[0]
    return whole.categories.tolist(), whole.codes.astype(np.int32, copy=False)


def _joined(batches: list["pd.DataFrame"], name: str, dtype: type) -> np.ndarray:
    return np.concatenate([np.empty(0, dtype), *(b[name].to_numpy() for b in batches)], dtype=dtype)
