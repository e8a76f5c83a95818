"""Times that lie so far ahead that they can only be mistakes. They count as no time."""

import time

import numpy as np

from recsim.data.times import NO_TIME

_DAY = 86_400 * 10**6  # Local times taken for UTC are less than this ahead.


def horizon() -> int:
    """The last believable time. It moves in steps of 71 minutes, as SQL compares 4 bytes."""
    return time.time_ns() // 1000 + _DAY | 2**32 - 1


def believable(times: np.ndarray) -> np.ndarray:
    """With NO_TIME for those past the horizon, unless most are: the clock is then the mistake."""
    if times.max(initial=NO_TIME) <= (last := horizon()):
        return times
    ahead = times > last
    if not is_clock_right(np.count_nonzero(ahead), np.count_nonzero(times != NO_TIME)):
        return times
    return np.where(ahead, NO_TIME, times)


def is_clock_right(ahead: np.integer, timed: np.integer) -> bool:
    return bool(2 * ahead <= timed)


def precedence(times: np.ndarray) -> np.ndarray:
    """For deciding between repeats: those past the horizon fall between NO_TIME and all others."""
    if times.max(initial=NO_TIME) <= (last := horizon()):
        return times
    return np.where(times > last, times - last + NO_TIME, times)
