"""What each signal is worth, learned from steps that the signals were not made from."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recsim.arrays.sorting import group
from recsim.metrics.learning import descend, softmax_slopes
from recsim.queries.evidence.links import FOLDS, Paths

_LEAST_CASES, _MOST_CASES = 100, 2_000
_CASES_A_BATCH, _STEPS = 250, 400
# The weights are learned for this one, so that any other still has its effect.
_POPULARITY_WEIGHT = 0.5
# How far the logarithms of the gains, and that of the softmax's sharpness, may stray.
_SPREAD, _SHARPNESS = 0.5, 2.0
# A list made only to foretell the next search is the same bestsellers for every input. So learning
# may turn a signal down only this far, beside the one that it favours most.
LEAST_GAIN = 0.1

# From queries and the fold to leave out, to their candidates and each signal's value for those.
Compare = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]


class StepBatch(NamedTuple):
    signals: np.ndarray  # Candidates x signals, case after case.
    log_popularity: np.ndarray
    wanted: np.ndarray
    sizes: np.ndarray


def learn_gains(
    prior: np.ndarray, paths: Paths, compare: Compare, popularity: np.ndarray
) -> tuple[np.ndarray, int]:
    """Each signal's gain, and the steps that were learned from. With too few, it is the prior."""
    if len(paths.cases[0]) < _LEAST_CASES:
        return prior, 0
    others, signals, wanted = _examples(paths, compare)
    if len(wanted) < _LEAST_CASES:
        return prior, 0
    signals *= prior.astype(np.float32)
    batches, count = [], -(-len(wanted) // _CASES_A_BATCH)
    for first in range(count):
        own = slice(first, None, count)
        real = signals[own].any(axis=2)
        logs = np.log(popularity[others[own][real]])
        batches.append(
            StepBatch(signals[own][real], logs, wanted[own][real] * 1.0, real.sum(axis=1))
        )
    start = np.append(np.zeros(len(prior)), np.log(_SHARPNESS))
    spread = np.full(len(start), _SPREAD)
    factors = np.exp(descend(slopes, batches, len(wanted), start, spread, _STEPS)[:-1])
    return prior * factors.clip(LEAST_GAIN * factors[prior > 0].max()), len(wanted)


def slopes(logs: np.ndarray, batch: StepBatch) -> np.ndarray:
    """The gradient of a case's mean loss. Without BLAS, whose sums follow its threads."""
    gains, sharpness = np.exp(logs[:-1]), np.exp(logs[-1])
    similarity, own = np.einsum("cs,s->c", batch.signals, gains), 1 - _POPULARITY_WEIGHT
    logits = sharpness * (own * np.log(similarity) + _POPULARITY_WEIGHT * batch.log_popularity)
    by_logit = softmax_slopes(logits, batch.wanted, batch.sizes)
    by_gain = np.einsum("c,cs->s", by_logit / similarity, batch.signals) * gains * sharpness * own
    return np.append(by_gain, (by_logit * logits).sum()) / len(batch.sizes)


def _examples(paths: Paths, compare: Compare) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A row a step whose next query is a candidate: the candidates, their signals, and which."""
    asked, then, fold = paths.cases
    found, room = [], _MOST_CASES
    for without in range(FOLDS):
        steps = np.flatnonzero(fold == without)
        steps = steps[group(asked[steps], then[steps]).order]
        steps = np.random.default_rng(0).permutation(steps)[:room]
        queries, row = np.unique(asked[steps], return_inverse=True)
        others, signals = (each[row] for each in compare(queries, without))
        wanted = (others == then[steps, None]) & signals.any(axis=2)
        found.append([each[wanted.any(axis=1)] for each in (others, signals, wanted)])
        if not (room := room - len(steps)):
            break
    others, signals, wanted = map(np.concatenate, zip(*found, strict=True))
    return others, signals, wanted
