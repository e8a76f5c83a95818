"""What the values mean: stars, thumbs, counts or bare events, and which of them are dislikes."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np

from recsim.errors import ConfigError
from recsim.runtime.shards import Shards

Kind = Literal["stars", "thumbs", "counts", "events"]

_USUAL_TOPS = (5, 10, 100)
_ALL_TOPS = (3, 5, 6, 7, 10, 100)
# With this many ratings, a star that nobody gave is not on the scale.
_ENOUGH_TO_SEE_THE_TOP = 200
# Among fewer values than this, none can be called a stray.
_ENOUGH_TO_SEE_A_STRAY = 5
_VALUES_PER_STRAY = 1_000


@dataclass(frozen=True)
class Feedback:
    """How to read the values. A negative one is a dislike unless `dislike_below` is lower still."""

    kind: Kind
    dislike_below: float | None
    zero_is_bare: bool
    low: float
    high: float

    def clean(self, values: np.ndarray) -> np.ndarray:
        """The values, with NaN for each 0 that means "not rated"."""
        return np.where(values == 0, np.nan, values) if self.zero_is_bare else values

    def liked(self, values: np.ndarray) -> np.ndarray:
        """Which of the cleaned values are likes. A bare event is one."""
        if self.dislike_below is not None:
            return ~(values < self.dislike_below)
        return ~(values <= 0 if self.kind == "events" else values < 0)

    def describe(self) -> str:
        parts = [self.kind if self.kind != "stars" else f"stars from {self.low:g} to {self.high:g}"]
        if self.dislike_below is not None:
            parts.append(f"below {self.dislike_below:g} is a dislike")
        if self.zero_is_bare:
            parts.append('0 means "not rated"')
        return ", ".join(parts)


class _Tally(NamedTuple):
    levels: np.ndarray  # The distinct values, ascending.
    counts: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> _Tally:
        return cls(*np.unique(values[~np.isnan(values)], return_counts=True))

    def plus(self, other: _Tally) -> _Tally:
        levels, places = np.unique(np.r_[self.levels, other.levels], return_inverse=True)
        return _Tally(levels, np.bincount(places, np.r_[self.counts, other.counts]).astype(int))

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    def count_of(self, level: float) -> int:
        return int(self.counts[self.levels == level].sum())

    def where(self, keep: np.ndarray) -> _Tally:
        return _Tally(self.levels[keep], self.counts[keep])

    def without_strays(self) -> _Tally:
        """Without the few lowest and highest values: they may be typing slips or sentinels."""
        total = self.total
        if total < _ENOUGH_TO_SEE_A_STRAY:
            return self
        strays = max(1, total // _VALUES_PER_STRAY)
        up_to = np.cumsum(self.counts)
        return self.where((up_to > strays) & (up_to - self.counts < total - strays))


def infer_feedback(
    values: np.ndarray | Shards[np.ndarray], kind: str = "auto", dislike_below: float | None = None
) -> Feedback:
    """Read the kind and the scale off the values (NaN is a bare event), unless they are given."""
    if kind not in ("auto", "stars", "thumbs", "counts"):
        raise ConfigError(f"feedback = {kind!r} is unknown. Use auto, stars, thumbs or counts.")
    pieces = values if isinstance(values, Shards) else Shards.whole(np.asarray(values))
    tally = reduce(_Tally.plus, pieces.map(_Tally.of).each())
    core = tally.without_strays()
    if kind == "auto":
        lone_value_among_events = tally.total == 1 and pieces.total(len) > 1
        kind = "events" if lone_value_among_events else _kind_of(core)

    if kind == "stars":
        feedback = _stars(tally, core)
    elif kind == "thumbs":
        feedback = Feedback("thumbs", 0.5, False, -1.0 if (core.levels < 0).any() else 0.0, 1.0)
    elif kind == "counts":
        feedback = Feedback("counts", None, False, 0.0, float(core.levels.max(initial=1)))
    else:
        # Some exports put 0 in every row of a log that has no ratings.
        only_zeros = core.levels.tolist() == [0] and core.total > 1
        feedback = Feedback("events", None, only_zeros, 1.0, 1.0)
    if dislike_below is None:
        return feedback
    return replace(feedback, dislike_below=float(dislike_below))


def _kind_of(core: _Tally) -> Kind:
    if len(core.levels) <= 1 and np.isin(core.levels, (0, 1)).all():
        return "events"
    if np.isin(core.levels, (-1, 0, 1)).all():
        return "thumbs"
    if _is_centred_on_zero(core):
        return "stars"
    positive = core.where(core.levels > 0)
    top = _top_of(positive)
    if top > _ALL_TOPS[-1] or _falls_from_one(positive):
        return "counts"
    # People give stars to what they chose, so a fair share is high. Counts crowd at the bottom.
    high = positive.where(positive.levels > top / 2)
    return "stars" if high.total > positive.total / 4 else "counts"


def _falls_from_one(positive: _Tally) -> bool:
    """Quantities do. Stars with many 1s rise again towards the top."""
    ones, twos, at_top = positive.count_of(1), positive.count_of(2), int(positive.counts[-1])
    many_ones = ones == positive.counts.max() and ones >= positive.total / 3
    return bool(many_ones and ones > 2 * at_top and at_top <= max(twos, ones / 5))


def _is_centred_on_zero(core: _Tally) -> bool:
    return len(core.levels) > 0 and core.levels[0] < 0 and -core.levels[0] >= core.levels[-1] / 2


def _top_of(core: _Tally) -> float:
    if not len(core.levels):
        return _USUAL_TOPS[0]
    highest = float(core.levels[-1])
    if highest <= 1 and (core.levels % 1).any():
        return 1
    tops = _ALL_TOPS if core.total >= _ENOUGH_TO_SEE_THE_TOP else _USUAL_TOPS
    return next((top for top in tops if top >= highest), highest)


def _stars(tally: _Tally, core: _Tally) -> Feedback:
    zeros = tally.count_of(0)
    if _is_centred_on_zero(core):
        high = float(np.ceil(np.abs(core.levels).max()))
        return Feedback("stars", 0.0, False, -high, high)
    zero_is_bare = bool(zeros > tally.counts[tally.levels != 0].max(initial=0))
    high = float(_top_of(core.where(core.levels > 0)))
    # The bottom of a scale is seldom used, so two values there are proof enough.
    if high == 1 or (zeros > 1 and not zero_is_bare):
        low = 0.0
    elif tally.where(tally.levels % 1 == 0.5).total > 1 and high <= 5:
        low = 0.5
    else:
        low = 1.0
    return Feedback("stars", (low + high) / 2, zero_is_bare, low, high)
