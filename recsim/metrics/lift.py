"""How much higher one group's mean is than another's, and how sure that is."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

_FALSE_VERDICTS = 0.05
_POWER = NormalDist().inv_cdf(0.8)
_LEAST_LIFT = 0.05  # A smaller one that is measured is planned for as this.


class Lift(NamedTuple):
    """0.1 is a tenth above the control."""

    lift: float = math.nan
    low: float = math.nan
    high: float = math.nan
    verdict: str = "unclear"

    def in_words(self) -> str:
        if math.isnan(self.lift):
            return ""
        if math.isinf(self.high):
            return f"{self.low:+.1%} or more"
        return f"{self.lift:+.1%} ({self.low:+.1%} to {self.high:+.1%})"


def lift_over(control: np.ndarray, arm: np.ndarray, comparisons: int = 1) -> Lift:
    """Of a value a user, none negative. The interval is Fieller's, for a ratio of two means.

    It widens with the number of arms compared, so that all intervals hold together 95% of the time.
    """
    if not (len(control) and len(arm) and (control.any() or arm.any())):
        return Lift()
    z = _critical(comparisons)
    (base, base_error), (own, own_error) = _steadied(control, arm)
    below, above = base**2 - z**2 * base_error, own**2 - z**2 * own_error
    root = base * own + math.sqrt(max((base * own) ** 2 - below * above, 0))
    low, high = max(above, 0) / root - 1, root / below - 1 if below > 0 else math.inf
    lift = float(arm.mean() / control.mean() - 1) if control.any() else math.inf
    low, high = min(low, lift), max(high, lift)
    return Lift(lift, low, high, "better" if low > 0 else "worse" if high < 0 else "unclear")


def users_needed(control: np.ndarray, arm: np.ndarray, comparisons: int = 1) -> float:
    """In each group, for an 80% chance of a verdict if the measured lift is the true one."""
    if not (len(control) and len(arm) and (control.any() or arm.any())):
        return math.nan
    (base, base_error), (own, own_error) = _steadied(control, arm)
    variance = base_error * (len(control) + 2) + own_error * (len(arm) + 2)
    gap = max(abs(own - base), _LEAST_LIFT * base)
    return math.ceil(variance * ((_critical(comparisons) + _POWER) / gap) ** 2)


def _critical(comparisons: int) -> float:
    return NormalDist().inv_cdf(1 - _FALSE_VERDICTS / 2 / comparisons)


def _steadied(*groups: np.ndarray) -> list[tuple[float, float]]:
    """Each mean, and its variance.

    As in Agresti and Caffo's interval, each group gets one made-up user with nothing and one with
    a typical value. Otherwise three users who all bought would look like certainty.
    """
    pooled = np.concatenate(groups)
    padded = [np.r_[group, 0, pooled[pooled > 0].mean()] for group in groups]
    return [(float(group.mean()), float(group.var(ddof=1) / len(group))) for group in padded]
