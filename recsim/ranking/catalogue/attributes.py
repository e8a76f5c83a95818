"""One attribute of a build, under the changes that have come since."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from recsim.build.attributes import Attribute, Condition, Values

_LARGEST_MERGE = 4_096  # Items. A larger one would hold up the changes behind it.


class _Layer(NamedTuple):
    """Some items' new values."""

    held: Mapping[int, Values]
    items: np.ndarray
    attribute: Attribute  # Over those items, in that order.

    @classmethod
    def of(cls, held: Mapping[int, Values]) -> _Layer:
        return cls(held, np.fromiter(held, np.int32), Attribute.of_keys(list(held.values())))


class LiveAttribute(NamedTuple):
    """Immutable. Layers of a size merge, so a change costs little however many came before."""

    built: Attribute
    layers: tuple[_Layer, ...] = ()  # Oldest first.

    def changed(self, held: Mapping[int, Values]) -> LiveAttribute:
        layers = list(self.layers)
        while layers and len(layers[-1].held) <= min(2 * len(held), _LARGEST_MERGE - len(held)):
            held = {**layers.pop().held, **held}
        layers.append(_Layer.of(held))
        if 2 * len(held) > _LARGEST_MERGE:
            layers = _without_outdated(layers)
        return self._replace(layers=tuple(layers))

    def values_of(self, item: int) -> Values:
        for layer in reversed(self.layers):
            if (values := layer.held.get(item)) is not None:
                return values
        return self.built.values_of(item)

    def matches(self, condition: Condition, size: int) -> np.ndarray:
        """A mask of the items that meet the condition."""
        return self.evaluate(lambda attribute: attribute.matches(condition), size)

    def evaluate(self, rule: Callable[[Attribute], np.ndarray], size: int) -> np.ndarray:
        """What a rule gives for each of so many items."""
        found = rule(self.built.keyed.sized(size))
        for layer in self.layers:
            found[layer.items] = rule(layer.attribute)
        return found

    def among(self, items: Iterable[int]) -> Attribute:
        return Attribute.of_keys(list(map(self.values_of, items)))


def _without_outdated(layers: list[_Layer]) -> list[_Layer]:
    """Less those whose items have all changed again, as with each full feed of prices."""
    is_newer = np.zeros(max(layer.items.max() for layer in layers) + 1, bool)
    kept = []
    for layer in reversed(layers):
        if not is_newer[layer.items].all():
            kept.append(layer)
            is_newer[layer.items] = True
    return kept[::-1]
