"""A search for better `[items]` settings, on a validation split of the training data."""

import time
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from recsim.config import Config, ConfigSource, load_config
from recsim.config.items import ItemSettings
from recsim.data.feedback import infer_feedback
from recsim.data.ratings import Ratings
from recsim.errors import InputError
from recsim.evaluation.inputs import read_inputs
from recsim.evaluation.ranking import held_out_likes, score_config
from recsim.limits import MAX_N, check_count
from recsim.metrics.splits import MIN_USERS, split_ratings
from recsim.neighbourhood.time_evidence import weigh_times
from recsim.runtime.progress import log

Items = dict[str, Any]  # The keys of an [items] table.

# The values to try for each key, the keys that matter most first.
_LADDERS = {
    "overlap": (0.0, 1.2, 2.4, 3.6),
    "k": (25, 50, 100, 300, 600),
    "recency": (0.0, 0.35, 0.7, 1.0, 1.4, 2.0),
    "b": (0.0, 0.1, 0.2, 0.35, 0.5, 0.7),
    "trend": (0.0, 0.1, 0.2, 0.4, 0.8),
    "window": (2, 5, 10, 20, 40, 80),
    "backwards": (0.0, 0.15, 0.35, 0.6, 1.0),
    "fade": (0.0, 0.2, 0.4, 0.7, 1.0, 1.5),
    "a": (0.2, 0.4, 0.55, 0.7, 0.85, 1.0),
    "g": (0.0, 0.3, 0.6, 0.9),
    "prior": (0.0, 10.0, 30.0, 100.0),
    "shrinkage": (0.0, 2.0, 10.0, 50.0),
}
_KEYS_OF_ALL = ("overlap", "k", "recency", "shrinkage")
_KEYS = {"timeline": tuple(_LADDERS), "damped_cosine": (*_KEYS_OF_ALL, "a", "b", "g")}
_RIVALS = ("damped_cosine", "cosine", "jaccard", "bm25", "llr")

# A larger data set is sampled by user, to leave time for a few dozen trials.
_RATINGS_A_BUDGET_SECOND = 50_000
_LEAST_RATINGS = 200_000
_MOST_SCORED_USERS = 40_000
# A smaller gain can be significant on many users, and still be a quirk of how the split was cut.
_LEAST_STEP = 0.005
_CONFIRMING_ERRORS = 2.5
_NEXT_TRIAL_MARGIN = 2  # A step up in k or window can double a trial's time.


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
    ratings_or_store: Any, budget_seconds: float = 60, *, config: ConfigSource = None, n: int = 20
) -> Config:
    """`config`, with the `[items]` settings that give the best NDCG@n on a validation split.

    Half of the validation users steer the search. Its result replaces the default only if the
    other half confirm the gain by 2.5 standard errors.

    >>> model = recsim.fit(ratings, recsim.tune(ratings, budget_seconds=1))
    """
    return search_settings(ratings_or_store, budget_seconds, config=config, n=n).config


def search_settings(
    ratings_or_store: Any, budget_seconds: float = 60, *, config: ConfigSource = None, n: int = 20
) -> Tuning:
    """`tune`, with an account of the search."""
    if not isinstance(budget_seconds, Real) or not budget_seconds > 0:
        raise InputError(f"budget_seconds={budget_seconds!r} is not a positive number.")
    deadline = time.monotonic() + budget_seconds
    config, n = load_config(config), check_count("n", n, MAX_N, least=1)
    ratings = _sampled(read_inputs(ratings_or_store, config).ratings, budget_seconds)
    trials = _Trials(ratings, config, n, deadline)
    if len(trials.likes.users) < 2 * MIN_USERS:
        return Tuning(config, [], "Kept the settings: too few users have likes to hold out.")
    starts = [
        trial for items in (config.given().get("items", {}), {}) if (trial := trials.run(items))
    ]
    if len(starts) < 2:
        return Tuning(config, trials.done, "Kept the settings: the budget ran out too soon.")

    start = max(starts, key=lambda trial: trial.ndcg.mean())
    best = _climb(trials, start)
    rivals = filter(None, (trials.run({"measure": measure}) for measure in _RIVALS))
    if (rival := max(rivals, key=_steering_score, default=None)) and _is_step_up(rival, start):
        best = max(best, _climb(trials, rival), key=_steering_score)
    chosen = best if _is_gain((best.ndcg - start.ndcg)[1::2], _CONFIRMING_ERRORS) else start
    summary = (
        f"Tried {len(trials.done)} settings on {len(start.ndcg):,} users. Validation NDCG@{n}: "
        f"{chosen.ndcg.mean():.4f}, against the default's {starts[1].ndcg.mean():.4f}."
    )
    if chosen is not best:
        summary += f" The best found, {best.ndcg.mean():.4f}, may owe its lead to chance."
    tuned = config if chosen is starts[0] else config.updated(items=chosen.items)
    return Tuning(tuned, trials.done, summary)


class _Trials:
    """Scores settings on one split, each once, for as long as there is time."""

    def __init__(self, ratings: Ratings, config: Config, n: int, deadline: float) -> None:
        feedback = infer_feedback(ratings.values, config.feedback, config.dislike_below)
        self.timed = weigh_times(ratings, feedback.liked(feedback.clean(ratings.values))).ordered
        # The "newest" rows of an import are merely the last in its file.
        split = split_ratings(ratings, "auto" if self.timed else "random")
        likes = held_out_likes(split, config)
        stride = len(likes.users) // _MOST_SCORED_USERS + 1
        scored = np.arange(len(likes.users)) % stride == 0
        self.likes = likes.subset(np.repeat(scored, np.diff(likes.indptr)))
        self.done: list[Trial] = []
        # It may be there to keep single users' histories private, so it is not traded for NDCG.
        self._fixed = config.items.model_dump(include={"min_support"}, exclude_unset=True)
        self._train, self._config, self._n = split.train, config, n
        self._deadline, self._slowest = deadline, 0.0

    def run(self, items: Items) -> Trial | None:
        """None once the budget is spent."""
        items = self._fixed | items
        for trial in self.done:
            if self.resolved(trial.items) == self.resolved(items):
                return trial
        started = time.monotonic()
        if started + _NEXT_TRIAL_MARGIN * self._slowest > self._deadline:
            return None
        config = self._config.updated(items=items)
        trial = Trial(items, score_config(self._train, self.likes, config, self._n)["ndcg"])
        # The first trial may have waited for the compiler, so it foretells only the second.
        slowest = self._slowest if len(self.done) > 1 else 0
        self._slowest = max(slowest, time.monotonic() - started)
        self.done.append(trial)
        log.info("tune: NDCG@%d %.4f with %s", self._n, trial.ndcg.mean(), items or "the default")
        return trial

    def resolved(self, items: Items) -> Items:
        settings = ItemSettings(**items).resolved(timed=self.timed)
        return {key: value or 0 for key, value in settings}


def _climb(trials: _Trials, best: Trial) -> Trial:
    """Move one key at a time along its ladder, until no step helps."""
    keys = set(_KEYS.get(trials.resolved(best.items)["measure"], _KEYS_OF_ALL))
    if not trials.timed:
        keys.remove("recency")
    before = None
    while best is not before:
        before = best
        for key in filter(keys.__contains__, _LADDERS):
            best = _walk(trials, best, key)
    return best


def _walk(trials: _Trials, start: Trial, key: str) -> Trial:
    """Up the key's ladder for as long as that helps, or else down it."""
    best, now, ladder = start, trials.resolved(start.items)[key], _LADDERS[key]
    for rungs in [up for up in ladder if up > now], [down for down in ladder[::-1] if down < now]:
        for value in rungs:
            trial = trials.run(best.items | {key: value})
            if trial is None or not _is_step_up(trial, best):
                break
            best = trial
        if best is not start:
            break
    return best


def _steering_score(trial: Trial) -> float:
    return float(trial.ndcg[::2].mean())


def _is_step_up(trial: Trial, best: Trial) -> bool:
    is_worthwhile = _steering_score(trial) > (1 + _LEAST_STEP) * _steering_score(best)
    return is_worthwhile and _is_gain((trial.ndcg - best.ndcg)[::2], standard_errors=1)


def _is_gain(differences: np.ndarray, standard_errors: float) -> bool:
    error = differences.std() / np.sqrt(len(differences) - 1)
    return bool(differences.mean() > standard_errors * error)


def _sampled(ratings: Ratings, budget_seconds: float) -> Ratings:
    most = max(_LEAST_RATINGS, _RATINGS_A_BUDGET_SECOND * budget_seconds)
    if len(ratings) <= most:
        return ratings
    drawn = np.random.default_rng(0).random(len(ratings.users)) < most / len(ratings)
    return ratings.subset(np.repeat(drawn, np.diff(ratings.indptr)))
