"""What a user is due to buy again, from their own rhythm and from that of the item's other buyers.

    score = purchases, the old ones faded * the item's appeal * timing

Timing rises to 1 as the usual interval passes, and falls again once it has been missed. The more
regular the purchases, the steeper it is.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from recsim.data.activity import POSITIVE, RATINGS, UNTIMED, Activity, count_kinds, last_second
from recsim.data.baskets import DAY, VISIT_PAUSE
from recsim.data.events import PURCHASE
from recsim.data.histories import NO_ACTIVITY
from recsim.neighbourhood.moments import scratch_for, sort_by_key
from recsim.runtime.compiled import kernel, read_only
from recsim.sources.protocol import Content, Core, Part, Training

# A habit is one user's purchases of one item. Unevenness is |a - b| / (a + b) of two gaps in a row.
_ITEM, _TIMES, _FADED, _LAST, _GAPS, _GAP_SUM, _UNEVEN_SUM = range(7)
# What a build keeps of each item. A last row stands for those that it lacks.
_APPEAL, _INTERVAL, _UNEVENNESS, _REPEATED = range(4)
_RANDOM, _FAIRLY_EVEN = 0.5, 0.2  # The unevenness with no rhythm, and until there is evidence.
_USUAL_INTERVAL = 30.0 * DAY
_FADING = 3  # A purchase counts half after so many usual intervals.
_LATELY = 10.0 * DAY
_SELDOM = 0.2  # Bought again this much less often than other items, an item is no supply.
_MOSTLY = 0.5  # One purchase falls due only if this share of the buyers come back for more.
# In intervals since the last purchase. What was just bought sinks, even with no rhythm.
_JUST_BOUGHT, _DUE_FROM, _DUE_UNTIL = 0.01, 0.75, 3.0


class Habits(NamedTuple):
    """The items that one user may buy again."""

    items: np.ndarray  # int32
    scores: np.ndarray  # float32
    times: np.ndarray  # How often each was bought.
    elapsed: np.ndarray  # Seconds since the last time, or NaN.
    intervals: np.ndarray  # Seconds from one time to the next.
    are_due: np.ndarray  # bool


class Repeats(NamedTuple):
    """By default, it knows only what a user's own history shows."""

    by_item: np.ndarray = read_only(np.array([[1, _USUAL_INTERVAL, _FAIRLY_EVEN, 0]], np.float32))
    goal: int = 1 << PURCHASE
    newest: int = 0  # The last second of the build's data.

    def habits(self, activity: Activity) -> Habits:
        return Habits(*_score(*activity, *self))

    def warm_up(self) -> None:
        self.habits(NO_ACTIVITY)


def fit(data: Training) -> Content | None:
    if (activity := data.activity) is None:
        return None
    goal = 1 << PURCHASE
    if not count_kinds(activity, goal):
        goal = data.fitted["items"].get("goal", POSITIVE) & ~RATINGS
        if not count_kinds(activity, goal):
            return None
    newest = last_second(activity)
    sums = activity.total(partial(_sums, len(data.core.items), goal, newest))
    buyers, lately, repeaters, timed, intervals, steps, unevenness = sums.T

    def mean(total: np.ndarray, count: np.ndarray, prior: float, usual: float) -> np.ndarray:
        """Each item's, drawn towards that of all items."""
        overall = total.sum() / count.sum() if count.any() else usual
        return (total + prior * overall) / (count + prior)

    rate, share = mean(repeaters + 1e-9, buyers, 10, 1), mean(lately + 1e-9, buyers, 10, 1)
    by_item = (
        (rate / rate[-1]) ** 0.7 * (share / share[-1]) ** 0.4 * (1 + lately) ** 0.15,
        np.exp(mean(intervals, timed, 0.5, np.log(_USUAL_INTERVAL))),
        mean(unevenness, steps, 3, _FAIRLY_EVEN),
        repeaters / buyers.clip(1) * (rate >= _SELDOM * rate[-1]),
    )
    return {"by_item": np.stack(by_item, axis=1, dtype=np.float32), "goal": goal, "newest": newest}


def _sums(n_items: int, goal: int, newest: int, activity: Activity) -> np.ndarray:
    _add_up(*activity, goal, newest, sums := np.zeros((n_items + 1, 7)))
    return sums


@kernel
def _habits(
    items: np.ndarray,
    kinds: np.ndarray,
    seconds: np.ndarray,
    goal: int,
    half_life: float,
    scratch: np.ndarray,
) -> np.ndarray:
    """A row for each item of one user's rows."""
    size = int(np.int64(0))  # A literal 0 would be compiled for apart.
    for row in range(len(items)):
        scratch[0, size], scratch[1, size] = items[row], seconds[row]
        size += goal >> kinds[row] & 1
    bought, when = sort_by_key(scratch, size)
    habits, at, before = np.zeros((size, 7)), -1, 0.0
    for row in range(size):
        if row == 0 or bought[row] != bought[row - 1]:
            at += 1
            habits[at, _ITEM] = bought[row]
        elif when[row - 1] != UNTIMED:
            gap = when[row] - habits[at, _LAST]
            if gap <= VISIT_PAUSE:  # Two lines of one order are no repeat.
                continue
            if habits[at, _GAPS]:
                habits[at, _UNEVEN_SUM] += abs(gap - before) / (gap + before)
            habits[at, _GAPS] += 1
            habits[at, _GAP_SUM] += gap
            habits[at, _FADED] *= 0.5 ** (gap / half_life)
            before = gap
        habits[at, _TIMES] += 1
        habits[at, _FADED] += 1
        habits[at, _LAST] = when[row]
    return habits[: at + 1]


@kernel
def _add_up(
    indptr: np.ndarray,
    items: np.ndarray,
    kinds: np.ndarray,
    seconds: np.ndarray,
    goal: int,
    newest: int,
    sums: np.ndarray,
) -> None:
    scratch = scratch_for(indptr)
    for user in range(len(indptr) - 1):
        own = slice(indptr[user], indptr[user + 1])
        for habit in _habits(items[own], kinds[own], seconds[own], goal, np.inf, scratch):
            total, gaps = sums[int(habit[_ITEM])], habit[_GAPS]
            total[0] += 1
            total[1] += 0.5 ** ((newest - habit[_LAST]) / _LATELY)
            total[2] += habit[_TIMES] > 1
            if gaps:
                total[3] += 1
                total[4] += np.log(habit[_GAP_SUM] / gaps)
                total[5] += gaps - 1
                total[6] += habit[_UNEVEN_SUM]


@kernel
def _score(
    indptr: np.ndarray,
    items: np.ndarray,
    kinds: np.ndarray,
    seconds: np.ndarray,
    by_item: np.ndarray,
    goal: int,
    newest: int,
) -> tuple[np.ndarray, ...]:
    own, usual = slice(indptr[0], indptr[1]), np.float64(by_item[-1, _INTERVAL])
    now = max(newest, np.int64(seconds[own.stop - 1])) if own.stop > own.start else newest
    habits = _habits(
        items[own], kinds[own], seconds[own], goal, _FADING * usual, scratch_for(indptr)
    )
    found, scores = np.empty(len(habits), np.int32), np.empty(len(habits), np.float32)
    facts, are_due, count = np.empty((3, len(habits))), np.empty(len(habits), np.bool_), 0
    for habit in habits:
        item, gaps = by_item[min(int(habit[_ITEM]), len(by_item) - 1)], habit[_GAPS]
        if habit[_TIMES] == 1 and item[_REPEATED] == 0:
            continue
        interval, unevenness = np.float64(item[_INTERVAL]), np.float64(item[_UNEVENNESS])
        if gaps:
            unevenness = (habit[_UNEVEN_SUM] + 3 * unevenness) / (gaps + 2)
            trust = gaps / (gaps + 2 * unevenness**2)
            interval *= (habit[_GAP_SUM] / gaps / interval) ** trust
        score, elapsed = habit[_FADED] * np.float64(item[_APPEAL]), np.nan
        are_due[count] = habit[_TIMES] > 1 or item[_REPEATED] >= _MOSTLY
        if habit[_LAST] != UNTIMED:
            elapsed = now - habit[_LAST]
            passed = elapsed / interval
            are_due[count] &= _DUE_FROM <= passed <= _DUE_UNTIL
            timing = min(passed + 0.05, 1.0, np.sqrt(2 / (passed + 0.05)))
            steepness = min(0.1 * (_RANDOM / max(unevenness, 0.01)) ** 3.0, 3.0)
            fading = elapsed / (_FADING * max(usual, interval))
            score *= timing**steepness * 0.5**fading * min(0.1 + passed / _JUST_BOUGHT, 1.0)
        found[count], scores[count] = int(habit[_ITEM]), max(score, 1e-30)
        facts[0, count], facts[1, count], facts[2, count] = habit[_TIMES], elapsed, interval
        count += 1
    times, since, intervals = facts[0, :count], facts[1, :count], facts[2, :count]
    return found[:count], scores[:count], times, since, intervals, are_due[:count]


def read(content: Content, core: Core) -> Repeats:
    return Repeats(content["by_item"], content["goal"], content["newest"])


PART = Part("repeats", fit, read)
