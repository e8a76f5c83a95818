"""Each user's likes in order of time.

Likes that the clock can't tell apart share a *moment*. Nothing here depends on their order
within it, which would be that of their ids.
"""

from typing import NamedTuple

import numpy as np

from recsim.data.ratings import Ratings
from recsim.data.times import NO_TIME
from recsim.neighbourhood.kernels.passes import run_passes, split_evenly
from recsim.runtime.compiled import kernel, step
from recsim.runtime.workers import Workers

# Distances are in half steps, since a moment's likes all stand at its middle.
FAR = 254
NEW_USER = 255


class Clock(NamedTuple):
    """How times are read. By default, exactly."""

    tick: int = 1  # A like that follows another by fewer microseconds joins its moment.
    # The times from `bulk_first` to `bulk_last` only record an import, and count as one.
    bulk_first: int = NO_TIME
    bulk_last: int = NO_TIME


class Timelines(NamedTuple):
    """Likes user by user, oldest first."""

    items: np.ndarray  # uint32
    # uint8, from the like before: 0 in one moment, else up to FAR. NEW_USER also follows the last.
    distances: np.ndarray


def timelines_of(ratings: Ratings, liked: np.ndarray, clock: Clock, workers: Workers) -> Timelines:
    times = ratings.all_times()
    size = np.count_nonzero(liked)
    result = Timelines(np.empty(size, np.uint32), np.full(size + 1, NEW_USER, np.uint8))
    blocks, filled = [], 0
    for run in split_evenly(np.diff(ratings.indptr), workers):
        indptr = ratings.indptr[run.start : run.stop + 1]
        outputs = result.items[filled:], result.distances[filled:]
        blocks.append((indptr, ratings.indices, times, liked, clock, *outputs))
        filled += int(np.count_nonzero(liked[indptr[0] : indptr[-1]]))
    run_passes(_lay_out, blocks, workers)
    return result


@kernel
def _lay_out(
    indptr: np.ndarray,
    indices: np.ndarray,
    times: np.ndarray,
    liked: np.ndarray,
    clock: Clock,
    items: np.ndarray,
    distances: np.ndarray,
) -> None:
    scratch = scratch_for(indptr)
    filled = 0
    for user in range(len(indptr) - 1):
        when, entries = in_order(times, liked, indptr[user], indptr[user + 1], clock, scratch)
        first = before = 0
        while first < len(when):
            end = moment_end(when, first, clock)
            distance = min(end - before, FAR) if first else NEW_USER
            for at in range(first, end):
                items[filled + at] = indices[entries[at]]
                distances[filled + at] = distance
                distance = 0
            before, first = first, end
        filled += len(when)


@step
def moment_end(when: np.ndarray, first: int, clock: Clock) -> int:
    end = first + 1
    while end < len(when) and when[end] < when[end - 1] + clock.tick:
        end += 1
    return end


@kernel
def scratch_for(indptr: np.ndarray) -> np.ndarray:
    longest = 0
    for user in range(len(indptr) - 1):
        longest = max(longest, indptr[user + 1] - indptr[user])
    return np.empty((4, longest), np.int64)


@kernel
def in_order(
    times: np.ndarray, liked: np.ndarray, start: int, end: int, clock: Clock, scratch: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The times of the likes among these entries, ascending, and the entries they belong to."""
    size = int(np.int64(0))
    for entry in range(np.uint64(start), np.uint64(end)):
        time = times[entry]
        scratch[0, size] = clock.bulk_first if clock.bulk_first <= time <= clock.bulk_last else time
        scratch[1, size] = entry
        size += liked[entry]
    return sort_by_key(scratch, size)


@kernel
def sort_by_key(scratch: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort so many keys in the first row, stably, and their companions in the second with them.

    A merge sort without branches on the keys: Numba's argsort would mispredict half of them.
    """
    when, entries, spare_when, spare_entries = scratch[0], scratch[1], scratch[2], scratch[3]
    size, one, ascending = np.uint64(count), np.uint64(1), True
    for at in range(1, count):
        ascending &= when[at - 1] <= when[at]
    width = size if ascending else one
    while width < size:
        last = np.uint64(0)
        while last < size:
            left = last
            right = middle = min(left + width, size)
            last = min(middle + width, size)
            for place in range(left, last):
                if left == middle or right == last:
                    goes_left = left < middle
                else:
                    goes_left = when[left] <= when[right]
                taken = left if goes_left else right
                spare_when[place], spare_entries[place] = when[taken], entries[taken]
                left += np.uint64(goes_left)
                right += one - np.uint64(goes_left)
        when, entries, spare_when, spare_entries = spare_when, spare_entries, when, entries
        width += width
    return when[:size], entries[:size]
