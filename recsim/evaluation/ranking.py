"""Scoring a model's lists, and the most-popular baseline's, against held-out likes."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from recsim.build.contents import BuildContents
from recsim.build.fitting import fit_build
from recsim.config import Config
from recsim.data.catalogue import Catalogue
from recsim.data.feedback import Feedback, infer_feedback
from recsim.data.ratings import Ratings
from recsim.data.vocabulary import UNKNOWN
from recsim.evaluation.result import Comparison
from recsim.metrics.lists import Estimate, coverage, popularity_bias, ranking_metrics
from recsim.metrics.splits import HeldOut, Split
from recsim.model import Model
from recsim.runtime.workers import Workers
from recsim.sources import SOURCES

_CELLS_AT_ONCE = 1 << 21  # Bounds the memory that lists take, however many users there are.


class ListScores(NamedTuple):
    per_user: dict[str, np.ndarray]
    coverage: float


def held_out_likes(split: Split, config: Config) -> HeldOut:
    """The held-out entries that are likes, by the line that a build draws in the training rows."""
    return likes_in(
        split.test, infer_feedback(split.train.values, config.feedback, config.dislike_below)
    )


def likes_in(test: HeldOut, feedback: Feedback) -> HeldOut:
    return test.subset(feedback.liked(feedback.clean(test.values)))


def score_config(
    train: Ratings,
    likes: HeldOut,
    config: Config,
    n: int,
    method: str = "items",
    workers: Workers | None = None,
) -> dict[str, np.ndarray]:
    """Each user's ranking metrics, for a model built with this config."""
    model = build_for(method, train, config.updated(ratings=False), workers=workers)
    return _score_model(model, likes, n, method).per_user


def build_for(
    method: str,
    train: Ratings,
    config: Config,
    catalogue: Catalogue | None = None,
    workers: Workers | None = None,
) -> Model:
    """A model with the one optional list method that is scored, in `train`'s positions."""
    given = config.given()
    optional = (name for name, part in SOURCES.items() if part.if_missing)
    parts = {name: name == method and (given.get(name) or True) for name in optional}
    catalogue = _rated_only(catalogue, train) if catalogue and method == "content" else None
    config = config.updated(queries=False, **parts)
    return Model(fit_build(train, config, catalogue, workers=workers))


def compare_lists(model: Model, likes: HeldOut, n: int, method: str) -> dict[str, Comparison]:
    ours = _score_model(model, likes, n, method)
    popular = _score(partial(model.top_positions, method=None), model.parts, likes, n)
    shares = ours.coverage, popular.coverage, ours.coverage - popular.coverage
    return {
        **{
            name: Comparison.paired(values, popular.per_user[name])
            for name, values in ours.per_user.items()
        },
        "coverage": Comparison(*(Estimate(share, None, None) for share in shares)),
    }


def _score_model(model: Model, likes: HeldOut, n: int, method: str) -> ListScores:
    return _score(partial(model.top_positions, method=method), model.parts, likes, n)


def _score(
    lists_for: Callable[[np.ndarray, int], np.ndarray], parts: BuildContents, likes: HeldOut, n: int
) -> ListScores:
    pieces = defaultdict(list)
    listed = np.empty(0, np.intp)
    for block in likes.blocks(max(1, _CELLS_AT_ONCE // n)):
        lists = lists_for(block.users, n)
        for name, values in ranking_metrics(lists, block).items():
            pieces[name].append(values)
        pieces["popularity_bias"].append(popularity_bias(lists, parts.popularity.likes))
        listed = np.union1d(listed, np.flatnonzero(np.bincount(lists[lists >= 0])))
    per_user = {name: np.concatenate(values) for name, values in pieces.items()}
    return ListScores(per_user, coverage(listed, len(parts.items)))


def _rated_only(catalogue: Catalogue, train: Ratings) -> Catalogue:
    rows = np.flatnonzero(train.items.positions(catalogue.keys) != UNKNOWN)
    return replace(catalogue.only(rows), kind=train.items.kind)
