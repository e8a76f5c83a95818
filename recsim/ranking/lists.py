"""From a history that has been fetched to its lists and their explanations."""

from itertools import repeat

import numpy as np

from recsim.data.histories import NO_ITEMS, History
from recsim.data.ids import key_of
from recsim.data.scored import Scored
from recsim.data.vocabulary import UNKNOWN
from recsim.limits import MAX_N, check_count
from recsim.ranking.catalogue.terms import BORROWED, terms_for
from recsim.ranking.rules import Rules, Tier
from recsim.ranking.view import FEW_LIKES, BuildView, scored
from recsim.runtime.compiled import read_only
from recsim.scoring.terms import NOTHING_AGAIN, Scores, Terms
from recsim.sources.items import ItemNeighbours

# An added product that is among an item's closest by content joins its learned neighbours, behind
# those at these places. It has no evidence yet, and would get none if it were never shown.
_CLOSEST, _NEWCOMERS_BEHIND = 5, np.array([2, 4, 6])
_LEAST_LIKENESS = 0.5  # What a like price and brand give without a word in common.


def recommend(
    rules: Rules, history: History, method: str, include_seen: bool | None = None
) -> list[Scored]:
    terms = terms_for(rules.view, method, history).listed()
    if include_seen is not None and not include_seen:
        terms[0] = terms[0]._replace(again=NOTHING_AGAIN)
    whole = history.whole()
    skip = whole.disliked_items() if include_seen else whole.items
    unknown = [key for key, liked in history.unknown_items if not (liked and include_seen)]
    return rules.make_list([(terms, method)], skip, unknown, history=history)


def bestsellers(rules: Rules, history: History, include_seen: bool | None) -> list[Scored]:
    """The same order for everyone. The history only says what to leave out."""
    history = history.whole()
    skip = history.disliked_items() if include_seen else history.items
    return rules.make_list([], history.settled_items() if include_seen is None else skip)


def similar_items(rules: Rules, key: str, method: str) -> list[Scored]:
    view, parts = rules.view, rules.view.parts
    source, item = view.source(method), view.product_position(key)
    if item == UNKNOWN:
        return rules.make_list([], NO_ITEMS, (key,))
    skip = read_only(np.array([item], np.int32))
    alike = view.content_neighbours(item)
    if method == "content" or (item >= view.catalogue.built and method != "users"):
        return rules.make_list([([Terms.of(*alike)], "content")], skip, (key,))
    tiers: list[Tier] = [([source.similar(item)], method)]
    if method != "items":
        return rules.make_list(tiers, skip, (key,))
    if parts.related and (clicked := parts.related.similar_items) is not None:
        tiers.append(([Terms.of(*clicked.row(item))], "queries"))
    # A named measure's own neighbours always lead: they are what was asked for.
    is_auto = parts.settings.get("items", {}).get("measure", "auto") == "auto"
    few_likes, newcomers = parts.popularity.likes.item(item) < FEW_LIKES, NO_ITEMS
    if is_auto and not few_likes and view.catalogue.size > view.catalogue.built:
        newcomers, scores = _newcomers(
            rules, alike[0][alike[1] > _LEAST_LIKENESS], tiers[0][0][0].matrix.values
        )
        tiers[0][0].append(Terms.of(newcomers, scores))
    if len(alike[0]) and (few_likes or rules.fallback):
        place = 0 if few_likes and is_auto and len(tiers) == 1 else len(tiers)
        tiers.insert(place, ([Terms.of(*alike)], "content"))
    entries = rules.make_list(tiers, skip, (key,))
    if len(newcomers):
        for at, entry in enumerate(entries):
            if entry.source == method and view.item_position(key_of(entry.id)) == UNKNOWN:
                entries[at] = entry._replace(source="content")
    return entries


def _newcomers(rules: Rules, alike: np.ndarray, learned_scores: np.ndarray) -> Scores:
    closest = alike[rules.offer().eligible[alike]][:_CLOSEST]
    added = closest[closest >= rules.view.catalogue.built][: len(_NEWCOMERS_BEHIND)]
    if not (len(added) and len(learned_scores)):
        return NO_ITEMS, learned_scores[:0]
    ahead = np.sort(learned_scores)[::-1].take(_NEWCOMERS_BEHIND[: len(added)], mode="clip")
    return added, ahead


def similar_users(view: BuildView, history: History, n: int) -> list[Scored]:
    n = check_count("n", n, MAX_N)
    users, scores = view.parts.need("users").nearest(history)
    return list(scored(view.parts.users.ids(users[:n].tolist()), scores[:n], repeat("users")))


def explain(view: BuildView, history: History, key: str, method: str) -> list[Scored]:
    """Largest first. Hidden items of the history still count, but as one entry without an id."""
    source, item = view.source(method), view.product_position(key)
    if item == UNKNOWN or not view.shown[view.own_position(key)]:
        return []
    (terms, by_content), entries = terms_for(view, method, history), []
    is_built, added = item < view.catalogue.built, history.added
    if method == "content":
        causes, amounts = terms.rows, terms.parts_of(item)
    elif is_built:
        causes, amounts = source.explain(added.standing_in if added else history, item)
    else:
        causes, amounts = NO_ITEMS, np.empty(0)
    if added and not source.explains_by_users:
        stood_for = {old: new for new, old in added.stand_ins.items() if old not in history.items}
        causes = np.array([stood_for.get(cause, cause) for cause in causes.tolist()], np.int32)
    if added and by_content and method == "items":
        amounts = np.where(causes < view.catalogue.built, amounts, BORROWED * amounts)
    if by_content:
        causes, places = np.unique(np.append(causes, by_content.causes), return_inverse=True)
        amounts = np.bincount(places, np.append(amounts, by_content.terms.parts_of(item)))
    if len(own := np.flatnonzero(terms.again.items == item)):
        amounts = amounts * terms.again.factors[own] * (amounts.sum() > 0)
        entries.append(
            Scored(view.item_id(view.own_position(key)), terms.again.amounts[own].item(), "again")
        )
    elif isinstance(source, ItemNeighbours) and source.blend and is_built:
        floor = terms.floor.by_item.item(item) if len(terms.floor.items) else 0.0
        if amounts.sum() + floor <= 0:  # Then only the fallback offers it.
            _, order, shares = view.parts.popularity
            amounts, floor = amounts * 0, shares[order == item].item()
        if floor > amounts.sum():
            entries.append(Scored(None, floor, "popular"))
        elif floor:  # As with its trend, the item's own appeal lifts each of the reasons.
            amounts = amounts * (1 + floor / amounts.sum())
    if source.explains_by_users:
        entries += scored(view.parts.users.ids(causes.tolist()), amounts, repeat(method))
    else:
        chosen = dict(zip(view.products_of(history.variants), history.variants, strict=True))
        causes = np.array([chosen.get(cause, cause) for cause in causes.tolist()], np.int32)
        shown = view.shown[causes]
        entries += scored(map(view.item_id, causes[shown].tolist()), amounts[shown], repeat(method))
        entries.append(Scored(None, float(amounts[~shown].sum()), method))
    return sorted((entry for entry in entries if entry.score), key=lambda entry: -entry.score)
