"""Which queries may be shown, in which spelling, and what to say of the rest."""

from typing import Any

import numpy as np

from recsim.arrays.sorting import group, run_origins, run_starts
from recsim.config.queries import QuerySettings
from recsim.data.query_text import tidy
from recsim.data.searches import ABSENT, SearchLog
from recsim.queries.arrays import numbered
from recsim.queries.blocks import BlockList
from recsim.queries.log.personal import looks_personal
from recsim.queries.log.tally import Searches, Tally, count_people
from recsim.queries.log.unfit import is_unfit
from recsim.queries.text.folding import visible

# A query's recent searches: each voter's last one, from the week up to the query's newest.
RECENT_MICROSECONDS = 7 * 86_400_000_000
FEWEST_RECENT, MOST_RECENT = 3, 10


def shown_queries(
    tally: Tally, settings: QuerySettings, blocked: frozenset[str]
) -> tuple[np.ndarray, np.ndarray, dict[str, int]]:
    """The queries that pass every guard, those with just too few users, and the guards' counts."""
    used = tally.votes > 0
    too_few = used & (tally.people < settings.min_users)
    fruitless = used & ~too_few & _finds_nothing(tally.searches, len(tally.texts))
    held = {"few_users": int(too_few.sum()), "no_results": int(fruitless.sum())}
    held |= {"personal": 0, "unfit": 0, "blocked": 0}
    block_list, passes = BlockList.of(blocked), used & ~fruitless
    for position in np.flatnonzero(passes).tolist():
        if reason := _objection(visible(tally.texts[position]), block_list):
            passes[position] = False
            held[reason] += not too_few[position]
    return np.flatnonzero(passes & ~too_few), np.flatnonzero(passes & too_few), held


def shown_spellings(log: SearchLog, tally: Tally, shown: np.ndarray, min_users: int) -> list[str]:
    """Each query's commonest spelling that enough people typed, or else its normalised form."""
    spellings = list(tally.texts)
    varies = np.bincount(tally.query_of_spelling)[tally.query_of_spelling] > 1
    for at, query in zip(np.flatnonzero(~varies), tally.query_of_spelling[~varies], strict=True):
        spellings[query] = tidy(log.spellings[at])

    rivals, rival_of = numbered([tidy(log.spellings[at]) for at in np.flatnonzero(varies)])
    query_of = np.zeros(len(rivals), np.int32)
    query_of[rival_of] = tally.query_of_spelling[varies]
    rows = np.flatnonzero(varies[log.query])
    typed = rival_of[(np.cumsum(varies) - 1)[log.query[rows]]]
    once = group(typed, tally.rows.voter[rows]).firsts()
    typed, rows = typed[once], rows[once]
    votes = np.bincount(typed, tally.rows.weight[rows], len(rivals))
    people = count_people(typed, tally.rows.standing[rows], len(rivals))
    # The last one wins: the commonest and, among equals, the one in lower case.
    ranked = np.argsort(votes, kind="stable")
    for at in ranked[((people >= min_users) & (votes > 0))[ranked]].tolist():
        spellings[query_of[at]] = rivals[at]
    return [spellings[query] for query in shown.tolist()]


def notes_on(summary: dict[str, Any], settings: QuerySettings, log: SearchLog) -> list[str]:
    """What the rebuild says about the guards: counts, never a query."""
    held = summary["held_back"]
    reasons = {
        "few_users": f"searched by fewer than {settings.min_users} users (min_users)",
        "no_results": "that mostly found no results",
        "personal": "like an e-mail address or a phone or card number",
        "unfit": "like a web address, a wildcard or code",
        "blocked": "on the block list",
    }
    notes = []
    if total := sum(held.values()):
        why = ", ".join(f"{count:,} {reasons[name]}" for name, count in held.items() if count)
        notes.append(f"{total:,} of {summary['queries']:,} queries were held back: {why}.")
    if held["few_users"] and (advice := _advice(settings, log)):
        notes.append(advice)
    return notes


def _objection(text: str, block_list: BlockList) -> str | None:
    if looks_personal(text):
        return "personal"
    if is_unfit(text):
        return "unfit"
    return "blocked" if block_list.keys and block_list.covers(text) else None


def _advice(settings: QuerySettings, log: SearchLog) -> str | None:
    """How to get suggestions from a log that mostly lacks users."""
    nameless = log.user == ABSENT
    if settings.sessions_are_users:
        nameless &= log.session == ABSENT
    count = np.count_nonzero(nameless)
    if 2 * count <= len(log):
        return None
    ways = "set min_users = 0 under [queries] if the log holds nothing private"
    if (log.session[nameless] != ABSENT).any():
        ways = f"set sessions_are_users = true if a session stands for a person, or {ways}"
    return (
        f"{count:,} of {len(log):,} rows of the query log have no user, and count as one person. "
        f"To suggest their queries, {ways}."
    )


def _finds_nothing(searches: Searches, size: int) -> np.ndarray:
    """By query: whether most of its recent searches had no results."""
    suspect = np.bincount(searches.query[searches.results == 0], minlength=size) > 0
    told = np.flatnonzero(suspect[searches.query] & (searches.results != ABSENT))
    age = ~searches.time  # Newest first; unlike a minus, it doesn't overflow on NO_TIME.
    found = searches.results > 0
    told = told[group(*(c[told] for c in (searches.query, searches.voter, age, found))).order]
    told = told[run_starts(searches.query[told], searches.voter[told])]
    told = told[group(searches.query[told], age[told]).order]

    query, age, weight = searches.query[told], age[told], searches.weight[told]
    newest = run_origins(query)
    before = np.cumsum(weight, dtype=np.int64) - weight
    newer = before[run_origins(query, age)] - before[newest]  # Equal times stand or fall together.
    in_week = age - RECENT_MICROSECONDS <= age[newest]
    recent = (newer < FEWEST_RECENT) | (in_week & (newer < MOST_RECENT))
    verdict = np.where(found[told], -weight, weight)
    return np.bincount(query[recent], verdict[recent], size) > 0
