"""The rules of a list of items: filters before the cut, boosts, pins, caps and the fallback."""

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
from recsim.ranking.catalogue.variants import Offer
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
        *("_is_narrowed", "_most_boost", "_offer", "boosts", "caps", "eligible", "end", "fallback"),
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
        self._offer: Offer | None = None
        self._is_narrowed = allow is not None or deny is not None
        if self._is_narrowed:
            self._narrow(allow, deny)
            if not all(condition.is_negated for condition in conditions):
                self.unknown_allowed = ()  # They have no attributes to meet a condition with.
        self.pins = NO_ITEMS if pin is None else self._eligible_pins(pin)

    @property
    def only_filter(self) -> bool:
        """Whether a list is just the best of `eligible`."""
        return self.caps is None and self.boosts is None and not len(self.pins)

    def offer(self) -> Offer:
        """The eligible items by product."""
        if self._offer is None:
            self._offer = self.view.offer(self.eligible, self.boosts, keep=not self._is_narrowed)
        return self._offer

    def make_list(
        self,
        tiers: list[Tier],
        skip: np.ndarray,
        skip_keys: Collection[str] = (),
        *,
        history: History = NO_HISTORY,
    ) -> list[Scored]:
        """The page of entries that the tiers give in turn, leaving out `skip` and `skip_keys`.

        Terms and `skip` name products. Where it can, the list shows the `history`'s own variants.
        """
        view = self.view
        if skip_keys and view.catalogue.size > view.catalogue.built:
            added = [
                at for at in map(view.product_position, skip_keys) if at >= view.catalogue.built
            ]
            skip = read_only(np.append(skip, np.array(added, np.int32))) if added else skip
        entries: list[Scored] = []
        for drawn, source in self.ranked(tiers, skip, history.variants):
            entries += view.scored_items(drawn, source)
        if self.unknown_allowed and self.fallback and len(entries) < self.end:
            entries += self._unknown_entries(skip_keys)
        return entries[self.offset : self.end]

    def ranked(
        self, tiers: list[Tier], skip: np.ndarray, variants: np.ndarray = NO_ITEMS
    ) -> list[Run]:
        """The list up to the end of the page, as positions: the pins, then the tiers' runs."""
        eligible, n, caps = self.eligible, self.end, self.caps
        if caps is None and not len(self.pins):
            return self.runs(tiers, eligible, skip, n, variants=variants)
        ranked: list[Run] = []
        used: Used = {}
        runs, depth = [self._pinned(tiers, skip)] if len(self.pins) else [], 0
        while True:  # In rounds, each without the items that hold a value which is full by then.
            for drawn, source in runs:
                kept = caps.admit(drawn[0], used, n) if caps else slice(n)
                ranked.append((_taken(drawn, kept), source))
                n -= len(ranked[-1][0][0])
            if n == 0:
                return ranked
            if (
                sum(len(drawn[0]) for drawn, _ in runs) < depth
                and (
                    self.view.catalogue.products is None  # Or else another variant may still fit.
                    or not any(len(drawn[0]) for drawn, _ in ranked[-len(runs) :])
                )
            ):
                return ranked
            if caps and depth:
                eligible = read_only(eligible & ~caps.full(used))
            items = np.concatenate([drawn[0] for drawn, _ in ranked]) if ranked else NO_ITEMS
            listed = self.view.products_of(items)
            depth = 4 * n if caps else n
            runs = self.runs(tiers, eligible, skip, depth, listed=listed, variants=variants)

    def runs(
        self,
        tiers: list[Tier],
        eligible: np.ndarray,
        skip: np.ndarray,
        n: int,
        *,
        listed: np.ndarray = NO_ITEMS,
        variants: np.ndarray = NO_ITEMS,
    ) -> list[Run]:
        """Up to n more items: a run from each tier that is needed, then popular items."""
        view, runs = self.view, []
        is_own = eligible is self.eligible
        offer = self.offer() if is_own else view.offer(eligible, self.boosts, keep=False)
        buffer = view.buffer()
        for terms, source in [*tiers, (None, "popular")] if self.fallback else tiers:
            if len(listed):
                skip = read_only(np.concatenate((skip, listed)))
                terms = terms and [terms[0].without_repeats(listed), *terms[1:]]
            if offer.boosts is None:
                drawn = self._draw(buffer, terms, offer.eligible, skip, n)
            else:
                draw = partial(self._draw, buffer, terms, offer.eligible, skip)
                drawn = self._boosted(draw, offer.boosts, n)
            products = drawn[0]
            if offer.variants is not None:
                drawn = self.variants_for(products, offer, eligible, variants), drawn[1], drawn[2]
            runs.append((drawn, source))
            if (n := n - len(products)) == 0:
                break
            listed = np.concatenate((listed, products)) if len(listed) else products
        view.release(buffer)
        return runs

    def variants_for(
        self, products: np.ndarray, offer: Offer, eligible: np.ndarray, chosen: np.ndarray
    ) -> np.ndarray:
        """The offer's variant of each, unless the user has chosen another that is eligible."""
        assert offer.variants is not None
        items, chosen = offer.variants[products], chosen[eligible[chosen]]
        if not len(chosen):
            return items
        own = dict(zip(self.view.products_of(chosen).tolist(), chosen.tolist(), strict=True))
        return np.array(
            list(map(own.get, products.tolist(), items.tolist(), strict=True)), np.int32
        )

    def _draw(
        self,
        buffer: ScoreBuffer,
        terms: list[Terms] | None,
        eligible: np.ndarray,
        skip: np.ndarray,
        n: int,
    ) -> Drawn:
        """Without terms, the most popular, and then those that came after the build."""
        if terms is not None:
            return buffer.best(terms, eligible, skip, n, self.fallback)
        _, order, shares = self.view.parts.popularity
        items, scores = draw_in_order(order, shares, eligible, skip, _NONE, n, buffer.totals)
        if len(items) < n and len(order) < len(eligible):
            added = (len(order) + np.flatnonzero(eligible[len(order) :])).astype(np.int32)
            added = np.setdiff1d(added[: n + len(skip)], skip)[: n - len(items)]
            items, scores = np.append(items, added), np.append(scores, np.zeros(len(added), "f4"))
        return items, scores, np.full(len(items), SOURCE, np.uint8)

    def _boosted(self, draw: Callable[[int], Drawn], boosts: np.ndarray, n: int) -> Drawn:
        """Draw ever deeper, until no boost could lift what is left into the best n."""
        depth = 8 * n
        while True:
            items, scores, origins = draw(depth)
            lifted = scores * boosts[items]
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
        first: dict[int, int] = {}
        for pin, product in zip(self.pins, self.view.products_of(self.pins).tolist(), strict=True):
            if product not in skip or product in again:
                first.setdefault(product, pin)
        pins = np.array(list(first.values()), np.int32)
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
        if self.view.exclusions.only_listed:
            return iter(())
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
    at = np.array(places, np.intp) if isinstance(places, list) else places
    return drawn[0][at], drawn[1][at], drawn[2][at]
