"""Each question, written once for `Model` and `Recommender`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np

from recsim.data.cells import checked_rating
from recsim.data.ids import Id, key_of, keys_of
from recsim.data.scored import Scored
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import UNKNOWN
from recsim.errors import InputError
from recsim.limits import MAX_N, check_count
from recsim.model import batches, scorers
from recsim.model.batches import Audience
from recsim.model.edition import Edition, Exclusions, scored
from recsim.model.histories import NO_HISTORY, NO_ITEMS, History
from recsim.model.lists import Ids, Rules, Where
from recsim.model.parts import Parts
from recsim.queries.related import QueryCluster, RelatedSearches, ScoreParts
from recsim.runtime.compiled import read_only
from recsim.runtime.workers import Workers

if TYPE_CHECKING:
    import pandas as pd

Visit = Ids | Mapping[Any, float | None]


class QueryRanking(TypedDict, total=False):
    """Overrides of the build's `[queries]` settings, for one call."""

    popularity_weight: float | None
    support_weight: float | None
    same_cluster: bool | None


class Questions(ABC):
    """What a build can answer. A subclass says where histories and hidden items come from."""

    @abstractmethod
    def _edition(self) -> Edition: ...

    @abstractmethod
    def _history(self, edition: Edition, user_key: str, name_unknown: bool = False) -> History:
        """Items that the build lacks need be named in it only with `name_unknown`."""

    @abstractmethod
    def _audience(self, edition: Edition, workers: Workers) -> tuple[Audience, np.ndarray]:
        """Everyone's history, and the rows of those who get a list."""

    @property
    def parts(self) -> Parts:
        """The build's arrays."""
        return self._edition().parts

    def exclusions(self) -> Exclusions:
        """What has been hidden, blocked or erased."""
        return self._edition().exclusions

    def recommend(
        self,
        user: Id | None = None,
        n: int = 10,
        allow: Ids = None,
        deny: Ids = None,
        where: Where = None,
        fallback: bool = True,
        method: str = "items",
        *,
        history: Visit = None,
        max_per: Mapping[str, int] | None = None,
        offset: int = 0,
        include_seen: bool = False,
    ) -> list[Scored]:
        """The best n items for a user, or for a visitor's `history` (ids, or ids to ratings).

        `allow`, `deny` and `where` filter before the cut. `max_per={"brand": 2}` caps each value
        of an attribute, and `offset` pages. `include_seen` offers liked items again.
        """
        edition = self._edition()
        rules = Rules(edition, n, allow, deny, where, fallback, max_per, offset)
        scorer = scorers.scorer_for(method)
        past = self._asker(edition, user, history, bool(rules.unknown_allowed))
        tiers = [(scorer.rank(edition, past), method)]
        skip = past.disliked_items() if include_seen else past.items
        unknown = [key for key, liked in past.unknown_items if not (liked and include_seen)]
        return rules.make_list(tiers, skip, unknown)

    def similar_items(
        self,
        item: Id,
        n: int = 10,
        allow: Ids = None,
        deny: Ids = None,
        where: Where = None,
        fallback: bool = True,
        method: str = "items",
        *,
        max_per: Mapping[str, int] | None = None,
        offset: int = 0,
    ) -> list[Scored]:
        """The n items most like this one, under the same rules as `recommend`."""
        rules = Rules(self._edition(), n, allow, deny, where, fallback, max_per, offset)
        return _similar_items(rules, key_of(item), method)

    def similar_users(self, user: Id, n: int = 10) -> list[Scored]:
        """Up to n users with the most similar histories."""
        edition = self._edition()
        return _similar_users(edition, self._history(edition, key_of(user)), n)

    def explain(
        self, user: Id | None, item: Id, method: str = "items", *, history: Visit = None
    ) -> list[Scored]:
        """What each past item adds to the item's score, largest first.

        Hidden past items share one entry, whose id is None. With `method="users"` the entries are
        the neighbours who like it.
        """
        edition = self._edition()
        position = edition.item_position(key_of(item))
        if position != UNKNOWN and not edition.shown[position]:
            position = UNKNOWN
        past = self._asker(edition, user, history)
        return scorers.scorer_for(method).explain(edition, past, position)

    def predict(self, user: Id | None, item: Id, *, history: Visit = None) -> float:
        """The rating that the user would give, within the scale. Unknown ids get a baseline."""
        edition = self._edition()
        predictor = edition.parts.need("predictor")
        past = self._asker(edition, user, history)
        targets = np.array([edition.item_position(key_of(item))], np.int32)
        return float(predictor.predict(past.user, past.items, past.values, targets)[0])

    def related_queries(
        self, query: str, n: int = 5, **ranking: Unpack[QueryRanking]
    ) -> list[Scored]:
        """Up to n searches related to this one."""
        n, (related, blocked) = check_count("n", n, MAX_N), _searches(self._edition())
        return related.related(query, n, blocked=blocked, **ranking) if related else []

    def explain_query(
        self, query: str, suggestion: str, **ranking: Unpack[QueryRanking]
    ) -> ScoreParts | None:
        """The parts of a related search's score, or None if it is no suggestion for the query."""
        related, blocked = _searches(self._edition())
        return related.explain(query, suggestion, blocked=blocked, **ranking) if related else None

    def query_clusters(self) -> list[QueryCluster]:
        """The groups of queries that can be suggested."""
        related, blocked = _searches(self._edition())
        return related.clusters(blocked=blocked) if related else []

    def items_for_query(
        self,
        query: str,
        n: int = 10,
        allow: Ids = None,
        deny: Ids = None,
        where: Where = None,
        *,
        max_per: Mapping[str, int] | None = None,
        offset: int = 0,
    ) -> list[Scored]:
        """Up to n items that the searchers of this query, and of its neighbours, clicked."""
        edition = self._edition()
        rules = Rules(edition, n, allow, deny, where, False, max_per, offset)
        related, blocked = _searches(edition)
        if related is None:
            return []
        items, scores, source = related.item_scores(query, blocked=blocked)
        return rules.make_list([(scorers.by_scores(items, scores), source)], NO_ITEMS)

    def recommend_all(
        self,
        n: int = 10,
        *,
        deny: Ids = None,
        where: Where = None,
        fallback: bool = True,
        method: str = "items",
        threads: int | None = None,
        dask: Any = None,
    ) -> Iterator["pd.DataFrame"]:
        """Every user's list, as a stream of DataFrames: user, rank, item, score, source."""
        edition = self._edition()
        rules = Rules(edition, n, deny=deny, where=where, fallback=fallback)
        workers = Workers(threads, dask)
        audience, rows = self._audience(edition, workers.local)
        blocks = batches.rank_in_blocks(rules, audience, rows, method, workers)
        return batches.recommendation_frames(blocks, audience.users, edition.parts.items, method)

    def similar_items_all(
        self, n: int = 10, *, where: Where = None, fallback: bool = True, method: str = "items"
    ) -> Iterator["pd.DataFrame"]:
        """Every shown item's neighbours, as DataFrames: item, rank, neighbour, score, source."""
        edition = self._edition()
        rules = Rules(edition, n, where=where, fallback=fallback)
        ids = edition.parts.items.ids(np.flatnonzero(edition.shown).tolist())
        return batches.neighbour_frames(
            "item", ids, lambda item: _similar_items(rules, key_of(item), method)
        )

    def similar_users_all(self, n: int = 10) -> Iterator["pd.DataFrame"]:
        """Every user's neighbours, as DataFrames: user, rank, neighbour, score, source."""
        edition = self._edition()
        edition.parts.need("user_neighbours")
        (users, histories, built_as), rows = self._audience(edition, Workers())

        def neighbours(user: Id) -> list[Scored]:
            row = users.position(key_of(user))
            return _similar_users(edition, histories.of(row, built_as.item(row)), n)

        return batches.neighbour_frames("user", users.ids(rows.tolist()), neighbours)

    def _asker(
        self, edition: Edition, user: Id | None, history: Visit, name_unknown: bool = False
    ) -> History:
        if history is None:
            return (
                NO_HISTORY if user is None else self._history(edition, key_of(user), name_unknown)
            )
        if user is not None:
            raise InputError("Give a user or a history, not both.")
        ratings: dict[str, float | None]
        if isinstance(history, Mapping):
            ratings = {key_of(item): checked_rating(value) for item, value in history.items()}
        elif getattr(getattr(history, "index", None), "inferred_type", None) == "string":
            raise InputError("history: for a Series of ratings by item, give series.to_dict().")
        else:
            ratings = dict.fromkeys(keys_of(history, "history"))
        return edition.history_of([(key, rating, NO_TIME) for key, rating in ratings.items()])


def _searches(edition: Edition) -> tuple[RelatedSearches | None, frozenset[str]]:
    """An empty log is a normal case, as on a shop's first day. Having turned it off is not."""
    if edition.parts.settings.get("queries") is False:
        edition.parts.need("related")
    return edition.parts.related, edition.exclusions.blocked


def _similar_items(rules: Rules, key: str, method: str) -> list[Scored]:
    item = rules.edition.item_position(key)
    tiers = scorers.similar_item_tiers(rules.edition, item, method, rules.fallback)
    skip = NO_ITEMS if item == UNKNOWN else read_only(np.array([item], np.int32))
    return rules.make_list(tiers, skip, (key,))


def _similar_users(edition: Edition, history: History, n: int) -> list[Scored]:
    n = check_count("n", n, MAX_N)
    users, scores = scorers.user_neighbours(edition, history)
    return list(scored(edition.parts.users.ids(users[:n].tolist()), scores[:n], "users"))
