"""An experiment's table of results: each arm against the control."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from recsim.metrics.lift import Lift, lift_over, users_needed

_PREFIXES = {"conversion": "", "clicks": "clicks_", "revenue": "revenue_"}
_UNEVEN = 0.001  # A split that chance gives less often has another cause.


def compared(outcomes: pd.DataFrame, arms: Sequence[str]) -> pd.DataFrame:
    """From a row a user, with the arm's position and each measure."""
    groups = [outcomes[outcomes["arm"] == position] for position in range(len(arms))]
    rows = []
    for group in groups:
        row: dict[str, Any] = {"users": len(group)}
        for measure, prefix in _PREFIXES.items():
            control, own = (side[measure].to_numpy(float) for side in (groups[0], group))
            row[measure] = own.mean() if len(own) else math.nan
            if group is groups[0] or np.isnan(row[measure]):
                lift = Lift()
            else:
                lift = lift_over(control, own, len(arms) - 1)
            row |= {prefix + name: value for name, value in lift._asdict().items()}
            if not prefix:
                needed = 0.0
                if lift.verdict == "unclear":
                    needed = users_needed(control, own, len(arms) - 1) - len(own)
                row["more_users"] = math.nan if group is groups[0] else needed
        rows.append(row)
    return pd.DataFrame(rows, pd.Index(list(arms), name="arm"))


def doubts_about_split(users: pd.Series) -> list[str]:
    even = users.mean()
    if not even or chdtrc(len(users) - 1, ((users - even) ** 2).sum() / even) >= _UNEVEN:
        return []
    counts = ", ".join(f"{count:,} in {arm}" for arm, count in users.items())
    return [
        f"The split is uneven: {counts}. Chance does not explain that, so don't trust the "
        "verdicts. Look for a page that treats one arm differently, or for lost records."
    ]
