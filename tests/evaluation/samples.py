"""Seeded synthetic ratings for the evaluation tests."""

import numpy as np
import pandas as pd


def tastes(users=150, items=60, each=12, seed=0):
    """Stars from users in three camps, who mostly pick, and like, their own camp's items."""
    generator = np.random.default_rng(seed)
    rows = []
    for user in range(users):
        own = np.arange(items) % 3 == user % 3
        odds = np.where(own, 8.0, 1.0) / np.sqrt(np.arange(items) + 5)
        for item in generator.choice(items, each, replace=False, p=odds / odds.sum()):
            stars = np.clip(round(2.2 + 2 * own[item] + generator.normal(0, 0.6)), 1, 5)
            moment = 1_700_000_000 + int(generator.integers(10**7))
            rows.append((f"u{user:03}", f"i{item:03}", float(stars), moment))
    return pd.DataFrame(rows, columns=["user", "item", "rating", "time"])


def pairs(ratings):
    users = ratings.users.keys(ratings.user_of_entries().tolist())
    return set(zip(users, ratings.items.keys(ratings.indices.tolist()), strict=True))


def movielens(real_data):
    frame = pd.read_csv(real_data / "ml-latest-small/ratings.csv")
    return frame.set_axis(["user", "item", "rating", "time"], axis=1)
