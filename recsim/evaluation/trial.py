"""A build of a split's training rows, scored on its targets beside the simple rivals."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from recsim.arrays.csr import Csr, entries_of, indptr_of, row_of_entries
from recsim.arrays.sorting import contains
from recsim.build.contents import BuildContents
from recsim.build.fitting import fit_parts, prepare
from recsim.build.settling import RawRows, settle
from recsim.config import Config
from recsim.data.activity import EVERY_KIND
from recsim.data.catalogue import Catalogue
from recsim.data.events import DISLIKED, PURCHASE, REFUND
from recsim.data.histories import DISLIKE, Histories
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import UNKNOWN
from recsim.evaluation.dataset import RATING, moved
from recsim.evaluation.protocols import Split
from recsim.metrics.lists import popularity_bias, ranking_metrics, spread
from recsim.metrics.splits import HeldOut
from recsim.ranking.batches import Audience, rank_in_blocks
from recsim.ranking.exclusions import Exclusions
from recsim.ranking.rules import Rules
from recsim.ranking.view import BuildView
from recsim.runtime.workers import Workers
from recsim.sources import SOURCES
from recsim.sources.blend.cases import is_ordered
from recsim.sources.blend.fitting import goal_of
from recsim.sources.blend.neighbourhoods import Neighbourhoods
from recsim.sources.blend.rivals import Rivals
from recsim.sources.blend.traits import tally
from recsim.sources.protocol import Core, Training

OURS = "recsim"
_CELLS_AT_ONCE, _CASES_AT_ONCE = 1 << 20, 1_000  # Lists take little memory, however many there are.

# From a block of cases to each contender's name and lists.
Lister = Callable[[np.ndarray], Iterator[tuple[str, np.ndarray]]]


class ListScores(NamedTuple):
    by_case: dict[str, np.ndarray]
    spread: dict[str, float]


class TrialBuild:
    """Its `likes` have a row a case: a user of the test log, or the row at which a step starts."""

    def __init__(
        self, split: Split, config: Config, catalogue: Catalogue | None, method: str = "items"
    ) -> None:
        self.split, self._catalogue, self._method = split, catalogue, method
        self._config = _for_scoring(config, method, split.build_goal)
        self.training = self._prepared(self._config)
        self.parts: BuildContents = fit_parts(self.training)
        test, rows = split.test, split.targets
        self.users = moved(test.user, test.users, self.parts.users)  # By row of the test log.
        self.items = moved(test.item, test.items, self.parts.items)
        self.values = np.where(
            test.type == RATING, self.parts.feedback.clean(test.amount), np.float32(np.nan)
        )
        cases = test.user[rows] if split.steps is None else split.steps.ends
        wanted = np.flatnonzero(~self._undone())
        codes = cases[wanted].astype(np.int64) << 32 | test.item[rows[wanted]]
        wanted = wanted[np.unique(codes, return_index=True)[1]]
        self.likes = HeldOut.of(cases[wanted], self.items[rows[wanted]], self.values[rows[wanted]])
        self._targets = wanted[self.likes.indptr[:-1]]  # One of each case.
        self.owners = split.owners()[self._targets]
        self.askers = self.users[rows[self._targets]]

    def score(self, n: int, *, with_rivals: bool = False) -> dict[str, ListScores]:
        view, likes = BuildView(self.parts, Exclusions()), self.parts.popularity.likes
        listers = [self._our_lists(view, n), *([self._rivals_lists(n)] if with_rivals else [])]
        size = max(1, min(_CELLS_AT_ONCE // n, _CASES_AT_ONCE))

        def score_block(_: None, block: HeldOut) -> list[tuple[str, np.ndarray, dict]]:
            scored = []
            for lister in listers:
                for name, lists in lister(self.likes.users.searchsorted(block.users)):
                    lists = np.pad(lists, ((0, 0), (0, n - lists.shape[1])), constant_values=-1)
                    metrics = ranking_metrics(lists, block)
                    metrics["popularity_bias"] = popularity_bias(lists, likes)
                    scored.append((name, lists[lists != UNKNOWN], metrics))
            return scored

        pieces = defaultdict(list)
        listings: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(likes), np.int64))
        for scored in self.training.workers.map(score_block, None, self.likes.blocks(size)):
            for name, listed, metrics in scored:
                pieces[name].append(metrics)
                np.add.at(listings[name], listed, 1)
        return {
            name: ListScores(
                {metric: np.concatenate([piece[metric] for piece in own]) for metric in own[0]},
                spread(listings[name], len(self.owners)),
            )
            for name, own in pieces.items()
        }

    def _prepared(self, config: Config) -> Training:
        train = self.split.train
        return prepare(train.ratings, config, self._catalogue, events=train.events)

    def _undone(self) -> np.ndarray:
        """Which targets their user disliked, or sent back in full."""
        test, pairs = self.split.test, self.split.test.pairs()
        disliked = pairs[(test.type == DISLIKED) | ~self.parts.feedback.liked(self.values)]
        refunded = np.unique(pairs[test.type == REFUND])
        rows = np.flatnonzero(contains(refunded, pairs) & np.isin(test.type, (PURCHASE, REFUND)))
        amounts = np.nan_to_num(test.amount[rows], nan=1) * np.where(
            test.type[rows] == REFUND, -1, 1
        )
        kept = np.bincount(refunded.searchsorted(pairs[rows]), amounts, len(refunded))
        own, types = pairs[self.split.targets], test.type[self.split.targets]
        sent_back = contains(refunded[kept <= 0], own) & (types == PURCHASE)
        return (own >= 0) & (contains(np.sort(disliked), own) | sent_back)

    def _our_lists(self, view: BuildView, n: int) -> Lister:
        rules, core, stored = Rules(view, n), self.training.core, Audience.as_built(view)
        step = self.parts.item_neighbours.step_seconds

        def lister(cases: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
            audience, rows = stored, self.askers[cases]
            if self.split.steps is not None:
                nobody, rows = np.full(len(cases), UNKNOWN, np.int32), np.arange(len(cases))
                audience = Audience(core.users, self._visits(cases, core, step), nobody)
            blocks = rank_in_blocks(rules, audience, rows, self._method, Workers(1))
            yield OURS, np.concatenate([lists.items for _, lists in blocks])

        return lister

    def _rivals_lists(self, n: int) -> Lister:
        """They are the same whichever settings are scored."""
        config = self._config
        data = self.training if config.items.learns else self._prepared(config.updated(items={}))
        activity = data.activity
        assert activity is not None
        size, goal, ordered = len(data.core.items), goal_of(data), is_ordered(activity.only())
        barred = tally(activity, size, goal, ordered).barred
        built = Neighbourhoods(activity, data.lots, size, ordered, None, data.workers)
        rivals = Rivals(built, goal, barred)

        def lister(cases: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
            if self.split.steps is None:
                past = data.core.histories.take(self.askers[cases])
            else:
                past = self._visits(cases, data.core, step=1)
            is_out = (past.levels == DISLIKE) | (barred == EVERY_KIND)
            counts = np.bincount(row_of_entries(past.indptr)[is_out], minlength=len(cases))
            never = Csr(indptr_of(counts), past.items[is_out], np.empty(0))
            return rivals.lists(past.activity, min(n, size), never)

        return lister

    def _visits(self, cases: np.ndarray, core: Core, step: int) -> Histories:
        """The sessions so far, as `history=` reads them: `step` seconds from one to the next."""
        assert self.split.steps is not None
        firsts, ends = (own[self._targets[cases]] for own in self.split.steps)
        lengths, test = ends - firsts, self.split.test
        indptr, rows = entries_of(firsts, lengths)
        gaps = np.repeat(np.minimum(step, 2**31 // lengths) * 1_000_000, lengths)
        times = (rows - np.repeat(firsts, lengths)) * gaps if step else np.full(len(rows), NO_TIME)
        kinds = core.kinds.of_types(test.types)[test.type[rows]]
        order, amounts = np.arange(len(rows), dtype=np.int32), np.full(len(rows), np.nan, "f4")
        raw = RawRows(indptr, order, self.items[rows], kinds, times, amounts)
        pairs, activity = settle(raw, core.recency.clock)
        levels = core.recency.levels(pairs.indptr, pairs.times, pairs.liked)
        return Histories(
            pairs.indptr, pairs.items, levels, pairs.values, activity.locked()
        ).locked()


def _for_scoring(config: Config, method: str, goal: str | None) -> Config:
    """With only the parts that the lists need, and the goal that a build of all rows has."""
    given = config.given()
    optional = (name for name, part in SOURCES.items() if part.if_missing)
    parts = {name: name == method and (given.get(name) or True) for name in optional}
    if config.items.learns and method != "content":
        del parts["content"]
    events = given.get("events", {}) | {"goal": config.events.goal or goal}
    return config.updated(queries=False, events=events, **parts)
