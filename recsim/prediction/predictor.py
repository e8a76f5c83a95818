"""Estimated ratings: a baseline, moved by how far the neighbours' ratings were from theirs.

    shift = sum(s^2 * residual) / (sum(s^2) + damping)

The sums run over the target's neighbours that the user has rated, or over the user's neighbours
who have rated the target. s is a shrunk cosine between residuals.
"""

from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from recsim.arrays.csr import Csr
from recsim.config.neighbourhood import NeighbourSettings
from recsim.config.prediction import PredictionSettings
from recsim.data.feedback import Feedback
from recsim.data.ratings import LikedRatings, Ratings
from recsim.data.vocabulary import UNKNOWN
from recsim.neighbourhood.blockwise import neighbours_among
from recsim.neighbourhood.rated import estimated_work
from recsim.neighbourhood.user_index import UserIndex, index_users
from recsim.prediction.baselines import Baselines, fit_baselines
from recsim.runtime.compiled import kernel, step
from recsim.runtime.progress import stage
from recsim.runtime.shards import Shards
from recsim.runtime.workers import Workers
from recsim.sources.protocol import Content, Core, Part, Training

# Added to residuals before they are compared, so that having been rated together counts too.
_TOGETHERNESS = np.float32(0.4)
# A history costs the square of its length. Past this many multiply-adds in all, items are
# compared on a sample of each long one.
_MOST_EXACT_WORK = 1e9
_SAMPLED_HISTORY = 300
_BASELINES = ("low", "high", "mean", "spread", "generosity_penalty", "traits")  # As stored.


class Predictor:
    """Holds similar items, or every user's residuals: whichever it was fitted with."""

    def __init__(self, content: Content, core: Core) -> None:
        self.baselines = Baselines(*(content[name] for name in _BASELINES))
        self.damping = content["damping"]
        self.similar_items: Csr | None = content.get("similar_items")
        self.residuals: Csr | None = content.get("residuals")
        self.raters = self.residuals and UserIndex(content)

    def predict(
        self, user: int, items: np.ndarray, values: np.ndarray, targets: np.ndarray
    ) -> np.ndarray:
        """Ratings of `targets`, which may be UNKNOWN, by the user with this `History`."""
        estimates, residuals = self.baselines.for_user(items, values, targets)
        if self.similar_items is not None:
            _shift_by_items(*self.similar_items, items, residuals, targets, self.damping, estimates)
        if self.raters and self.residuals:
            rated = ~np.isnan(residuals)
            others, similarities = self.raters.neighbours(
                items[rated], residuals[rated] + _TOGETHERNESS, rated[rated], user
            )
            _shift_by_users(*self.residuals, others, similarities, targets, self.damping, estimates)
        self.baselines.move_to_scale(estimates)
        return estimates


def fit(data: Training) -> Content | None:
    """None for plain events, which have no values to predict."""
    feedback, settings = data.core.feedback, data.config.ratings
    if not settings or feedback.kind == "events":
        return None
    rated = data.ratings.map(_with_values).kept()
    if not rated.total(len):
        return None
    with stage("rating prediction"):
        return _fit(rated, feedback, settings, data.workers)


def _with_values(rows: LikedRatings) -> Ratings:
    return replace(rows.ratings, times=None).subset(~np.isnan(rows.ratings.values))


def _fit(
    rated: Shards[Ratings], feedback: Feedback, settings: PredictionSettings, workers: Workers
) -> Content:
    baselines, residuals = fit_baselines(rated, float(feedback.low), float(feedback.high), workers)
    cosine = NeighbourSettings(measure="cosine", k=settings.k, shrinkage=settings.shrinkage)
    content = dict(zip(_BASELINES, baselines, strict=True), damping=settings.damping)
    if settings.neighbours == "items":
        is_sampled = estimated_work(rated)["items"] > _MOST_EXACT_WORK
        starts = rated.beside(accumulate(list(rated.map(len).each())[:-1], initial=0))
        matrix = rated.map(partial(_compared, is_sampled), residuals, starts).kept()
        del residuals
        similar = neighbours_among("columns", matrix, cosine, workers)
        return content | {"similar_items": similar.gathered()}
    rows = rated.map(lambda own, values: Csr(own.indptr, own.indices, values), residuals)
    content["residuals"] = Csr(*rows.stored_rows(np.int64, np.int32, np.float32))
    return content | index_users(
        rated.map(partial(_compared, False), residuals), cosine, workers.local
    )


def _compared(is_sampled: bool, rated: Ratings, residuals: np.ndarray, start: int = 0) -> Any:
    """`start` counts the ratings before these."""
    residuals = residuals + _TOGETHERNESS
    if not is_sampled:
        return rated.matrix(residuals)
    lengths, random = np.diff(rated.indptr), np.random.default_rng(0)
    random.bit_generator.advance(start // 2)  # type: ignore[attr-defined]  # Two lots a step.
    lots = random.random(start % 2 + len(rated), np.float32)[start % 2 :]
    lots *= np.repeat(lengths.astype(np.float32), lengths)
    return rated.matrix(residuals, lots < _SAMPLED_HISTORY)


@kernel
def _shift_by_items(
    indptr: np.ndarray,
    neighbours: np.ndarray,
    similarities: np.ndarray,
    items: np.ndarray,
    residuals: np.ndarray,
    targets: np.ndarray,
    damping: float,
    estimates: np.ndarray,
) -> None:
    for slot, target in enumerate(targets):
        if target == UNKNOWN:
            continue
        total, weights = 0.0, damping
        for at in range(indptr[target], indptr[target + 1]):
            found = _find(items, 0, len(items), neighbours[at])
            if found != UNKNOWN and not np.isnan(residuals[found]):
                weight = similarities[at] * similarities[at]
                total, weights = total + weight * residuals[found], weights + weight
        estimates[slot] += total / weights


@kernel
def _shift_by_users(
    indptr: np.ndarray,
    items: np.ndarray,
    residuals: np.ndarray,
    neighbours: np.ndarray,
    similarities: np.ndarray,
    targets: np.ndarray,
    damping: float,
    estimates: np.ndarray,
) -> None:
    for slot, target in enumerate(targets):
        total, weights = 0.0, damping
        for at, other in enumerate(neighbours):
            found = _find(items, indptr[other], indptr[other + 1], target)
            if found != UNKNOWN:
                weight = similarities[at] * similarities[at]
                total, weights = total + weight * residuals[found], weights + weight
        estimates[slot] += total / weights


@step
def _find(ascending: np.ndarray, start: int, end: int, wanted: int) -> int:
    # np.searchsorted takes longer to compile than all else here.
    while end - start > 1:
        middle = (start + end) >> 1
        start, end = (middle, end) if ascending[middle] <= wanted else (start, middle)
    return start if start < end and ascending[start] == wanted else UNKNOWN


PART = Part(
    "ratings",
    fit,
    Predictor,
    "rating prediction. It needs ratings with values, and no `ratings = false`",
    reads_values=True,
)
