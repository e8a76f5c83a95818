"""The learned blend as it is served."""

import numpy as np

from recsim.arrays.csr import Csr
from recsim.data.activity import Activity
from recsim.limits import RECENT_EVENTS
from recsim.neighbourhood.products import largest_of_product
from recsim.runtime.compiled import kernel, read_only
from recsim.runtime.workers import Workers
from recsim.scoring.terms import NO_FLOOR, Again, Floor, ManyTerms, Terms
from recsim.sources.blend.features import describe
from recsim.sources.blend.traits import ItemTally
from recsim.sources.blend.weights import HIDDEN, LARGEST_LOG, Weights
from recsim.sources.protocol import Content

_FLOOR_ITEMS = 1_000
_LEAST_ATTENTION = 0.01  # Of the most that any item gets. Below it, a row is not worth adding.


class Blend:
    def __init__(self, content: Content) -> None:
        self.channels: Csr = content["channels"]  # Row `channel * items + item`.
        self.floor = Floor(content["floor_items"], content["floor"])
        self._reading = content["traits"], content["goal"], content["barred"]
        self._network = content["first"], content["second"]
        self.barred: int = content["barred"]

    def terms(self, activity: Activity) -> Terms:
        return self.terms_of_many(activity).terms

    def terms_of_many(self, activity: Activity) -> ManyTerms:
        starts, rows, weights, again_starts, *again = _weigh(
            *activity, *self._reading, *self._network
        )
        floor = self.floor if len(rows) else NO_FLOOR
        terms = Terms(self.channels, read_only(rows), read_only(weights), floor, Again(*again))
        return ManyTerms(terms, starts, again_starts)


def blend_of(
    weights: Weights, graphs: Csr, tally: ItemTally, goal: int, k: int, workers: Workers
) -> Content:
    """What a `Blend` stores. `graphs` are the neighbourhoods, one below the other."""
    size, (channels, count) = len(tally.traits), weights.mixture.shape
    rows = np.arange(size, dtype=np.int32)[:, None] + np.arange(count, dtype=np.int32) * size
    shares = np.repeat(np.exp(weights.mixture), size, axis=0)
    mixing = Csr(
        np.arange(channels * size + 1) * count, np.tile(rows.ravel(), channels), shares.ravel()
    )
    factors, floor = (np.exp(tally.traits @ own) for own in (weights.factor, weights.floor))
    order = np.argsort(-floor, kind="stable").astype(np.int32)
    floor[order[_FLOOR_ITEMS:]] = 0
    merged = Csr(*map(read_only, largest_of_product(mixing, graphs, factors, k, workers)))
    arrays = {
        "floor_items": order[:_FLOOR_ITEMS],
        "floor": floor,
        "traits": tally.traits,
        "first": weights.first.copy(),
        "second": weights.second.copy(),
    }
    content = {"channels": merged, "goal": goal, "barred": tally.barred}
    return content | {name: read_only(array) for name, array in arrays.items()}


@kernel
def respond(features: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The network's outputs, a column an item. BLAS would start threads, and may round by them."""
    units = np.zeros((first.shape[1], features.shape[1]), np.float32)
    for feature in range(len(features)):
        in_use = False
        for at in range(features.shape[1]):
            in_use |= features[feature, at] != 0
        for unit in range(len(units) if in_use else 0):
            weight = first[feature, unit]
            for at in range(features.shape[1]):
                units[unit, at] += weight * features[feature, at]
    for output in range(HIDDEN, len(units)):
        for unit in range(HIDDEN):
            weight = second[unit, output - HIDDEN]
            for at in range(features.shape[1]):
                units[output, at] += weight * max(units[unit, at], np.float32(0))
        for at in range(features.shape[1]):
            units[output, at] = np.exp(
                np.float32(min(max(units[output, at], -LARGEST_LOG), LARGEST_LOG))
            )
    return units[HIDDEN:]


@kernel
def _weigh(
    indptr: np.ndarray,
    items: np.ndarray,
    kinds: np.ndarray,
    seconds: np.ndarray,
    traits: np.ndarray,
    goal: int,
    barred: int,
    first: np.ndarray,
    second: np.ndarray,
) -> tuple[np.ndarray, ...]:
    channels, size = second.shape[1] - 2, 0
    for user in range(len(indptr) - 1):
        size += min(indptr[user + 1] - indptr[user], RECENT_EVENTS)
    starts, again_starts = np.zeros(len(indptr), np.int64), np.zeros(len(indptr), np.int64)
    rows, weights = np.empty(channels * size, np.int32), np.empty(channels * size, np.float32)
    again_items = np.empty(size, np.int32)
    factors, amounts = np.empty(size, np.float32), np.empty(size, np.float32)
    count = repeats = 0
    for user in range(len(indptr) - 1):
        own = slice(indptr[user], indptr[user + 1])
        found, features, again, newest = describe(
            items[own], kinds[own], seconds[own], traits, goal, barred
        )
        outputs = respond(features, first, second)
        for channel in range(channels):
            most = np.float32(0)
            for at in range(newest):
                most = max(most, outputs[channel, at])
            for at in range(newest):
                rows[count], weights[count] = (
                    channel * len(traits) + found[at],
                    outputs[channel, at],
                )
                count += outputs[channel, at] >= _LEAST_ATTENTION * most
        for at in range(len(found)):
            again_items[repeats] = found[at]
            factors[repeats], amounts[repeats] = outputs[channels, at], outputs[channels + 1, at]
            repeats += again[at]
        starts[user + 1], again_starts[user + 1] = count, repeats
    return (
        starts,
        rows[:count],
        weights[:count],
        again_starts,
        again_items[:repeats],
        factors[:repeats],
        amounts[:repeats],
    )
