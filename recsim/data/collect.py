"""Whole sources in memory, under the same rules as the store's."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from recsim.data.catalogue import Catalogue
from recsim.data.ratings import Ratings
from recsim.data.reading import ReadOptions, read_items, read_ratings, read_searches
from recsim.data.searches import ABSENT, SearchLog
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import Vocabulary

if TYPE_CHECKING:
    import pandas as pd


def collect_ratings(source: Any, options: ReadOptions | None = None) -> Ratings:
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
    return ratings_from_columns(
        users, items, user_positions[user_codes], item_positions[item_codes], values, times
    )


def collect_items(source: Any, options: ReadOptions | None = None) -> Catalogue:
    """Where an item has several rows, the last cell that has a value wins in each column."""
    if isinstance(source, Catalogue):
        return source
    reader = read_items(source, options)
    keys: dict[str, None] = {}
    cells: dict[str, dict[str, Any]] = {}
    for batch in reader:
        batch_keys = batch.pop("item").tolist()
        keys.update(dict.fromkeys(batch_keys))
        for name, column in batch.items():
            pairs = zip(batch_keys, column.tolist(), strict=True)
            cells.setdefault(name, {}).update(pair for pair in pairs if pair[1] is not None)
    columns = {name: list(map(by_key.get, keys)) for name, by_key in cells.items()}
    return Catalogue(list(keys), reader.item_kind or "text", columns)


def collect_searches(source: Any, options: ReadOptions | None = None) -> SearchLog:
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


def ratings_from_columns(
    users: Vocabulary,
    items: Vocabulary,
    user_positions: np.ndarray,
    item_positions: np.ndarray,
    values: np.ndarray,
    times: np.ndarray | None,
) -> Ratings:
    """Rows in any order. Of a pair's rows a rating beats a bare event, then the latest time wins,
    then the later row."""
    item_bits = len(items).bit_length()
    pairs = user_positions.astype(np.int64)
    pairs <<= item_bits
    pairs |= item_positions
    values = values.astype(np.float32, copy=False)
    if times is not None and times.max(initial=NO_TIME) == NO_TIME:
        times = None
    if not (pairs[1:] > pairs[:-1]).all():
        pairs, rows = _sort_stably(pairs, len(users).bit_length() + item_bits)
        repeats = pairs[1:] == pairs[:-1]
        if repeats.any():
            keep = _winners(repeats, rows, values, times)
            pairs, rows = pairs[keep], rows[keep]
        values, times = values[rows], None if times is None else times[rows]
    indptr = pairs.searchsorted(np.arange(len(users) + 1, dtype=np.int64) << item_bits)
    pairs &= (1 << item_bits) - 1
    return Ratings(users, items, indptr, pairs.astype(np.int32), values, times)


def ratings_frame(ratings: Ratings) -> "pd.DataFrame":
    """Columns user, item (in their type), rating (NaN if bare) and time (UTC, or NaT)."""
    import pandas as pd

    times = np.full(len(ratings), NO_TIME) if ratings.times is None else ratings.times
    return pd.DataFrame(
        {
            "user": pd.Index(ratings.users.ids()).take(ratings.user_of_entries()),
            "item": pd.Index(ratings.items.ids()).take(ratings.indices),
            "rating": _as_written(ratings.values),
            "time": pd.DatetimeIndex(times.view("datetime64[us]"), tz="UTC"),
        }
    )


def _as_written(values: np.ndarray) -> np.ndarray:
    """Double precision, in which a stored 4.1 is 4.1 and not 4.0999999."""
    import pandas as pd

    codes, levels = pd.factorize(values, use_na_sentinel=False)
    return levels.astype(str).astype(np.float64)[codes]


def _sort_stably(keys: np.ndarray, key_bits: int) -> tuple[np.ndarray, np.ndarray]:
    """The keys in order, and the row of each. Overwrites `keys`.

    NumPy sorts plain integers many times faster than it finds their order, so each key carries
    its row in its low bits. Keys too wide for that are sorted by their lower half first.
    """
    row_bits = len(keys).bit_length()
    if key_bits + row_bits > 63:
        half = key_bits // 2
        by_lower = _sort_stably(keys & ((1 << half) - 1), half)[1]
        rows = by_lower[_sort_stably(keys[by_lower] >> half, key_bits - half)[1]]
        return keys[rows], rows
    rows = np.arange(len(keys))
    keys <<= row_bits
    keys |= rows
    keys.sort()
    np.bitwise_and(keys, (1 << row_bits) - 1, out=rows)
    keys >>= row_bits
    return keys, rows


def _winners(
    repeats: np.ndarray, rows: np.ndarray, values: np.ndarray, times: np.ndarray | None
) -> np.ndarray:
    """A mask over the sorted rows that keeps one of each pair's."""
    follows = np.r_[False, repeats]
    keep = ~(follows | np.r_[repeats, False])
    rivals = np.flatnonzero(~keep)
    opens = ~follows[rivals]
    starts, group = np.flatnonzero(opens), np.cumsum(opens) - 1

    rated = ~np.isnan(values[rows[rivals]])
    ahead = rated == np.maximum.reduceat(rated, starts)[group]
    if times is not None:
        when = np.where(ahead, times[rows[rivals]], NO_TIME)
        ahead &= when == np.maximum.reduceat(when, starts)[group]
    keep[np.maximum.reduceat(np.where(ahead, rivals, 0), starts)] = True
    return keep


def _keys_and_codes(batches: list["pd.DataFrame"], name: str) -> tuple[list[str], np.ndarray]:
    """The distinct keys of a column over all batches, and each row's place among them."""
    import pandas as pd

    if not batches:
        return [], np.empty(0, np.int32)
    columns = [batch[name].array for batch in batches]
    if len(columns) == 1:
        return columns[0].categories.tolist(), columns[0].codes.astype(np.int32, copy=False)
    places, keys = pd.factorize(np.concatenate([part.categories.to_numpy() for part in columns]))
    own_places = np.split(places, np.cumsum([len(part.categories) for part in columns[:-1]]))
    # A missing cell has the code -1, which picks the ABSENT at the end.
    codes = (
        np.append(own, ABSENT).astype(np.int32)[part.codes]
        for own, part in zip(own_places, columns, strict=True)
    )
    return keys.tolist(), np.concatenate(list(codes))


def _joined(batches: Iterable["pd.DataFrame"], name: str, dtype: type) -> np.ndarray:
    return np.concatenate([np.empty(0, dtype), *(b[name].to_numpy() for b in batches)], dtype=dtype)
