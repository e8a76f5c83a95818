"""A synthetic shop with three tastes. Each id and query opens with its own."""

import numpy as np
import pandas as pd

TASTES = ["camp", "cook", "swim"]
_random = np.random.default_rng(0)

RATINGS = pd.DataFrame(
    [
        (f"{taste} fan {user}", f"{taste} {item}")
        for taste in TASTES
        for user in range(30)
        for item in _random.choice(12, 7, replace=False)
    ],
    columns=["user", "item"],
)
ITEMS = pd.DataFrame({"item": [*RATINGS["item"].unique(), "camp new", "odd one"]})
ITEMS["title"] = ITEMS["item"].str.replace(" ", " x").str.title() + ITEMS["item"].str[:3]
SEARCHES = RATINGS.assign(
    query=RATINGS["item"].str[:5] + _random.choice(["gear", "kit", "sale", "gift"], len(RATINGS))
)


def taste_of(name):
    return name.split()[0]
