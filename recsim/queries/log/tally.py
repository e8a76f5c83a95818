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
from recsim.queries.log.keystrokes import find_keystrokes

_MINUTE, _DAY = 60_000_000, 86_400_000_000
# Whether a voter counts towards `min_users`: by themselves, with all other strangers, or never.
PERSON, STRANGER, COUNTED_ALREADY = 1, 0, -1
_LEAST_FRESHNESS = 0.03  # What is no longer searched still ranks by how much it once was.


class Rows(NamedTuple):
    """What the tally adds to each row of the log."""

    query: np.ndarray
    voter: np.ndarray
    weight: np.ndarray  # Of the voter's vote.
    standing: np.ndarray  # int8: PERSON, STRANGER or COUNTED_ALREADY


class Searches(NamedTuple):
    """A row a search, visit after visit, each in time order."""

    query: np.ndarray
    voter: np.ndarray
    weight: np.ndarray
    time: np.ndarray
    visit: np.ndarray
    results: np.ndarray  # At least 1 after a click, unless the log says otherwise; or ABSENT.
    item: np.ndarray  # One that was clicked, or ABSENT.


@dataclass(frozen=True, eq=False)
class Tally:
    texts: list[str]  # The normalised queries, sorted.
    query_of_spelling: np.ndarray  # Into `texts`, by the log's spellings.
    rows: Rows
    searches: Searches
    people: np.ndarray  # By query: what `min_users` is compared with.
    votes: np.ndarray  # By query.
    fresh_votes: np.ndarray  # By query: each vote times its `freshness`.
    support: np.ndarray  # By query: the voters' mean share of searches with a click.


def tally(log: SearchLog, settings: QuerySettings) -> Tally:
    """Keystrokes on the way to a query are no searches, and get no votes."""
    texts, query_of_spelling = numbered(list(map(normalise, log.spellings)))
    query = query_of_spelling[log.query]
    user, is_shared = _users_of_sessions(log)
    rows = Rows(query, *_voters(log, user, settings))
    rows.standing[is_shared] = COUNTED_ALREADY

    by_search = group(rows.voter, log.session, log.time, query)
    first = by_search.firsts()
    item = by_search.reduce(np.maximum, log.item)
    results = by_search.reduce(np.maximum, log.results)
    results[(item != ABSENT) & (results == ABSENT)] = 1
    repeats = by_search.reduce(np.maximum, log.count).clip(1)
    time = log.time[first]
    visit = _visits(user[first], log.session[first], time, settings.visit_gap_minutes)
    searches = Searches(
        query[first], rows.voter[first], rows.weight[first], time, visit, results, item
    )
    if (typing := find_keystrokes(texts, searches.query, visit, time, item != ABSENT)).any():
        searches = Searches(*(column[~typing] for column in searches))
        first, repeats = first[~typing], repeats[~typing]

    by_vote = group(searches.query, searches.voter)
    vote = first[by_vote.firsts()]
    voted, weight = query[vote], rows.weight[vote]
    votes = np.bincount(voted, weight, len(texts))
    fresh = weight * freshness(by_vote.reduce(np.maximum, searches.time), settings.half_life_days)
    repeats, clicked = repeats[by_vote.order], (searches.item != ABSENT)[by_vote.order]
    clicks, tries = (
        np.add.reduceat(counts, by_vote.starts, dtype=np.int64)
        for counts in (repeats * clicked, repeats)
    )
    return Tally(
        texts,
        query_of_spelling,
        rows,
        searches,
        people=count_people(voted, rows.standing[vote], len(texts)),
        votes=votes,
        fresh_votes=np.bincount(voted, fresh, len(texts)),
        support=np.bincount(voted, weight * (clicks / tries), len(texts)) / np.maximum(votes, 1),
    )


def freshness(time: np.ndarray, half_life_days: float) -> np.ndarray:
    """1 for the newest day's times and for no time, and half as much for each half-life before."""
    timed = time != NO_TIME
    newest = time.max(initial=NO_TIME)
    days = (newest - np.where(timed, time, newest)) // _DAY
    decay = np.exp2(-np.arange(days.max(initial=0) + 1) / half_life_days)
    # Multiples of a power of two add up to the same sum in any order.
    return (np.round(np.maximum(decay, _LEAST_FRESHNESS) * 1024) / 1024).astype(np.float32)[days]


def rows_of(log: SearchLog, keep: np.ndarray) -> SearchLog:
    if keep.all():
        return log
    return replace(log, **{k: v[keep] for k, v in vars(log).items() if isinstance(v, np.ndarray)})


def count_people(voted_for: np.ndarray, standing: np.ndarray, size: int) -> np.ndarray:
    """The people behind distinct votes. All who can't be told apart are one person."""
    strangers = np.bincount(voted_for[standing == STRANGER], minlength=size)
    return np.bincount(voted_for[standing == PERSON], minlength=size) + (strangers > 0)


def _users_of_sessions(log: SearchLog) -> tuple[np.ndarray, np.ndarray]:
    """Each row's user, who may have signed in later in its session.

    Also the rows without one whose session has several, so that they may be any of those.
    """
    nameless, in_session = log.user == ABSENT, log.session != ABSENT
    if nameless.all() or not (nameless & in_session).any():
        return log.user, np.zeros(len(log), bool)
    sessions = group(log.session)
    label, highest = sessions.labels(), sessions.reduce(np.maximum, log.user)
    lowest = sessions.reduce(np.minimum, np.where(nameless, highest[label], log.user))
    is_shared = nameless & in_session & (lowest != highest)[label]
    return np.where(nameless & in_session & ~is_shared, highest[label], log.user), is_shared


def _voters(
    log: SearchLog, user: np.ndarray, settings: QuerySettings
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    has_user = user != ABSENT
    in_session = ~has_user & (log.session != ABSENT)
    unnamed = ~has_user & ~in_session
    voter = user.astype(np.int32)
    voter[in_session] = group(log.session[in_session]).labels() + voter.max(initial=0) + 1
    weight = np.ones(len(log), np.int32)
    # While `min_users` guards the log, rows with no name on them stay one voter: they may be a bot.
    if settings.min_users <= 1:
        voter[unnamed] = np.arange(unnamed.sum()) + voter.max(initial=0) + 1
        weight[unnamed] = log.count[unnamed]
    return voter, weight, (~unnamed if settings.sessions_are_users else has_user).astype(np.int8)


def _visits(
    user: np.ndarray, session: np.ndarray, time: np.ndarray, gap_minutes: float
) -> np.ndarray:
    """A number for each visit, given rows in order of voter, session and time."""
    starts = run_starts(user, session)
    loose = (user == ABSENT) | (time == NO_TIME)
    pause = loose.copy()
    pause[1:] |= loose[:-1] | (np.diff(time) > gap_minutes * _MINUTE)
    return np.cumsum(starts | (pause & (session == ABSENT)), dtype=np.int32)
