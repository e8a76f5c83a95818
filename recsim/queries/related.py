"""The questions that a build answers about searches."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recsim.arrays.csr import Csr
from recsim.config.queries import QuerySettings
from recsim.data.query_text import normalise
from recsim.data.scored import Scored
from recsim.data.vocabulary import UNKNOWN, Vocabulary
from recsim.errors import InputError, NotBuiltError
from recsim.limits import MAX_QUERY_CHARACTERS
from recsim.queries.ranking import ANY_CLUSTER, Traits, rank
from recsim.queries.similar import QueryVectors
from recsim.queries.text_index import TextIndex
from recsim.queries.wording import key_of_query, variant_key, words

QUERIES_FOR_ITEMS = 10
NEIGHBOURS_SHARE = 0.5  # What all the neighbours' clicks may weigh, beside the query's own.


class ScoreParts(NamedTuple):
    """score = similarity^(1 - popularity_weight) x popularity^that weight x support^its weight."""

    score: float
    similarity: float  # The sum of the next four.
    clicks: float
    titles: float
    visits: float
    text: float
    popularity: float
    support: float
    via: str | None  # For a "text" suggestion, the known query that led to it.


class QueryCluster(NamedTuple):
    id: int
    queries: list[str]  # The most popular first.


class _Candidates(NamedTuple):
    queries: np.ndarray
    similarity: np.ndarray
    via: np.ndarray | None  # None for a known query's own neighbours.
    anchor: int  # The input, or its nearest known query.
    family: int


@dataclass(frozen=True, eq=False)
class RelatedSearches:
    """Everything here is about the queries that passed the guards. The rest leave only counts."""

    settings: QuerySettings
    queries: Vocabulary  # Normalised.
    spellings: Vocabulary
    spelling_of: np.ndarray  # int32 by query
    families: Vocabulary  # Variant keys.
    head_of: np.ndarray  # int32 by family: its most popular query.
    traits: Traits
    graph: Csr
    signals: QueryVectors
    clicks: Csr  # Queries x items: shares.
    text: TextIndex
    summary: dict[str, Any]
    notes: list[str]

    def related(
        self,
        query: str,
        n: int,
        *,
        blocked: frozenset[str] = frozenset(),
        popularity_weight: float | None = None,
        support_weight: float | None = None,
        same_cluster: bool | None = None,
    ) -> list[Scored]:
        found, best, scores = self._ranked(
            query, n, blocked, popularity_weight, support_weight, same_cluster
        )
        source = "queries" if found.via is None else "text"
        shown = self._shown(best.tolist())
        return [Scored(*entry, source) for entry in zip(shown, scores.tolist(), strict=True)]

    def explain(
        self,
        query: str,
        suggestion: str,
        *,
        blocked: frozenset[str] = frozenset(),
        popularity_weight: float | None = None,
        support_weight: float | None = None,
        same_cluster: bool | None = None,
    ) -> ScoreParts | None:
        """The parts of a suggestion's score, or None if it is not one for this query."""
        found, best, scores = self._ranked(
            query, len(self.queries), blocked, popularity_weight, support_weight, same_cluster
        )
        other = self.queries.position(_cleaned(suggestion))
        if other not in best:
            return None
        at = (found.queries == other).argmax()
        similarity = float(found.similarity[at])
        if found.via is None:
            via, parts = None, [*self.signals.parts(found.anchor, other).tolist(), 0.0]
        else:
            via, parts = self._shown([found.via[at]])[0], [0.0, 0.0, 0.0, similarity]
        clicks, titles, visits, text = parts
        score = scores[best == other].item()
        popularity, support = self.traits.popularity.item(other), self.traits.support.item(other)
        return ScoreParts(score, similarity, clicks, titles, visits, text, popularity, support, via)

    def item_scores(
        self, query: str, *, blocked: frozenset[str] = frozenset()
    ) -> tuple[np.ndarray, np.ndarray, str]:
        """The items that the searchers of this query and of its neighbours clicked, ascending."""
        text, barred = _cleaned(query), self._barred(blocked)
        own = self._position(text, barred)
        if own != UNKNOWN:
            queries, weights = self._strongest(self._neighbours(own), barred)
            weights *= NEIGHBOURS_SHARE / max(weights.sum(), 1)
            items, scores = self._clicked(np.append(own, queries), np.append(1, weights))
            if len(items):
                return items, scores, "queries"
        queries, weights = self._strongest(self._by_text(text, barred), barred)
        return *self._clicked(queries, weights / max(weights.sum(), 1)), "text"

    def clusters(self, *, blocked: frozenset[str] = frozenset()) -> list[QueryCluster]:
        """The clusters, largest first. A query that nothing describes is in none."""
        self._need_clusters()
        queries = self._offered(blocked)
        members: dict[int, list[str]] = {}
        labels = self.traits.cluster[queries].tolist()
        for label, spelling in zip(labels, self._shown(queries.tolist()), strict=True):
            members.setdefault(label, []).append(spelling)
        members.pop(ANY_CLUSTER, None)
        return sorted(map(QueryCluster._make, members.items()), key=lambda c: (-len(c.queries), c))

    def vectors(self, *, blocked: frozenset[str] = frozenset()) -> tuple[csr_array, list[str]]:
        """A sparse row for each query that can be suggested, and the queries."""
        queries = self._offered(blocked)
        return self.signals.matrix()[queries], self._shown(queries.tolist())

    def most_popular(self, n: int, *, blocked: frozenset[str] = frozenset()) -> list[str]:
        return self._shown(self._offered(blocked)[:n].tolist())

    def warm_up(self) -> None:
        for query in (*self.queries.keys(range(min(len(self.queries), 1))), "warm up"):
            self.related(query, 1)

    def _ranked(
        self,
        query: str,
        n: int,
        blocked: frozenset[str],
        popularity_weight: float | None,
        support_weight: float | None,
        same_cluster: bool | None,
    ) -> tuple[_Candidates, np.ndarray, np.ndarray]:
        settings = self.settings
        popularity = _weight("popularity_weight", popularity_weight, settings.popularity_weight)
        support = _weight("support_weight", support_weight, settings.support_weight)
        if within := settings.same_cluster if same_cluster is None else same_cluster:
            self._need_clusters()
        text, barred = _cleaned(query), self._barred(blocked)

        def best_of(found: _Candidates) -> tuple[_Candidates, np.ndarray, np.ndarray]:
            clustered = within and found.anchor != UNKNOWN
            cluster = self.traits.cluster.item(found.anchor) if clustered else ANY_CLUSTER
            queries, similarity, _, _, family = found
            return found, *rank(
                self.traits, queries, similarity, family, barred, cluster, popularity, support, n
            )

        own = self._position(text, barred)
        if own != UNKNOWN and len((answer := best_of(self._neighbours(own)))[1]):
            return answer
        return best_of(self._by_text(text, barred))

    def _position(self, text: str, barred: np.ndarray) -> int:
        """A blocked query is unknown, as it will be after the next build."""
        own = self.queries.position(text)
        if own != UNKNOWN and len(barred) and self.traits.family[own] in barred:
            return UNKNOWN
        return own

    def _neighbours(self, own: int) -> _Candidates:
        indptr, indices, scores = self.graph
        row = slice(indptr.item(own), indptr.item(own + 1))
        return _Candidates(indices[row], scores[row], None, own, self.traits.family.item(own))

    def _by_text(self, text: str, barred: np.ndarray) -> _Candidates:
        typed = words(text)
        family = self.families.position(variant_key(text, typed))
        variant = UNKNOWN if family == UNKNOWN else self.head_of.item(family)
        queries, similarity, via = self.text.candidates(
            typed, variant, family, self.traits, self.graph, barred
        )
        # The ranking is compiled for read-only arrays, which is what the graph's rows are.
        queries.flags.writeable = similarity.flags.writeable = False
        return _Candidates(queries, similarity, via, via.item(0) if len(via) else UNKNOWN, family)

    def _strongest(self, found: _Candidates, barred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        queries, similarity = found.queries, found.similarity
        n = QUERIES_FOR_ITEMS
        return rank(self.traits, queries, similarity, UNKNOWN, barred, ANY_CLUSTER, 0.0, 0.0, n)

    def _clicked(self, queries: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = [self.clicks.row(query) for query in queries.tolist()]
        if not rows:
            return np.zeros(0, np.int32), np.zeros(0, np.float32)
        items, shares = map(np.concatenate, zip(*rows, strict=True))
        distinct, which = np.unique(items, return_inverse=True)
        shares = shares * np.repeat(weights, [len(row[0]) for row in rows])
        return distinct, np.bincount(which, shares).astype(np.float32)

    def _offered(self, blocked: frozenset[str]) -> np.ndarray:
        """The queries that can be suggested, one a family, the most popular first."""
        queries = np.sort(np.delete(self.head_of, self._barred(blocked)))
        queries = queries[self.traits.popularity[queries] > 0]
        return queries[np.argsort(-self.traits.popularity[queries], kind="stable")]

    def _shown(self, queries: list[int]) -> list[str]:
        return self.spellings.keys(map(self.spelling_of.item, queries))

    def _need_clusters(self) -> None:
        if self.settings.clusters == 0:
            raise NotBuiltError(
                "This build has no query clusters. Take clusters = 0 out of [queries], and rebuild."
            )

    @cached_property
    def _barred(self) -> Callable[[frozenset[str]], np.ndarray]:
        """From a block list to its families, ascending. The list seldom changes."""
        return lru_cache(maxsize=2)(partial(_families_of, self.families))


def _families_of(families: Vocabulary, queries: frozenset[str]) -> np.ndarray:
    positions = families.positions(map(key_of_query, queries))
    return np.sort(positions[positions != UNKNOWN])


def _cleaned(query: str) -> str:
    if not isinstance(query, str):
        raise InputError(f"A query is text, and this is of type {type(query).__name__}.")
    # No log holds a longer one, and a search box must not be able to cause an error.
    return normalise(query) if len(query) <= MAX_QUERY_CHARACTERS else ""


def _weight(name: str, value: float | None, default: float) -> float:
    if value is None:
        return default
    if not (isinstance(value, float | Real) and 0 <= value <= 1):
        raise InputError(f"{name}={value!r} is not a number from 0 to 1.")
    return float(value)
