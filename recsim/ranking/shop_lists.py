"""The lists that a shop's pages need, beside `recommend` and `similar_items`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np

from recsim.data.activity import RATED
from recsim.data.baskets import DAY
from recsim.data.events import PURCHASE
from recsim.data.histories import History
from recsim.data.ids import Id, each_of, key_of, keys_of
from recsim.data.scored import Scored
from recsim.data.vocabulary import UNKNOWN
from recsim.limits import MAX_N, check_count
from recsim.ranking import batches, campaigns
from recsim.ranking.questions import Questions
from recsim.ranking.reranking import reranked
from recsim.ranking.rules import Boost, Ids, ListRules, Rules, Where
from recsim.ranking.view import BuildView
from recsim.ranking.visitors import Visit
from recsim.runtime.compiled import read_only
from recsim.runtime.workers import Workers
from recsim.scoring.terms import Terms
from recsim.sources import Method

if TYPE_CHECKING:
    import pandas as pd

# An unsold item's stand-ins are those nearly as like it as the closest. They lend it their
# complements, and where they are much like it, they are its rivals.
_STAND_INS, _NEARLY, _RIVAL_LIKENESS = 5, 0.8, 0.6


class Habit(NamedTuple):
    """Why `buy_again` offers an item. The days are None where purchases have no times."""

    times: int  # How often the user has bought it.
    days_since: float | None
    usual_days: float | None  # From one purchase to the next.
    is_due: bool


class ShopQuestions(Questions):
    _reads_live_histories = True

    def bought_together(
        self, items: Iterable[Id] | Id, n: int = 10, **rules: Unpack[ListRules]
    ) -> list[Scored]:
        """What goes with an item, or with a cart of them, under the rules of `recommend`.

        It counts orders, or visits where there are too few orders.

        >>> orders = [{"order": "A-1", "item": "tent"}, {"order": "A-1", "item": "pegs"}]
        >>> [entry.id for entry in recsim.fit(None, events=orders).bought_together("tent")]
        ['pegs']
        """
        return self._served(_together(Rules(self._view(), n, **rules), keys_of(items, "items")))

    def explain_together(self, items: Iterable[Id] | Id, item: Id) -> list[Scored]:
        """What each item of a cart adds to one that `bought_together` offers, largest first.

        Hidden items of the cart share one entry, whose id is None.

        >>> [entry.id for entry in recsim.fit(ratings).explain_together(["tent"], "stove")]
        ['tent']
        """
        view = self._view()
        target, keys = _if_shown(view, item), keys_of(items, "items")
        if target == UNKNOWN or target in _complements(view, keys).skip:
            return []
        amounts: dict[Any, float] = defaultdict(float)
        for key in {view.product_position(key): key for key in keys}.values():
            terms, source, _ = _complements(view, [key])
            own = view.own_position(key)
            cause = view.item_id(own) if own != UNKNOWN and view.shown[own] else None
            amounts[cause] += float(terms.parts_of(target).sum())
        entries = (Scored(id_, amount, source) for id_, amount in amounts.items() if amount)
        return sorted(entries, key=lambda entry: -entry.score)

    def buy_again(self, user: Id, n: int = 10, **rules: Unpack[ListRules]) -> list[Scored]:
        """What the user has bought and is likely to need again, the most pressing first.

        It never holds anything else. With `fallback=False`, it holds only what is due now.

        >>> shop = recsim.fit(None, events=recsim.demo.shop().events)
        >>> shop.buy_again("user-17")[0].source
        'again'
        """
        view = self._view()
        is_early_too, rules["fallback"] = rules.get("fallback", True), False
        history = self._asker(view, user, None)
        return self._served(_again(Rules(view, n, **rules), history, is_early_too))

    def explain_again(self, user: Id, item: Id) -> Habit | None:
        """How often and how lately the user bought an item, or None if `buy_again` lacks it.

        >>> shop = recsim.fit(None, events=recsim.demo.shop().events)
        >>> shop.explain_again("user-17", shop.buy_again("user-17")[0].id).times > 0
        True
        """
        view = self._view()
        habits = view.parts.repeats.habits(self._asker(view, user, None).whole().activity)
        for at in np.flatnonzero(habits.items == _if_shown(view, item)):
            days = habits.elapsed.item(at) / DAY, habits.intervals.item(at) / DAY
            since, usual = (None, None) if np.isnan(days[0]) else days
            return Habit(int(habits.times[at]), since, usual, habits.are_due.item(at))
        return None

    def trending(self, n: int = 10, **rules: Unpack[ListRules]) -> list[Scored]:
        """What sells best now, under the rules of `recommend`. Without times, of all time.

        >>> recsim.fit(ratings).trending(n=1)[0].id
        'tent'
        """
        view = self._view()
        trend, fees = view.parts.built.get("trending"), view.parts.fees
        if trend is None:
            rules["fallback"] = True
            return self._served(Rules(view, n, **rules).make_list([], fees), unranked=True)
        tiers = trend.whole if rules.get("boost") else trend.stretches
        return self._served(Rules(view, n, **rules).make_list(tiers, fees))

    def rerank(
        self,
        user: Id | None,
        items: Iterable[Id],
        *,
        history: Visit = None,
        deny: Ids = None,
        where: Where = None,
        boost: Boost = None,
        pin: Ids = None,
        method: Method = "items",
        include_seen: bool | None = None,
    ) -> list[Scored]:
        """Search results or a category's items, in the best order for a user or a `history`.

        What `recommend` would not offer follows in the given order, with the source "given".
        Only a hidden or withdrawn item, `deny` and `where` take an id out.

        >>> [entry.id for entry in recsim.fit(ratings).rerank("cy", ["new", "lamp", "stove"])]
        ['stove', 'lamp', 'new']
        """
        view = self._view()
        given = {key_of(id_): id_ for id_ in each_of(items, "items")}
        past = self._asker(view, user, history)
        entries = reranked(
            view, given, past, method, include_seen, deny=deny, where=where, boost=boost, pin=pin
        )
        return self._served(entries)

    def users_for_item(
        self,
        item: Id,
        n: int = 10,
        *,
        allow: Ids = None,
        deny: Ids = None,
        include_seen: bool | None = None,
    ) -> list[Scored]:
        """Up to n users for whom the item scores best, as `recommend` scores it in this build.

        Here, `allow` and `deny` name users. Whoever has bought or rated the item since is left out.

        >>> [entry.id for entry in recsim.fit(ratings).users_for_item("stove")]
        ['cy']
        """
        view, n = self._view(), check_count("n", n, MAX_N)
        users, target = view.parts.users, _if_shown(view, item)
        wanted = np.full(len(users) + 1, allow is None)  # The last is for UNKNOWN.
        for name, ids, value in ("allow", allow, True), ("deny", deny, False):
            if ids is not None:
                wanted[users.positions(keys_of(ids, name))] = value
        wanted[list(view.erased_users)] = False
        if target == UNKNOWN:
            return self._served([])

        def is_still_open(user: int) -> bool:
            built, live = view.parts.histories.of(user, user), self._history(view, users.key(user))
            return not campaigns.has_moved_on(built, live.whole(), target, include_seen)

        found = campaigns.best_users(view, target, wanted[:-1], n, include_seen)
        if self._reads_live_histories:
            found = (entry for entry in found if is_still_open(entry[0]))
        best = list(islice(found, n))
        ids = users.ids(user for user, _, _ in best)
        return self._served([Scored(id_, *own[1:]) for id_, own in zip(ids, best, strict=True)])

    def bought_together_all(
        self, n: int = 10, **rules: Unpack[ListRules]
    ) -> Iterator["pd.DataFrame"]:
        """What goes with each shown item, as DataFrames: item, rank, neighbour, score, source.

        >>> len(next(recsim.fit(ratings).bought_together_all(n=1)))
        3
        """
        view = self._view()
        checked = Rules(view, n, **rules)
        ids = map(view.item_id, np.flatnonzero(view.shown).tolist())
        return batches.neighbour_frames(
            "item", ids, lambda item: _together(checked, [key_of(item)])
        )

    def buy_again_all(self, n: int = 10, **rules: Unpack[ListRules]) -> Iterator["pd.DataFrame"]:
        """What each user may buy again, as DataFrames: user, rank, item, score, source.

        >>> list(next(recsim.fit(ratings).buy_again_all()))
        ['user', 'rank', 'item', 'score', 'source']
        """
        view = self._view()
        is_early_too, rules["fallback"] = rules.get("fallback", True), False
        checked = Rules(view, n, **rules)
        (users, histories, _), rows = self._audience(view, Workers())

        def again(user: Id) -> list[Scored]:
            history = histories.of(users.position(key_of(user)), UNKNOWN)
            return _again(checked, history, is_early_too)

        frames = batches.neighbour_frames("user", users.ids(rows.tolist()), again)
        return (frame.rename(columns={"neighbour": "item"}) for frame in frames)


def _if_shown(view: BuildView, item: Id) -> int:
    """The position of the item's product, or UNKNOWN if the item is not on offer."""
    own = view.own_position(key := key_of(item))
    return view.product_position(key) if own != UNKNOWN and view.shown[own] else UNKNOWN


class _CartTerms(NamedTuple):
    terms: Terms
    source: str
    skip: np.ndarray


def _complements(view: BuildView, keys: list[str]) -> _CartTerms:
    parts = view.parts
    # Without orders or visits, a build knows only which items the same users choose.
    graph, source = parts.built.get("together") or (parts.item_neighbours.neighbours, "items")
    ends = graph.indptr.data

    def has_row(product: int) -> bool:
        return product + 1 < len(ends) and ends[product + 1] > ends[product]

    rows, weights, skip = [], [], parts.fees.tolist()
    for product in dict.fromkeys(map(view.product_position, keys)):
        if product == UNKNOWN:
            continue
        skip.append(product)
        if has_row(product):
            rows.append(product)
            weights.append(1.0)
            continue
        alike, likenesses = view.content_neighbours(product)
        pairs = zip(alike.tolist(), likenesses.tolist(), strict=True)
        stand_ins = list(islice((pair for pair in pairs if has_row(pair[0])), _STAND_INS))
        for other, likeness in stand_ins:
            if likeness >= _NEARLY * stand_ins[0][1]:
                rows.append(other)
                weights.append(likeness / _STAND_INS)
                skip += [other] * (likeness >= _RIVAL_LIKENESS)
    terms = Terms(graph, read_only(np.array(rows, np.int32)), read_only(np.array(weights, "f4")))
    return _CartTerms(terms, source, read_only(np.array(skip, np.int32)))


def _together(rules: Rules, keys: list[str]) -> list[Scored]:
    terms, source, skip = _complements(rules.view, keys)
    tiers, parts = [([terms], source)], rules.view.parts
    # Unless users mostly browse, what the same ones choose is a better guess than a bestseller.
    if rules.fallback and source != "items" and parts.kinds.usual in (PURCHASE, RATED):
        tiers.append(([terms._replace(matrix=parts.item_neighbours.neighbours)], "items"))
    return rules.make_list(tiers, skip, keys)


def _again(rules: Rules, history: History, is_early_too: bool) -> list[Scored]:
    habits, fees = rules.view.parts.repeats.habits(history.whole().activity), rules.view.parts.fees
    scores = habits.scores if is_early_too else habits.scores * habits.are_due
    return rules.make_list([([Terms.of(habits.items, scores)], "again")], fees, history=history)
