"""What the report measures on a build. Hidden items and erased users count nowhere."""

from typing import NamedTuple

import numpy as np

from recsim.data.vocabulary import UNKNOWN, Vocabulary
from recsim.model import Model
from recsim.ranking.batches import Audience, rank_in_blocks
from recsim.ranking.rules import Rules
from recsim.ranking.view import BuildView
from recsim.runtime.workers import Workers
from recsim.sources.items import ItemNeighbours

LIST_LENGTH = 10
_SAMPLED_USERS = 2_000
_COMPARED_ITEMS = 500
BANDS = {"top 1%": 0.01, "next 9%": 0.1, "next 40%": 0.5, "bottom half": 1.0}


class Survey:
    """A build under today's exclusions, with the lists of a sample of its users."""

    def __init__(self, view: BuildView) -> None:
        self.parts = parts = view.parts
        self.model = Model(parts, view.exclusions)
        self.shown = view.shown
        order = np.argsort(-parts.popularity.likes, kind="stable")
        self.by_popularity = order[self.shown[order]]
        self.users = np.delete(np.arange(len(parts.users)), list(view.erased_users))
        size = min(_SAMPLED_USERS, len(self.users))
        self.sample = np.sort(np.random.default_rng(0).choice(self.users, size, replace=False))
        self.lists = lists_of(self.model, self.sample)
        self.likes = parts.popularity.likes[self.by_popularity]  # Descending.


class LongTail(NamedTuple):
    likes: np.ndarray  # Each item's, descending.
    history_lengths: np.ndarray  # Each user's, descending.
    top_tenth_share: float
    thin_items_share: float
    median_history: float


class Coverage(NamedTuple):
    items_with_neighbours: float
    users_with_own_list: float
    items_listed: float
    sampled_users: int
    likes_by_band: np.ndarray
    listings_by_band: np.ndarray


class Drift(NamedTuple):
    """The shares of entries that two builds agree on. None where there is nothing to compare."""

    lists_kept: float | None
    neighbours_kept: float | None


def lists_of(model: Model, users: np.ndarray, fallback: bool = True) -> np.ndarray:
    if not len(users):
        return np.empty((0, LIST_LENGTH), np.int32)
    rules = Rules(view := model._view(), LIST_LENGTH, fallback=fallback)
    blocks = rank_in_blocks(rules, Audience.as_built(view), users, "items", Workers())
    return np.concatenate([lists.items for _, lists in blocks])


def long_tail(survey: Survey) -> LongTail:
    likes = survey.likes
    lengths = np.sort(np.diff(survey.parts.histories.indptr)[survey.users])[::-1]
    return LongTail(
        likes,
        lengths,
        top_tenth_share=likes[: -(-len(likes) // 10)].sum() / likes.sum(),
        thin_items_share=float(np.mean(likes < 3)),
        median_history=float(np.median(lengths)),
    )


def coverage(survey: Survey) -> Coverage:
    neighbours = np.diff(survey.parts.item_neighbours.neighbours.indptr)[survey.shown]
    unaided = lists_of(survey.model, survey.sample, fallback=False)
    listed = survey.lists[survey.lists != UNKNOWN]
    listings = np.bincount(listed, minlength=len(survey.shown))[survey.by_popularity]
    return Coverage(
        items_with_neighbours=float(np.mean(neighbours > 0)),
        # A short list that the fallback can't lengthen either is complete.
        users_with_own_list=float(np.mean((unaided == survey.lists).all(1))),
        items_listed=float(np.mean(listings > 0)),
        sampled_users=len(survey.sample),
        likes_by_band=_shares_by_band(survey.likes),
        listings_by_band=_shares_by_band(listings),
    )


def drift(survey: Survey, earlier: Model) -> Drift:
    """Compared by id, since positions differ from build to build."""
    now, then = survey.parts, earlier.parts
    users_then = then.users.positions(now.users.keys(survey.sample.tolist()))
    in_both = users_then != UNKNOWN
    lists_kept = _kept(
        [_keys(now.items, row) for row in survey.lists[in_both]],
        [_keys(then.items, row) for row in lists_of(earlier, users_then[in_both])],
    )
    popular = now.items.keys(survey.by_popularity[:_COMPARED_ITEMS].tolist())
    popular = [key for key in popular if then.items.position(key) != UNKNOWN]
    neighbours = [
        [
            {str(each.id) for each in model.similar_items(key, LIST_LENGTH, fallback=False)}
            for key in popular
        ]
        for model in (survey.model, earlier)
    ]
    return Drift(lists_kept, _kept(*neighbours))


def similarities_among(graphs: ItemNeighbours, items: np.ndarray) -> np.ndarray:
    """A symmetric matrix in [0, 1]: each score as a share of its item's best in this set."""
    scores = np.zeros((len(items), len(items)))
    for row, item in enumerate(items):
        neighbours, strengths = graphs.similar(item).matrix.row(0)
        _, columns, found = np.intersect1d(items, neighbours, True, return_indices=True)
        if len(found):
            scores[row, columns] = strengths[found] / strengths[found].max()
    return (scores + scores.T) / 2


def _shares_by_band(amounts: np.ndarray) -> np.ndarray:
    """`amounts` has one an item, from the most liked to the least."""
    ends = np.ceil(np.array(list(BANDS.values())) * len(amounts)).astype(int)
    return np.diff(amounts.cumsum()[ends - 1], prepend=0) / max(1, amounts.sum())


def _keys(items: Vocabulary, row: np.ndarray) -> set[str]:
    return set(items.keys(row[row != UNKNOWN].tolist()))


def _kept(now: list[set[str]], then: list[set[str]]) -> float | None:
    total = sum(map(len, then))
    return sum(len(a & b) for a, b in zip(now, then, strict=True)) / total if total else None
