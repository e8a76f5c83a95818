"""From the log's rows to searches and votes.

A voter is a user or, without one, a session. Each voter has one vote for a query, however often
they search for it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recsim.arrays.sorting import group, run_starts
from recsim.config.queries import QuerySettings
from recsim.data.query_text import normalise
from recsim.data.searches import ABSENT, SearchLog
from recsim.data.times import NO_TIME
from recsim.queries.arrays import numbered

_MINUTE = 60_000_000


class Rows(NamedTuple):
    """What the tally adds to each row of the log."""

    query: np.ndarray
    voter: np.ndarray
    weight: np.ndarray  # Of the voter's vote.
    is_person: np.ndarray  # Whether the voter counts towards `min_users` by themselves.


class Searches(NamedTuple):
    """A row a search, visit after visit, each in time order."""

    query: np.ndarray
    voter: np.ndarray
    weight: np.ndarray
    time: np.ndarray
    visit: np.ndarray
    results: np.ndarray  # At least 1 after a click, unless the log says otherwise; or ABSENT.


@dataclass(frozen=True, eq=False)
class Tally:
    texts: list[str]  # The normalised queries, sorted.
    query_of_spelling: np.ndarray  # Into `texts`, by the log's spellings.
    rows: Rows
    searches: Searches
    people: np.ndarray  # By query: what `min_users` is compared with.
    votes: np.ndarray  # By query.
    support: np.ndarray  # By query: the voters' mean share of searches with a click.


def tally(log: SearchLog, settings: QuerySettings) -> Tally:
    texts, query_of_spelling = numbered(list(map(normalise, log.spellings)))
    query = query_of_spelling[log.query]
    rows = Rows(query, *_voters(log, settings))

    by_search = group(rows.voter, log.session, log.time, query)
    first = by_search.firsts()
    clicked = by_search.reduce(np.logical_or, log.item != ABSENT)
    results = by_search.reduce(np.maximum, log.results)
    results[clicked & (results == ABSENT)] = 1
    searches = Searches(
        query[first],
        rows.voter[first],
        rows.weight[first],
        log.time[first],
        _visits(log, first, settings.visit_gap_minutes),
        results,
    )

    repeats = by_search.reduce(np.maximum, log.count).clip(1).astype(np.float64)
    by_vote = group(searches.query, searches.voter)
    vote = first[by_vote.firsts()]
    voted, weight = query[vote], rows.weight[vote]
    votes = np.bincount(voted, weight, len(texts))
    click_rate = by_vote.reduce(np.add, repeats * clicked) / by_vote.reduce(np.add, repeats)
    support = np.bincount(voted, weight * click_rate, len(texts)) / np.maximum(votes, 1)
    people = count_people(voted, rows.is_person[vote], len(texts))
    return Tally(texts, query_of_spelling, rows, searches, people, votes, support)


def rows_of(log: SearchLog, keep: np.ndarray) -> SearchLog:
    if keep.all():
        return log
    return replace(log, **{k: v[keep] for k, v in vars(log).items() if isinstance(v, np.ndarray)})


def count_people(voted_for: np.ndarray, is_person: np.ndarray, size: int) -> np.ndarray:
    """The people behind distinct votes. All who can't be told apart are one person."""
    strangers = np.bincount(voted_for[~is_person], minlength=size)
    return np.bincount(voted_for[is_person], minlength=size) + (strangers > 0)


def _voters(log: SearchLog, settings: QuerySettings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    has_user = log.user != ABSENT
    in_session = ~has_user & (log.session != ABSENT)
    unnamed = ~has_user & ~in_session
    voter = log.user.astype(np.int64)
    voter[in_session] = group(log.session[in_session]).labels() + voter.max(initial=0) + 1
    weight = np.ones(len(log), np.int32)
    # While `min_users` guards the log, rows with no name on them stay one voter: they may be a bot.
    if settings.min_users <= 1:
        voter[unnamed] = np.arange(unnamed.sum()) + voter.max(initial=0) + 1
        weight[unnamed] = log.count[unnamed]
    return voter, weight, ~unnamed if settings.sessions_are_users else has_user


def _visits(log: SearchLog, rows: np.ndarray, gap_minutes: float) -> np.ndarray:
    """A number for each visit, given rows in order of voter, session and time."""
    user, session, time = log.user[rows], log.session[rows], log.time[rows]
    starts = run_starts(user, session)
    loose = (user == ABSENT) | (time == NO_TIME)
    pause = loose.copy()
    pause[1:] |= loose[:-1] | (np.diff(time) > gap_minutes * _MINUTE)
    return np.cumsum(starts | (pause & (session == ABSENT)), dtype=np.int32)
