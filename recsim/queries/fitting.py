"""Related searches, from a query log."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recsim.clustering.spherical import spherical_kmeans
from recsim.config.queries import QuerySettings
from recsim.data.ratings import NO_TIME
from recsim.data.searches import ABSENT, SearchLog
from recsim.data.vocabulary import UNKNOWN, Vocabulary
from recsim.queries.arrays import SparseRows, descending, group, numbered, run_starts
from recsim.queries.guards import notes_on, shown_queries, shown_spellings
from recsim.queries.ranking import ANY_CLUSTER, Traits
from recsim.queries.related import RelatedSearches
from recsim.queries.signals import Clicks, count_clicks, title_words, visit_links
from recsim.queries.similar import QueryVectors, similar_queries
from recsim.queries.spelling import find_slips
from recsim.queries.tally import rows_of, tally
from recsim.queries.text_index import TextIndex
from recsim.queries.wording import Bags, singular, variant_key, words
from recsim.runtime.workers import Workers
from recsim.similarity.bags import unit_rows, words_of


class _Shown(NamedTuple):
    """What the log says of the queries that pass the guards."""

    texts: list[str]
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
) -> RelatedSearches:
    """`items` holds every clicked item, and `titles` goes by its positions."""
    if (since := settings.window_start()) is not None:
        log = rows_of(log, (log.time >= since) | (log.time == NO_TIME))
    shown = _read(log, items, settings, blocked)
    bags = list(map(words, shown.texts))
    typed, clicked, misspelt = _words(bags, titles, shown, workers.local)
    signals = QueryVectors.of(
        [shown.clicks.linking, clicked.counts, shown.visits],
        [settings.clicks_weight, settings.titles_weight, settings.visits_weight],
    )
    popularity = np.log1p(shown.votes) / np.log1p(shown.votes.max(initial=1))
    popularity = np.where(misspelt, 0, popularity).astype(np.float32)
    graph = similar_queries(signals, popularity, settings, workers)
    families, family = numbered(list(map(variant_key, shown.texts, bags)))
    by_family = group(family, descending(popularity)).order
    labels = _clusters(signals.rows, settings.clusters, workers.local)
    summary = shown.summary | {
        "misspelt": int(misspelt.sum()),
        "with_neighbours": int(np.count_nonzero(np.diff(graph.indptr))),
        "clusters": int(labels.max(initial=-1)) + 1,
    }
    spellings, spelling_of = Vocabulary.of(shown.spellings)
    return RelatedSearches(
        settings=settings,
        queries=Vocabulary.of(shown.texts)[0],
        spellings=spellings,
        spelling_of=spelling_of,
        families=Vocabulary.of(families)[0],
        head_of=by_family[run_starts(family[by_family])],
        traits=Traits(popularity, shown.support.astype(np.float32), family, labels),
        graph=graph,
        signals=signals,
        clicks=SparseRows.of(shown.clicks.shares),
        text=TextIndex.of(typed, clicked, shown.votes),
        summary=summary,
        notes=notes_on(summary, settings, log),
    )


def _read(
    log: SearchLog, items: Vocabulary, settings: QuerySettings, blocked: frozenset[str]
) -> _Shown:
    """Nothing about a query that is held back gets past this function, except that it counts."""
    counted = tally(log, settings)
    shown, held_back = shown_queries(counted, settings, blocked)
    position = np.full(len(counted.texts), UNKNOWN, np.int32)
    position[shown] = np.arange(len(shown))
    rows = counted.rows._replace(query=position[counted.rows.query])
    searches = counted.searches._replace(query=position[counted.searches.query])
    item = np.append(items.positions(log.item_keys), np.int32(ABSENT))[log.item]
    guarded = settings.min_users > 1
    return _Shown(
        texts=[counted.texts[at] for at in shown.tolist()],
        spellings=shown_spellings(log, counted, shown, settings.min_users),
        votes=counted.votes[shown],
        support=counted.support[shown],
        clicks=count_clicks(rows, item, (len(shown), len(items)), guarded),
        visits=visit_links(searches, counted.votes[shown], guarded),
        summary={
            "rows": len(log),
            "queries": len(shown) + sum(held_back.values()),
            "kept": len(shown),
            "held_back": held_back,
        },
    )


def _words(
    bags: list[list[str]], titles: list[str | None] | None, shown: _Shown, workers: Workers
) -> tuple[Bags, Bags, np.ndarray]:
    """By query: its own words and its clicked titles', both corrected, and whether it's misspelt."""
    typed, clicks = Bags.of(bags), shown.clicks.linking
    if not (titles and clicks.nnz):
        return typed, Bags.of([[]] * len(bags)), np.zeros(len(bags), bool)
    titled = Bags.of([words_of(str(title or "")) for title in titles]).renamed(singular)
    slips = find_slips(typed, shown.votes, clicks, titled)
    misspelt = typed.counts @ np.array([word in slips for word in typed.words]) > 0
    typed, titled = (side.renamed(lambda word: slips.get(word, word)) for side in (typed, titled))
    return typed, title_words(clicks, titled, workers), misspelt


def _clusters(vectors: SparseRows, wanted: int | None, workers: Workers) -> np.ndarray:
    labels = np.full(len(vectors.indptr) - 1, ANY_CLUSTER, np.int32)
    described = np.flatnonzero(np.diff(vectors.indptr))
    k = min(math.ceil(math.sqrt(len(described) / 2)) if wanted is None else wanted, len(described))
    if k:
        rows = unit_rows(vectors.to_csr()[described])
        labels[described] = np.unique(spherical_kmeans(rows, k, 0, workers), return_inverse=True)[1]
    return labels
