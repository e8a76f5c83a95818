"""The one table of measures."""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from recsim.errors import InputError, nearest_hint
from recsim.similarity.families import graphs, points, ratings, sequences, sets, strings
from recsim.similarity.inputs import both, check_dense, object_array
from recsim.similarity.measure import Measure, Pairing, each_pair
from recsim.similarity.records import gower

_FAMILIES = (points, ratings, sets, strings, sequences, gower, graphs)
_BUILT_IN = {measure.name: measure for family in _FAMILIES for measure in family.MEASURES}
_registered: dict[str, Measure] = {}
_LISTED = ("name", "objects", "formula", "range", "empty", "is_distance", "is_metric")


def measure_named(name: str) -> Measure:
    known = _BUILT_IN | _registered
    if not isinstance(name, str) or name not in known:
        raise InputError(f"There is no measure {name!r}. {nearest_hint(name, known)}")
    return known[name]


def measures() -> pd.DataFrame:
    """Every measure by name, with its formula, its range and what empty input gives."""
    known = (_BUILT_IN | _registered).values()
    rows = [[getattr(measure, column) for column in _LISTED] for measure in known]
    return pd.DataFrame(rows, columns=_LISTED).set_index("name")


def register(
    name: str,
    function: Callable[..., float],
    *,
    is_distance: bool = False,
    range: tuple[float, float] | None = None,
    symmetric: bool = False,
    formula: str = "",
    empty: str = "",
) -> None:
    """Add a measure of your own, or replace one that you added.

    `function(a, b, **options)` scores two objects, or two rows of a table. Its `range` is (0, 1)
    for a similarity and (0, inf) for a distance unless given. `symmetric=True` halves the calls.

    >>> register("length_gap", lambda a, b: abs(len(a) - len(b)), is_distance=True)
    """
    if name in _BUILT_IN:
        raise InputError(f'"{name}" is a built-in measure. Choose another name.')
    if not isinstance(name, str) or not callable(function):
        raise InputError("register takes a name, then a function of two objects.")
    low, high = range or (0, inf if is_distance else 1)

    def prepare(x: Any, y: Any, **options: Any) -> Pairing:
        score_all = each_pair(partial(function, **options), symmetric)

        def score(left: np.ndarray, right: np.ndarray) -> np.ndarray:
            scores = score_all(left, right)
            slack = 1e-6  # For the function's own rounding.
            if (stray := scores[~((scores >= low - slack) & (scores <= high + slack))]).size:
                raise InputError(
                    f'The measure "{name}" gave {stray[0]}, outside its range ({low}, {high}). '
                    "Correct the function, or register it with another range=."
                )
            return scores.clip(low, high, out=scores)

        return Pairing(*both(_objects, x, y), score, symmetric, wants_threads=False)

    _registered[name] = Measure(name, "any", formula, (low, high), empty, prepare, is_distance)


def _objects(given: Any) -> np.ndarray:
    if issparse(given):
        check_dense(given.shape, "These sparse rows", "A registered measure reads dense ones.")
        given = given.toarray()
    return object_array(given)
