"""Synthetic shoppers whose order of purchase says what comes next."""

import numpy as np
import pandas as pd

START = 1_600_000_000
HOUR = 3_600


def walkers(users=600, items=150, length=14, seed=0):
    """Each walks round a ring of items, 1 to 3 at a step. Ids say nothing of the ring."""
    random = np.random.default_rng(seed)
    steps = random.integers(1, 4, (users, length)).cumsum(axis=1)
    places = (random.integers(items, size=(users, 1)) + steps) % items
    hours = random.integers(500, size=(users, 1)) + np.arange(length)
    return pd.DataFrame(
        {
            "user": np.repeat(np.arange(users), length),
            "item": random.permutation(items)[places].ravel(),
            "time": START + HOUR * hours.ravel(),
        }
    )
