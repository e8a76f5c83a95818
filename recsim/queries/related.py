"""The questions that a build answers about searches."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from recsim.arrays.csr import Csr
from recsim.config.queries import QuerySettings
from recsim.data.query_text import normalise
from recsim.data.scored import Scored
from recsim.data.vocabulary import UNKNOWN, Vocabulary
from recsim.errors import InputError, NotBuiltError
from recsim.limits import MAX_QUERY_CHARACTERS
from recsim.queries.blocks import BlockedQueries
from recsim.queries.evidence.similar import LEAST_FLOW, Flows, QueryVectors
from recsim.queries.ranking import AMONG, ANY_CLUSTER, MOST_REWORDINGS, Traits, backing_for, rank
from recsim.queries.rare_words import RareWords
from recsim.queries.text.completion import Completions, readings
from recsim.queries.text.nearest import TextIndex
from recsim.queries.text.wording import Fold, beginnings, tokens, variant_key, words

if TYPE_CHECKING:
    from scipy.sparse import csr_array

QUERIES_FOR_ITEMS = 10
RARE_WORDS_SHARE = 0.5  # What a word of an unseen query may weigh, beside its nearest queries.
PARTS = CLICKS, TITLES, VISITS, TEXT = range(4)  # Of a similarity, as `ScoreParts` has them.

_NOTHING: frozenset[str] = frozenset()
_SPARE_COMPLETIONS = 10


class ScoreParts(NamedTuple):
    """score = similarity^(1 - popularity_weight) x popularity^that weight x support^its weight."""

    score: float
    similarity: float  # The sum of the next four.
    clicks: float  # On the same items, and on related ones.
    titles: float
    visits: float  # Steps from this query, and from the items that it leads to.
    text: float
    popularity: float
    support: float
    via: str | None  # For a "text" suggestion, the known query that led to it.


class QueryCluster(NamedTuple):
    id: int
    queries: list[str]  # The most popular first.


class _Found(NamedTuple):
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
    fold: Fold
    keys: Vocabulary  # Variant keys.
    key_of: np.ndarray  # int32 by query
    head_of: np.ndarray  # int32 by key: the query that stands for it.
    traits: Traits
    graph: Csr  # Each query's related queries, with their similarities.
    alike: Csr  # Those that look for the same things.
    signals: QueryVectors
    flows: Flows
    gains: np.ndarray  # By signal. A similarity is the sum of each signal times its gain.
    part_of: np.ndarray  # By signal: the one of PARTS in which it is shown.
    clicks: Csr  # Queries x items: shares.
    neighbours_share: float  # What all the neighbours' clicks may weigh, beside the query's own.
    rare_words: RareWords
    similar_items: Csr | None  # Where a build has nothing else to find them by.
    text: TextIndex
    completions: Completions
    summary: dict[str, Any]
    notes: list[str]

    def related(
        self,
        query: str,
        n: int,
        *,
        blocked: frozenset[str] = _NOTHING,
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
        blocked: frozenset[str] = _NOTHING,
        popularity_weight: float | None = None,
        support_weight: float | None = None,
        same_cluster: bool | None = None,
    ) -> ScoreParts | None:
        """The parts of a suggestion's score, or None if it is not one for this query."""
        found, best, scores = self._ranked(
            query,
            len(self.queries),
            blocked,
            popularity_weight,
            support_weight,
            same_cluster,
            AMONG,
        )
        other = self.queries.position(_cleaned(suggestion))
        if other not in best:
            return None
        at = (found.queries == other).argmax()
        similarity = float(found.similarity[at])
        if found.via is None:
            via, parts = None, self._parts(found.anchor, other)
        else:
            via, parts = self._shown([found.via[at]])[0], np.equal(PARTS, TEXT)
        clicks, titles, visits, text = (similarity * parts / parts.sum()).tolist()
        score = scores[best == other].item()
        popularity, support = self.traits.popularity.item(other), self.traits.support.item(other)
        return ScoreParts(score, similarity, clicks, titles, visits, text, popularity, support, via)

    def complete(self, prefix: str, n: int, *, blocked: frozenset[str] = _NOTHING) -> list[Scored]:
        text = _cleaned(prefix)
        if not (n and (typed := beginnings(text, tokens(text, self.fold)))):
            return []
        barred, is_open = self._blocked.mask(blocked), not prefix[-1].isspace()
        for attempt, slips in readings(typed):
            best, scores = self.completions.complete(
                attempt, is_open, self.traits, barred, slips, n + _SPARE_COMPLETIONS
            )
            if len(best):
                return self._backed(
                    best.tolist(),
                    scores.tolist(),
                    "text" if slips or attempt != typed else "queries",
                    n,
                )
        return []

    def item_scores(
        self, query: str, *, blocked: frozenset[str] = _NOTHING
    ) -> tuple[np.ndarray, np.ndarray, str]:
        """The items that the searchers of this query and of those like it clicked, ascending."""
        text, barred = _cleaned(query), self._blocked.mask(blocked)
        own = self._position(text, barred)
        if own != UNKNOWN:
            queries, weights = self._strongest(self._neighbours(own, self.alike), barred)
            weights *= self.neighbours_share / max(weights.sum(), 1)
            items, scores = _summed(
                list(map(self.clicks.row, [own, *queries.tolist()])), [1, *weights]
            )
            if len(items):
                return items, scores, "queries"
        queries, weights = self._strongest(self._by_text(text, self.alike, barred), barred)
        by_words = self.rare_words.rows(words(text, self.fold))
        shares = [*weights / max(weights.sum(), 1), *[RARE_WORDS_SHARE] * len(by_words)]
        return *_summed([*map(self.clicks.row, queries.tolist()), *by_words], shares), "text"

    def clusters(self, *, blocked: frozenset[str] = _NOTHING) -> list[QueryCluster]:
        """The clusters, largest first. A query that nothing describes is in none."""
        self._need_clusters()
        queries = self._offered(blocked)
        members: dict[int, list[str]] = {}
        labels = self.traits.cluster[queries].tolist()
        for label, spelling in zip(labels, self._shown(queries.tolist()), strict=True):
            members.setdefault(label, []).append(spelling)
        members.pop(ANY_CLUSTER, None)
        return sorted(map(QueryCluster._make, members.items()), key=lambda c: (-len(c.queries), c))

    def vectors(self, *, blocked: frozenset[str] = _NOTHING) -> tuple[csr_array, list[str]]:
        """A sparse row for each query that can be suggested, and the queries."""
        queries = self._offered(blocked)
        return self.signals.matrix()[queries], self._shown(queries.tolist())

    def most_popular(self, n: int, *, blocked: frozenset[str] = _NOTHING) -> list[str]:
        return self._shown(self._offered(blocked)[:n].tolist())

    def warm_up(self) -> None:
        for query in (*self.queries.keys(range(min(len(self.queries), 1))), "warm up"):
            self.related(query, 1)
        self.complete("warm up", 1)

    def _ranked(
        self,
        query: str,
        n: int,
        blocked: frozenset[str],
        popularity_weight: float | None,
        support_weight: float | None,
        same_cluster: bool | None,
        most_rewordings: int = MOST_REWORDINGS,
    ) -> tuple[_Found, np.ndarray, np.ndarray]:
        settings = self.settings
        popularity = _weight("popularity_weight", popularity_weight, settings.popularity_weight)
        support = _weight("support_weight", support_weight, settings.support_weight)
        if within := settings.same_cluster if same_cluster is None else same_cluster:
            self._need_clusters()
        text, barred, traits = _cleaned(query), self._blocked.mask(blocked), self.traits
        powers = 1 - popularity, popularity, support

        def best_of(found: _Found) -> tuple[_Found, np.ndarray, np.ndarray]:
            queries, similarity, _, anchor, family = found
            if anchor == UNKNOWN:
                return found, queries, similarity
            cluster = traits.cluster.item(anchor) if within else ANY_CLUSTER
            least, meaning = backing_for(traits.searchers.item(anchor)), traits.meaning.item(anchor)
            rules = family, meaning, cluster, least, powers, most_rewordings
            return found, *rank(traits, barred, queries, similarity, *rules, n)

        own = self._position(text, barred)
        if own != UNKNOWN and len((answer := best_of(self._neighbours(own, self.graph)))[1]):
            return answer
        return best_of(self._by_text(text, self.graph, barred))

    def _position(self, text: str, barred: np.ndarray) -> int:
        """That of its family's evidence. A blocked query is unknown, as after the next build."""
        own = self.queries.position(text)
        return UNKNOWN if own == UNKNOWN or barred[own] else int(self.traits.stands_for.item(own))

    def _neighbours(self, own: int, graph: Csr) -> _Found:
        return _Found(*graph.row(own), None, own, self.traits.family.item(own))

    def _by_text(self, text: str, graph: Csr, barred: np.ndarray) -> _Found:
        typed, own = words(text, self.fold), self.queries.position(text)
        if own != UNKNOWN:
            variant = self.traits.stands_for.item(own)
        else:
            key = self.keys.position(variant_key(text, typed))
            variant = UNKNOWN if key == UNKNOWN else self.head_of.item(key)
        family = UNKNOWN if variant == UNKNOWN else self.traits.family.item(variant)
        queries, similarity, via = self.text.candidates(
            typed, variant, family, self.traits, graph, barred
        )
        nearest = via.item(0) if len(via) else UNKNOWN
        # The ranking is compiled for read-only arrays, which is what the graph's rows are.
        queries.flags.writeable = similarity.flags.writeable = False
        return _Found(queries, similarity, via, nearest, family)

    def _strongest(self, found: _Found, barred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        no_rules = UNKNOWN, UNKNOWN, ANY_CLUSTER, 0.0, (1.0, 0.0, 0.0), AMONG
        return rank(
            self.traits, barred, found.queries, found.similarity, *no_rules, QUERIES_FOR_ITEMS
        )

    def _parts(self, query: int, other: int) -> np.ndarray:
        rows = (flow.row(query) for flow in self.flows)
        flows = [shares[(to == other) & (shares >= LEAST_FLOW)].sum() for to, shares in rows]
        signals = np.append(self.signals.parts(query, other), flows)
        return np.bincount(self.part_of, signals * self.gains, len(PARTS))

    def _backed(self, best: list[int], scores: list[float], source: str, n: int) -> list[Scored]:
        """Without the completions that a few people have tacked on to a much searched one."""
        entries: list[Scored] = []
        needs: list[tuple[str, float]] = []
        for query, score in zip(best, scores, strict=True):
            (shown,), searchers = self._shown([query]), self.traits.searchers.item(query)
            spaced = f" {shown.lower()} "
            if not any(searchers < least and stem in spaced for stem, least in needs):
                entries.append(Scored(shown, score, source))
                if len(entries) == n:
                    break
                if (least := backing_for(searchers)) > 1:
                    needs.append((spaced, least))
        return entries

    def _offered(self, blocked: frozenset[str]) -> np.ndarray:
        """The queries that can be suggested, one a family, the most popular first."""
        queries = np.flatnonzero((self.traits.popularity > 0) & ~self._blocked.mask(blocked))
        queries = queries[np.argsort(-self.traits.popularity[queries], kind="stable")]
        return queries[np.sort(np.unique(self.traits.family[queries], return_index=True)[1])]

    def _shown(self, queries: list[int]) -> list[str]:
        return self.spellings.keys(map(self.spelling_of.item, queries))

    def _need_clusters(self) -> None:
        if self.settings.clusters == 0:
            raise NotBuiltError(
                "This build has no query clusters. Take clusters = 0 out of [queries], and rebuild."
            )

    @cached_property
    def _blocked(self) -> BlockedQueries:
        return BlockedQueries(self.queries, self.keys, self.key_of, self.completions, self.fold)


def _summed(
    rows: list[tuple[np.ndarray, np.ndarray]], weights: list[float]
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted sum of sparse rows of items."""
    if not rows:
        return np.zeros(0, np.int32), np.zeros(0, np.float32)
    items, shares = map(np.concatenate, zip(*rows, strict=True))
    distinct, which = np.unique(items, return_inverse=True)
    shares = shares * np.repeat(np.array(weights, np.float64), [len(row[0]) for row in rows])
    return distinct, np.bincount(which, shares).astype(np.float32)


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
