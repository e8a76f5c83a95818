"""Measures that count the places where two rows, sets or strings differ."""

from dataclasses import replace
from math import inf
from typing import Any

import numpy as np
import pandas as pd
from rapidfuzz.distance import Hamming
from scipy.sparse import issparse

from recsim.similarity.families.points import dense_points, scipy_scorer
from recsim.similarity.families.products import by_products, indicators
from recsim.similarity.families.strings import spelling
from recsim.similarity.inputs import member_rows, unstacked
from recsim.similarity.measure import Measure, Pairing


def _set_difference(x: Any, y: Any) -> Pairing:
    return by_products(*indicators(*member_rows(x, y, ids_are_sets=True)), _members_apart)


def _members_apart(shared: np.ndarray, left_size: np.ndarray, right_size: np.ndarray) -> np.ndarray:
    return (left_size + right_size - 2 * shared).astype(np.int32)


def _hamming(x: Any, y: Any) -> Pairing:
    if isinstance(x, list) and any(isinstance(cell, str) for cell in x):
        return spelling(Hamming.distance, np.int32, x, y)
    return _unequal_places(x, y)


def _unequal_places(x: Any, y: Any) -> Pairing:
    left, right = _coded_labels(x, y) or member_rows(x, y, allow_nan=False)
    if _is_binary(left) and _is_binary(right):
        return by_products(*indicators(left, right), _members_apart)
    left, right = dense_points(left, None if left is right else right)
    share, width = scipy_scorer("hamming"), left.shape[1]
    return Pairing(left, right, lambda a, b: np.rint(share(a, b) * width).astype(np.int32))


def _coded_labels(x: Any, y: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """Rows of one length that hold text, with a number for each label. None for other input."""
    sides = [x] if y is None else [x, y]
    tables = [np.asarray(side, object if isinstance(side, list) else None) for side in sides]
    if any(table.ndim != 2 or table.shape[1] != tables[0].shape[1] for table in tables):
        return None
    if all(table.dtype.kind not in "OU" for table in tables):
        return None
    cells = np.concatenate(tables, dtype=object)
    if not any(isinstance(cell, str) for cell in cells.flat):
        return None
    return unstacked(pd.factorize(cells.ravel())[0].reshape(cells.shape), len(x))


def _is_binary(rows: Any) -> bool:
    return bool((rows.data == 1 if issparse(rows) else (rows == 0) | (rows == 1)).all())


def _matching(x: Any, y: Any) -> Pairing:
    unequal = _unequal_places(x, y)
    width = unequal.x.shape[1]
    return replace(unequal, score=lambda left, right: 1 - unequal.score(left, right) / width)


MEASURES = [
    Measure(
        "matching",
        "sets",
        "the share of equal places; for sets, among all members of x and y",
        (0, 1),
        "the share of places that the other lacks too",
        _matching,
        is_metric=True,
    ),
    Measure(
        "hamming",
        "sets",
        "the count of unequal places, in rows or strings; those past a string's end are unequal",
        (0, inf),
        "the other's size",
        _hamming,
        is_distance=True,
        is_metric=True,
    ),
    Measure(
        "set_difference",
        "sets",
        "the count of members that only one has",
        (0, inf),
        "the other's size",
        _set_difference,
        is_distance=True,
        is_metric=True,
    ),
]
