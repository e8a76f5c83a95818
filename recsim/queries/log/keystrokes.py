"""A search box that searches as people type logs each beginning of a query."""

import unicodedata
from collections.abc import Iterator

import numpy as np

from recsim.arrays.sorting import group
from recsim.data.times import NO_TIME

_SECOND, _DAY = 1_000_000, 86_400_000_000
_LONGEST_PAUSE = 4 * _SECOND
_REACH = 6  # Times in whole seconds leave the order of so many keystrokes open.
_MOST_ADDED = 2  # One who adds a whole word at once had searched for what came before it.


def find_keystrokes(
    texts: list[str], query: np.ndarray, visit: np.ndarray, time: np.ndarray, clicked: np.ndarray
) -> np.ndarray:
    """By search, in order of visit and time: whether it was only on the way to another."""
    typing = np.zeros(len(query), bool)
    for shorter, longer in _neighbours(visit, time):
        open_ = ~(typing[shorter] | clicked[shorter]) & (query[shorter] != query[longer])
        shorter, longer = shorter[open_], longer[open_]
        pairs = group(query[shorter], query[longer])
        ends = (query[side[pairs.firsts()]].tolist() for side in (shorter, longer))
        verdicts = [_leads_to(texts[one], texts[other]) for one, other in zip(*ends, strict=True)]
        typing[shorter[np.array(verdicts, bool)[pairs.labels()]]] = True
    return typing


def _neighbours(visit: np.ndarray, time: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Searches that may be keystrokes, and those that they may be part of."""
    hasty = np.flatnonzero((visit[1:] == visit[:-1]) & (np.diff(time) <= _LONGEST_PAUSE))
    earlier = hasty = hasty[(time[hasty] != NO_TIME) & (time[hasty] % _DAY != 0)]  # Not mere dates.
    # The first backspace comes after any time spent on the results.
    hasty = hasty[(hasty > 0) & (visit[hasty - 1] == visit[hasty])]
    yield hasty, hasty - 1
    for reach in range(1, _REACH + 1):
        earlier = earlier[earlier + reach < len(visit)]
        later = earlier + reach
        near = (visit[earlier] == visit[later]) & (time[later] - time[earlier] <= _LONGEST_PAUSE)
        earlier, later = earlier[near], later[near]
        yield from ((earlier, later), (later, earlier))


def _leads_to(typed: str, whole: str) -> bool:
    if not whole.isascii():  # A Korean syllable or an accented letter takes several keys.
        typed, whole = (unicodedata.normalize("NFD", text) for text in (typed, whole))
    if not whole.startswith(typed):
        return False
    return len(whole) - len(typed) <= _MOST_ADDED or whole[len(typed)] != " "
