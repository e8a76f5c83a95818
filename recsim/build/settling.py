"""From users' raw rows to their activity, and to one verdict for each user and item.

A build, a batch and a single request all read ratings and events through this one kernel.
"""

from typing import NamedTuple

import numpy as np

from recsim.data.activity import MOST_ROWS, POSITIVE, RATED, RATED_HIGH, RATED_LOW, Activity
from recsim.data.events import DISLIKED, PURCHASE, REFUND
from recsim.data.times import NO_TIME
from recsim.neighbourhood.moments import Clock, scratch_for, sort_by_key
from recsim.runtime.compiled import kernel
from recsim.runtime.workers import Workers

_ROWS_A_BLOCK = 200_000
_LAST_SECOND = 2**32 - 1
# What a pair's rows come to. A later verdict outranks an earlier one.
_TOUCHED, _POSITIVE, _DISLIKED, _RATED_LOW, _RATED = range(5)


class RawRows(NamedTuple):
    """Ratings and events. User u has the rows `order[indptr[u] : indptr[u + 1]]`."""

    indptr: np.ndarray  # int64
    order: np.ndarray  # int32
    items: np.ndarray  # int32; a row with an UNKNOWN item is passed over
    kinds: np.ndarray  # uint8
    times: np.ndarray  # int64
    amounts: np.ndarray  # float32: a rating's value or an event's quantity; or NaN


class Pairs(NamedTuple):
    """Each user's distinct items, ascending."""

    indptr: np.ndarray
    items: np.ndarray
    liked: np.ndarray  # False also where an item was only refunded, or taken out of the cart.
    values: np.ndarray  # NaN without a rating's value.
    times: np.ndarray  # Of the rating, or else of the newest positive event.


def settle(rows: RawRows, clock: Clock) -> tuple[Pairs, Activity]:
    pairs, activity = _settle(*rows, *clock)
    return Pairs(*pairs), Activity(*activity)


def settle_in_blocks(
    rows: RawRows, clock: Clock, workers: Workers, pairs: Pairs | None = None
) -> tuple[Pairs, Activity]:
    """`pairs` are those of the rows, where they are known already."""
    ends = rows.indptr.searchsorted(np.arange(_ROWS_A_BLOCK, len(rows.order), _ROWS_A_BLOCK))
    blocks = list(zip([0, *ends], [*ends, len(rows.indptr) - 1], strict=True))

    def settle_block(_: None, block: tuple[int, int]) -> tuple[Pairs, Activity]:
        return settle(rows._replace(indptr=rows.indptr[block[0] : block[1] + 1]), clock)

    # Pages that are never filled take no memory, and joining blocks would hold everything twice.
    wholes = [
        [np.zeros_like(rows.indptr), *(np.empty(len(rows.order), own.dtype) for own in part[1:])]
        for part in settle_block(None, (0, 0))
    ]
    with workers.local.sharing(None) as pool:
        for (first, end), parts in zip(blocks, pool.map(settle_block, blocks), strict=True):
            for (indptr, *columns), part in list(zip(wholes, parts, strict=True))[bool(pairs) :]:
                indptr[first : end + 1] = indptr[first] + part[0]
                for column, own in zip(columns, part[1:], strict=True):
                    column[indptr[first] : indptr[end]] = own
    found, activity = ([indptr, *(c[: indptr[-1]] for c in columns)] for indptr, *columns in wholes)
    return pairs or Pairs(*found), Activity(*activity).locked()


Arrays = tuple[np.ndarray, ...]


@kernel
def _settle(
    indptr: np.ndarray,
    order: np.ndarray,
    items: np.ndarray,
    kinds: np.ndarray,
    times: np.ndarray,
    amounts: np.ndarray,
    tick: int,
    bulk_first: int,
    bulk_last: int,
) -> tuple[Arrays, Arrays]:
    size = indptr[-1] - indptr[0]
    pair_ends, pair_items = np.zeros(len(indptr), np.int64), np.empty(size, np.int32)
    liked, values = np.empty(size, np.bool_), np.empty(size, np.float32)
    pair_times = np.empty(size, np.int64)
    ends, kept_items = np.zeros(len(indptr), np.int64), np.empty(size, np.int32)
    kept_kinds, seconds = np.empty(size, np.uint8), np.empty(size, np.uint32)
    scratch = scratch_for(indptr)
    verdicts, refunded = np.empty(size, np.uint8), np.empty(size, np.float32)
    pairs = kept = 0
    for user in range(len(indptr) - 1):
        # By item first, which finds the pairs, and makes equal times independent of the input.
        count = int(np.int64(0))  # A literal 0 would be compiled for apart.
        for at in range(indptr[user], indptr[user + 1]):
            row = order[at]
            scratch[0, count], scratch[1, count] = np.int64(items[row]) << 8 | kinds[row], row
            count += items[row] >= 0
        keys, rows = sort_by_key(scratch, count)
        for at in range(count):
            row, item = rows[at], keys[at] >> 8
            if at == 0 or item != pair_items[pairs - 1]:
                pair_items[pairs], values[pairs], pair_times[pairs] = item, np.nan, NO_TIME
                verdicts[pairs], refunded[pairs] = _TOUCHED, 0
                pairs += 1
            time = bulk_first if bulk_first <= times[row] <= bulk_last else times[row]
            scratch[0, at], scratch[1, at] = (
                time,
                (pairs - 1) << 36 | np.int64(row) << 5 | kinds[row],
            )
        when, codes = sort_by_key(scratch, count)

        # Newest first, so that a refund meets the purchases before it.
        for at in range(count - 1, -1, -1):
            pair, row, kind = codes[at] >> 36, codes[at] >> 5 & 0x7FFF_FFFF, codes[at] & 31
            quantity = amounts[row] if amounts[row] > 0 else np.float32(1)
            if kind == REFUND:
                refunded[pair] += quantity
                codes[at] = -1
                continue
            if kind == PURCHASE and refunded[pair] > 0:
                if refunded[pair] >= quantity:
                    codes[at] += REFUND - PURCHASE
                    kind = REFUND
                refunded[pair] = max(refunded[pair] - quantity, np.float32(0))
            verdict = _POSITIVE if POSITIVE >> kind & 1 else _TOUCHED
            if kind == DISLIKED:
                verdict = _DISLIKED
            elif kind == RATED_LOW or RATED <= kind <= RATED_HIGH:
                verdict, values[pair] = _RATED_LOW if kind == RATED_LOW else _RATED, amounts[row]
            if verdict > verdicts[pair]:
                verdicts[pair], pair_times[pair] = verdict, times[row]
        for pair in range(pair_ends[user], pairs):
            liked[pair] = verdicts[pair] == _POSITIVE or verdicts[pair] == _RATED

        second, before = 0, NO_TIME
        for at in range(max(0, count - MOST_ROWS), count):
            pair, kind = codes[at] >> 36, codes[at] & 31
            if codes[at] < 0 or kind == DISLIKED or not liked[pair]:
                continue
            if when[at] >= before + tick:
                second = min(max(when[at] // 1_000_000 + 1, 1), _LAST_SECOND)
            kept_items[kept], kept_kinds[kept], seconds[kept] = pair_items[pair], kind, second
            kept, before = kept + 1, when[at]
        pair_ends[user + 1], ends[user + 1] = pairs, kept
    return (
        (pair_ends, pair_items[:pairs], liked[:pairs], values[:pairs], pair_times[:pairs]),
        (ends, kept_items[:kept], kept_kinds[:kept], seconds[:kept]),
    )
