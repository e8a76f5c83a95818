"""Estimated ratings: a baseline, moved by how far the neighbours' ratings were from theirs.

    shift = sum(s^2 * residual) / (sum(s^2) + damping)

The sums run over the target's neighbours that the user has rated, or over the user's neighbours
who have rated the target. s is a shrunk cosine between residuals.
"""

from dataclasses import dataclass, replace

import numpy as np

from recsim.config.neighbourhood import NeighbourSettings
from recsim.config.prediction import PredictionSettings
from recsim.data.feedback import Feedback
from recsim.data.graph import Graph
from recsim.data.ratings import Ratings
from recsim.data.vocabulary import UNKNOWN
from recsim.model.baselines import Baselines, fit_baselines
from recsim.neighbourhood.rated import UserIndex, estimated_work, user_index
from recsim.neighbourhood.search import find_neighbours
from recsim.runtime.compiled import kernel, read_only, step
from recsim.runtime.workers import Workers

# Added to residuals before they are compared, so that having been rated together counts too.
_TOGETHERNESS = np.float32(0.4)
# A history costs the square of its length. Past this many multiply-adds in all, items are
# compared on a sample of each long one.
_MOST_EXACT_WORK = 1e9
_SAMPLED_HISTORY = 300


@dataclass(frozen=True, eq=False)
class Raters:
    """Every user's residuals in CSR form, and the index that finds a history's neighbours."""

    index: UserIndex
    indptr: np.ndarray
    items: np.ndarray
    residuals: np.ndarray


@dataclass(frozen=True, eq=False)
class Predictor:
    """Holds `similar_items` or `raters`, whichever kind of neighbour it was fitted with."""

    baselines: Baselines
    damping: float
    similar_items: Graph | None
    raters: Raters | None

    def predict(
        self, user: int, items: np.ndarray, values: np.ndarray, targets: np.ndarray
    ) -> np.ndarray:
        """Ratings of `targets`, which may be UNKNOWN, by the user with this `History`."""
        estimates, residuals = self.baselines.for_user(items, values, targets)
        if self.similar_items is not None:
            _shift_by_items(*self.similar_items, items, residuals, targets, self.damping, estimates)
        if (raters := self.raters) is not None:
            rated = ~np.isnan(residuals)
            others, similarities = raters.index.neighbours(
                items[rated], residuals[rated] + _TOGETHERNESS, rated[rated], user
            )
            rows = raters.indptr, raters.items, raters.residuals
            _shift_by_users(*rows, others, similarities, targets, self.damping, estimates)
        self.baselines.move_to_scale(estimates)
        return estimates

    def warm_up(self) -> None:
        items, values = read_only(np.zeros(1, np.int32)), read_only(np.ones(1, np.float32))
        self.predict(UNKNOWN, items, values, np.zeros(1, np.int32))


def fit_predictor(
    ratings: Ratings, feedback: Feedback, settings: PredictionSettings, workers: Workers
) -> Predictor | None:
    """None for plain events, which have no values to predict."""
    is_rated = ~np.isnan(ratings.values)
    if feedback.kind == "events" or not is_rated.any():
        return None
    rated = replace(ratings, times=None).subset(is_rated)
    baselines, residuals = fit_baselines(rated, float(feedback.low), float(feedback.high), workers)
    cosine = NeighbourSettings(measure="cosine", k=settings.k, shrinkage=settings.shrinkage)
    if settings.neighbours == "items":
        residuals += _TOGETHERNESS
        matrix = rated.matrix(residuals, _sample_of(rated))
        del residuals
        graph = find_neighbours(matrix.T, cosine, workers)
        return Predictor(baselines, settings.damping, graph, None)
    compared = replace(rated, values=residuals + _TOGETHERNESS)
    index = user_index(compared, np.ones(len(rated), bool), cosine)
    raters = Raters(index, rated.indptr, rated.indices, residuals)
    return Predictor(baselines, settings.damping, None, raters)


def _sample_of(rated: Ratings) -> np.ndarray | None:
    if estimated_work("items", rated) <= _MOST_EXACT_WORK:
        return None
    lengths = np.diff(rated.indptr)
    lots = np.random.default_rng(0).random(len(rated), np.float32)
    return lots * np.repeat(lengths.astype(np.float32), lengths) < _SAMPLED_HISTORY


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
