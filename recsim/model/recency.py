"""How much each liked item of a history counts, by its age."""

from dataclasses import dataclass

import numpy as np

from recsim.runtime.compiled import kernel
from recsim.runtime.workers import Workers

DISLIKE = 255
OLDEST = 254


@dataclass(frozen=True, eq=False)
class Recency:
    """A like's level is the number of the user's likes that are newer."""

    weights: np.ndarray  # float32, one a level; weights[0] == 1

    @classmethod
    def falling(cls, exponent: float) -> "Recency":
        return cls((np.arange(1.0, OLDEST + 2) ** -exponent).astype(np.float32))

    def levels(
        self,
        indptr: np.ndarray,
        times: np.ndarray | None,
        liked: np.ndarray,
        workers: Workers | None = None,
    ) -> np.ndarray:
        """Each entry's place in `weights`, or DISLIKE."""
        levels = np.where(liked, np.uint8(0), np.uint8(DISLIKE))
        if times is not None:
            _count_newer(indptr, times, levels)
        return levels

    def warm_up(self) -> None:
        self.levels(np.array([0, 1], np.int64), np.zeros(1, np.int64), np.ones(1, bool))


@kernel
def _count_newer(indptr: np.ndarray, times: np.ndarray, levels: np.ndarray) -> None:
    for user in range(len(indptr) - 1):
        start, end = indptr[user], indptr[user + 1]
        for at in range(start, end):
            if levels[at] != DISLIKE:
                newer = 0
                for other in range(start, end):
                    newer += (times[other] > times[at]) & (levels[other] != DISLIKE)
                levels[at] = min(newer, OLDEST)
