"""One column of records, encoded by its kind so that a kernel can compare its cells."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from recsim.errors import InputError, nearest_hint
from recsim.similarity.bags import count_members, memberships, tfidf, words_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Kind = str | Sequence[Any]  # A name, or an ordinal column's levels.
COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)
_ZSCORE_CLIP = 3
_TRUTH = {"true": 1, "yes": 1, "1": 1, "false": 0, "no": 0, "0": 0}


class Scale(NamedTuple):
    """Cells that score 1 - min(|a - b|, 1): places in [0, 1], or whole codes. NaN is missing."""

    values: np.ndarray
    is_nominal: bool = False


class Bag(NamedTuple):
    """Cells that score by Jaccard (sets, holding ones) or by dot product (texts, unit rows)."""

    rows: "csr_array"
    present: np.ndarray
    is_set: bool


class Angle(NamedTuple):
    """Half of a place on the globe."""

    radians: np.ndarray
    is_latitude: bool


Column = Scale | Bag | Angle


def encode_column(name: object, cells: Sequence[Any], kind: Kind) -> Column:
    """Encode cells, among which None is missing."""
    if isinstance(kind, str) and kind not in _ENCODERS:
        hint = nearest_hint(kind, _ENCODERS)
        if kind == "ordinal":
            hint = 'Give its levels instead, lowest first: ["S", "M", "L"].'
        raise InputError(f'Column "{name}", read as {kind!r}: there is no such kind. {hint}')
    try:
        return _ENCODERS[kind](cells) if isinstance(kind, str) else _ordinal(cells, kind)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f'Column "{name}", read as {kind!r}: {str(error).rstrip(".")}. '
            "Correct the cell, or declare another kind in `kinds`."
        ) from None


def members_of(cell: Any) -> Any:
    if isinstance(cell, str):
        return filter(None, map(str.strip, cell.split("|")))
    return () if cell is None else cell if isinstance(cell, COLLECTIONS) else (cell,)


def text_of(cell: Any) -> str:
    if isinstance(cell, COLLECTIONS):
        return " ".join(map(str, cell))
    return "" if cell is None else str(cell)


def _numbers(cells: Sequence[Any]) -> np.ndarray:
    numbers = np.array(cells, np.float64)
    if numbers.ndim != 1:
        raise ValueError(f"{cells[0]!r} is not a number")
    numbers[np.isinf(numbers)] = np.nan
    return numbers


def _scaled(transform: Callable[[np.ndarray], np.ndarray]) -> Callable[[Sequence[Any]], Scale]:
    """The encoder that transforms a column's numbers, then maps their range to [0, 1]."""

    def encode(cells: Sequence[Any]) -> Scale:
        numbers = _numbers(cells)
        known = ~np.isnan(numbers)
        if known.any():
            values = transform(numbers[known])
            numbers[known] = (values - values.min()) / (np.ptp(values) or 1)
        return Scale(numbers)

    return encode


def _clipped_zscores(values: np.ndarray) -> np.ndarray:
    return np.clip((values - values.mean()) / (values.std() or 1), -_ZSCORE_CLIP, _ZSCORE_CLIP)


def _logs(values: np.ndarray) -> np.ndarray:
    if values.min() < 0:
        raise ValueError(f"{values.min():g} is negative")
    return np.log(values) if values.min() > 0 else np.log1p(values)


def _mean_ranks(values: np.ndarray) -> np.ndarray:
    _, level, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - sizes / 2)[level]


def _ordinal(cells: Sequence[Any], levels: Sequence[Any]) -> Scale:
    place_of = {level: rank / max(len(levels) - 1, 1) for rank, level in enumerate(levels)}
    return Scale(_looked_up(cells, place_of, "is not one of the levels"))


def _looked_up(cells: Sequence[Any], table: Mapping[Any, float], problem: str) -> np.ndarray:
    try:
        return np.array([np.nan if cell is None else table[cell] for cell in cells], np.float64)
    except KeyError as error:
        raise ValueError(f"{error.args[0]!r} {problem}") from None


def _nominal(cells: Sequence[Any]) -> Scale:
    code_of: dict[Any, float] = {None: np.nan}
    codes = [code_of.setdefault(cell, len(code_of) - 1) for cell in cells]
    return Scale(np.array(codes, np.float64), is_nominal=True)


def _asymmetric(cells: Sequence[Any]) -> Bag:
    """A set of one member or none, since Jaccard doesn't count two absences either."""
    from scipy.sparse import csr_array

    spelt = [cell.lower() if isinstance(cell, str) else cell for cell in cells]
    truths = _looked_up(spelt, {True: 1, False: 0, **_TRUTH}, "is neither true nor false")
    return Bag(csr_array((truths == 1)[:, None], dtype=np.float64), ~np.isnan(truths), True)


def _set(cells: Sequence[Any]) -> Bag:
    present = np.array([cell is not None for cell in cells], bool)
    return Bag(memberships(map(members_of, cells)), present, is_set=True)


def _text(cells: Sequence[Any]) -> Bag:
    rows = tfidf(count_members(map(words_of, map(text_of, cells))))
    return Bag(rows, np.diff(rows.indptr) > 0, is_set=False)


def _angle(cells: Sequence[Any], is_latitude: bool) -> Angle:
    degrees, limit = _numbers(cells), 90 if is_latitude else 360
    if (beyond := degrees[np.abs(degrees) > limit]).size:
        raise ValueError(f"{beyond[0]:g} is beyond {limit} degrees")
    return Angle(np.radians(degrees), is_latitude)


_ENCODERS: dict[str, Callable[[Sequence[Any]], Column]] = {
    "numeric": _scaled(np.asarray),
    "zscore": _scaled(_clipped_zscores),
    "log": _scaled(_logs),
    "quantile": _scaled(_mean_ranks),
    "nominal": _nominal,
    "binary": _nominal,
    "asymmetric": _asymmetric,
    "set": _set,
    "text": _text,
    "latitude": lambda cells: _angle(cells, is_latitude=True),
    "longitude": lambda cells: _angle(cells, is_latitude=False),
}
