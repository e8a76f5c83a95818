"""The numbers that a build learns, and what they are before it has learned anything."""

from typing import NamedTuple

import numpy as np

from recsim.data.activity import RATED_HIGH
from recsim.data.events import CART, PURCHASE, REFUND, REMOVE_FROM_CART, WISHLIST
from recsim.sources.blend import features as of
from recsim.sources.blend.traits import (
    CONSTANT,
    NOW,
    POPULARITY,
    TRENDS,
)

HIDDEN = 16
# The network's last two outputs. Those before them are the attention in each channel.
AGAIN_FACTOR, AGAIN_AMOUNT = -2, -1
LARGEST_LOG = 20.0


class Weights(NamedTuple):
    """All are float32, and all add up in logarithms.

    A small network reads each past item's features. It says how much attention the item gets in
    each *channel*, which is a mixture of the neighbourhoods, and what it scores as a repeat.
    """

    first: np.ndarray  # Features x (hidden units, then outputs).
    second: np.ndarray  # Hidden units x outputs.
    mixture: np.ndarray  # Channels x neighbourhoods.
    factor: np.ndarray  # By trait of the item that is offered.
    floor: np.ndarray
    fit: np.ndarray  # Only for learning: how sharply scores turn into chances, and an offset.

    def flat(self) -> np.ndarray:
        return np.concatenate([part.ravel() for part in self])

    def viewing(self, flat: np.ndarray) -> Weights:
        """Weights of the same shapes, in that memory."""
        parts = np.split(flat, np.cumsum([part.size for part in self[:-1]]))
        return Weights(*(own.reshape(part.shape) for own, part in zip(parts, self, strict=True)))


def priors(neighbourhoods: int, ordered: bool) -> tuple[Weights, Weights]:
    """Weights that rank well on most data, and how far each is expected to stray."""
    channels = 2 if ordered else 1
    first = np.zeros((of.FEATURES, HIDDEN + channels + 2), np.float32)
    first[:, :HIDDEN] = np.random.default_rng(0).normal(0, 0.2, (of.FEATURES, HIDDEN))
    attention, amount = first[:, HIDDEN:AGAIN_FACTOR], first[:, AGAIN_AMOUNT]
    # One channel follows the newest items, and the other lasting taste.
    attention[of.STEPS_SINCE] = [-1.3, -0.3] if ordered else -0.5
    attention[of.USER_ITEMS] = [0, -0.7] if ordered else -0.2
    amount[[of.STEPS_SINCE, of.MOMENTS, of.ROWS_A_MOMENT]] = (
        -0.5 * ordered,
        1,
        0.3 if ordered else 1,
    )
    amount[[of.USER_ITEMS, of.FIRST_TRAIT + CONSTANT]] = -0.3, -2.5
    kinds = [CART, WISHLIST, PURCHASE, RATED_HIGH, REMOVE_FROM_CART, REFUND]
    attention[of.FIRST_KIND :][kinds] = np.array([[0.5, 0.4, 0.5, 0.2, -0.7, -1.5]]).T
    amount[of.FIRST_KIND :][kinds] = 1, 0.7, 0, 0, -1.5, -2
    factor, floor = np.zeros((2, CONSTANT + 1), np.float32)
    factor[NOW] = 0.2
    floor[[POPULARITY, NOW, CONSTANT]] = 1, 1, -8
    mixture = np.full((channels, neighbourhoods), -np.log(channels * neighbourhoods), np.float32)
    second = np.zeros((HIDDEN, channels + 2), np.float32)
    prior = Weights(first, second, mixture, factor, floor, np.zeros(2, np.float32))

    spread = prior.viewing(np.full_like(prior.flat(), 0.5))
    spread.second[:] = 0.25
    spread.mixture[:] = spread.floor[CONSTANT] = spread.first[-1] = spread.fit[1] = 2
    # All held-out users see the same few trends, so they are weaker evidence than they seem.
    spread.first[of.FIRST_TRAIT :][TRENDS] = 0.2
    spread.factor[TRENDS] = spread.floor[TRENDS] = 0.1
    spread.factor[NOW], spread.floor[NOW], spread.floor[POPULARITY] = 0.3, 0.2, 0.2
    return prior, spread
