"""Estimated ratings: a baseline, corrected by how similar items departed from theirs."""

from dataclasses import dataclass

import numpy as np

from recsim.config.neighbourhood import NeighbourSettings
from recsim.config.prediction import PredictionSettings
from recsim.data.feedback import Feedback
from recsim.data.graph import Graph
from recsim.data.ratings import Ratings
from recsim.neighbourhood.search import find_neighbours
from recsim.runtime.workers import Workers


@dataclass(frozen=True, eq=False)
class Predictor:
    mean: float
    low: float
    high: float
    item_bias: np.ndarray
    graph: Graph

    def predict(
        self, user: int, items: np.ndarray, values: np.ndarray, targets: np.ndarray
    ) -> np.ndarray:
        rated = ~np.isnan(values) & (items >= 0)
        residuals = values[rated] - self.mean - self.item_bias[items[rated]]
        user_bias = residuals.sum() / (len(residuals) + 5)
        by_item = dict(zip(items[rated].tolist(), residuals - user_bias, strict=True))
        estimates = np.full(len(targets), self.mean + user_bias, np.float64)
        for at in np.flatnonzero(targets >= 0):
            row = zip(*self.graph.row(targets[at]), strict=True)
            pairs = np.array([(s, s * by_item[i]) for i, s in row if i in by_item]).reshape(-1, 2)
            weight, total = pairs.sum(0)
            estimates[at] += self.item_bias[targets[at]] + total / (weight + 0.1)
        return estimates.clip(self.low, self.high)

    def warm_up(self) -> None:
        self.predict(-1, np.zeros(0, np.int32), np.zeros(0, np.float32), np.zeros(1, np.int32))


def fit_predictor(
    ratings: Ratings, feedback: Feedback, settings: PredictionSettings, workers: Workers
) -> Predictor | None:
    """None where nothing is rated."""
    rated = ratings.subset(~np.isnan(ratings.values))
    if not len(rated):
        return None
    users, items = rated.user_of_entries(), rated.indices
    mean = float(rated.values.mean(dtype=np.float64))
    centred = rated.values - mean

    def damped_means(groups: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
        return np.bincount(groups, values, size) / (np.bincount(groups, minlength=size) + 5)

    item_bias = damped_means(items, centred, len(rated.items))
    user_bias = damped_means(users, centred - item_bias[items], len(rated.users))
    residuals = (centred - item_bias[items] - user_bias[users]).astype(np.float32)
    cosine = NeighbourSettings(measure="cosine", k=settings.k, shrinkage=100)
    graph = find_neighbours(rated.matrix(residuals).T, cosine, workers)
    return Predictor(mean, feedback.low, feedback.high, item_bias.astype(np.float32), graph)
