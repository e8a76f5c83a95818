"""How much each liked item of a history counts, by its age."""

from dataclasses import dataclass

import numpy as np

from recsim.data.histories import DISLIKE
from recsim.neighbourhood.kernels.passes import run_passes, split_evenly
from recsim.neighbourhood.moments import Clock, in_order, moment_end, scratch_for
from recsim.runtime.compiled import kernel
from recsim.runtime.workers import Workers

OLDEST = 254


@dataclass(frozen=True, eq=False)
class Recency:
    """A like's level is the number of the user's likes in later moments, up to OLDEST."""

    weights: np.ndarray  # float32, one a level; weights[0] == 1
    clock: Clock

    @classmethod
    def falling(cls, exponent: float, clock: Clock) -> Recency:
        return cls((np.arange(1.0, OLDEST + 2) ** -exponent).astype(np.float32), clock)

    def levels(
        self,
        indptr: np.ndarray,
        times: np.ndarray | None,
        liked: np.ndarray,
        workers: Workers | None = None,
    ) -> np.ndarray:
        """Each entry's place in `weights`, or DISLIKE."""
        if times is None:
            return ~liked * np.uint8(DISLIKE)
        levels = np.empty(len(liked), np.uint8)
        # Numba takes several microseconds to recognise a named tuple.
        arguments = times, liked, *self.clock, levels
        if workers is None:
            _count_newer(indptr, *arguments)
        else:
            runs = split_evenly(np.diff(indptr), workers)
            blocks = [(indptr[run.start : run.stop + 1], *arguments) for run in runs]
            run_passes(_count_newer, blocks, workers)
        return levels


@kernel
def _count_newer(
    indptr: np.ndarray,
    times: np.ndarray,
    liked: np.ndarray,
    tick: int,
    bulk_first: int,
    bulk_last: int,
    levels: np.ndarray,
) -> None:
    clock, scratch = Clock(tick, bulk_first, bulk_last), scratch_for(indptr)
    for entry in range(indptr[0], indptr[-1]):
        levels[entry] = DISLIKE
    for user in range(len(indptr) - 1):
        when, entries = in_order(times, liked, indptr[user], indptr[user + 1], clock, scratch)
        first = 0
        while first < len(when):
            end = moment_end(when, first, clock)
            for at in range(first, end):
                levels[entries[at]] = min(len(when) - end, OLDEST)
            first = end
