"""Lists for many users at once, through the kernels that serve one, without the GIL."""

from typing import NamedTuple

import numpy as np

from recsim.data.vocabulary import UNKNOWN
from recsim.runtime.compiled import kernel, read_only
from recsim.scoring.buffer import POPULAR, ScoreBuffer, add_rows, draw_adjusted, draw_in_order
from recsim.scoring.terms import NO_FLOOR, ManyTerms, Scores

Arrays = tuple[np.ndarray, ...]


class Lists(NamedTuple):
    """A row a user, padded with UNKNOWN."""

    items: np.ndarray
    scores: np.ndarray
    origins: np.ndarray

    @classmethod
    def empty(cls, users: int, n: int) -> Lists:
        shape = users, n
        items = np.full(shape, UNKNOWN, np.int32)
        return cls(items, np.zeros(shape, np.float32), np.full(shape, POPULAR, np.uint8))


def rank_many(
    many: ManyTerms, seen: Arrays, fallback: Scores | None, eligible: np.ndarray, n: int
) -> Lists:
    """`seen` is an indptr and the items to leave out. `fallback` fills short lists, in order."""
    (matrix, rows, weights, floor, again), starts, again_starts = many
    lists, buffer = Lists.empty(len(starts) - 1, n), ScoreBuffer(len(eligible))
    again_starts = np.zeros_like(starts) if again_starts is None else again_starts
    _rank_many(
        tuple(matrix),
        tuple(map(read_only, (starts, rows, weights))),
        tuple(floor),
        (read_only(again_starts), *again),
        tuple(map(read_only, seen)),
        tuple(map(read_only, fallback or NO_FLOOR)),
        fallback is not None,
        read_only(eligible),
        (buffer.totals, buffer.touched),
        tuple(lists),
    )
    return lists


@kernel
def _rank_many(
    matrix: Arrays,
    terms: Arrays,
    floor: Arrays,
    again: Arrays,
    seen: Arrays,
    popular: Arrays,
    fallback: bool,
    eligible: np.ndarray,
    buffer: Arrays,
    lists: Arrays,
) -> None:
    (indptr, indices, values), (starts, rows, weights) = matrix, terms
    totals, touched = buffer
    listed, listed_scores, listed_origins = lists
    n, none = listed.shape[1], int(np.int64(0))  # A literal 0 would be compiled for apart.
    for user in range(len(listed)):
        own, repeats = (
            slice(starts[user], starts[user + 1]),
            slice(again[0][user], again[0][user + 1]),
        )
        skip = seen[1][seen[0][user] : seen[0][user + 1]]
        count = add_rows(indptr, indices, values, rows[own], weights[own], totals, touched, none)
        floor_items = floor[0] if own.stop > own.start else floor[0][:0]
        items, scores, origins = draw_adjusted(
            totals,
            touched,
            count,
            floor_items,
            floor[1],
            fallback,
            again[1][repeats],
            again[2][repeats],
            again[3][repeats],
            eligible,
            skip,
            n,
        )
        # Slice assignment would compile its whole error message too, which takes seconds.
        for at in range(len(items)):
            listed[user, at], listed_scores[user, at] = items[at], scores[at]
            listed_origins[user, at] = origins[at]
        found = len(items)
        items, scores = draw_in_order(
            popular[0], popular[1], eligible, skip, items, n - found, totals
        )
        for at in range(len(items)):
            listed[user, found + at], listed_scores[user, found + at] = items[at], scores[at]
