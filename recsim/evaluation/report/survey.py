"""What the report measures on a build's lists. Hidden items and erased users count nowhere."""

from typing import NamedTuple

import numpy as np

from recsim.build.contents import BuildContents
from recsim.data.vocabulary import UNKNOWN
from recsim.evaluation.dataset import moved
from recsim.ranking.batches import Audience, rank_in_blocks
from recsim.ranking.rules import Rules
from recsim.ranking.view import BuildView
from recsim.runtime.workers import Workers
from recsim.scoring.buffer import AGAIN, POPULAR
from recsim.scoring.many import Lists

LIST_LENGTH = 10
_ENOUGH_LISTS = 20  # Fewer say nothing of a build.
_ENOUGH_ITEMS = 10 * LIST_LENGTH  # With fewer, lists can't help sharing their items.
_SAMPLED_USERS = 2_000
# In a sample of lists, 1% of a huge catalogue would be all the items that there is room for.
_ENTRIES_A_TOP_ITEM = 50


class Reach(NamedTuple):
    """Of the lists of a sample of users. The floats are shares of all entries."""

    lists: int
    is_sample: bool
    catalogue: int
    items: int  # That are in some list.
    top_items: int  # The most listed hundredth of the catalogue.
    to_top_items: float
    commonest: int  # An item's position,
    with_commonest: int  # and the lists that hold it.
    repeats: float
    fillers: float

    @property
    def is_telling(self) -> bool:
        return self.lists >= _ENOUGH_LISTS and self.catalogue >= _ENOUGH_ITEMS


class Steadiness(NamedTuple):
    kept: float  # The share of the earlier entries that are still listed.
    users: int
    were_idle: bool  # Whether these users did nothing in between.

    @property
    def is_telling(self) -> bool:
        return self.users >= _ENOUGH_LISTS


class Survey:
    """A build under today's exclusions, with the lists of a sample of its users."""

    def __init__(self, view: BuildView) -> None:
        self.view, self.parts = view, view.parts
        order = np.argsort(-self.parts.popularity.likes, kind="stable")
        self.by_popularity = order[view.shown[order]]
        has_history = np.diff(self.parts.histories.indptr) > 0
        has_history[list(view.erased_users)] = False
        users = np.flatnonzero(has_history)
        self.users = users[self.parts.users.lots()[users].argsort()[:_SAMPLED_USERS]]
        self._lists = _lists_of(view, self.users)

    def reach(self) -> Reach | None:
        is_listed = self._lists.items != UNKNOWN
        if not is_listed.any():
            return None
        items, counts = np.unique(self._lists.items[is_listed], return_counts=True)
        top = max(1, min(len(self.by_popularity) // 100, int(counts.sum()) // _ENTRIES_A_TOP_ITEM))
        origins = self._lists.origins[is_listed]
        return Reach(
            lists=len(self.users),
            is_sample=len(self.users) == _SAMPLED_USERS,
            catalogue=len(self.by_popularity),
            items=len(items),
            top_items=top,
            to_top_items=np.sort(counts)[-top:].sum() / counts.sum(),
            commonest=items.item(counts.argmax()),
            with_commonest=int(counts.max()),
            repeats=float(np.mean(origins == AGAIN)),
            fillers=float(np.mean(origins == POPULAR)),
        )

    def steadiness(self, earlier: BuildContents) -> Steadiness | None:
        """Of the users who did nothing since, where there are enough. Others' lists should move."""
        users_then = moved(self.users, self.parts.users, earlier.users)
        rows = np.flatnonzero(users_then != UNKNOWN)
        now, then = (
            self.parts.histories.take(self.users[rows]),
            earlier.histories.take(users_then[rows]),
        )
        is_idle = np.diff(now.indptr) == np.diff(then.indptr)
        if len(now.activity.items) and len(then.activity.items):
            is_idle &= np.diff(now.activity.indptr) == np.diff(then.activity.indptr)
        if were_idle := bool(is_idle.sum() >= _ENOUGH_LISTS):
            rows = rows[is_idle]
        before = _lists_of(BuildView(earlier, self.view.exclusions), users_then[rows]).items
        if not (entries := np.count_nonzero(before != UNKNOWN)):
            return None
        before = moved(before, earlier.items, self.parts.items)[:, :, None]
        kept = np.count_nonzero((before == self._lists.items[rows, None]) & (before != UNKNOWN))
        return Steadiness(float(kept / entries), len(rows), were_idle)


def _lists_of(view: BuildView, users: np.ndarray) -> Lists:
    if not len(users):
        return Lists.empty(0, LIST_LENGTH)
    rules, audience = Rules(view, LIST_LENGTH), Audience.as_built(view)
    blocks = [lists for _, lists in rank_in_blocks(rules, audience, users, "items", Workers())]
    return Lists(*map(np.concatenate, zip(*blocks, strict=True)))
