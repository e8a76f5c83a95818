"""Which queries may be shown, and in which spelling."""

from collections import Counter

import numpy as np

from recsim.config.queries import QuerySettings
from recsim.data.query_text import tidy
from recsim.data.searches import ABSENT, SearchLog
from recsim.queries.grouping import group, run_origins, run_starts
from recsim.queries.personal import looks_personal
from recsim.queries.tally import Searches, Tally, count_people
from recsim.queries.wording import key_of_query

# A query's recent searches: each voter's last one, from the week up to the query's newest.
RECENT_MICROSECONDS = 7 * 86_400_000_000
FEWEST_RECENT, MOST_RECENT = 3, 10


def shown_queries(
    tally: Tally, settings: QuerySettings, blocked: frozenset[str]
) -> tuple[np.ndarray, dict[str, int]]:
    """The queries that pass every guard, and how many each guard held back."""
    used = tally.votes > 0
    too_few = used & (tally.people < settings.min_users)
    fruitless = used & ~too_few & _finds_nothing(tally.searches, len(tally.texts))
    held = Counter(
        few_users=int(too_few.sum()), no_results=int(fruitless.sum()), personal=0, blocked=0
    )
    blocked_keys = {key_of_query(query) for query in blocked}
    shown = []
    for position in np.flatnonzero(used & ~too_few & ~fruitless).tolist():
        text = tally.texts[position]
        if looks_personal(text):
            held["personal"] += 1
        elif blocked_keys and key_of_query(text) in blocked_keys:
            held["blocked"] += 1
        elif text:
            shown.append(position)
    return np.array(shown, np.int32), dict(held)


def shown_spellings(log: SearchLog, tally: Tally, shown: np.ndarray, min_users: int) -> list[str]:
    """Each query's commonest spelling that enough people typed, or else its normalised form."""
    tidied = list(map(tidy, log.spellings))
    spellings = sorted(set(tidied))
    position = {spelling: at for at, spelling in enumerate(spellings)}
    typed = np.fromiter(map(position.__getitem__, tidied), np.int32)[log.query]
    rows = tally.rows
    vote = group(typed, rows.voter).firsts()
    votes = np.bincount(typed[vote], rows.weight[vote], len(spellings))
    people = count_people(typed[vote], rows.is_person[vote], len(spellings))
    query = np.zeros(len(spellings), np.int32)
    query[typed[vote]] = rows.query[vote]

    allowed = np.flatnonzero((people >= min_users) & (votes > 0))
    # Among equals the last by code point wins, which is the one in lower case.
    ranked = allowed[np.lexsort((-allowed, -votes[allowed], query[allowed]))]
    best = ranked[run_starts(query[ranked])]
    chosen = dict(zip(query[best].tolist(), best.tolist(), strict=True))
    return [spellings[chosen[at]] if at in chosen else tally.texts[at] for at in shown.tolist()]


def _finds_nothing(searches: Searches, size: int) -> np.ndarray:
    """By query: whether most of its recent searches had no results."""
    suspect = np.bincount(searches.query[searches.results == 0], minlength=size) > 0
    told = np.flatnonzero(suspect[searches.query] & (searches.results != ABSENT))
    age = ~searches.time  # Newest first; unlike a minus, it doesn't overflow on NO_TIME.
    told = told[
        group(*(c[told] for c in (searches.query, searches.voter, age, searches.results))).order
    ]
    told = told[run_starts(searches.query[told], searches.voter[told])]
    told = told[group(searches.query[told], age[told]).order]

    query, age, weight = searches.query[told], age[told], searches.weight[told]
    newest = run_origins(query)
    before = np.cumsum(weight, dtype=np.int64) - weight
    newer = before[run_origins(query, age)] - before[newest]  # Equal times stand or fall together.
    in_week = age - RECENT_MICROSECONDS <= age[newest]
    recent = (newer < FEWEST_RECENT) | (in_week & (newer < MOST_RECENT))
    verdict = np.where(searches.results[told] == 0, weight, -weight)
    return np.bincount(query[recent], verdict[recent], size) > 0
