"""`evaluate`: hold data out, build on the rest, and score."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from recsim.config import Config, ConfigSource, load_config
from recsim.data.vocabulary import UNKNOWN
from recsim.errors import InputError
from recsim.evaluation.inputs import Inputs, read_inputs
from recsim.evaluation.next_query import NextQueryCases, next_query_cases
from recsim.evaluation.ranking import build_for, compare_lists, likes_in
from recsim.evaluation.rating_errors import compare_predictions
from recsim.evaluation.result import Comparison, Evaluation
from recsim.files.collect import collect_ratings, collect_searches
from recsim.limits import MAX_N, check_count
from recsim.metrics.splits import MIN_USERS, Split, given_split, split_ratings
from recsim.model import Model
from recsim.runtime.progress import stage
from recsim.sources import Method, checked_method


@dataclass
class _Findings:
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def evaluate(
    ratings_or_store: Any,
    config: ConfigSource = None,
    test: Any = None,
    n: int = 20,
    *,
    split: str = "auto",
    method: Method = "items",
    searches: Any = None,
    seed: int = 0,
) -> Evaluation:
    """Score a config on data that its build never sees, beside a most-popular baseline.

    The ratings, `test` and `searches` are each a path, a DataFrame or rows. Without `test`, a
    fifth of the ratings is held out: see `split_ratings`. Nothing is published or changed.

    >>> recsim.evaluate(recsim.demo.shop().ratings).verdict("ndcg")
    'better'
    """
    config = load_config(config)
    n, seed = check_count("n", n, MAX_N, least=1), check_count("seed", seed, 2**64 - 1)
    checked_method(method)
    if test is not None and split != "auto":
        raise InputError(f"Give test= or split={split!r}, not both.")
    with stage("reading"):
        source = read_inputs(ratings_or_store, config, with_searches=searches is None)
        if searches is not None:
            source = source._replace(searches=collect_searches(searches))
    if method == "content" and not (source.catalogue and source.catalogue.columns):
        raise InputError('method="content" needs a Store whose items have titles or attributes.')
    if test is None:
        cut = split_ratings(source.ratings, split, seed)
    else:
        cut = given_split(source.ratings, collect_ratings(test))

    found = _Findings()
    if len(source.ratings) or test is not None:
        _score_ratings(found, cut, source, config, n, method)
    if source.searches and config.queries:
        with stage("scoring searches"):
            cases = next_query_cases(source.searches, source.catalogue, config, n, source.blocked)
        _score_searches(found, cases)
    if not found.comparisons:
        reasons = " ".join(found.notes) or "There are no ratings or searches."
        raise InputError(f"Too little data to evaluate. {reasons}")
    return Evaluation(method, n, cut.name, found.comparisons, found.counts, tuple(found.notes))


def _score_ratings(
    found: _Findings, cut: Split, source: Inputs, config: Config, n: int, method: str
) -> None:
    users = len(cut.test.users)
    if not len(cut.train):
        found.notes.append("No rating is left to build from once the test set is taken out.")
    elif cut.name == "given" and not users:
        found.notes.append("The test set is empty.")
    elif cut.name != "given" and users < MIN_USERS:
        found.notes.append(
            f'Of {len(source.ratings):,} ratings, the "{cut.name}" split holds out those of '
            f"{users} users, and scoring takes {MIN_USERS}. Add ratings, try another split, or "
            "give a test set."
        )
    else:
        found.counts.update(train_ratings=len(cut.train), test_ratings=len(cut.test))
        model = build_for(method, cut.train, config, source.catalogue)
        with stage("scoring"):
            _score_lists(found, cut, model, n, method)
            _score_predictions(found, cut, model)


def _score_lists(found: _Findings, cut: Split, model: Model, n: int, method: str) -> None:
    likes = likes_in(cut.test, model.parts.feedback)
    if not (len(likes) and model.parts.popularity.likes.any()):
        side = "training" if len(likes) else "held-out"
        found.notes.append(
            f"Lists can't be scored: every {side} rating is a dislike "
            f"({model.parts.feedback.describe()})."
        )
        return
    found.comparisons.update(compare_lists(model, likes, n, method))
    unknown_users = int(np.count_nonzero(likes.users == UNKNOWN))
    unknown_items = int(np.count_nonzero(likes.items == UNKNOWN))
    found.counts.update(
        test_users=len(likes.users),
        test_likes=len(likes),
        unknown_users=unknown_users,
        unknown_item_likes=unknown_items,
    )
    if unknown_users:
        found.notes.append(
            f"Test users with no training ratings, who get the popular list: {unknown_users:,}."
        )
    if unknown_items:
        found.notes.append(
            f"Held-out likes of items with no training ratings, all misses: {unknown_items:,}."
        )


def _score_predictions(found: _Findings, cut: Split, model: Model) -> None:
    values = model.parts.feedback.clean(cut.test.values)
    rated = replace(cut.test, values=values).subset(~np.isnan(values))
    if "ratings" in model.parts.built and len(rated):
        found.comparisons.update(compare_predictions(model.parts, cut.train, rated))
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
