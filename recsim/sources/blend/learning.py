"""Fitting the blend's weights, so that each case's targets come first among its candidates."""

from collections.abc import Sequence

import numpy as np

from recsim.metrics.learning import descend, softmax_slopes
from recsim.runtime.compiled import read_only
from recsim.sources.blend.examples import Examples
from recsim.sources.blend.scorer import respond
from recsim.sources.blend.weights import AGAIN_AMOUNT, AGAIN_FACTOR, HIDDEN, LARGEST_LOG, Weights

# Added to every score, so that the floor need not account for what no list would ever show.
_OFFSET = 0.003


def learn(batches: Sequence[Examples], prior: Weights, spread: Weights, steps: int) -> Weights:
    """BLAS must be held to one thread."""
    # Descent is far quicker on centred features. The last one is a constant, and takes their means.
    means = sum(batch.features.sum(axis=1, dtype=np.float64) for batch in batches)
    means = (means / means[-1]).astype(np.float32)  # type: ignore[index]
    means[-1] = 0
    start = prior.viewing(prior.flat())
    start.first[-1, HIDDEN:] += means @ start.first[:, HIDDEN:]

    def uncentred(flat: np.ndarray) -> Weights:
        weights = prior.viewing(flat.copy())
        weights.first[-1] -= means @ weights.first
        return weights

    def slopes(flat: np.ndarray, batch: Examples) -> np.ndarray:
        found = gradient(uncentred(flat), batch)
        found.first[:] -= means[:, None] * found.first[-1]
        return found.flat() / len(batch.sizes)

    cases = sum(len(batch.sizes) for batch in batches)
    return uncentred(descend(slopes, batches, cases, start.flat(), spread.flat(), steps))


def gradient(weights: Weights, batch: Examples) -> Weights:
    """Of the softmax loss over the logarithms of the scores that a `Blend` would give."""
    own, columns = batch.own, batch.own_columns
    units = weights.first.T @ batch.features
    hidden = np.maximum(units[:HIDDEN], 0)
    outputs = np.exp((units[HIDDEN:] + weights.second.T @ hidden).clip(-LARGEST_LOG, LARGEST_LOG))
    attention, mixture = outputs[:AGAIN_FACTOR, batch.linked], np.exp(weights.mixture)
    factors, floors = np.exp(batch.traits @ weights.factor), np.exp(batch.traits @ weights.floor)
    totals = (attention.T @ mixture).ravel() @ batch.links * factors
    # Below 0, a total shrinks the floor smoothly, where serving would simply add the two.
    positive, shrink = np.maximum(totals, 0), floors / (floors - np.minimum(totals, 0))
    scores = positive + floors * shrink
    again_factors, amounts = outputs[AGAIN_FACTOR, columns], outputs[AGAIN_AMOUNT, columns]
    scores[own] = positive[own] * again_factors + amounts
    sharpness, offset = np.exp(weights.fit) * np.array([1, _OFFSET], np.float32)
    scores += offset
    logs = np.log(scores)
    by_logit = softmax_slopes(sharpness * logs, batch.wanted, batch.sizes)

    by_score = by_logit * sharpness / scores
    by_total, by_floor = by_score * shrink**2, by_score * floors * shrink * (2 - shrink)
    by_total[own], by_floor[own] = by_score[own] * again_factors * (totals[own] > 0), 0
    by_link = (batch.links @ (by_total * factors)).reshape(-1, mixture.shape[1])
    by_unit = np.zeros_like(units)
    by_output = by_unit[HIDDEN:]
    by_output[:AGAIN_FACTOR, batch.linked] = mixture @ by_link.T
    by_output[AGAIN_FACTOR, columns] = by_score[own] * positive[own]
    by_output[AGAIN_AMOUNT, columns] = by_score[own]
    by_output *= outputs
    np.multiply(weights.second @ by_output, hidden > 0, out=by_unit[:HIDDEN])
    return Weights(
        first=batch.features @ by_unit.T,
        second=hidden @ by_output.T,
        mixture=attention @ by_link * mixture,
        factor=(by_total * totals) @ batch.traits,
        floor=by_floor @ batch.traits,
        fit=np.array([sharpness * by_logit @ logs, offset * by_score.sum()]),
    )


def shares_of(weights: Weights, batches: Sequence[Examples]) -> np.ndarray:
    """Each neighbourhood's part in the scores of the candidates."""
    mixture, sums = np.exp(weights.mixture), 1e-30
    network = read_only(weights.first.view()), read_only(weights.second.view())  # As when served.
    for batch in batches:
        attention = respond(batch.features, *network)[:AGAIN_FACTOR, batch.linked]
        masses = (abs(batch.links) @ np.exp(batch.traits @ weights.factor)).reshape(
            -1, mixture.shape[1]
        )
        sums = sums + (attention @ masses * mixture).sum(axis=0)
    return sums / np.sum(sums)
