"""One scorer a method: how it ranks items for a history, and what its scores are made of."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from recsim.config.section import nearest_hint
from recsim.data.graph import Graph
from recsim.data.scored import Scored
from recsim.data.vocabulary import UNKNOWN
from recsim.errors import InputError
from recsim.model import ranking
from recsim.model.edition import Edition, scored
from recsim.model.histories import History
from recsim.model.ranking import Board, Ranked
from recsim.model.recency import DISLIKE

# Candidates from one source: (eligible, skip, n, board) gives the best n of them.
Rank = Callable[[np.ndarray, np.ndarray, int, Board], Ranked]
Tier = tuple[Rank, str]

# With fewer likes, an item's neighbours are just whatever else those few users liked.
_FEW_LIKES = 3


class Scorer(NamedTuple):
    rank: Callable[[Edition, History], Rank]
    explain: Callable[[Edition, History, int], list[Scored]]


def scorer_for(method: str) -> Scorer:
    if not isinstance(method, str) or method not in _SCORERS:
        raise InputError(f"There is no method {method!r}. {nearest_hint(method, _SCORERS)}")
    return _SCORERS[method]


def graph_for(edition: Edition, method: str) -> Graph | None:
    """The graph whose rows the method adds up, if that is how it scores."""
    if method == "items":
        return edition.parts.item_graphs.scoring
    return edition.parts.need("content") if method == "content" else None


def in_order(items: np.ndarray, scores: np.ndarray) -> Rank:
    return lambda eligible, skip, n, board: ranking.rank_in_order(
        items, scores, eligible, skip, n, board.totals
    )


def by_scores(items: np.ndarray, scores: np.ndarray) -> Rank:
    items, scores = items.astype(np.int32), scores.astype(np.float32)
    return lambda eligible, skip, n, board: ranking.rank_scores(
        items, scores, eligible, skip, n, *board
    )


def similar_item_tiers(edition: Edition, item: int, method: str, fallback: bool) -> list[Tier]:
    parts = edition.parts
    if method == "items":
        if item == UNKNOWN:
            return []
        tiers = [(by_scores(*parts.item_graphs.similar_to(item)), "items")]
        if parts.content is None:
            return tiers
        few_likes = parts.popularity.likes.item(item) < _FEW_LIKES
        if few_likes or fallback:
            # A named measure's own neighbours always lead: they are what was asked for.
            leads = few_likes and parts.settings.get("items", {}).get("measure", "auto") == "auto"
            tiers.insert(0 if leads else 1, (in_order(*parts.content.row(item)), "content"))
        return tiers
    if method == "content":
        content = parts.need("content")
        return [] if item == UNKNOWN else [(in_order(*content.row(item)), method)]
    if method == "als":
        factors = parts.need("factors")
        return [] if item == UNKNOWN else [(_by_all_scores(factors.similarities(item)), method)]
    hint = nearest_hint(method, ["items", "content", "als"])
    raise InputError(f"similar_items has no method {method!r}. {hint}")


def user_neighbours(edition: Edition, history: History) -> Ranked:
    """The users most like this history, best first."""
    neighbours = edition.parts.need("user_neighbours")
    if _is_as_built(edition, history):
        users, scores = neighbours.graph.row(history.user)
    else:
        liked = history.levels != DISLIKE
        users, scores = neighbours.live.neighbours(
            history.items, history.values, liked, history.user
        )
    keep = [user not in edition.erased_users for user in users.tolist()]
    return users[keep].astype(np.int32), scores[keep]


def _is_as_built(edition: Edition, history: History) -> bool:
    if history.user == UNKNOWN:
        return False
    built = edition.parts.histories.of(history.user, history.user)
    return np.array_equal(built.items, history.items) and np.array_equal(
        built.values,  # type: ignore[arg-type]
        history.values,  # type: ignore[arg-type]
        equal_nan=True,
    )


def _rank_by_graph(method: str, edition: Edition, history: History) -> Rank:
    graph = graph_for(edition, method)
    assert graph is not None
    weights = edition.parts.item_graphs.recency.weights
    return lambda eligible, skip, n, board: ranking.rank_neighbours(
        *graph, weights, history.items, history.levels, eligible, skip, n, *board
    )


def _explain_by_graph(method: str, edition: Edition, history: History, item: int) -> list[Scored]:
    graph = graph_for(edition, method)
    assert graph is not None
    liked = history.liked_items()
    weights = edition.parts.item_graphs.recency.weights[history.levels[history.levels != DISLIKE]]
    return _largest_first(
        edition, liked, weights * ranking.contributions(*graph, liked, item), method
    )


def _rank_by_users(edition: Edition, history: History) -> Rank:
    users, scores = user_neighbours(edition, history)
    built = edition.parts.histories
    return lambda eligible, skip, n, board: ranking.rank_likes(
        built.indptr, built.items, built.levels, users, scores, eligible, skip, n, *board
    )


def _explain_by_users(edition: Edition, history: History, item: int) -> list[Scored]:
    users, scores = user_neighbours(edition, history)
    built = edition.parts.histories
    keep = [item in built.of(user, user).liked_items() for user in users.tolist()]
    return list(scored(edition.parts.users.ids(users[keep].tolist()), scores[keep], "users"))


def _rank_by_als(edition: Edition, history: History) -> Rank:
    return _by_all_scores(edition.parts.need("factors").scores(history.liked_items()))


def _explain_by_als(edition: Edition, history: History, item: int) -> list[Scored]:
    factors, liked = edition.parts.need("factors"), history.liked_items()
    if item == UNKNOWN:
        return []
    return _largest_first(edition, liked, factors.contributions(liked, item), "als")


def _by_all_scores(scores: np.ndarray) -> Rank:
    return by_scores(np.arange(len(scores), dtype=np.int32), scores)


def _largest_first(
    edition: Edition, items: np.ndarray, amounts: np.ndarray, source: str
) -> list[Scored]:
    """Hidden items still count, but as one entry without an id."""
    shown = edition.shown[items]
    entries = list(edition.scored_items((items[shown], amounts[shown]), source))
    entries.append(Scored(None, float(amounts[~shown].sum()), source))
    return sorted((entry for entry in entries if entry.score), key=lambda entry: -entry.score)


_SCORERS = {
    "items": Scorer(partial(_rank_by_graph, "items"), partial(_explain_by_graph, "items")),
    "content": Scorer(partial(_rank_by_graph, "content"), partial(_explain_by_graph, "content")),
    "users": Scorer(_rank_by_users, _explain_by_users),
    "als": Scorer(_rank_by_als, _explain_by_als),
}
