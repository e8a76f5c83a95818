"""A build as it is served at one moment: its parts, less what has been withdrawn since."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import repeat
from typing import Any

import numpy as np

from recsim.build.attributes import Attribute, Condition
from recsim.build.contents import BuildContents
from recsim.build.settling import RawRows, settle
from recsim.data.activity import RATED_LOW
from recsim.data.attribute_text import name_key
from recsim.data.events import DISLIKED, REFUND, RecentEvents
from recsim.data.histories import DISLIKE, History
from recsim.data.scored import Scored
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import UNKNOWN
from recsim.errors import InputError, nearest_hint
from recsim.ranking.arguments import Boosted
from recsim.ranking.exclusions import ExcludedPositions, Exclusions
from recsim.runtime.compiled import read_only
from recsim.scoring.buffer import OTHER_ORIGINS, Drawn, ScoreBuffer
from recsim.sources import checked_method
from recsim.sources.protocol import Source

Row = tuple[str, float | None, int]  # item key, rating, time

_CACHED_FILTERS, _CACHED_BYTES = 64, 64 << 20
_MOST_CACHED_VALUES = 1_000  # A filter with more would itself fill the cache.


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
        self.own_position = self.item_position
        self._match = partial(_matching, parts, self.shown)
        kept = min(_CACHED_FILTERS, max(4, _CACHED_BYTES // max(len(self.shown), 1)))
        self._match_again: Callable[[tuple[Condition, ...]], np.ndarray] = (
            earlier._match_again
            if earlier and earlier.shown is self.shown
            else lru_cache(kept)(self._match)
        )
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

    def matching(self, conditions: tuple[Condition, ...]) -> np.ndarray:
        """A mask of the shown items that meet every condition."""
        values = sum(len(choices) for condition in conditions for choices in condition.needs)
        return (self._match_again if values <= _MOST_CACHED_VALUES else self._match)(conditions)

    def attribute(self, name: str, argument: str) -> Attribute:
        return _attribute_named(self.parts, name, argument)

    def boosting(self, boosts: tuple[Boosted, ...]) -> tuple[np.ndarray, float]:
        """Each item's factor, and the largest."""
        factors = np.ones(len(self.shown), np.float32)
        for name, by_value in boosts:
            factors *= self.attribute(name, "boost").factors(by_value)
        return factors, float(factors.max(initial=0))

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
        activity = history.activity.take(np.zeros(1, np.int64))
        activity = activity.subset(~self._excluded.is_erased[activity.items])
        return history._replace(items=items, levels=levels, values=values, activity=activity)

    def history_of(
        self, rows: Sequence[Row], user: int = UNKNOWN, *, events: RecentEvents | None = None
    ) -> History:
        """A history from ratings that name each item once, and from events."""
        keys, ratings, times = zip(*rows, strict=True) if rows else ((), (), ())
        items = np.fromiter(map(self.item_position, keys), np.int32, len(keys))
        columns = np.array(ratings, np.float32), np.array(times, np.int64)
        return self.history_from(items, *columns, user, unknown_among(items, keys), events=events)

    def history_from(
        self,
        items: np.ndarray,
        ratings: np.ndarray,
        times: np.ndarray,
        user: int,
        unknown: Mapping[int, str] | None = None,
        *,
        events: RecentEvents | None = None,
    ) -> History:
        """The same from columns. `unknown` has the keys of items that the build lacks, by row."""
        parts = self.parts
        values = parts.feedback.clean(ratings.astype(np.float32))
        rows = [(items, parts.kinds.of_ratings(values), times.astype(np.int64), values)]
        if events is not None and len(events.item):
            kinds = parts.kinds.of_types(events.types)[events.type]
            rows.append((events.item, kinds, events.time, events.quantity))
            if events.has_more:
                rows.append(self._earlier_rows(user))
        joined = rows[0] if len(rows) == 1 else map(np.concatenate, zip(*rows, strict=True))
        return self.history_of_rows(*joined, user=user, unknown=unknown)

    def history_of_rows(
        self,
        items: np.ndarray,
        kinds: np.ndarray,
        times: np.ndarray,
        amounts: np.ndarray,
        *,
        user: int = UNKNOWN,
        unknown: Mapping[int, str] | None = None,
    ) -> History:
        """From the columns of `RawRows`."""
        recency, order = self.parts.recency, np.arange(len(items), dtype=np.int32)
        rows = RawRows(np.array([0, len(items)]), order, items, kinds, times, amounts)
        (indptr, own, liked, values, times), activity = settle(rows, recency.clock)
        levels = recency.levels(indptr, times, liked)
        lacking = (unknown or {}).items()
        named = [(key, kinds.item(at) not in (RATED_LOW, DISLIKED)) for at, key in lacking]
        pairs = read_only(own), read_only(levels), read_only(values)
        return History(user, *pairs, activity.locked(), named, self.erased_users)

    def _earlier_rows(self, user: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """What a user did before their newest events only keeps items out of their lists."""
        stored = self.parts.histories.of(user, user)
        # A refund of nothing marks an item as seen, and adds nothing.
        kinds = np.where(stored.levels == DISLIKE, np.uint8(DISLIKED), np.uint8(REFUND))
        return (
            stored.items,
            kinds,
            np.full(len(kinds), NO_TIME),
            np.full(len(kinds), 1e-30, np.float32),
        )

    def scored_items(self, drawn: Drawn, source: str) -> Iterable[Scored]:
        items, scores, origins = drawn
        sources = map((source, *OTHER_ORIGINS).__getitem__, origins.tolist())
        return scored(map(self.item_id, items.tolist()), scores, sources)


def unknown_among(items: np.ndarray, keys: Sequence[str]) -> dict[int, str]:
    return {at: keys[at] for at in (items == UNKNOWN).nonzero()[0].tolist()}


def scored(ids: Iterable[Any], scores: np.ndarray, sources: Iterable[str]) -> Iterable[Scored]:
    # A named tuple's own constructor is written in Python, and would double a short call's time.
    make: Callable[..., Scored] = tuple.__new__
    return map(make, repeat(Scored), zip(ids, scores.tolist(), sources, strict=False))


def _attribute_named(parts: BuildContents, name: str, argument: str) -> Attribute:
    attributes = parts.attributes
    for own in [name] if name in attributes else attributes:
        if name_key(own) == name_key(name):
            return attributes[own].keyed
    hint = nearest_hint(name, attributes) if attributes else "Add items, then rebuild."
    raise InputError(f'{argument}: the build has no item attribute "{name}". {hint}')


def _matching(
    parts: BuildContents, shown: np.ndarray, conditions: tuple[Condition, ...]
) -> np.ndarray:
    mask = shown.copy()
    for condition in conditions:
        mask &= _attribute_named(parts, condition.name, "where").matches(condition)
    return read_only(mask)
