"""From a history that has been fetched to its lists and their explanations."""

import numpy as np

from recsim.data.histories import NO_ITEMS, History
from recsim.data.scored import Scored
from recsim.data.vocabulary import UNKNOWN
from recsim.limits import MAX_N, check_count
from recsim.ranking.rules import Rules, Tier
from recsim.ranking.view import BuildView, scored
from recsim.runtime.compiled import read_only

# With fewer likes, an item's neighbours are just whatever else those few users liked.
_FEW_LIKES = 3


def recommend(rules: Rules, history: History, method: str, include_seen: bool) -> list[Scored]:
    terms = rules.view.source(method).terms(history)
    skip = history.disliked_items() if include_seen else history.items
    unknown = [key for key, liked in history.unknown_items if not (liked and include_seen)]
    return rules.make_list([([terms], method)], skip, unknown)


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
    return list(scored(view.parts.users.ids(users[:n].tolist()), scores[:n], "users"))


def explain(view: BuildView, history: History, key: str, method: str) -> list[Scored]:
    """Largest first. Hidden items of the history still count, but as one entry without an id."""
    source, item = view.source(method), view.item_position(key)
    if item == UNKNOWN or not view.shown[item]:
        return []
    causes, amounts = source.explain(history, item)
    if source.explains_by_users:
        entries = list(scored(view.parts.users.ids(causes.tolist()), amounts, method))
    else:
        shown = view.shown[causes]
        entries = list(view.scored_items((causes[shown], amounts[shown]), method))
        entries.append(Scored(None, float(amounts[~shown].sum()), method))
    return sorted((entry for entry in entries if entry.score), key=lambda entry: -entry.score)
