"""The users for whom one item scores best.

Weighing a million histories would take a minute, so a rough pass over all of them picks a
shortlist, and only that goes through the kernels of `recommend`.
"""

from collections.abc import Iterator

import numpy as np

from recsim.arrays.csr import Csr, indptr_of
from recsim.data.baskets import owners_of
from recsim.data.events import PURCHASE
from recsim.data.histories import DISLIKE, History
from recsim.ranking.view import BuildView
from recsim.runtime.compiled import read_only
from recsim.scoring.buffer import AGAIN
from recsim.scoring.many import rank_many
from recsim.scoring.terms import NOTHING_AGAIN
from recsim.sources.items import ItemNeighbours

_SHORTLIST, _SHORTLIST_A_PLACE = 2_000, 3


def best_users(
    view: BuildView, item: int, wanted: np.ndarray, n: int, include_seen: bool | None
) -> Iterator[tuple[int, float, str]]:
    """Of the `wanted` users, best first: position, score and source. It may give more than n."""
    parts, method = view.parts, "items"
    source: ItemNeighbours = parts.item_neighbours
    matrix = source.blend.channels if source.blend else source.neighbours
    entries = np.flatnonzero(matrix.indices == item)
    rows, scores = matrix.indptr.searchsorted(entries, "right") - 1, matrix.values[entries]
    if not len(entries) and "content" in parts.built:  # It is nobody's neighbour yet.
        source, method = parts.built["content"], "content"
        matrix, (rows, scores) = source.neighbours, view.content_neighbours(item)
    column = _column(item, rows, scores, len(matrix.indptr) - 1)
    users = _shortlist(view, column, item, wanted, _SHORTLIST + _SHORTLIST_A_PLACE * n)
    histories = parts.histories.take(users)
    many = source.terms_of_many(histories)
    floor = many.terms.floor
    floor = floor._replace(items=read_only(floor.items[floor.items == item]))
    many = many._replace(terms=many.terms._replace(matrix=column, floor=floor))
    if include_seen is not None and not include_seen:
        many = many._replace(terms=many.terms._replace(again=NOTHING_AGAIN), again_starts=None)
    seen = histories.indptr, histories.items
    if include_seen:
        disliked = np.flatnonzero(histories.levels == DISLIKE)
        seen = disliked.searchsorted(histories.indptr), histories.items[disliked]
    only = np.zeros(len(view.shown), bool)
    only[item] = True
    _, scores, origins = (own[:, 0] for own in rank_many(many, seen, None, only, 1))
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]
    sources = ("again" if origin == AGAIN else method for origin in origins[order].tolist())
    return zip(users[order].tolist(), scores[order].tolist(), sources, strict=True)


def has_moved_on(built: History, live: History, item: int, include_seen: bool | None) -> bool:
    """Whether what a user has done since the build takes them out of the item's audience."""
    if not len(live.items):  # Merged into another user.
        return True
    if item not in live.items:
        return False
    if include_seen:
        return item in live.disliked_items()
    if include_seen is not None or _last_purchase(live, item) > _last_purchase(built, item):
        return True
    return item in live.settled_items()


def _last_purchase(history: History, item: int) -> int:
    activity = history.activity
    rows = slice(*activity.indptr.tolist())
    bought = (activity.items[rows] == item) & (activity.kinds[rows] == PURCHASE)
    return int(activity.seconds[rows][bought].max()) if bought.any() else -1


def _column(item: int, rows: np.ndarray, scores: np.ndarray, height: int) -> Csr:
    """A matrix with only this item's entries, in those of the rows that it has."""
    order = np.argsort(rows)[: np.count_nonzero(rows < height)]
    indptr = indptr_of(np.bincount(rows[order], minlength=height))
    return Csr(*map(read_only, (indptr, np.full(len(order), item, np.int32), scores[order])))


def _shortlist(
    view: BuildView, column: Csr, item: int, wanted: np.ndarray, size: int
) -> np.ndarray:
    """So many of those who know the item, and so many of those who don't; ascending."""
    histories, n_items = view.parts.histories, len(view.parts.items)
    pull = column.sums().reshape(-1, n_items).sum(axis=0).clip(0)
    pull[item : item + 1] = pull.max(initial=0) or 1  # An added item is in no history.
    entries = np.flatnonzero((pull > 0)[histories.items])
    owners, items = owners_of(histories.indptr, entries), histories.items[entries]
    recency = np.append(view.parts.recency.weights, 0)[histories.levels[entries]]
    rough = np.bincount(owners, pull[items] * recency, len(wanted)) * wanted
    knows = np.zeros(len(wanted), bool)
    knows[owners[items == item]] = True
    lists = []
    for users in np.flatnonzero(knows & (rough > 0)), np.flatnonzero(~knows & (rough > 0)):
        lists.append(users[np.argsort(-rough[users], kind="stable")[:size]])
    return np.sort(np.concatenate(lists))
