"""The questions about searches, written once for `Model` and `Recommender`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TypedDict, Unpack

from recsim.data.histories import NO_ITEMS
from recsim.data.scored import Scored
from recsim.limits import MAX_N, check_count
from recsim.queries.related import QueryCluster, RelatedSearches, ScoreParts
from recsim.ranking.rules import Boost, Ids, Rules, Where
from recsim.ranking.view import BuildView
from recsim.scoring.terms import Terms


class QueryRanking(TypedDict, total=False):
    """Overrides of the build's `[queries]` settings, for one call."""

    popularity_weight: float | None
    support_weight: float | None
    same_cluster: bool | None


class SearchQuestions(ABC):
    @abstractmethod
    def _view(self) -> BuildView: ...

    def _served(self, entries: list[Scored], *, unranked: bool = False) -> list[Scored]:
        """Every list passes through here, to be counted. An `unranked` one is no fallback."""
        return entries

    def related_queries(
        self, query: str, n: int = 5, **ranking: Unpack[QueryRanking]
    ) -> list[Scored]:
        """Up to n searches related to this one.

        >>> len(recsim.fit(None, searches=recsim.demo.shop().searches).related_queries("tent", 3))
        3
        """
        n, (related, blocked) = check_count("n", n, MAX_N), _searches(self._view())
        return self._served(
            related.related(query, n, blocked=blocked, **ranking) if related else []
        )

    def complete_query(self, prefix: str, n: int = 5) -> list[Scored]:
        """Up to n searches that this half-typed one may become, the most popular first.

        >>> recsim.fit(None, searches=recsim.demo.shop().searches).complete_query("head t")[0].id
        'head torch'
        """
        n, (related, blocked) = check_count("n", n, MAX_N), _searches(self._view())
        return self._served(related.complete(prefix, n, blocked=blocked) if related else [])

    def explain_query(
        self, query: str, suggestion: str, **ranking: Unpack[QueryRanking]
    ) -> ScoreParts | None:
        """The parts of a related search's score, or None if it is no suggestion for the query.

        >>> model = recsim.fit(None, searches=recsim.demo.shop().searches)
        >>> model.explain_query("tent", model.related_queries("tent")[0].id).similarity > 0
        True
        """
        related, blocked = _searches(self._view())
        return related.explain(query, suggestion, blocked=blocked, **ranking) if related else None

    def query_clusters(self) -> list[QueryCluster]:
        """The groups of queries that can be suggested.

        >>> bool(recsim.fit(None, searches=recsim.demo.shop().searches).query_clusters()[0].queries)
        True
        """
        related, blocked = _searches(self._view())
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
        boost: Boost = None,
        pin: Ids = None,
    ) -> list[Scored]:
        """Up to n items that the searchers of this query, and of its neighbours, clicked.

        >>> len(recsim.fit(None, searches=recsim.demo.shop().searches).items_for_query("tent", 3))
        3
        """
        view = self._view()
        rules = Rules(view, n, allow, deny, where, False, max_per, offset, boost=boost, pin=pin)
        related, blocked = _searches(view)
        if related is None:
            return self._served([])
        items, scores, source = related.item_scores(query, blocked=blocked)
        return self._served(rules.make_list([([Terms.of(items, scores)], source)], NO_ITEMS))


def _searches(view: BuildView) -> tuple[RelatedSearches | None, frozenset[str]]:
    """An empty log is a normal case, as on a shop's first day. Having turned it off is not."""
    if view.parts.settings.get("queries") is False:
        view.parts.need("queries")
    return view.parts.related, view.exclusions.blocked
