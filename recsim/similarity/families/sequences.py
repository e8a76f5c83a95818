"""Things in order: time series, sequences of symbols, and the hours of a day."""

import datetime
import re
from math import inf
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import squareform

from recsim.errors import InputError, nearest_hint
from recsim.runtime.extras import require
from recsim.similarity.families.strings import read_strings
from recsim.similarity.inputs import both, object_array, stacked, unstacked
from recsim.similarity.measure import Measure, Pairing, each_pair

_HOUR = datetime.timedelta(hours=1)
_CLOCK = re.compile(r"\d:\d|\d ?[ap]\.?m", re.IGNORECASE)
_FIRST_SPARE_CHARACTER = 0x10000


def _read_series(objects: Any) -> np.ndarray:
    series = object_array(np.array(values, np.float64) for values in object_array(objects))
    for position, values in enumerate(series):
        if values.ndim != 1 or not len(values) or not np.isfinite(values).all():
            raise InputError(f"Series {position} must be one finite number or more, in a row.")
    return series


def _dtw(x: Any, y: Any, *, window: int | None = None) -> Pairing:
    dtw = require("dtaidistance.dtw", "sequences")
    if window is not None and window < 1:
        raise InputError(f"window={window} is too small. Use 1 or more.")

    def score(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        series = list(stacked(left, right))
        if len(series) == 1:
            return np.zeros((1, 1))
        block = None if left is right else ((0, len(left)), (len(left), len(series)))
        flat = np.array(dtw.distance_matrix_fast(series, block=block, compact=True, window=window))
        return squareform(flat) if left is right else flat.reshape(len(left), len(right))

    return Pairing(*both(_read_series, x, y), score, wants_threads=False)


def _alignment(
    x: Any,
    y: Any,
    *,
    mode: str = "global",
    match: float = 1,
    mismatch: float = -1,
    matrix: str | None = None,
    gap: float = -1,
    gap_extend: float | None = None,
) -> Pairing:
    extend = gap if gap_extend is None else gap_extend
    if gap > 0 or extend > 0:
        raise InputError(f"A gap's score is added, so {max(gap, extend)} must be 0 or less.")
    aligner = require("Bio.Align", "sequences").PairwiseAligner(
        mode=mode,
        match_score=match,
        mismatch_score=mismatch,
        open_gap_score=gap,
        extend_gap_score=extend,
    )
    left, right = both(read_strings, x, y)
    sequences = stacked(left, right)
    if matrix is not None:
        aligner.substitution_matrix = _substitutions(matrix, sequences)
    if not all(isinstance(sequence, str) for sequence in sequences):
        left, right = unstacked(_spelt(sequences, keep_letters=matrix is not None), len(left))

    def align(one: str, other: str) -> float:
        if one and other:
            return aligner.score(one, other)
        length = len(one + other)  # Biopython refuses an empty sequence.
        return gap + extend * (length - 1) if length and mode == "global" else 0

    return Pairing(left, right, each_pair(align, symmetric=True), wants_threads=False)


def _substitutions(name: str, sequences: np.ndarray) -> Any:
    matrices = require("Bio.Align.substitution_matrices", "sequences")
    if (known_as := str(name).upper()) not in (names := matrices.load()):
        raise InputError(f"There is no matrix named {name!r}. {nearest_hint(known_as, names)}")
    matrix = matrices.load(known_as)
    for position, sequence in enumerate(sequences):
        if unknown := set(sequence).difference(matrix.alphabet):
            raise InputError(f"Sequence {position}: {name} has no symbol {unknown.pop()!r}.")
    return matrix


def _spelt(sequences: np.ndarray, keep_letters: bool) -> np.ndarray:
    """Lists of any symbols as strings, a character a symbol."""
    if keep_letters:
        return object_array(map("".join, sequences))
    symbols = dict.fromkeys(symbol for sequence in sequences for symbol in sequence)
    letters = {symbol: chr(_FIRST_SPARE_CHARACTER + at) for at, symbol in enumerate(symbols)}
    return object_array("".join(map(letters.__getitem__, sequence)) for sequence in sequences)


def _hour_of(moment: Any) -> float:
    try:
        if pd.isna(moment):
            raise ValueError
        if isinstance(moment, datetime.timedelta | np.timedelta64):
            return pd.Timedelta(moment) / _HOUR % 24
        if isinstance(moment, Real) and 0 <= float(moment) <= 24:
            return float(moment) % 24
        if isinstance(moment, str) and not _CLOCK.search(moment):
            raise ValueError  # pandas would read it as a date, at midnight.
        clock = pd.Timestamp(moment) if isinstance(moment, str | np.datetime64) else moment
        return clock.hour + clock.minute / 60 + (clock.second + clock.microsecond / 1e6) / 3600
    except AttributeError, ValueError:
        raise InputError(
            f'{moment!r} is not a time of day. Use "13:30", 13.5, a time or a datetime.'
        ) from None


def _read_hours(moments: Any) -> np.ndarray:
    if not isinstance(moments, list):
        if moments.shape[1:] != (1,):
            raise InputError(f"Times come as a list or one column, not the shape {moments.shape}.")
        moments = pd.DataFrame(moments).iloc[:, 0]
    return np.array([_hour_of(moment) for moment in moments])


def _time_of_day(x: Any, y: Any, *, directed: bool = False) -> Pairing:
    def score(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        hours = right - left[:, None]
        if directed:
            return np.add(hours, 24, out=hours, where=hours < 0)
        np.abs(hours, out=hours)
        return np.minimum(hours, 24 - hours, out=hours)

    return Pairing(*both(_read_hours, x, y), score, symmetric=not directed)


MEASURES = [
    Measure(
        "dtw",
        "series",
        "sqrt(sum (x - y)^2) along the warping path that makes it least",
        (0, inf),
        "an error",
        _dtw,
        is_distance=True,
    ),
    Measure(
        "alignment",
        "sequences",
        "the score of the best global or local alignment",
        (-inf, inf),
        "one gap as long as the other sequence; 0 if local",
        _alignment,
    ),
    Measure(
        "time_of_day",
        "times",
        "hours the shorter way round; if directed, the wait from x until y",
        (0, 24),
        "an error",
        _time_of_day,
        is_distance=True,
        is_metric=True,
    ),
]
