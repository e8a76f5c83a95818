"""A build as it is served at one moment: its parts, less what has been withdrawn since."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import repeat
from typing import Any

import numpy as np

from recsim.build.attributes import Attribute, Condition, attribute_named
from recsim.build.contents import BuildContents
from recsim.data.histories import NO_HISTORY, History
from recsim.data.scored import Scored
from recsim.data.vocabulary import UNKNOWN
from recsim.ranking.buffer import ScoreBuffer
from recsim.ranking.exclusions import ExcludedPositions, Exclusions
from recsim.runtime.compiled import read_only
from recsim.sources import checked_method
from recsim.sources.protocol import Scores, Source

Row = tuple[str, float | None, int]  # item key, rating, time

_CACHED_FILTERS = 64


class BuildView:
    """Immutable, so a question that holds one never mixes two builds."""

    def __init__(
        self, parts: BuildContents, exclusions: Exclusions, earlier: "BuildView | None" = None
    ) -> None:
        self.parts = parts
        self.exclusions = exclusions
        self._excluded: ExcludedPositions = ExcludedPositions(
            parts, exclusions, earlier._excluded if earlier else None
        )
        self.erased_users, self.shown = self._excluded.users, self._excluded.shown
        item_position, self.item_id = parts.items.lookups
        self.item_position = self._excluded.unless_erased(item_position)
        self.matching = lru_cache(_CACHED_FILTERS)(partial(_matching, parts.attributes, self.shown))
        self._buffers: list[ScoreBuffer] = []

    def under(self, exclusions: Exclusions) -> "BuildView":
        """The same build, under later exclusions."""
        return BuildView(self.parts, exclusions, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return BuildView, (self.parts, self.exclusions)

    def buffer(self) -> ScoreBuffer:
        """Scratch space, the caller's alone until it is passed to `release`."""
        try:
            return self._buffers.pop()
        except IndexError:
            return ScoreBuffer(len(self.shown))

    def release(self, buffer: ScoreBuffer) -> None:
        self._buffers.append(buffer)

    def source(self, method: str) -> Source:
        return self.parts.need(checked_method(method))

    def user_position(self, key: str) -> int:
        position = self.parts.users.position(key)
        return UNKNOWN if position in self.erased_users else position

    def stored_history(self, key: str) -> History:
        """The build's own copy of a user's history."""
        user = self.user_position(key)
        history = self.parts.histories.of(user, user, self.erased_users)
        if not self._excluded.items:
            return history
        keep = ~self._excluded.is_erased[history.items]
        items, levels = read_only(history.items[keep]), read_only(history.levels[keep])
        values = None if history.values is None else read_only(history.values[keep])
        return history._replace(items=items, levels=levels, values=values)

    def history_of(self, rows: Sequence[Row], user: int = UNKNOWN) -> History:
        """A history from rows that name each item once."""
        if not rows:
            return NO_HISTORY
        keys, ratings, times = zip(*rows, strict=True)
        items = np.fromiter(map(self.item_position, keys), np.int32, len(keys))
        columns = np.array(ratings, np.float32), np.array(times, np.int64)
        return self.history_from(items, *columns, user, keys)

    def history_from(
        self,
        items: np.ndarray,
        ratings: np.ndarray,
        times: np.ndarray,
        user: int,
        keys: Sequence[str] = (),
    ) -> History:
        """The same from columns. With their `keys`, it names the items that are UNKNOWN."""
        order = items.argsort()  # Unknown items come first.
        items = items.take(order)
        feedback = self.parts.feedback
        values = feedback.clean(ratings.astype(np.float32).take(order))
        liked = feedback.liked(values)
        named = []
        if len(items) and items.item(0) == UNKNOWN:
            known = int(items.searchsorted(0))
            named = [(keys[order[at]], liked.item(at)) for at in range(known if keys else 0)]
            order, items, values, liked = (part[known:] for part in (order, items, values, liked))
        indptr = np.array([0, len(order)], np.int64)
        levels = self.parts.recency.levels(indptr, times.take(order), liked)
        return History(
            user, read_only(items), read_only(levels), read_only(values), named, self.erased_users
        )

    def scored_items(self, ranked: Scores, source: str) -> Iterable[Scored]:
        return scored(map(self.item_id, ranked[0].tolist()), ranked[1], source)


def scored(ids: Iterable[Any], scores: np.ndarray, source: str) -> Iterable[Scored]:
    # A named tuple's own constructor is written in Python, and would double a short call's time.
    make: Callable[..., Scored] = tuple.__new__
    return map(make, repeat(Scored), zip(ids, scores.tolist(), repeat(source)))


def _matching(
    attributes: Mapping[str, Attribute], shown: np.ndarray, conditions: tuple[Condition, ...]
) -> np.ndarray:
    """A mask of the shown items that meet every condition."""
    mask = shown.copy()
    for condition in conditions:
        mask &= attribute_named(attributes, condition.name, "where").matches(condition)
    return read_only(mask)
