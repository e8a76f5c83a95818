"""The rules of a list of items: filters before the cut, boosts, pins, caps and the fallback."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set
from functools import partial
from itertools import compress
from typing import Any, TypedDict

import numpy as np

from recsim.data.histories import NO_HISTORY, NO_ITEMS, History
from recsim.data.ids import FROM_KEY, Id, fingerprint, fits, keys_of
from recsim.data.scored import Scored
from recsim.data.vocabulary import UNKNOWN
from recsim.limits import MAX_N, check_count
from recsim.ranking.arguments import boosts_of, conditions_of
from recsim.ranking.caps import Caps, Used
from recsim.ranking.view import BuildView
from recsim.runtime.compiled import read_only
from recsim.scoring.buffer import PINNED, SOURCE, Drawn, ScoreBuffer, draw_in_order
from recsim.scoring.terms import Terms

Ids = Iterable[Id] | Id | None
Where = Mapping[str, Any] | None
Boost = Mapping[str, Mapping[Any, float]] | None
# Terms to add up, and the source that the entries name. A short list goes on to the next tier.
Tier = tuple[list[Terms], str]
Run = tuple[Drawn, str]

_NONE = np.empty(0, np.int32)


class ListRules(TypedDict, total=False):
    """The options that every list of items takes."""

    allow: Ids
    deny: Ids
    where: Where
    fallback: bool
    max_per: Mapping[str, int] | None
    offset: int
    boost: Boost
    pin: Ids


class Rules:
    """One call's rules, checked against a view."""

    __slots__ = (
        *("_most_boost", "boosts", "caps", "eligible", "end", "fallback"),
        *("offset", "pins", "unknown_allowed", "view"),
    )

    def __init__(
        self,
        view: BuildView,
        n: int,
        allow: Ids = None,
        deny: Ids = None,
        where: Where = None,
        fallback: bool = True,
        max_per: Mapping[str, int] | None = None,
        offset: int = 0,
        *,
        boost: Boost = None,
        pin: Ids = None,
    ) -> None:
        self.view = view
        self.fallback = fallback
        self.offset = check_count("offset", offset, MAX_N)
        self.end = self.offset + check_count("n", n, MAX_N)
        self.caps = Caps(view, max_per) if max_per else None
        self.boosts: np.ndarray | None
        self.boosts, self._most_boost = view.boosting(boosts_of(boost)) if boost else (None, 1.0)
        conditions = () if where is None else conditions_of(where)
        self.eligible = view.matching(conditions) if conditions else view.shown
        self.unknown_allowed: Collection[str] = ()
        if allow is not None or deny is not None:
            self._narrow(allow, deny)
            if not all(condition.is_negated for condition in conditions):
                self.unknown_allowed = ()  # They have no attributes to meet a condition with.
        self.pins = NO_ITEMS if pin is None else self._eligible_pins(pin)

    @property
    def only_filter(self) -> bool:
        """Whether a list is just the best of `eligible`."""
        return self.caps is None and self.boosts is None and not len(self.pins)

    def make_list(
        self,
        tiers: list[Tier],
        skip: np.ndarray,
        skip_keys: Collection[str] = (),
        *,
        history: History = NO_HISTORY,
    ) -> list[Scored]:
        """The page of entries that the tiers give in turn, leaving out `skip` and `skip_keys`."""
        entries: list[Scored] = []
        for drawn, source in self.ranked(tiers, skip):
            entries += self.view.scored_items(drawn, source)
        if self.unknown_allowed and self.fallback and len(entries) < self.end:
            entries += self._unknown_entries(skip_keys)
        return entries[self.offset : self.end]

    def ranked(self, tiers: list[Tier], skip: np.ndarray) -> list[Run]:
        """The list up to the end of the page, as positions: the pins, then the tiers' runs."""
        eligible, n, caps = self.eligible, self.end, self.caps
        if caps is None and not len(self.pins):
            return self.runs(tiers, eligible, skip, n)
        ranked: list[Run] = []
        used: Used = Counter()
        runs, depth = [self._pinned(tiers, skip)], 0
        while True:  # In rounds, each without the items that hold a value which is full by then.
            for drawn, source in runs:
                kept = caps.admit(drawn[0], used, n) if caps else slice(n)
                ranked.append((_taken(drawn, kept), source))
                n -= len(ranked[-1][0][0])
            if n == 0 or sum(len(drawn[0]) for drawn, _ in runs) < depth:
                return ranked
            if caps and depth:
                eligible = read_only(eligible & ~caps.full(used))
            listed = np.concatenate([drawn[0] for drawn, _ in ranked])
            depth = 4 * n if caps else n
            runs = self.runs(tiers, eligible, skip, depth, listed)

    def runs(
        self,
        tiers: list[Tier],
        eligible: np.ndarray,
        skip: np.ndarray,
        n: int,
        listed: np.ndarray = NO_ITEMS,
    ) -> list[Run]:
        """Up to n more positions: a run from each tier that is needed, then popular items."""
        buffer, runs = self.view.buffer(), []
        for terms, source in [*tiers, (None, "popular")] if self.fallback else tiers:
            if len(listed):
                skip = read_only(np.concatenate((skip, listed)))
                terms = terms and [terms[0].without_repeats(listed), *terms[1:]]
            if self.boosts is None:
                drawn = self._draw(buffer, terms, eligible, skip, n)
            else:
                drawn = self._boosted(partial(self._draw, buffer, terms, eligible, skip), n)
            runs.append((drawn, source))
            if (n := n - len(drawn[0])) == 0:
                break
            listed = np.concatenate((listed, drawn[0])) if len(listed) else drawn[0]
        self.view.release(buffer)
        return runs

    def _draw(
        self,
        buffer: ScoreBuffer,
        terms: list[Terms] | None,
        eligible: np.ndarray,
        skip: np.ndarray,
        n: int,
    ) -> Drawn:
        """Without terms, the most popular."""
        if terms is not None:
            return buffer.best(terms, eligible, skip, n, self.fallback)
        _, order, shares = self.view.parts.popularity
        items, scores = draw_in_order(order, shares, eligible, skip, _NONE, n, buffer.totals)
        return items, scores, np.full(len(items), SOURCE, np.uint8)

    def _boosted(self, draw: Callable[[int], Drawn], n: int) -> Drawn:
        """Draw ever deeper, until no boost could lift what is left into the best n."""
        assert self.boosts is not None
        depth = 8 * n
        while True:
            items, scores, origins = draw(depth)
            lifted = scores * self.boosts[items]
            best = np.argsort(-lifted, kind="stable")[:n]
            if len(items) < depth or not n or scores[-1] * self._most_boost <= lifted[best[-1]]:
                return items[best], lifted[best], origins[best]
            depth *= 8

    def _eligible_pins(self, pin: Ids) -> np.ndarray:
        keys = keys_of(pin, "pin")
        pins = self._positions(sorted(keys) if isinstance(pin, Set) else list(dict.fromkeys(keys)))
        pins = pins[pins != UNKNOWN]
        return pins[self.eligible[pins]]

    def _pinned(self, tiers: list[Tier], skip: np.ndarray) -> Run:
        """What a list leaves out for this user is not pinned, unless it may be offered again."""
        again = tiers[0][0][0].again.items if tiers else NO_ITEMS
        pins = self.pins[[pin not in skip or pin in again for pin in self.pins.tolist()]]
        return (pins, np.zeros(len(pins), np.float32), np.full(len(pins), PINNED, np.uint8)), ""

    def _narrow(self, allow: Ids, deny: Ids) -> None:
        denied = [] if deny is None else keys_of(deny, "deny")
        if allow is None:
            eligible = self.eligible.copy()
        else:
            allowed = keys_of(allow, "allow")
            positions = self._positions(allowed)
            unknown = positions == UNKNOWN
            eligible = np.zeros(len(self.eligible), bool)
            eligible[positions[~unknown]] = self.eligible[positions[~unknown]]
            self.unknown_allowed = set(compress(allowed, unknown.tolist())).difference(denied)
        positions = self._positions(denied)
        eligible[positions[positions != UNKNOWN]] = False
        self.eligible = read_only(eligible)

    def _positions(self, keys: list[str]) -> np.ndarray:
        return np.fromiter(map(self.view.own_position, keys), np.int32, len(keys))

    def _unknown_entries(self, skip_keys: Collection[str]) -> Iterator[Scored]:
        kind = self.view.parts.items.kind
        hidden, erased = self.view.exclusions.hidden, self.view.exclusions.erased_items
        ids = [
            FROM_KEY[kind](key) if fits(key, kind) else key
            for key in self.unknown_allowed
            if not (key in hidden or key in skip_keys or (erased and fingerprint(key) in erased))
        ]
        ids.sort(key=lambda id_: (isinstance(id_, str), id_))
        return (Scored(id_, 0.0, "popular") for id_ in ids)


def _taken(drawn: Drawn, places: list[int] | slice) -> Drawn:
    return drawn[0][places], drawn[1][places], drawn[2][places]
