"""Related searches, from a query log."""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from recsim.arrays.csr import Csr, row_of_entries
from recsim.arrays.sorting import descending, group, run_starts
from recsim.config.queries import QuerySettings
from recsim.data.future import believable
from recsim.data.searches import ABSENT, SearchLog
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import UNKNOWN, Vocabulary
from recsim.queries import section
from recsim.queries.arrays import numbered
from recsim.queries.evidence.learning import learn_gains
from recsim.queries.evidence.links import NO_FOLD, Paths
from recsim.queries.evidence.numbers import QueryNumbers
from recsim.queries.evidence.signals import (
    Clicks,
    count_clicks,
    number_phrases,
    own_words,
    title_words,
)
from recsim.queries.evidence.similar import (
    COSINES,
    Candidates,
    Flows,
    QueryVectors,
    choose_neighbours,
)
from recsim.queries.log.families import find_families
from recsim.queries.log.guards import notes_on, shown_queries, shown_spellings
from recsim.queries.log.tally import Searches, rows_of, tally
from recsim.queries.ranking import ANY_CLUSTER, Traits
from recsim.queries.rare_words import RareWords
from recsim.queries.related import CLICKS, TEXT, TITLES, VISITS
from recsim.queries.text.completion import Completions
from recsim.queries.text.nearest import TextIndex
from recsim.queries.text.ngrams import Trigrams
from recsim.queries.text.spelling import find_slips
from recsim.queries.text.wording import Bags, beginnings, is_minor, tokens, variant_key, words_in
from recsim.runtime.progress import stage
from recsim.runtime.workers import Workers
from recsim.similarity.bags import unit_rows
from recsim.sources.protocol import Content, Part, Training

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_CLUSTERED = 40_000
NEIGHBOURS_SHARE = 0.25
# Each signal: the part of a similarity in which it is shown, and its worth until that is learned.
_SIGNALS = {
    "clicks": (CLICKS, 0.25),
    "titles": (TITLES, 1.0),
    "words": (TEXT, 2.0),
    "next": (VISITS, 8.0),
    "pooled_next": (VISITS, 8.0),
    "related_items": (CLICKS, 8.0),
    "numbers": (TEXT, 8.0),
}
_PART_OF, _WORTH = map(np.array, zip(*_SIGNALS.values(), strict=True))


class _Shown(NamedTuple):
    """What the log says of the queries that pass the guards. A head holds its family's counts."""

    texts: list[str]
    spellings: list[str]
    tokens: list[list[str]]
    words: list[list[str]]
    keys: list[str]
    key_of: np.ndarray
    head: np.ndarray  # By query: its family's head.
    own_votes: np.ndarray  # Each variant's own.
    votes: np.ndarray
    fresh_votes: np.ndarray
    support: np.ndarray
    clicks: Clicks
    rare_words: RareWords
    summary: dict[str, Any]


def fit(data: Training) -> Content | None:
    if not ((settings := data.config.queries) and data.searches):
        return None
    titles, items = list(data.columns.get("title", ())) or None, data.core.items
    neighbours = (
        data.fitted["items"]["neighbours"] if data.fitted["popular"]["likes"].any() else None
    )
    with stage("related searches"):
        content = fit_related(
            data.searches, items, titles, settings, data.blocked, data.workers, neighbours
        )
    data.notes.extend(content["notes"])
    return content


PART = Part(
    "queries",
    fit,
    section.read,
    "related searches. It needs a query log, and no `queries = false`",
    version=2,
)


def fit_related(
    log: SearchLog,
    items: Vocabulary,
    titles: list[str | None] | None,
    settings: QuerySettings,
    blocked: frozenset[str],
    workers: Workers,
    item_neighbours: Csr | None = None,
) -> Content:
    """`items` holds every clicked item. `titles` and `item_neighbours` go by its positions."""
    log = replace(log, time=believable(log.time))
    if (since := settings.window_start()) is not None:
        log = rows_of(log, (log.time >= since) | (log.time == NO_TIME))
    item = np.append(items.positions(log.item_keys), np.int32(ABSENT))[log.item]
    item[log.count == 0] = ABSENT  # It was shown, and clicked 0 times.
    titled = _meanwhile(workers, lambda: Bags.of_titles(titles or []))
    shown, searches = _read(replace(log, item=item), len(items), settings, blocked, workers)
    stands_for = shown.head
    searchers = (shown.votes[stands_for] * (settings.min_users > 1)).astype(np.float32)
    clicks = shown.clicks.linking
    numbers = QueryNumbers.of(shown.words)
    found_paths = _meanwhile(
        workers,
        partial(Paths.of, searches, clicks, item_neighbours, searchers, numbers, workers.local),
    )
    del item, searches

    typed, clicked, misspelt = _corrected_words(shown, titled(), workers.local)
    popularity = _popularity(shown.fresh_votes, shown.votes) * ~misspelt
    weights = np.array(
        [
            settings.clicks_weight,
            settings.titles_weight,
            settings.visits_weight,
            settings.text_weight,
        ]
    )[_PART_OF]
    described = [
        unit_rows(clicks).astype(np.float32),
        clicked.counts,
        _own_words(shown, typed, workers),
    ]
    vectors = QueryVectors.of(described, weights[:COSINES].tolist())
    del described
    sampled = _meanwhile(
        workers, partial(_clusters, vectors.matrix(), settings.clusters, workers.local)
    )
    text = _meanwhile(workers, partial(TextIndex.of, typed, clicked, shown.own_votes))
    del clicked
    candidates, paths = Candidates.of(vectors, popularity, settings.k, workers), found_paths()
    flows = paths.flows(slice(None), NO_FOLD, workers)
    gains, shares, cases = _gains(candidates, paths, flows, weights, workers)
    neighbours = choose_neighbours(
        candidates, flows, gains, clicks.sum(axis=1), searchers, settings, workers
    )
    del candidates
    begun = list(map(beginnings, shown.texts, shown.tokens, strict=True))
    completions = Completions.of(begun, popularity[stands_for])
    spellings, spelling_of = Vocabulary.of(shown.spellings)
    queries, keys = Vocabulary.of(shown.texts)[0], Vocabulary.of(shown.keys)[0]
    similar_items = paths.similar_items(workers) if item_neighbours is None else None
    labels = _joined(sampled(), neighbours.related)

    summary = shown.summary | {
        "misspelt": int(misspelt.sum()),
        "with_neighbours": int(np.count_nonzero(neighbours.related.lengths()[stands_for])),
        "clusters": int(labels.max(initial=-1)) + 1,
        "learned_from": cases,
        "weights": dict(zip(_SIGNALS, shares.round(3).tolist(), strict=True)),
    }
    by_key = group(shown.key_of, descending(shown.own_votes)).order
    support, index = shown.support.astype(np.float32), text()
    traits = Traits(
        popularity, support, stands_for, labels, neighbours.meaning, searchers, stands_for
    )
    return {
        "settings": settings.model_dump(mode="json"),
        "queries": queries,
        "spellings": spellings,
        "spelling_of": spelling_of,
        "keys": keys,
        "key_of": shown.key_of,
        "head_of": stands_for[by_key[run_starts(shown.key_of[by_key])]],
        "graph": neighbours.related,
        "alike": neighbours.alike,
        "gains": gains,
        "part_of": _PART_OF,
        "clicks": Csr.of(shown.clicks.shares),
        "neighbours_share": NEIGHBOURS_SHARE,
        "similar_items": similar_items,
        "summary": summary,
        "notes": notes_on(summary, settings, log),
    } | section.members(traits, vectors, flows, index, completions, shown.rare_words)


def _meanwhile[Result](workers: Workers, job: Callable[[], Result]) -> Callable[[], Result]:
    """Start a job on a second thread, if one is allowed. Returns what gives its result."""
    if workers.threads == 1:
        result = job()
        return lambda: result
    pool = ThreadPoolExecutor(1, "recsim")
    future = pool.submit(job)
    pool.shutdown(wait=False)
    return future.result


def _read(
    log: SearchLog, items: int, settings: QuerySettings, blocked: frozenset[str], workers: Workers
) -> tuple[_Shown, Searches]:
    """No text of a query that is held back gets past this function."""
    counted = tally(log, settings)
    shown, rare, held_back = shown_queries(counted, settings, blocked)
    texts = [counted.texts[at] for at in shown.tolist()]
    typed = list(map(tokens, texts))
    words = list(map(words_in, texts, typed, strict=True))
    keys, key_of = numbered(list(map(variant_key, texts, words, strict=True)))

    def positions(of_shown: np.ndarray) -> np.ndarray:
        position = np.full(len(counted.texts), UNKNOWN, np.int32)
        position[shown] = of_shown
        return position

    def clicks_of(of_shown: np.ndarray) -> Clicks:
        rows = counted.rows._replace(query=positions(of_shown)[counted.rows.query])
        return count_clicks(rows, log.item, log.time, (len(shown), items), settings)

    def own_clicks(wanted: np.ndarray) -> csr_array:
        return clicks_of(np.where(wanted, np.arange(len(shown)), UNKNOWN)).linking

    votes = counted.votes[shown]
    head = find_families(texts, words, key_of, votes, own_clicks)
    # These need little of the interpreter, which the spellings and the rare words keep busy.
    clicks = _meanwhile(workers, partial(clicks_of, head))
    searched = _meanwhile(workers, lambda: positions(head)[counted.searches.query])

    def pooled(values: np.ndarray) -> np.ndarray:
        return np.bincount(head, values, len(shown))

    summary = {
        "rows": len(log),
        "queries": len(shown) + sum(held_back.values()),
        "kept": len(shown),
        "held_back": held_back,
    }
    found = _Shown(
        texts,
        shown_spellings(log, counted, shown, settings.min_users),
        typed,
        words,
        keys,
        key_of,
        head,
        own_votes=votes,
        votes=pooled(votes),
        fresh_votes=pooled(counted.fresh_votes[shown]),
        support=pooled(votes * counted.support[shown]) / pooled(votes).clip(1),
        rare_words=RareWords.of(log, counted, rare, items, settings),
        clicks=clicks(),
        summary=summary,
    )
    return found, counted.searches._replace(query=searched())


def _popularity(fresh_votes: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """All the log's votes, shared out as the recent ones are, on a logarithmic scale."""
    logs = np.log1p(fresh_votes * (votes.sum() / (fresh_votes.sum() or 1)))
    return (logs / (logs.max(initial=0) or 1)).astype(np.float32)


def _corrected_words(
    shown: _Shown, titled: Bags, workers: Workers
) -> tuple[Bags, Bags, np.ndarray]:
    """By query: its words, its clicked titles' words, and whether it is misspelt."""
    typed, clicks = Bags.of(shown.words), unit_rows(shown.clicks.linking).astype(np.float32)
    if not (titled.words and clicks.nnz):
        titled = Bags.of([])
    slips = find_slips(typed, shown.own_votes, clicks, titled)
    misspelt = typed.counts @ np.array([word in slips for word in typed.words]) > 0
    typed, titled = (side.renamed(lambda word: slips.get(word, word)) for side in (typed, titled))
    if not titled.words:
        return typed, Bags.of([[]] * len(shown.texts)), misspelt
    return typed, title_words(clicks, titled, workers), misspelt


def _own_words(shown: _Shown, typed: Bags, workers: Workers) -> csr_array:
    alike = Trigrams.of(typed.words, typed.counts.T @ shown.own_votes).alike(typed.words, workers)
    minor = set(filter(is_minor, set().union(*shown.words)))
    phrases = Bags.of([number_phrases(words, minor) for words in shown.words])
    return own_words(typed, alike, phrases, shown.votes > 0)


def _gains(
    candidates: Candidates, paths: Paths, flows: Flows, weights: np.ndarray, workers: Workers
) -> tuple[np.ndarray, np.ndarray, int]:
    """By signal, its gain and its share of a similarity; and the steps that were learned from."""
    scales = np.append(candidates.vectors.weights, [len(flow.values) > 0 for flow in flows])
    is_used = (scales > 0) & (weights > 0)
    scales[~is_used] = 1

    def compare(queries: np.ndarray, without: int) -> tuple[np.ndarray, np.ndarray]:
        others, signals = candidates.compare(queries, paths.flows(queries, without, workers))
        return others, signals * is_used

    gains, cases = learn_gains(_WORTH * is_used / scales, paths, compare, candidates.popularity)
    shares = gains * scales * weights
    shares /= shares.sum() or 1
    return shares / scales, shares, cases


def _clusters(vectors: csr_array, wanted: int | None, workers: Workers) -> np.ndarray:
    """Each query's cluster. In a large log, only a sample gets one."""
    from recsim.clustering.spherical import spherical_kmeans

    labels = np.full(len(vectors.indptr) - 1, ANY_CLUSTER, np.int32)
    described = np.flatnonzero(np.diff(vectors.indptr))
    k = min(math.ceil(math.sqrt(len(described) / 2)) if wanted is None else wanted, len(described))
    if not k:
        return labels
    sample = np.sort(np.random.default_rng(0).permutation(described)[:MOST_CLUSTERED])
    found = spherical_kmeans(unit_rows(vectors[sample]), k, 0, workers)
    labels[sample] = np.unique(found, return_inverse=True)[1]
    return labels


def _joined(labels: np.ndarray, graph: Csr) -> np.ndarray:
    """A query without a cluster joins that of its most similar one in the sample."""
    offers = np.flatnonzero(labels[graph.indices] != ANY_CLUSTER)
    query = row_of_entries(graph.indptr)[offers]
    taken = run_starts(query) & (labels[query] == ANY_CLUSTER)
    labels[query[taken]] = labels[graph.indices[offers[taken]]]
    return labels
