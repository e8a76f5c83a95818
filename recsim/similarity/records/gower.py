"""Gower's similarity between the rows of DataFrames."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from recsim.errors import InputError, nearest_hint
from recsim.similarity.inputs import unstacked
from recsim.similarity.measure import Measure, Pairing
from recsim.similarity.records.columns import COLLECTIONS, Kind, encode_column
from recsim.similarity.records.scoring import pack_records, score_pairs


def _gower(
    x: pd.DataFrame,
    y: pd.DataFrame | None,
    *,
    kinds: Mapping[Any, Kind] | None = None,
    weights: Mapping[Any, float] | None = None,
    combine: str = "mean",
) -> Pairing:
    if combine not in ("mean", "rms"):
        raise InputError(f'combine={combine!r} is unknown. Use "mean" or "rms".')
    if x.columns.has_duplicates:
        raise InputError(f"Two columns are named {x.columns[x.columns.duplicated()][0]!r}.")
    kinds, weights = _by_column("kinds", kinds, x), _by_column("weights", weights, x)
    columns = []
    for name in x.columns:
        if not 0 <= (weight := weights.get(name, 1)) < np.inf:
            raise InputError(f"weights[{name!r}] = {weight} is out of range. Use 0 or more.")
        if weight:
            sides = [x[name]] if y is None else [x[name], y[name]]
            cells = [cell for side in sides for cell in _cells(side)]
            kind = kinds[name] if name in kinds else _kind_of(x[name].dtype, cells)
            columns.append((encode_column(name, cells, kind), weight))
    size = len(x) + (0 if y is None else len(y))
    records = pack_records(columns, size)

    def score(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        pairs = np.repeat(left, len(right)), np.tile(right, len(left))
        return score_pairs(records, *pairs, rms=combine == "rms").reshape(len(left), len(right))

    return Pairing(*unstacked(np.arange(size, dtype=np.int32), len(x)), score)


def _by_column(option: str, given: Any, frame: pd.DataFrame) -> dict[Any, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping | pd.Series):
        raise InputError(f"{option}= takes a mapping from column names, not {given!r}.")
    for name in dict(given).keys() - set(frame.columns):
        hint = nearest_hint(name, map(str, frame.columns))
        raise InputError(f"{option}: there is no column {name!r}. {hint}")
    return dict(given)


def _cells(column: pd.Series) -> list[Any]:
    """Plain values, with None for a missing one, and times as seconds."""
    if types.infer_dtype(column, skipna=True) in ("datetime64", "datetime", "date"):
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    if types.is_timedelta64_dtype(column):
        column = column.dt.total_seconds()
    gaps = column.isna().tolist()
    return [None if gap else cell for cell, gap in zip(column.tolist(), gaps, strict=True)]


def _kind_of(dtype: Any, cells: list[Any]) -> Kind:
    if isinstance(dtype, pd.CategoricalDtype):
        return list(dtype.categories) if dtype.ordered else "nominal"
    if any(issubclass(kind, COLLECTIONS) for kind in set(map(type, cells))):
        return "set"
    numeric = ("integer", "floating", "mixed-integer-float", "decimal")
    return "numeric" if types.infer_dtype(cells, skipna=True) in numeric else "nominal"


MEASURES = [
    Measure(
        "gower",
        "records",
        "the weighted mean of the columns' similarities, over the columns that both have",
        (0, 1),
        "0",
        _gower,
    )
]
