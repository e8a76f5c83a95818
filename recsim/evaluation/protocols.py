"""The ways to cut a data set into rows to build from and rows to predict."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recsim.arrays.sorting import contains, group, run_origins, run_starts
from recsim.data.events import DISLIKED, PURCHASE, REFUND
from recsim.data.hashes import scrambled
from recsim.data.searches import ABSENT
from recsim.data.times import NO_TIME
from recsim.errors import InputError, nearest_hint
from recsim.evaluation.dataset import RATING, Dataset, JointLog, moved
from recsim.metrics.splits import ONE_IN, after_cut, newest_of_each

MIN_USERS = 5  # With fewer users held out, a score says nothing.
_NEVER = np.iinfo(np.int64).max
_PAUSE = 30 * 60 * 10**6  # It ends a user's session, where the log names none.
# Each step's history is as long as its session so far, so a bot's would cost its square.
_MOST_SESSION_ROWS = 200
_MOST_STEPS = 200_000

Generator = np.random.Generator


class SessionSteps(NamedTuple):
    """For each target, rows of the test log: its history runs from one up to the other."""

    firsts: np.ndarray
    ends: np.ndarray


class Split(NamedTuple):
    name: str
    goal: str | None  # The type of the targets. None for every like or positive event.
    build_goal: str | None  # That of a build of all rows, which one of fewer might not choose.
    train: Dataset
    test: JointLog
    targets: np.ndarray  # The rows of `test` to predict, for their user unless there are `steps`.
    steps: SessionSteps | None = None
    date: int | None = None  # The first time that is held out, where one date parts the two.
    notes: tuple[str, ...] = ()

    def owners(self) -> np.ndarray:
        """A number for each target's user, or for a guest's session."""
        users = self.test.user[self.targets]
        return users if self.steps is None else np.where(users < 0, ~self.steps.firsts, users)


class _Cut(NamedTuple):
    """Rows of the whole log."""

    held: np.ndarray  # A mask.
    targets: np.ndarray
    sessions: np.ndarray | None = None  # Each row's session to step through, or ABSENT.
    date: int | None = None


def split_data(data: Dataset, how: str = "auto", seed: int = 0) -> Split:
    """Hold out about a fifth. "auto" is the first protocol that the data suits."""
    if not isinstance(how, str) or how not in ("auto", *_PROTOCOLS):
        hint = nearest_hint(how, ("auto", *_PROTOCOLS))
        raise InputError(f"split={how!r} is not a split. {hint}")
    log = data.log
    if lack := _lack(how, log):
        raise InputError(f'split="{how}" needs {lack}. Use split="random".')

    def cut_by(name: str) -> _Cut:
        # A stream of its own: data that was drawn with the same seed would decide its own split.
        generator = np.random.default_rng([seed, *b"split"])
        return _PROTOCOLS[name](log, log.aims_at(data.goal), generator)

    for name in _candidates(data) if how == "auto" else [how]:
        if _suits(cut := cut_by(name), log):
            break
    goals = "purchase" if name == "order" else data.goal, data.goal
    leaks = _leaks(log, log.take(cut.targets)) if data.events else False
    train = data.subset(~(cut.held | leaks))
    if cut.sessions is not None:
        test, targets, steps = _in_steps(log, cut, seed)
        return Split(name, *goals, train, test, targets, steps, cut.date)
    held = np.flatnonzero(cut.held)
    targets = held.searchsorted(cut.targets)
    return Split(name, *goals, train, log.take(held), targets, None, cut.date)


def given_split(data: Dataset, given: Dataset) -> Split:
    """Score against `given`: by its users or, where it has none, by its sessions."""
    log, test = data.log, given.log
    goal = data.goal if given.events and test.aims_at(data.goal).any() else None
    targets = np.flatnonzero(test.aims_at(goal))
    own = test.take(targets)
    users, items = moved(own.user, own.users, log.users), moved(own.item, own.items, log.items)
    own = replace(own, user=users, item=items)
    leaks = _leaks(log, own)
    if (test.user == ABSENT).all() and len(test):
        cut = _Cut(np.ones(len(test), bool), targets, _sessions(test))
        train = data.subset(~(leaks | _in_visits(log, test)))
        return Split("given", goal, None, train, *_in_steps(test, cut, 0))
    notes = []
    if data.events and len(own) >= MIN_USERS and (own.time == NO_TIME).all():
        reached = np.sort(log.pairs()[log.aims_at(goal) & ~leaks])
        if contains(reached, own.pairs()).all():
            notes.append(
                "Every test row repeats an event that the build saw. If the test rows are among "
                "the events, take them out: without times, they count as earlier events."
            )
    targets = targets[test.user[targets] != ABSENT]
    return Split("given", goal, None, data.subset(~leaks), test, targets, notes=tuple(notes))


def _lack(how: str, log: JointLog) -> str | None:
    """What the protocol needs and the data doesn't have."""
    timed = log.time != NO_TIME
    if how in ("newest", "time") and not timed.any():
        return "times, and no row has one"
    if how == "order" and not (timed & (log.type == PURCHASE) & (log.user != ABSENT)).any():
        return "events= with purchases that have a user and a time"
    if how == "session" and not ((log.type != RATING) & (timed | (log.visits() != ABSENT))).any():
        return "events= with sessions or times"
    return None


def _candidates(data: Dataset) -> list[str]:
    log, names = data.log, ["newest", "random"]
    if data.events is not None:
        aimed_at = log.aims_at(data.goal) & (log.type != RATING)
        names = ["order"] * bool((log.type[aimed_at] == PURCHASE).all()) + ["time", *names]
        if 2 * np.count_nonzero(log.user == ABSENT) > len(log):
            mostly_sessions = 2 * np.count_nonzero(log.session != ABSENT) > len(log)
            names = ["session", *names] if mostly_sessions else [*names, "session"]
    return [name for name in names if not _lack(name, log)]


def _suits(cut: _Cut, log: JointLog) -> bool:
    """Whether there are enough to ask, most of whom have a history."""
    if cut.sessions is not None:
        lengths = np.unique(cut.sessions[cut.sessions != ABSENT], return_counts=True)[1]
        return int(np.count_nonzero(lengths > 1)) >= MIN_USERS and len(cut.targets) > 0
    asked = np.unique(log.user[cut.targets])
    known = int(np.count_nonzero(_has_history(log, cut.held)[asked]))
    return known >= max(MIN_USERS, len(asked) / 2)


def _random(log: JointLog, is_goal: np.ndarray, generator: Generator) -> _Cut:
    rows = _in_fixed_order(log, is_goal | (log.type == RATING))
    held = np.zeros(len(log), bool)
    held[rows] = generator.random(len(rows), np.float32) < 1 / ONE_IN
    return _Cut(held, np.flatnonzero(held & is_goal))


def _newest(log: JointLog, is_goal: np.ndarray, generator: Generator) -> _Cut:
    rows = _in_fixed_order(log, is_goal)
    indptr = np.append(np.flatnonzero(run_starts(log.user[rows])), len(rows))
    held = np.zeros(len(log), bool)
    held[rows] = newest_of_each(indptr, log.time[rows], generator.random(len(rows), np.float32))
    if (log.type != RATING).any():
        # An order stays whole, and what the user did afterwards is unknown.
        starts = _earliest(log, held & (log.time != NO_TIME))
        starts[starts <= _earliest(log, np.ones(len(log), bool))] = _NEVER
        held = log.time >= starts[log.user]
    return _Cut(held, np.flatnonzero(held & is_goal))


def _time(log: JointLog, is_goal: np.ndarray, generator: Generator) -> _Cut:
    date = _first_of_newest(log.time)
    held = log.time >= date
    return _Cut(held, np.flatnonzero(held & is_goal & (log.user != ABSENT)), None, date)


def _order(log: JointLog, is_goal: np.ndarray, generator: Generator) -> _Cut:
    rows = np.flatnonzero((log.type == PURCHASE) & (log.user != ABSENT) & (log.time != NO_TIME))
    users, times, numbers = log.user[rows], log.time[rows], log.order[rows]
    orders = group(users, np.where(numbers == ABSENT, times, numbers))
    starts, owners = orders.reduce(np.minimum, times), users[orders.firsts()]
    date = _first_of_newest(starts)
    held = log.time >= date
    later = np.flatnonzero((starts >= date) & _has_history(log, held)[owners])
    later = later[np.lexsort((starts[later], owners[later]))]
    is_next = np.zeros(len(starts), bool)
    is_next[later[run_starts(owners[later])]] = True
    return _Cut(held, rows[is_next[orders.labels()]], None, date)


def _session(log: JointLog, is_goal: np.ndarray, generator: Generator) -> _Cut:
    sessions = _sessions(log)
    rows = np.flatnonzero(sessions != ABSENT)
    timed = bool((log.time[rows] != NO_TIME).any())
    clock, visits = log.time if timed else np.arange(len(log)), group(sessions[rows])
    starts = visits.reduce(np.minimum, clock[rows])
    date = _first_of_newest(starts)
    sessions[rows[starts[visits.labels()] < date]] = ABSENT
    held = log.time >= date if timed else sessions != ABSENT
    targets = np.flatnonzero(is_goal & (sessions != ABSENT))
    return _Cut(held, targets, sessions, date if timed else None)


_PROTOCOLS: dict[str, Callable[[JointLog, np.ndarray, Generator], _Cut]] = {
    "order": _order,
    "session": _session,
    "newest": _newest,
    "time": _time,
    "random": _random,
}


def _leaks(log: JointLog, targets: JointLog) -> np.ndarray:
    """A mask of the rows that would give a target away. Only a pair's past stays."""
    targets = targets.take(np.flatnonzero(targets.pairs() >= 0))
    pairs, leaks = group(targets.user, targets.item), np.zeros(len(log), bool)
    if not len(targets):
        return leaks
    codes = targets.pairs()[pairs.firsts()]
    own = log.take(rows := np.flatnonzero(contains(codes, log.pairs())))
    places = codes.searchsorted(own.pairs())
    is_rated = pairs.reduce(np.logical_or, targets.type == RATING)[places]
    first = pairs.reduce(np.minimum, targets.time)[places]
    # Without times, another view or purchase may have come before. A verdict can't have.
    is_later = np.where(
        (own.time == NO_TIME) | (first == NO_TIME),
        np.isin(own.type, (RATING, REFUND, DISLIKED)),
        own.time >= first,
    )
    lines = [scrambled(side.pairs()) ^ side.order.astype(np.uint64) for side in (targets, own)]
    is_same_line = (own.order != ABSENT) & contains(np.sort(lines[0]), lines[1])
    leaks[rows] = is_rated | is_later | is_same_line
    return leaks


def _in_visits(log: JointLog, test: JointLog) -> np.ndarray:
    """The rows that the test's sessions hold too. Two files may number theirs alike."""

    def codes(side: JointLog) -> np.ndarray:
        lots = side.items.lots()[side.item]
        return scrambled(scrambled(side.visits()) ^ side.time.astype(np.uint64)) ^ lots

    return contains(np.sort(codes(test)), codes(log))


def _sessions(log: JointLog) -> np.ndarray:
    """A number for each event's session, or ABSENT. An order may stand in, or a run of events."""
    sessions = log.visits()
    if (log.session != ABSENT).any():
        return sessions
    rows = np.flatnonzero((log.type != RATING) & (log.user != ABSENT) & (log.time != NO_TIME))
    rows = rows[group(log.user[rows], log.time[rows]).order]
    opens = run_starts(log.user[rows]) | (np.diff(log.time[rows], prepend=0) > _PAUSE)
    sessions[rows] = np.cumsum(opens)
    return sessions


def _in_steps(log: JointLog, cut: _Cut, seed: int) -> tuple[JointLog, np.ndarray, SessionSteps]:
    """The held rows, session by session in order of time, and the targets that follow others."""
    assert cut.sessions is not None
    is_target = np.zeros(len(log), bool)
    is_target[cut.targets] = True
    rows = np.flatnonzero(cut.held)
    rows = rows[np.lexsort((log.time[rows], cut.sessions[rows]))]
    sessions, times, places = cut.sessions[rows], log.time[rows], np.arange(len(rows))
    firsts, ends = run_origins(sessions), run_origins(sessions, times)
    # Lines of one order don't foretell each other, unless the session is nothing else.
    is_one_moment = ends[firsts.searchsorted(firsts, "right") - 1] == firsts
    ends = np.where(is_one_moment, places, ends)
    asked = is_target[rows] & (sessions != ABSENT)
    asked &= (firsts < ends) & (ends < firsts + _MOST_SESSION_ROWS)
    if (count := np.count_nonzero(asked)) > _MOST_STEPS:
        asked &= scrambled(scrambled(sessions) + np.uint64(seed)) < _MOST_STEPS / count * 2.0**64
    return log.take(rows), places[asked], SessionSteps(firsts[asked], ends[asked])


def _in_fixed_order(log: JointLog, mask: np.ndarray) -> np.ndarray:
    """Users' rows, user by user, in an order that doesn't depend on the source's."""
    rows = np.flatnonzero(mask & (log.user != ABSENT))
    if (log.type == RATING).all():
        return rows
    return rows[group(*(c[rows] for c in (log.user, log.item, log.type, log.time))).order]


def _first_of_newest(times: np.ndarray) -> int:
    return int(times.min(where=after_cut(times), initial=_NEVER))


def _earliest(log: JointLog, mask: np.ndarray) -> np.ndarray:
    """By user, the first time under the mask. The last entry is for guests."""
    times = np.full(len(log.users) + 1, _NEVER)
    np.minimum.at(times, log.user[mask], log.time[mask])
    times[ABSENT] = _NEVER
    return times


def _has_history(log: JointLog, held: np.ndarray) -> np.ndarray:
    return np.bincount(log.user[~held] + 1, minlength=len(log.users) + 1)[1:] > 0
