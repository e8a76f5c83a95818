"""`evaluate`: hold data out, build on the rest, and score."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from recsim.config import Config, ConfigSource, load_config
from recsim.data.catalogue import Catalogue
from recsim.data.times import EPOCH, MICROSECOND
from recsim.data.vocabulary import UNKNOWN
from recsim.errors import InputError
from recsim.evaluation.dataset import RATING
from recsim.evaluation.inputs import read_inputs, read_test
from recsim.evaluation.next_query import NextQueryCases, next_query_cases
from recsim.evaluation.protocols import MIN_USERS, Split, given_split, split_data
from recsim.evaluation.rating_errors import compare_predictions
from recsim.evaluation.result import Comparison, Evaluation
from recsim.evaluation.trial import OURS, ListScores, TrialBuild
from recsim.files import DataSource
from recsim.files.collect import collect_searches
from recsim.limits import MAX_N, check_count
from recsim.metrics.lists import Estimate
from recsim.metrics.splits import HeldOut
from recsim.runtime.progress import stage
from recsim.sources import Method, checked_method
from recsim.store.store import Store

SplitName = Literal["auto", "order", "session", "newest", "time", "random"]


@dataclass
class _Findings:
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    rivals: dict[str, dict[str, float]] = field(default_factory=dict)


def evaluate(
    ratings_or_store: Store | DataSource | None = None,
    config: ConfigSource = None,
    test: DataSource | None = None,
    n: int = 20,
    *,
    events: DataSource | None = None,
    items: DataSource | None = None,
    searches: DataSource | None = None,
    split: SplitName = "auto",
    method: Method = "items",
    seed: int = 0,
) -> Evaluation:
    """Score a config on data that its build never sees, beside the best simple rival.

    Each source is a path, a DataFrame or rows. Without `test`, `split` says what is held out,
    and "auto" picks what suits the data. Nothing is published or changed.

    >>> recsim.evaluate(recsim.demo.shop().ratings).verdict("ndcg")
    'better'
    """
    config = load_config(config)
    n, seed = check_count("n", n, MAX_N, least=1), check_count("seed", seed, 2**64 - 1)
    checked_method(method)
    if test is not None and split != "auto":
        raise InputError(f"Give test= or split={split!r}, not both.")
    with stage("reading"):
        data, catalogue, log, blocked = read_inputs(
            ratings_or_store, events, items, config, with_searches=searches is None
        )
        log = log if searches is None else collect_searches(searches)
    if method == "content" and not (catalogue and catalogue.columns):
        raise InputError(
            'method="content" needs a Store whose items have titles or attributes, or items=.'
        )
    cut = (
        split_data(data, split, seed)
        if test is None
        else given_split(data, read_test(test, data, catalogue))
    )

    found, has_rows = _Findings(notes=list(cut.notes)), bool(len(data))
    del data
    if has_rows or test is not None:
        _score_split(found, cut, config, catalogue, n, method)
    if log and config.queries:
        with stage("scoring searches"):
            cases = next_query_cases(log, catalogue, config, n, blocked)
        _score_searches(found, cases)
    if not found.comparisons:
        reasons = " ".join(found.notes) or "There are no ratings, events or searches."
        raise InputError(f"Too little data to evaluate. {reasons}")
    date = EPOCH + cut.date * MICROSECOND if cut.date is not None and found.rivals else None
    notes = tuple(found.notes)
    return Evaluation(
        method, n, cut.name, found.comparisons, found.counts, notes, found.rivals, cut.goal, date
    )


def _score_split(
    found: _Findings, cut: Split, config: Config, catalogue: Catalogue | None, n: int, method: str
) -> None:
    users = len(np.unique(cut.owners()))
    if not len(cut.train):
        found.notes.append("No row is left to build from once the test set is taken out.")
    elif cut.name == "given" and not users:
        found.notes.append("The test set is empty, or has nothing to predict.")
    elif cut.name != "given" and users < MIN_USERS:
        found.notes.append(
            f'The "{cut.name}" split finds something to predict for {users} users, and scoring '
            f"takes {MIN_USERS}. Add data, try another split, or give a test set."
        )
    else:
        held_ratings = int(np.count_nonzero(cut.test.type == RATING))
        found.counts.update(
            train_ratings=len(cut.train.ratings),
            train_events=len(cut.train.events or ()),
            test_ratings=held_ratings,
            test_events=len(cut.test) - held_ratings,
        )
        trial = TrialBuild(cut, config, catalogue, method)
        with stage("scoring"):
            _score_lists(found, trial, n)
            _score_predictions(found, trial)


def _score_lists(found: _Findings, trial: TrialBuild, n: int) -> None:
    likes = trial.likes
    if not (len(likes) and trial.parts.popularity.likes.any()):
        side = "training" if len(likes) else "held-out"
        reason = f"rating is a dislike ({trial.parts.feedback.describe()})"
        if trial.split.train.events:
            reason = "item was disliked or refunded"
        found.notes.append(f"Lists can't be scored: every {side} {reason}.")
        return
    rivals = trial.score(n, with_rivals=True)
    ours = rivals.pop(OURS)
    means = {name: _means(scores) for name, scores in rivals.items()}
    found.rivals = dict(sorted(means.items(), key=lambda rival: -rival[1]["ndcg"]))
    best = rivals[next(iter(found.rivals))]
    for name, values in ours.by_case.items():
        found.comparisons[name] = Comparison.by_group(values, best.by_case[name], trial.owners)
    for name, share in ours.spread.items():
        shares = share, best.spread[name], share - best.spread[name]
        found.comparisons[name] = Comparison(*(Estimate(own, None, None) for own in shares))

    unknown_users = int(np.count_nonzero(trial.askers == UNKNOWN))
    unknown_items = int(np.count_nonzero(likes.items == UNKNOWN))
    if trial.split.steps is not None:
        unknown_users, found.counts["test_steps"] = 0, len(likes.users)
    found.counts.update(
        test_users=len(np.unique(trial.owners)),
        test_likes=len(likes),
        unknown_users=unknown_users,
        unknown_item_likes=unknown_items,
    )
    if unknown_users:
        found.notes.append(
            f"Test users whom the build never saw, who get the popular list: {unknown_users:,}."
        )
    if unknown_items:
        found.notes.append(
            f"Held-out choices of items that the build never saw, all misses: {unknown_items:,}."
        )


def _means(scores: ListScores) -> dict[str, float]:
    return {name: float(values.mean()) for name, values in scores.by_case.items()} | scores.spread


def _score_predictions(found: _Findings, trial: TrialBuild) -> None:
    rows = np.flatnonzero(~np.isnan(trial.values))
    rows = rows[trial.split.test.user[rows].argsort(kind="stable")]
    if "ratings" in trial.parts.built and len(rows):
        rated = HeldOut.of(trial.split.test.user[rows], trial.items[rows], trial.values[rows])
        rated = replace(rated, users=trial.users[rows[rated.indptr[:-1]]])
        found.comparisons.update(
            compare_predictions(trial.parts, trial.training.ratings.only().ratings, rated)
        )
        found.counts["predicted_ratings"] = len(rated)


def _score_searches(found: _Findings, cases: NextQueryCases | None) -> None:
    if cases is None:
        found.notes.append(
            "Searches can't be scored: the newest fifth of the log has no visit with two queries."
        )
        return
    ours, popular = cases.ranks["related"], cases.ranks["popular"]
    found.comparisons["next_query_mrr"] = Comparison.by_group(ours, popular, cases.voters)
    found.counts["next_queries"] = len(ours)
