"""What the blend knows of each item: its popularity and trend, and how it converts and repeats."""

from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from recsim.data.activity import EVERY_KIND, KINDS, POSITIVE, RATINGS, UNTIMED, Activity
from recsim.data.events import PURCHASE, REFUND
from recsim.runtime.compiled import kernel
from recsim.runtime.shards import Shards

POPULARITY, SHORT_TREND, TREND, LONG_TREND, REPEATS, CONVERSION, IS_NEW, NOW, CONSTANT = range(9)
TRAITS = 9
IS_WITHHELD = TRAITS  # One more column, which a served blend has if some items are never offered.
TRENDS = [SHORT_TREND, TREND, LONG_TREND, NOW]
# Ages are shares of all rows, so one set of spans suits a month of data and ten years.
_SPANS = np.array([0.005, 0.03, 0.15, np.inf])
_AGES = np.geomspace(0.001, 1, 41)
_SAMPLE = 200_000
_LEAST_REPEAT_SHARE = 0.001


class ItemTally(NamedTuple):
    traits: np.ndarray  # float32, items x TRAITS
    demand: np.ndarray  # Spans x items: the share of goal events, over each span.
    barred: int  # The kinds after which hardly anyone reaches the goal on the same item.
    reached: float  # How many pairs of a user and an item reached the goal.

    def mixing(self, spans: np.ndarray) -> ItemTally:
        """With the trait NOW: demand over this mixture of spans, against that of all time."""
        now, ever = (
            np.log(own * self.reached + 0.5) for own in (spans @ self.demand, self.demand[-1])
        )
        self.traits[:, NOW] = now - ever
        return self


def tally(activity: Shards[Activity], n_items: int, goal: int, ordered: bool) -> ItemTally:
    sample = activity.map(attrgetter("seconds")).sampled(_SAMPLE)
    sample = sample[sample != UNTIMED]
    edges = np.quantile(sample, 1 - _AGES, method="lower") if ordered and len(sample) else []
    edges = np.array(edges, np.int64)
    # Rows with equal times all get the age of their middle.
    newer = np.array([0, *(np.mean(sample >= edge) for edge in edges), 1])
    fading = np.exp(-(newer[:-1] + newer[1:])[:, None] / 2 / _SPANS)
    sums, follows = activity.total(partial(_sums, n_items, goal, edges, fading))
    touched, reached, repeats = sums[:, :4].T, sums[:, 4:8].T, sums[:, 8]
    users, buyers = touched[-1], reached[-1]

    def lift(counts: np.ndarray, base: np.ndarray, prior: float) -> np.ndarray:
        return np.log((counts + prior) / (base * counts.sum() / (base.sum() or 1) + prior))

    popularity = np.log1p(users)
    traits = [
        popularity - popularity @ users / (users.sum() or 1),
        *(lift(recent, users, 0.5) for recent in touched[:-1]),
        lift(repeats, buyers, 1),
        lift(buyers, users, 1),
        users == 0,
        np.zeros(n_items),
        np.ones(n_items),
    ]
    demand = reached / np.maximum(reached.sum(axis=1, keepdims=True), 1e-30)
    rare = follows[1] <= _LEAST_REPEAT_SHARE * follows[0]
    barred = int(rare @ (1 << np.arange(KINDS))) | RATINGS
    # With nothing left to offer again, the features of a long history need not be read.
    present = int((follows[0] > 0) @ (1 << np.arange(KINDS)))
    barred = EVERY_KIND if not present & ~barred else barred
    return ItemTally(np.stack(traits, axis=1, dtype=np.float32), demand, barred, buyers.sum())


def _sums(
    n_items: int, goal: int, edges: np.ndarray, fading: np.ndarray, activity: Activity
) -> tuple[np.ndarray, np.ndarray]:
    sums, follows = np.zeros((n_items, 2 * len(_SPANS) + 1)), np.zeros((2, KINDS), np.int64)
    _add_up(*activity, goal, edges, fading, sums, follows)
    return sums, follows


@kernel
def _add_up(
    indptr: np.ndarray,
    items: np.ndarray,
    kinds: np.ndarray,
    seconds: np.ndarray,
    goal: int,
    edges: np.ndarray,
    fading: np.ndarray,
    sums: np.ndarray,
    follows: np.ndarray,
) -> None:
    """Each user counts once for an item, at their newest row.

    `follows` has each kind's rows, and how many of them the goal followed on the same item.
    """
    spans = fading.shape[1]
    # By item: the last user met, the kinds that they have shown, and when they reached the goal.
    state = np.full((len(sums), 4), -1, np.int64)
    for user in range(len(indptr) - 1):
        step = 0
        for row in range(indptr[user + 1] - 1, indptr[user] - 1, -1):
            item, kind, second = items[row], kinds[row], np.int64(seconds[row])
            if state[item, 0] != user:
                state[item, 0], state[item, 1] = user, 0
            later, bit = state[item, 1], 1 << kind
            while step < len(edges) and second < edges[step]:
                step += 1
            # Nothing but another purchase shows that a bought item is wanted again.
            bought = kind in (PURCHASE, REFUND)
            wanted, when = (1 << PURCHASE, state[item, 3]) if bought else (goal, state[item, 2])
            # Two lines of one order are no repeat.
            is_later = when > second or second == UNTIMED or not later & bit
            followed = later & wanted != 0 and is_later
            follows[0, kind] += 1
            follows[1, kind] += followed
            if bit & POSITIVE and not later & POSITIVE:
                for span in range(spans):
                    sums[item, span] += fading[step, span]
            if bit & goal and not later & goal:
                state[item, 2] = second
                for span in range(spans):
                    sums[item, spans + span] += fading[step, span]
            elif bit & goal and followed and not later >> KINDS:
                sums[item, 2 * spans] += 1
                bit |= 1 << KINDS
            if kind == PURCHASE and not later & bit:
                state[item, 3] = second
            state[item, 1] = later | bit
