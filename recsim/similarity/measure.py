"""What a measure declares, and what it makes of its input."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from recsim.arrays.csr import Csr
from recsim.runtime.workers import Workers

Objects = Literal[
    "points",
    "vectors",
    "sets",
    "distributions",
    "strings",
    "texts",
    "series",
    "sequences",
    "times",
    "records",
    "graphs",
    "ratings",
    "any",
]


@dataclass(frozen=True, eq=False)
class Pairing:
    """Two collections, checked and with the measure's statistics fitted, to be scored in tiles.

    Both take slices and arrays of positions. `y is x` where one is compared with itself, and then
    `score` gets one object twice for a tile on the diagonal.
    """

    x: Any
    y: Any
    score: Callable[[Any, Any], np.ndarray]
    symmetric: bool = True
    # False where `score` brings its own threads, holds the GIL, or is faster whole than in tiles.
    wants_threads: bool = True
    # A way to each row's best k in x that skips the pairs with nothing in common.
    search: Callable[[int, Workers], Csr] | None = None
    # The rows of x as points whose Euclidean distances rank pairs as the measure does.
    points: Callable[[], Any] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.x.shape[0], self.y.shape[0]


@dataclass(frozen=True)
class Measure:
    """An entry of the registry. `formula`, `range` and `empty` describe its own value."""

    name: str
    objects: Objects
    formula: str
    range: tuple[float, float]
    empty: str  # What an empty object gives: a row of zeros, an empty set or string.
    prepare: Callable[..., Pairing] = field(repr=False)  # (x, y or None, **options)
    is_distance: bool = False
    is_metric: bool = False  # Its distances obey the triangle inequality.

    @property
    def is_bounded(self) -> bool:
        return self.range[1] <= 1


def each_pair(
    function: Callable[[Any, Any], float], symmetric: bool
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """A tile's scorer, from a function of two objects."""

    def score(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        scores = np.empty((len(left), len(right)))
        mirrored = symmetric and left is right
        for row, one in enumerate(left):
            first = row if mirrored else 0
            scores[row, first:] = [function(one, other) for other in right[first:]]
            scores[row, :first] = scores[:first, row] if mirrored else 0
        return scores

    return score
