"""`max_per`: at most so many entries of a list for each value of an attribute."""

from collections.abc import Mapping

import numpy as np

from recsim.build.attributes import Condition
from recsim.ranking.arguments import caps_of
from recsim.ranking.view import BuildView

Used = dict[tuple[int, str], int]  # How often a list holds a value: by cap and value key.


class Caps:
    def __init__(self, view: BuildView, max_per: Mapping[str, int]) -> None:
        self._size, named = view.catalogue.size, view.catalogue.attribute
        self._caps = [(named(name, "max_per")[1], cap) for name, cap in caps_of(max_per).items()]

    def admit(self, items: np.ndarray, used: Used, n: int) -> list[int]:
        """The places of the first n items that fit, which are counted in `used`."""
        admitted: list[int] = []
        for place, item in enumerate(items.tolist()):
            if len(admitted) == n:
                break
            held = [
                ((at, key), cap)
                for at, (attribute, cap) in enumerate(self._caps)
                for key in attribute.values_of(item)
            ]
            for value, cap in held:
                if used.get(value) == cap:
                    break
            else:
                for value, _ in held:
                    used[value] = used.get(value, 0) + 1
                admitted.append(place)
        return admitted

    def full(self, used: Used) -> np.ndarray:
        """A mask of the items that no longer fit."""
        masks = []
        for at, (attribute, cap) in enumerate(self._caps):
            keys = tuple(key for (own, key), count in used.items() if own == at and count == cap)
            masks.append(attribute.matches(Condition("", (keys,)), self._size))
        return np.logical_or.reduce(masks)
