"""Scoring predicted ratings against held-out ones."""

import numpy as np

from recsim.build.contents import BuildContents
from recsim.data.ratings import Ratings
from recsim.evaluation.result import Comparison
from recsim.metrics.lists import Estimate
from recsim.metrics.splits import HeldOut


def compare_predictions(
    parts: BuildContents, train: Ratings, rated: HeldOut
) -> dict[str, Comparison]:
    """RMSE and MAE, beside those of each item's mean rating. `train` has the build's positions."""
    truth = rated.values.astype(np.float64)
    ours = np.abs(_predictions(parts, rated) - truth)
    plain = np.abs(_item_means(train)[rated.items] - truth)
    users = np.repeat(np.arange(len(rated.users)), np.diff(rated.indptr))
    return {
        "rmse": _roots(Comparison.by_group(ours**2, plain**2, users)),
        "mae": Comparison.by_group(ours, plain, users),
    }


def _predictions(parts: BuildContents, rated: HeldOut) -> np.ndarray:
    predictor = parts.need("ratings")
    predictions = np.empty(len(rated))
    bounds = rated.indptr.tolist()
    for user, start, end in zip(rated.users.tolist(), bounds, bounds[1:], strict=False):
        history = parts.histories.of(user, user)
        targets = rated.items[start:end]
        predictions[start:end] = predictor.predict(user, history.items, history.values, targets)
    return predictions


def _item_means(train: Ratings) -> np.ndarray:
    """The overall mean stands in for an unrated item, and comes last for an unknown one."""
    is_rated = ~np.isnan(train.values)
    items, values, size = train.indices[is_rated], train.values[is_rated], len(train.items) + 1
    counts, sums = np.bincount(items, minlength=size), np.bincount(items, values, size)
    return np.where(counts > 0, sums / counts.clip(1), sums.sum() / counts.sum())


def _roots(squared: Comparison) -> Comparison:
    model, baseline = (Estimate._make(x and x**0.5 for x in side) for side in squared[:2])
    # a - b = (a^2 - b^2) / (a + b)
    both = model.mean + baseline.mean or 1.0
    return Comparison(model, baseline, Estimate._make(x and x / both for x in squared.difference))
