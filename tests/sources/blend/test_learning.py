import numpy as np
import pytest
from scipy import sparse

from recsim.metrics import learning as descent
from recsim.sources.blend.examples import Examples
from recsim.sources.blend.features import FEATURES
from recsim.sources.blend.learning import gradient
from recsim.sources.blend.scorer import respond
from recsim.sources.blend.traits import TRAITS
from recsim.sources.blend.weights import HIDDEN, priors

RANDOM = np.random.default_rng(0)
BATCH = Examples(
    features=RANDOM.normal(0, 0.5, (FEATURES, 5)),
    linked=np.array([0, 1, 3]),
    links=sparse.csr_array(RANDOM.normal(0.3, 1, (3 * 2, 7))),
    traits=RANDOM.normal(0, 0.2, (7, TRAITS)),
    own=np.array([0, 4]),
    own_columns=np.array([2, 3]),
    wanted=np.array([0, 1, 0, 0, 0.7, 0, 0.7]),
    sizes=np.array([4, 3]),
)
PRIOR = priors(2, ordered=True)[0]
WEIGHTS = PRIOR.viewing(PRIOR.flat() + RANDOM.normal(0, 0.2, PRIOR.flat().size))


def outputs_of(weights, features):
    units = weights.first.T @ features
    return np.exp(units[HIDDEN:] + weights.second.T @ np.maximum(units[:HIDDEN], 0))


def loss(weights):
    """A candidate at a time."""
    outputs, links = outputs_of(weights, BATCH.features), BATCH.links.toarray().reshape(3, 2, 7)
    logits = []
    for at, traits in enumerate(BATCH.traits):
        total = np.einsum(
            "ce,cg,eg", outputs[:2, BATCH.linked], np.exp(weights.mixture), links[..., at]
        )
        total, floor = total * np.exp(traits @ weights.factor), np.exp(traits @ weights.floor)
        score = total + floor if total > 0 else floor / (1 - total / floor)
        if at in BATCH.own:
            factor, amount = outputs[2:, BATCH.own_columns[BATCH.own == at].item()]
            score = max(total, 0) * factor + amount
        logits.append(np.exp(weights.fit[0]) * np.log(score + 0.003 * np.exp(weights.fit[1])))
    return -sum(
        wanted @ (own - np.log(np.exp(own).sum()))
        for own, wanted in zip(
            np.split(np.array(logits), [4]), np.split(BATCH.wanted, [4]), strict=True
        )
    )


def test_the_gradient_is_that_of_the_loss(monkeypatch):
    monkeypatch.setattr(descent, "_FOCUS", 0)
    found, flat = gradient(WEIGHTS, BATCH).flat(), WEIGHTS.flat()
    for at in [*range(0, len(flat) - 30, 13), *range(len(flat) - 30, len(flat))]:
        step = 1e-6 * (np.arange(len(flat)) == at)
        slope = (loss(PRIOR.viewing(flat + step)) - loss(PRIOR.viewing(flat - step))) / 2e-6
        assert found[at] == pytest.approx(slope, rel=1e-3, abs=1e-6)


def test_requests_run_the_network_that_was_learned():
    arrays = (own.astype(np.float32) for own in (BATCH.features, WEIGHTS.first, WEIGHTS.second))
    assert respond(*arrays) == pytest.approx(outputs_of(WEIGHTS, BATCH.features), rel=1e-4)


def test_few_cases_leave_a_weight_near_its_prior_and_many_move_it():
    def found(cases):
        prior, spread = np.zeros(1), np.ones(1)
        return descent.descend(lambda weight, _: weight - 2, [None], cases, prior, spread, 2_000)[0]

    assert [found(1), found(99)] == pytest.approx([1, 1.98], abs=0.01)
