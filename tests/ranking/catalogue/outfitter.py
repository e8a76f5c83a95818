"""A synthetic shop, in which each customer keeps to one department."""

import numpy as np
import pandas as pd

DEPARTMENTS = {"camping": "tent", "cooking": "pan", "cycling": "saddle"}
COLOURS = ["red", "green", "blue", "amber", "slate"]
ITEMS = [
    {
        "item": f"{noun}-{at}",
        "title": f"{COLOURS[at % 5]} {noun} {noun[0]}{at}",
        "department": department,
        "tags": ["sale", "eco", "large"][at % 3 :],
        "price": 10 + at,
    }
    for department, noun in DEPARTMENTS.items()
    for at in range(20)
]
NEW_TENT = ITEMS[3] | {"item": "new-tent", "title": "amber tent t3 deluxe"}


def orders():
    rng, rows = np.random.default_rng(0), []
    for user in range(90):
        noun = list(DEPARTMENTS.values())[user % 3]
        for step, at in enumerate(rng.integers(0, 20, 8)):
            rows.append(
                (f"u{user}", f"{noun}-{at}", "purchase", 1_700_000_000 + 9_000 * step + user)
            )
    return pd.DataFrame(rows, columns=["user", "item", "type", "time"])
