"""Related searches, from a query log."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.sparse import csr_array

from recsim.arrays.csr import Csr, row_of_entries
from recsim.arrays.sorting import descending, group, run_starts
from recsim.clustering.spherical import spherical_kmeans
from recsim.config.queries import QuerySettings
from recsim.data.searches import ABSENT, SearchLog
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import UNKNOWN, Vocabulary
from recsim.queries.arrays import numbered
from recsim.queries.guards import notes_on, shown_queries, shown_spellings
from recsim.queries.ranking import ANY_CLUSTER, Traits
from recsim.queries.related import RelatedSearches
from recsim.queries.signals import Clicks, count_clicks, title_words, visit_links
from recsim.queries.similar import QueryVectors, similar_queries
from recsim.queries.spelling import Speller, find_slips
from recsim.queries.tally import rows_of, tally
from recsim.queries.text_index import Lookup, TextIndex
from recsim.queries.wording import Bags, variant_key, words
from recsim.runtime.progress import stage
from recsim.runtime.workers import Workers
from recsim.similarity.bags import unit_rows
from recsim.sources.protocol import Content, Core, Part, Training

MOST_CLUSTERED = 40_000
# The names under which these are stored.
_SIGNALS = ("rows", "ends", "weights")
_SPELLER = ("words", "usage", "hashes", "owners")
_LOOKUP = ("rarity", "vectors", "champions", "is_odd")

Result = TypeVar("Result")


class _Shown(NamedTuple):
    """What the log says of the queries that pass the guards."""

    texts: list[str]
    words: list[list[str]]
    spellings: list[str]
    votes: np.ndarray
    support: np.ndarray
    clicks: Clicks
    visits: csr_array
    summary: dict[str, Any]


def fit_related(
    log: SearchLog,
    items: Vocabulary,
    titles: list[str | None] | None,
    settings: QuerySettings,
    blocked: frozenset[str],
    workers: Workers,
) -> Content:
    """`items` holds every clicked item, and `titles` goes by its positions."""
    if (since := settings.window_start()) is not None:
        log = rows_of(log, (log.time >= since) | (log.time == NO_TIME))
    if not log.count.all():  # An item that was shown, and clicked 0 times.
        log = replace(log, item=np.where(log.count > 0, log.item, ABSENT))
    titled = _meanwhile(workers, lambda: Bags.of_titles(titles or []))
    shown = _read(log, items, settings, blocked, workers)
    typed, clicked, misspelt = _corrected_words(shown, titled(), workers.local)
    text = _meanwhile(workers, lambda: TextIndex.of(typed, clicked, shown.votes))
    signals = QueryVectors.of(
        [shown.clicks.linking, clicked.counts, shown.visits],
        [settings.clicks_weight, settings.titles_weight, settings.visits_weight],
    )
    popularity = np.log1p(shown.votes) / np.log1p(shown.votes.max(initial=1))
    popularity = np.where(misspelt, 0, popularity).astype(np.float32)
    graph = similar_queries(signals, popularity, settings, workers)
    labels = _clusters(signals.matrix(), graph, settings.clusters, workers.local)
    keys, family = numbered(list(map(variant_key, shown.texts, shown.words)))
    by_family = group(family, descending(popularity)).order
    spellings, spelling_of = Vocabulary.of(shown.spellings)
    summary = shown.summary | {
        "misspelt": int(misspelt.sum()),
        "with_neighbours": int(np.count_nonzero(np.diff(graph.indptr))),
        "clusters": int(labels.max(initial=-1)) + 1,
    }
    speller, lookup = (index := text()).speller, index.lookup
    return {
        "settings": settings.model_dump(mode="json"),
        "queries": Vocabulary.of(shown.texts)[0],
        "spellings": spellings,
        "spelling_of": spelling_of,
        "families": Vocabulary.of(keys)[0],
        "head_of": by_family[run_starts(family[by_family])],
        "popularity": popularity,
        "support": shown.support.astype(np.float32),
        "family": family,
        "cluster": labels,
        "graph": graph,
        "clicks": Csr.of(shown.clicks.shares),
        "summary": summary,
        "notes": notes_on(summary, settings, log),
        **{f"signal_{name}": getattr(signals, name) for name in _SIGNALS},
        **{f"speller_{name}": getattr(speller, name) for name in _SPELLER},
        **{f"text_{name}": getattr(lookup, name) for name in _LOOKUP},
    }


def fit(data: Training) -> Content | None:
    if not ((settings := data.config.queries) and data.searches):
        return None
    titles, items = list(data.columns.get("title", ())) or None, data.core.items
    with stage("related searches"):
        content = fit_related(data.searches, items, titles, settings, data.blocked, data.workers)
    data.notes.extend(content["notes"])
    return content


def read(content: Content, core: Core | None = None) -> RelatedSearches:
    def stored(prefix: str, *names: str) -> list[Any]:
        return [content[prefix + name] for name in names]

    plain = "queries spellings spelling_of families head_of graph clicks summary notes"
    return RelatedSearches(
        settings=QuerySettings(**content["settings"]),
        traits=Traits(*stored("", "popularity", "support", "family", "cluster")),
        signals=QueryVectors(*stored("signal_", *_SIGNALS)),
        text=TextIndex(Speller(*stored("speller_", *_SPELLER)), Lookup(*stored("text_", *_LOOKUP))),
        **{name: content[name] for name in plain.split()},
    )


PART = Part(
    "queries", fit, read, "related searches. It needs a query log, and no `queries = false`"
)


def _meanwhile(workers: Workers, job: Callable[[], Result]) -> Callable[[], Result]:
    """Start a job on a second thread, if one is allowed. Returns what gives its result."""
    if workers.threads == 1:
        return job
    pool = ThreadPoolExecutor(1, "recsim")
    future = pool.submit(job)
    pool.shutdown(wait=False)
    return future.result


def _read(
    log: SearchLog,
    items: Vocabulary,
    settings: QuerySettings,
    blocked: frozenset[str],
    workers: Workers,
) -> _Shown:
    """Nothing about a query that is held back gets past this function, except that it counts."""
    counted = tally(log, settings)
    shown, held_back = shown_queries(counted, settings, blocked)
    position = np.full(len(counted.texts), UNKNOWN, np.int32)
    position[shown] = np.arange(len(shown))
    rows = counted.rows._replace(query=position[counted.rows.query])
    searches = counted.searches._replace(query=position[counted.searches.query])
    item = np.append(items.positions(log.item_keys), np.int32(ABSENT))[log.item]
    votes, guarded = counted.votes[shown], settings.min_users > 1
    clicks = _meanwhile(
        workers, lambda: count_clicks(rows, item, (len(shown), len(items)), guarded)
    )
    texts = [counted.texts[at] for at in shown.tolist()]
    return _Shown(
        texts=texts,
        visits=visit_links(searches, votes, guarded),
        spellings=shown_spellings(log, counted, shown, settings.min_users),
        words=list(map(words, texts)),
        votes=votes,
        support=counted.support[shown],
        clicks=clicks(),
        summary={
            "rows": len(log),
            "queries": len(shown) + sum(held_back.values()),
            "kept": len(shown),
            "held_back": held_back,
        },
    )


def _corrected_words(
    shown: _Shown, titled: Bags, workers: Workers
) -> tuple[Bags, Bags, np.ndarray]:
    """By query: its words, its clicked titles' words, and whether it is misspelt."""
    typed, clicks = Bags.of(shown.words), shown.clicks.linking
    if not (titled.words and clicks.nnz):
        return typed, Bags.of([[]] * len(shown.texts)), np.zeros(len(shown.texts), bool)
    slips = find_slips(typed, shown.votes, clicks, titled)
    misspelt = typed.counts @ np.array([word in slips for word in typed.words]) > 0
    typed, titled = (side.renamed(lambda word: slips.get(word, word)) for side in (typed, titled))
    return typed, title_words(clicks, titled, workers), misspelt


def _clusters(vectors: csr_array, graph: Csr, wanted: int | None, workers: Workers) -> np.ndarray:
    """In a large log, k-means runs on a sample, and the rest join their most similar in it."""
    labels = np.full(len(vectors.indptr) - 1, ANY_CLUSTER, np.int32)
    described = np.flatnonzero(np.diff(vectors.indptr))
    k = min(math.ceil(math.sqrt(len(described) / 2)) if wanted is None else wanted, len(described))
    if not k:
        return labels
    sample = np.sort(np.random.default_rng(0).permutation(described)[:MOST_CLUSTERED])
    found = spherical_kmeans(unit_rows(vectors[sample]), k, 0, workers)
    labels[sample] = np.unique(found, return_inverse=True)[1]
    offers = np.flatnonzero(labels[graph.indices] != ANY_CLUSTER)
    query = row_of_entries(graph.indptr)[offers]
    taken = run_starts(query) & (labels[query] == ANY_CLUSTER)
    labels[query[taken]] = labels[graph.indices[offers[taken]]]
    return labels
