"""From a history that has been fetched to its lists and their explanations."""

from itertools import repeat

import numpy as np

from recsim.data.histories import NO_ITEMS, History
from recsim.data.scored import Scored
from recsim.data.vocabulary import UNKNOWN
from recsim.limits import MAX_N, check_count
from recsim.ranking.rules import Rules, Tier
from recsim.ranking.view import BuildView, scored
from recsim.runtime.compiled import read_only
from recsim.scoring.terms import NOTHING_AGAIN
from recsim.sources.items import ItemNeighbours

# With fewer likes, an item's neighbours are just whatever else those few users liked.
_FEW_LIKES = 3


def recommend(
    rules: Rules, history: History, method: str, include_seen: bool | None = None
) -> list[Scored]:
    terms = rules.view.source(method).terms(history)
    if include_seen is not None and not include_seen:
        terms = terms._replace(again=NOTHING_AGAIN)
    skip = history.disliked_items() if include_seen else history.items
    unknown = [key for key, liked in history.unknown_items if not (liked and include_seen)]
    return rules.make_list([([terms], method)], skip, unknown)


def bestsellers(rules: Rules, history: History, include_seen: bool | None) -> list[Scored]:
    """The same order for everyone. The history only says what to leave out."""
    skip = history.disliked_items() if include_seen else history.items
    return rules.make_list([], history.settled_items() if include_seen is None else skip)


def similar_items(rules: Rules, key: str, method: str) -> list[Scored]:
    source, item = rules.view.source(method), rules.view.item_position(key)
    if item == UNKNOWN:
        return rules.make_list([], NO_ITEMS, (key,))
    tiers: list[Tier] = [([source.similar(item)], method)]
    parts = rules.view.parts
    if method == "items" and (content := parts.built.get("content")):
        few_likes = parts.popularity.likes.item(item) < _FEW_LIKES
        if few_likes or rules.fallback:
            # A named measure's own neighbours always lead: they are what was asked for.
            leads = few_likes and parts.settings.get("items", {}).get("measure", "auto") == "auto"
            tiers.insert(0 if leads else 1, ([content.similar(item)], "content"))
    return rules.make_list(tiers, read_only(np.array([item], np.int32)), (key,))


def similar_users(view: BuildView, history: History, n: int) -> list[Scored]:
    n = check_count("n", n, MAX_N)
    users, scores = view.parts.need("users").nearest(history)
    return list(scored(view.parts.users.ids(users[:n].tolist()), scores[:n], repeat("users")))


def explain(view: BuildView, history: History, key: str, method: str) -> list[Scored]:
    """Largest first. Hidden items of the history still count, but as one entry without an id."""
    source, item = view.source(method), view.item_position(key)
    if item == UNKNOWN or not view.shown[item]:
        return []
    causes, amounts = source.explain(history, item)
    terms, entries = source.terms(history), []
    if len(own := np.flatnonzero(terms.again.items == item)):
        amounts = amounts * terms.again.factors[own] * (amounts.sum() > 0)
        entries.append(Scored(view.item_id(item), terms.again.amounts[own].item(), "again"))
    elif isinstance(source, ItemNeighbours) and source.blend:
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
        shown = view.shown[causes]
        entries += scored(map(view.item_id, causes[shown].tolist()), amounts[shown], repeat(method))
        entries.append(Scored(None, float(amounts[~shown].sum()), method))
    return sorted((entry for entry in entries if entry.score), key=lambda entry: -entry.score)
