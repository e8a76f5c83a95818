"""A comparison of a few `[items]` settings, on a validation split of the training data."""

import time
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from recsim.config import Config, ConfigSource, load_config
from recsim.data.feedback import infer_feedback
from recsim.data.hashes import scrambled
from recsim.data.ratings import LikedRatings
from recsim.data.searches import ABSENT
from recsim.errors import InputError
from recsim.evaluation.dataset import Dataset
from recsim.evaluation.inputs import read_inputs
from recsim.evaluation.protocols import MIN_USERS, Split, split_data
from recsim.evaluation.trial import OURS, TrialBuild
from recsim.files import DataSource
from recsim.limits import MAX_N, check_count
from recsim.neighbourhood.time_evidence import weigh_times
from recsim.runtime.progress import log
from recsim.runtime.shards import Shards
from recsim.store.store import Store

Items = dict[str, Any]  # The keys of an [items] table.

_CHALLENGERS: list[Items] = [
    {"k": 500},
    *({"measure": name} for name in ("timeline", "damped_cosine", "cosine", "bm25", "jaccard")),
]
# A larger data set is sampled by user, to leave time for every trial.
_ROWS_A_BUDGET_SECOND, _LEAST_ROWS = 50_000, 200_000
# A smaller gain can be significant on many users, and still be a quirk of how the split was cut.
_LEAST_GAIN = 0.005
_CONFIRMING_ERRORS = 2.5
_NEXT_TRIAL_MARGIN = 2  # A larger k can double a trial's time.


class Trial(NamedTuple):
    items: Items
    ndcg: np.ndarray  # By validation user.


@dataclass(frozen=True)
class Tuning:
    """The chosen config, and a sentence on how it was found."""

    config: Config
    trials: list[Trial]
    summary: str


def tune(
    ratings_or_store: Store | DataSource | None = None,
    budget_seconds: float = 60,
    *,
    events: DataSource | None = None,
    items: DataSource | None = None,
    config: ConfigSource = None,
    n: int = 20,
) -> Config:
    """`config`, with the `[items]` settings that give the best NDCG@n on a validation split.

    It starts from the better of the config's own and the default, which learns. Half of the users
    pick a challenger, which wins only if the other half confirm its gain by 2.5 standard errors.

    >>> model = recsim.fit(ratings, recsim.tune(ratings, budget_seconds=1))
    """
    return search_settings(
        ratings_or_store, budget_seconds, events=events, items=items, config=config, n=n
    ).config


def search_settings(
    ratings_or_store: Store | DataSource | None = None,
    budget_seconds: float = 60,
    *,
    events: DataSource | None = None,
    items: DataSource | None = None,
    config: ConfigSource = None,
    n: int = 20,
) -> Tuning:
    """`tune`, with each trial and an account of the choice."""
    if not isinstance(budget_seconds, Real) or not budget_seconds > 0:
        raise InputError(f"budget_seconds={budget_seconds!r} is not a positive number.")
    deadline = time.monotonic() + budget_seconds
    config, n = load_config(config), check_count("n", n, MAX_N, least=1)
    data, catalogue, _, _ = read_inputs(ratings_or_store, events, items, config)
    split = _validation_split(_sampled(data, budget_seconds))
    too_few = Tuning(config, [], "Kept the settings: too few users have likes to hold out.")
    if len(np.unique(split.owners())) < 2 * MIN_USERS or not len(split.train):
        return too_few

    # It may be there to keep single users' histories private, so it is not traded for NDCG.
    fixed = config.items.model_dump(include={"min_support"}, exclude_unset=True)
    own = config.given().get("items", {})
    starts = [own] if own == fixed else [own, fixed]
    challengers = [fixed | other for other in _CHALLENGERS if fixed | other != own]
    trials: list[Trial] = []
    slowest = 0.0
    for settings in starts + challengers:
        if (started := time.monotonic()) + _NEXT_TRIAL_MARGIN * slowest > deadline:
            break
        build = TrialBuild(split, config.updated(items=settings, ratings=False), catalogue)
        if len(np.unique(build.owners)) < 2 * MIN_USERS or not build.parts.popularity.likes.any():
            return too_few
        trials.append(Trial(settings, _ndcg_by_user(build, n)))
        del build
        # The first trial may have waited for the compiler, so it foretells only the second.
        slowest = max(slowest * (len(trials) > 2), time.monotonic() - started)
        log.info("tune: NDCG@%d %.4f with %s", n, trials[-1].ndcg.mean(), settings or "the default")
    if len(trials) < 2:
        return Tuning(config, trials, "Kept the settings: the budget ran out too soon.")
    return _choose(config, trials, len(starts), f'NDCG@{n} on the "{split.name}" split')


def _ndcg_by_user(build: TrialBuild, n: int) -> np.ndarray:
    _, users, cases = np.unique(build.owners, return_inverse=True, return_counts=True)
    return np.bincount(users, build.score(n)[OURS].by_case["ndcg"]) / cases


def _choose(config: Config, trials: list[Trial], starts: int, metric: str) -> Tuning:
    """The first `starts` trials need no confirming. The last of them is the default."""
    start = max(trials[:starts], key=lambda trial: trial.ndcg.mean())
    best = max([start, *trials[starts:]], key=lambda trial: trial.ndcg[::2].mean())
    gains = (best.ndcg - start.ndcg)[1::2]
    error = gains.std(ddof=1) / np.sqrt(len(gains))
    is_confirmed = gains.mean() > max(_CONFIRMING_ERRORS * error, _LEAST_GAIN * start.ndcg.mean())
    chosen = best if is_confirmed else start
    summary = (
        f"Tried {len(trials)} settings on {len(start.ndcg):,} users. {metric}: "
        f"{chosen.ndcg.mean():.4f}, against the default's {trials[starts - 1].ndcg.mean():.4f}."
    )
    if chosen is not best and best.ndcg.mean() > start.ndcg.mean():
        summary += f" The best found, {best.ndcg.mean():.4f}, may owe its lead to chance."
    tuned = config if chosen is trials[0] else config.updated(items=chosen.items)
    return Tuning(tuned, trials, summary)


def _validation_split(data: Dataset) -> Split:
    ratings, config = data.ratings, data.config
    feedback = infer_feedback(ratings.values, config.feedback, config.dislike_below)
    # The "newest" rows of an import are merely the last in its file.
    liked = feedback.liked(feedback.clean(ratings.values))
    timed = weigh_times(Shards.whole(LikedRatings(ratings, liked))).ordered
    return split_data(data, "auto" if timed or data.events else "random")


def _sampled(data: Dataset, budget_seconds: float) -> Dataset:
    most = max(_LEAST_ROWS, _ROWS_A_BUDGET_SECOND * budget_seconds)
    if len(data) <= most:
        return data
    rows = data.log
    lots = np.append(rows.users.lots(), np.uint64(0))[rows.user]
    guests = np.flatnonzero(rows.user == ABSENT)
    lots[guests] = rows.visits()[guests]
    return data.subset(scrambled(lots) < most / len(data) * 2.0**64)
