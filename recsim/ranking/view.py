"""A build as it is served at one moment: its parts, and what has changed or gone since."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from recsim.build.attributes import Condition
from recsim.build.contents import BuildContents
from recsim.build.settling import RawRows, settle
from recsim.data.activity import RATED_LOW, RATINGS
from recsim.data.events import DISLIKED, PURCHASE, REFUND, RecentEvents
from recsim.data.future import precedence
from recsim.data.histories import DISLIKE, NO_ITEMS, AddedProducts, History
from recsim.data.ratings import winning_rows
from recsim.data.scored import Scored
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import UNKNOWN
from recsim.ranking.arguments import Boosted
from recsim.ranking.catalogue.filters import FilterCache
from recsim.ranking.catalogue.live import LiveCatalogue
from recsim.ranking.catalogue.variants import Offer, offer_of
from recsim.ranking.exclusions import ExcludedPositions, Exclusions
from recsim.runtime.compiled import read_only
from recsim.scoring.buffer import OTHER_ORIGINS, Drawn, ScoreBuffer
from recsim.scoring.terms import Scores
from recsim.sources import checked_method
from recsim.sources.protocol import Source

Row = tuple[str, float | None, int]  # item key, rating, time

# With fewer likes, an item's neighbours are just whatever else those few users liked.
FEW_LIKES = 3
_STAND_INS_TRIED = 10
_MOST_STAND_INS = 20  # Of one history: its newest added products.
_OFFERS_KEPT = 8


class BuildView:
    """Immutable, so a question that holds one never mixes two builds.

    An item has its `own_position`, by which it is filtered and named. Sources and histories know
    it by its product's. Both come after the build's positions if the build lacks it.
    """

    def __init__(
        self,
        parts: BuildContents,
        exclusions: Exclusions,
        earlier: BuildView | None = None,
        catalogue: LiveCatalogue | None = None,
    ) -> None:
        self.parts, self.exclusions = parts, exclusions
        self.catalogue: LiveCatalogue = catalogue or LiveCatalogue(parts)
        is_same = earlier is not None and earlier.exclusions == exclusions
        then = earlier._excluded if earlier else None
        self._excluded: ExcludedPositions = (
            then if then and is_same else ExcludedPositions(parts, exclusions, then)
        )
        self.erased_users = self._excluded.users
        self.shown: np.ndarray
        self._erased_added: frozenset[int]
        if earlier and is_same and self.catalogue.lists_same_items_as(earlier.catalogue):
            self.shown, self._erased_added = earlier.shown, earlier._erased_added
        else:
            self.shown = self.catalogue.shown(self._excluded.shown, exclusions)
            self._erased_added = self.catalogue.erased_among_added(exclusions)
        position, self.item_id = parts.items.lookups
        self.own_position = self.item_position = self._excluded.unless_erased(position)
        if self.catalogue.size > self.catalogue.built:
            # No bound methods: a cycle would keep a replaced build mapped until a collection.
            self.item_id = partial(_id_at, self.item_id, self.catalogue)
            self.own_position = partial(
                _own_position, self.item_position, self.catalogue, self._erased_added
            )
        if self.catalogue.products is not None:
            self.item_position = partial(_product_in_build, self.own_position, self.catalogue)
        self._filters: FilterCache = earlier._filters if earlier else FilterCache(len(self.shown))
        is_as_long = earlier is not None and len(earlier.shown) == len(self.shown)
        self._buffers: list[ScoreBuffer] = earlier._buffers if earlier and is_as_long else []
        self._offers: dict[tuple[int, int], tuple[Offer, object]] = {}
        if earlier and earlier.catalogue.products is self.catalogue.products:
            self._offers = earlier._offers

    def under(self, exclusions: Exclusions, catalogue: LiveCatalogue | None = None) -> BuildView:
        """The same build, under later exclusions or with a later catalogue."""
        return BuildView(self.parts, exclusions, self, catalogue or self.catalogue)

    def __reduce__(self) -> tuple[Any, ...]:
        changed = self.catalogue if self.catalogue.has_changed else None
        return BuildView, (self.parts, self.exclusions, None, changed)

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
        return self._filters.get(conditions, self.catalogue, self.shown).of_shown

    def boosting(self, boosts: tuple[Boosted, ...]) -> tuple[np.ndarray, float]:
        """Each item's factor, and the largest."""
        found = self._filters.get(boosts, self.catalogue, self.shown)
        return found.of_all, found.largest

    def offer(self, eligible: np.ndarray, boosts: np.ndarray | None, *, keep: bool) -> Offer:
        """`keep` it for later calls, if they will bring the very same arrays."""
        products, choosers = self.catalogue.products, self.parts.listing.choosers
        if products is None or choosers is None:
            return Offer(eligible, boosts)
        if known := self._offers.get(key := (id(eligible), id(boosts))):
            return known[0]
        offer = offer_of(products, choosers, eligible, boosts)
        if keep:
            if len(self._offers) >= _OFFERS_KEPT:
                self._offers.clear()
            self._offers[key] = offer, (eligible, boosts)  # Held, so that their ids stay theirs.
        return offer

    def products_of(self, items: np.ndarray) -> np.ndarray:
        """From items' own positions, which may be UNKNOWN."""
        products = self.catalogue.products
        return items if products is None else np.where(items == UNKNOWN, items, products[items])

    def product_position(self, key: str) -> int:
        """Unlike `item_position`, also of a product that the build lacks."""
        own, products = self.own_position(key), self.catalogue.products
        return own if own == UNKNOWN or products is None else products.item(own)

    def content_neighbours(self, product: int) -> Scores:
        if (content := self.catalogue.content) and self.catalogue.has_changed:
            return content.neighbours(product, self.catalogue.size)
        if product < self.catalogue.built and (source := self.parts.built.get("content")):
            return source.neighbours.row(product)  # type: ignore[no-any-return]
        return NO_ITEMS, np.empty(0, np.float32)

    def stand_in(self, product: int) -> int:
        """The build's product most like an added one, if possible one with likes; or UNKNOWN."""
        items = self.content_neighbours(product)[0]
        items = items[items < self.catalogue.built][:_STAND_INS_TRIED]
        items = items[~self._excluded.is_erased[items]]
        if not len(items):
            return UNKNOWN
        return items.item(int(np.argmax(self.parts.popularity.likes[items] >= FEW_LIKES)))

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
        items = np.fromiter(map(self.own_position, keys), np.int32, len(keys))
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
        """From the columns of `RawRows`, with the items' own positions."""
        lacking = (unknown or {}).items()
        named = [(key, kinds.item(at) not in (RATED_LOW, DISLIKED)) for at, key in lacking]
        variants, built = NO_ITEMS, self.catalogue.built
        if self.catalogue.products is not None:
            variants, items = self._pooled(items, kinds, times, amounts)

        def settled(items: np.ndarray) -> History:
            recency, order = self.parts.recency, np.arange(len(items), dtype=np.int32)
            rows = RawRows(np.array([0, len(items)]), order, items, kinds, times, amounts)
            (indptr, own, liked, values, when), activity = settle(rows, recency.clock)
            pairs = (
                read_only(own),
                read_only(recency.levels(indptr, when, liked)),
                read_only(values),
            )
            return History(user, *pairs, activity.locked(), named, self.erased_users, variants)

        whole = settled(items)
        if not len(whole.items) or whole.items.item(-1) < built:
            return whole
        in_build = np.where(items < built, items, np.int32(UNKNOWN))
        liked = np.flatnonzero((whole.items >= built) & (whole.levels != DISLIKE))
        newest = whole.items[liked[np.argsort(whole.levels[liked], kind="stable")]]
        stand_ins = {new: self.stand_in(new) for new in newest[:_MOST_STAND_INS].tolist()}
        standing_in = in_build.copy()
        for new, old in stand_ins.items():
            standing_in[items == new] = old
        added = AddedProducts(whole, stand_ins, settled(standing_in))
        return settled(in_build)._replace(added=added)

    def _pooled(
        self, items: np.ndarray, kinds: np.ndarray, times: np.ndarray, amounts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The variants, the firmest choices last; and each row's product, as a build pools them."""
        is_rating = (RATINGS | 1 << RATED_LOW) >> kinds.astype(np.int64) & 1 == 1
        variants = items[np.lexsort((items, times, is_rating | (kinds == PURCHASE)))]
        products = self.products_of(items)
        rated = np.flatnonzero(is_rating & (products != UNKNOWN))
        if len(set(products[rated].tolist())) < len(rated):
            rated = rated[np.argsort(items[rated])]
            pairs = products[rated].astype(np.int64)
            _, last = winning_rows(pairs, amounts[rated], precedence(times[rated]))
            products[np.delete(rated, last)] = UNKNOWN
        return variants[variants != UNKNOWN], products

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


def _own_position(
    in_build: Callable[[str], int], catalogue: LiveCatalogue, erased: frozenset[int], key: str
) -> int:
    if (position := in_build(key)) == UNKNOWN:
        position = catalogue.added_position(key)
    return UNKNOWN if position in erased else position


def _product_in_build(
    own_position: Callable[[str], int], catalogue: LiveCatalogue, key: str
) -> int:
    assert catalogue.products is not None
    product = UNKNOWN if (own := own_position(key)) == UNKNOWN else catalogue.products.item(own)
    return product if product < catalogue.built else UNKNOWN


def _id_at(in_build: Callable[[int], Any], catalogue: LiveCatalogue, position: int) -> Any:
    return in_build(position) if position < catalogue.built else catalogue.added_id(position)
