"""What a caller may pass as `history=`."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from recsim.data.cells import checked_rating
from recsim.data.events import type_named
from recsim.data.histories import History
from recsim.data.ids import Id, key_of, keys_of
from recsim.data.times import NO_TIME
from recsim.errors import InputError
from recsim.ranking.view import BuildView, unknown_among

Visit = Iterable[Id | tuple[Id, str]] | Mapping[Any, float | None] | Id | None


def visitor_history(view: BuildView, visit: Visit) -> History:
    """From ids or (id, type) pairs, oldest first; or from ids with their ratings, in no order."""
    if isinstance(visit, Mapping):
        ratings = {key_of(item): checked_rating(value) for item, value in visit.items()}
        return view.history_of([(key, rating, NO_TIME) for key, rating in ratings.items()])
    if getattr(getattr(visit, "index", None), "inferred_type", None) == "string":
        raise InputError("history: for a Series of ratings by item, give series.to_dict().")
    known = view.parts.kinds
    step = 0 if isinstance(visit, Set) else view.parts.item_neighbours.step_seconds
    if hasattr(visit, "ndim") or isinstance(visit, str | bytes) or not isinstance(visit, Iterable):
        visit = keys_of(visit, "history")
    ids, kinds = [], []
    for entry in visit:
        if not isinstance(entry, tuple | list):
            ids.append(entry)
            kinds.append(known.usual)
        elif len(entry) == 2 and isinstance(entry[1], str) and entry[1].strip():
            ids.append(entry[0])
            kinds.append(known.of_types([type_named(entry[1])]).item())
        else:
            raise InputError(
                f'history: {entry!r} is neither an id nor a pair such as ("sku-1", "view"). '
                'Give ratings as a mapping, such as {"sku-1": 5}.'
            )
    keys = keys_of(ids, "history")
    step = min(step, 2**31 // max(len(keys), 1)) * 1_000_000
    times = np.arange(len(keys)) * step if step else np.full(len(keys), NO_TIME)
    items = np.fromiter(map(view.own_position, keys), np.int32, len(keys))
    amounts = np.full(len(keys), np.nan, np.float32)
    return view.history_of_rows(
        items, np.array(kinds, np.uint8), times, amounts, unknown=unknown_among(items, keys)
    )
