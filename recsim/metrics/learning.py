"""Learning a ranking's weights from held-out cases, from a prior that holds where they are few."""

from collections.abc import Callable, Sequence

import numpy as np

_RATE, _WARMING_STEPS = 0.025, 10
_MOMENTUM, _SMOOTHING = 0.9, 0.99
# A target that the ranking finds counts a little more: lists are judged by their tops.
_FOCUS = 0.15
_PRIOR_WEIGHT = 1.0


def softmax_slopes(logits: np.ndarray, wanted: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The gradient of the cross-entropy by each candidate's logit.

    Case i has the next `sizes[i]` candidates. `wanted` is a candidate's weight as a target, or 0.
    """
    starts = np.cumsum(sizes) - sizes
    chances = np.exp(logits - np.maximum.reduceat(logits, starts).repeat(sizes))
    chances /= np.add.reduceat(chances, starts).repeat(sizes)
    targets = wanted.nonzero()[0]
    focused = np.zeros_like(chances)
    focused[targets] = wanted[targets] * (20 * chances[targets]) ** _FOCUS
    return chances * np.add.reduceat(focused, starts).repeat(sizes) - focused


def descend[Batch](
    slopes: Callable[[np.ndarray, Batch], np.ndarray],
    batches: Sequence[Batch],
    cases: int,
    prior: np.ndarray,
    spread: np.ndarray,
    steps: int,
) -> np.ndarray:
    """Adam, on the mean loss of a case plus a normal prior. `slopes` gives a batch's gradient."""
    weights, mean, square = prior.copy(), np.zeros_like(prior), np.zeros_like(prior)
    pull = _PRIOR_WEIGHT / cases / spread**2
    for step in range(1, steps + 1):
        slope = slopes(weights, batches[step % len(batches)]) + pull * (weights - prior)
        mean += (1 - _MOMENTUM) * (slope - mean)
        square += (1 - _SMOOTHING) * (slope * slope - square)
        rate = _RATE * min(1, step / _WARMING_STEPS) * (1 - step / steps) / (1 - _MOMENTUM**step)
        weights -= rate * spread * mean / (np.sqrt(square / (1 - _SMOOTHING**step)) + 1e-4)
    return weights
