"""Record similarity: the weighted mean of the columns' similarities, in one kernel."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from recsim.errors import InputError
from recsim.runtime.compiled import kernel
from recsim.similarity.records.columns import Angle, Bag, Column, Scale

Weighted = Sequence[tuple[Column, float]]
_SAME_TEXT = 1 - 1e-6  # Equal texts reach 1 only up to float32 rounding.


class Records(NamedTuple):
    """Encoded columns, laid out by row so that a record is a few cache lines."""

    scales: np.ndarray  # float64 [rows, columns]
    scale_weights: np.ndarray
    bag_starts: np.ndarray  # uint64: record i's bag c starts at [i * bags + c]
    members: np.ndarray  # uint32
    member_values: np.ndarray  # float32
    member_count: int
    bag_present: np.ndarray  # bool [rows, bags]
    bag_is_set: np.ndarray
    bag_weights: np.ndarray
    places: np.ndarray  # float64 [rows, 3], on the unit sphere; no rows where there is no place
    place_weight: float
    place_span: float  # The angle at which two places score 0.


def pack_records(columns: Weighted, size: int) -> Records:
    scales = [(column, weight) for column, weight in columns if isinstance(column, Scale)]
    bags = [(column, weight) for column, weight in columns if isinstance(column, Bag)]
    joined = hstack([bag.rows for bag, _ in bags] or [csr_array((size, 1))], format="csr")
    bag_sizes = _by_row([np.diff(bag.rows.indptr) for bag, _ in bags], size, np.int64)
    return Records(
        _by_row([scale.values for scale, _ in scales], size, np.float64),
        np.array([weight for _, weight in scales], np.float64),
        np.concatenate([[0], bag_sizes.cumsum()]).astype(np.uint64),
        joined.indices.astype(np.uint32),
        joined.data.astype(np.float32),
        joined.shape[1],
        _by_row([bag.present for bag, _ in bags], size, np.bool_),
        np.array([bag.is_set for bag, _ in bags], np.bool_),
        np.array([weight for _, weight in bags], np.float64),
        *_place([(column, weight) for column, weight in columns if isinstance(column, Angle)]),
    )


def score_pairs(
    records: Records,
    left: np.ndarray,
    right: np.ndarray,
    *,
    rms: bool = False,
    lack: Literal["dropped", "counted", "excused"] = "dropped",
) -> np.ndarray:
    """The similarity of each pair of positions. Equal `left` positions should be adjacent.

    A column that one record lacks is "dropped", and with none left the score is 0. If "counted",
    one that only the right record lacks scores 0. If "excused", only conflicts lower the score
    from 1, and a set agrees with any that holds it.
    """
    scores = np.empty(len(left))
    left, right = (np.array(side, np.int32) for side in (left, right))
    spread = np.zeros(records.member_count, np.float32)
    _score_pairs(*records, left, right, rms, lack == "counted", lack == "excused", spread, scores)
    return scores


def _by_row(columns: list[np.ndarray], size: int, dtype: type) -> np.ndarray:
    return np.array(columns, dtype).reshape(len(columns), size).T.copy()


def _place(angles: list[tuple[Angle, float]]) -> tuple[np.ndarray, float, float]:
    """Points on the unit sphere, their weight, and the angle across the box that holds them."""
    if not angles:
        return np.empty((0, 3)), 0.0, 1.0
    if sorted(angle.is_latitude for angle, _ in angles) != [False, True]:
        raise InputError('A place needs one "latitude" column and one "longitude" column.')
    (east, _), (north, weight) = sorted(angles, key=lambda pair: pair[0].is_latitude)
    ring = np.cos(north.radians)
    points = np.column_stack(
        [ring * np.cos(east.radians), ring * np.sin(east.radians), np.sin(north.radians)]
    )
    known = points[~np.isnan(points[:, 0])]
    diagonal = np.linalg.norm(np.ptp(known, axis=0)) if len(known) else 0.0
    return points, float(weight), float(2 * np.arcsin(min(diagonal / 2, 1))) or 1.0


@kernel
def _score_pairs(
    scales: np.ndarray,
    scale_weights: np.ndarray,
    bag_starts: np.ndarray,
    members: np.ndarray,
    member_values: np.ndarray,
    member_count: int,
    bag_present: np.ndarray,
    bag_is_set: np.ndarray,
    bag_weights: np.ndarray,
    places: np.ndarray,
    place_weight: float,
    place_span: float,
    left: np.ndarray,
    right: np.ndarray,
    rms: bool,
    lack_counts: bool,
    lack_excused: bool,
    spread: np.ndarray,
    scores: np.ndarray,
) -> None:
    bags = len(bag_weights)
    spread_from = spread_to = bag_starts[0]
    for pair in range(len(left)):
        a, b = left[pair], right[pair]
        if pair == 0 or a != left[pair - 1]:
            # With the left record's members spread out, a dot product is one pass with no merge.
            for entry in range(spread_from, spread_to):
                spread[members[entry]] = 0
            spread_from, spread_to = bag_starts[a * bags], bag_starts[(a + 1) * bags]
            for entry in range(spread_from, spread_to):
                spread[members[entry]] = member_values[entry]
        apart = counted = 0.0

        for column in range(len(scale_weights)):
            gap = abs(scales[a, column] - scales[b, column])
            if not np.isnan(gap) or (lack_counts and not np.isnan(scales[a, column])):
                gap = gap if gap < 1 else 1.0
                apart += scale_weights[column] * (gap * gap if rms else gap)
                counted += scale_weights[column]

        for bag in range(bags):
            if not (bag_present[a, bag] and (lack_counts or bag_present[b, bag])):
                continue
            start, end = bag_starts[b * bags + bag], bag_starts[b * bags + bag + 1]
            shared = 0.0
            for entry in range(start, end):
                shared += spread[members[entry]] * member_values[entry]
            if bag_is_set[bag]:
                own = bag_starts[a * bags + bag + 1] - bag_starts[a * bags + bag]
                whole = min(own, end - start) if lack_excused else own + end - start - shared
                if not whole:
                    continue  # Two absences don't count.
                shared /= whole
            gap = 1 - shared if shared < _SAME_TEXT else 0.0
            apart += bag_weights[bag] * (gap * gap if rms else gap)
            counted += bag_weights[bag]

        if len(places):
            chord = 0.0
            for axis in range(3):
                chord += (places[a, axis] - places[b, axis]) ** 2
            if not np.isnan(chord) or (lack_counts and not np.isnan(places[a, 0])):
                gap = 2 * np.arcsin(np.sqrt(chord) / 2) / place_span
                gap = gap if gap < 1 else 1.0
                apart += place_weight * (gap * gap if rms else gap)
                counted += place_weight

        mean = apart / counted if counted else 0.0 if lack_excused else 1.0
        scores[pair] = 1 - (np.sqrt(mean) if rms else mean)
