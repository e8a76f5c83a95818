"""How well related searches foresee a visit's next query, on the newest fifth of the log."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recsim.arrays.sorting import group
from recsim.config import Config
from recsim.data.catalogue import Catalogue
from recsim.data.query_text import normalise
from recsim.data.searches import SearchLog
from recsim.data.vocabulary import Vocabulary
from recsim.metrics.lists import Estimate, estimate
from recsim.metrics.splits import after_cut
from recsim.queries.arrays import numbered
from recsim.queries.evidence.links import find_steps
from recsim.queries.fitting import fit_related
from recsim.queries.log.tally import rows_of, tally
from recsim.queries.related import RelatedSearches
from recsim.queries.section import read
from recsim.queries.text.wording import FILLERS, Bags, key_of_query, words
from recsim.runtime.workers import Workers

MOST_CASES = 10_000
FREQUENT = 10  # Voters in the training rows.


class NextQueryCases(NamedTuple):
    """An entry a case: one voter's step from a query to the next."""

    ranks: dict[str, np.ndarray]  # By method: 1 / the next query's place in the list, or 0.
    answered: dict[str, np.ndarray]  # By method: whether the list held anything.
    voters: np.ndarray
    frequent: np.ndarray


class NextQueryScore(NamedTuple):
    method: str  # "related", "popular" or "word_overlap"
    inputs: str  # "all", "frequent" or "rare"
    cases: int
    mrr: Estimate
    coverage: float  # The share of cases with at least one suggestion.
    hit_rate: float  # The share whose list holds the next query.


def evaluate_searches(
    log: SearchLog,
    catalogue: Catalogue | None,
    config: Config,
    n: int,
    blocked: frozenset[str] = frozenset(),
) -> list[NextQueryScore] | None:
    """MRR and coverage of lists of n, beside two baselines. None where the log has no visits."""
    cases = next_query_cases(log, catalogue, config, n, blocked)
    return None if cases is None else scores_of(cases)


def scores_of(cases: NextQueryCases) -> list[NextQueryScore]:
    everything = np.ones_like(cases.frequent)
    parts = {"all": everything, "frequent": cases.frequent, "rare": ~cases.frequent}
    return [
        NextQueryScore(
            method,
            inputs,
            int(chosen.sum()),
            _mean_by_voter(ranks[chosen], cases.voters[chosen]),
            float(cases.answered[method][chosen].mean()),
            float((ranks[chosen] > 0).mean()),
        )
        for inputs, chosen in parts.items()
        if chosen.any()
        for method, ranks in cases.ranks.items()
    ]


def next_query_cases(
    log: SearchLog,
    catalogue: Catalogue | None,
    config: Config,
    n: int,
    blocked: frozenset[str] = frozenset(),
) -> NextQueryCases | None:
    """Each method's result on each case. A next query that is held back or new is a miss."""
    newest = after_cut(log.time)
    if config.queries is None or not newest.any():
        return None
    test = tally(rows_of(log, newest), config.queries)
    keys = list(map(key_of_query, test.texts))
    earlier, later = find_steps(test.searches, np.ones(len(test.searches.query), bool))
    # Of two searches at one time, nobody knows which came next.
    ordered = test.searches.time[earlier] < test.searches.time[later]
    earlier, later = earlier[ordered], later[ordered]
    steps = test.searches.query[earlier], test.searches.query[later], test.searches.voter[earlier]
    family = numbered(keys)[1]
    chosen = group(*steps).firsts()
    chosen = chosen[family[steps[0][chosen]] != family[steps[1][chosen]]]
    if not len(chosen):
        return None
    chosen = np.random.default_rng(0).permutation(chosen)[:MOST_CASES]
    asked, wanted, voters = (column[chosen].tolist() for column in steps)

    train = rows_of(log, ~newest)
    items, titles = _titles(log, catalogue)
    content = fit_related(train, items, titles, config.queries, blocked, Workers(config.threads))
    related = read(content)
    ranks, answered = {}, {}
    for method, suggest in _methods(related, n).items():
        lists = {query: suggest(test.texts[query]) for query in set(asked)}
        places = {q: {key: 1 / at for at, key in enumerate(found, 1)} for q, found in lists.items()}
        pairs = zip(asked, wanted, strict=True)
        ranks[method] = np.array([places[query].get(keys[then], 0.0) for query, then in pairs])
        answered[method] = np.array([bool(lists[query]) for query in asked])
    known = tally(train, config.queries)
    frequent = {known.texts[at] for at in np.flatnonzero(known.votes >= FREQUENT)}
    is_frequent = np.array([test.texts[query] in frequent for query in asked])
    return NextQueryCases(ranks, answered, np.array(voters), is_frequent)


def _methods(related: RelatedSearches, n: int) -> dict[str, Callable[[str], list[str]]]:
    """Each gives variant keys. The baselines choose among the same queries, most popular first."""
    texts = list(map(normalise, related.most_popular(len(related.queries))))
    keys = list(map(key_of_query, texts))
    has_word, vocabulary = Bags.of(list(map(words, texts)))
    columns = {word: column for column, word in enumerate(vocabulary)}
    sizes, users_of = np.diff(has_word.indptr), has_word.T.tocsr()

    def others(query: str, ranked: list[str]) -> list[str]:
        own = key_of_query(query)
        return [key for key in ranked if key != own][:n]

    def by_jaccard(query: str) -> list[str]:
        typed = set(words(query)) - FILLERS
        sharing = users_of[[columns[word] for word in typed if word in columns]].indices
        found, shared = np.unique(sharing, return_counts=True)
        best = np.argsort(-shared / (sizes[found] + len(typed) - shared), kind="stable")[: n + 1]
        return others(query, [keys[at] for at in found[best]])

    return {
        "related": lambda query: [key_of_query(entry.id) for entry in related.related(query, n)],
        "popular": lambda query: others(query, keys[: n + 1]),
        "word_overlap": by_jaccard,
    }


def _mean_by_voter(values: np.ndarray, voters: np.ndarray) -> Estimate:
    by_voter = group(voters)
    return estimate(by_voter.reduce(np.add, values) / by_voter.sizes(), by_voter.sizes())


def _titles(
    log: SearchLog, catalogue: Catalogue | None
) -> tuple[Vocabulary, list[str | None] | None]:
    if catalogue is None or "title" not in catalogue.columns:
        return Vocabulary.of(log.item_keys, log.item_kind)[0], None
    title_of = dict(zip(catalogue.keys, catalogue.columns["title"], strict=True))
    items = Vocabulary.of(list({*log.item_keys, *catalogue.keys}))[0]
    return items, list(map(title_of.get, items.keys()))
