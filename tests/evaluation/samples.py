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


def shopping(customers=260, items=80, seed=0):
    """Each order repeats some of the customer's staples. Views lead to it, a minute apart."""
    generator = np.random.default_rng(seed)
    rows = []
    for user in range(customers):
        staples = generator.choice(items, 4, replace=False)
        for visit, day in enumerate(np.sort(generator.choice(200, 4, replace=False))):
            moment, name = 1_700_000_000 + 86_400 * int(day) + user, f"{user}-{visit}"
            basket = {*generator.choice(staples, 2), generator.integers(items)}
            for step, item in enumerate([*generator.integers(items, size=2), *basket]):
                rows.append((f"u{user:03}", f"i{item:03}", "view", moment + 60 * step, None, name))
            for item in basket:
                rows.append((f"u{user:03}", f"i{item:03}", "purchase", moment + 600, name, name))
    return pd.DataFrame(rows, columns=["user", "item", "type", "time", "order", "session"])


def pairs(ratings):
    users = ratings.users.keys(ratings.user_of_entries().tolist())
    return set(zip(users, ratings.items.keys(ratings.indices.tolist()), strict=True))


def movielens(real_data):
    frame = pd.read_csv(real_data / "ml-latest-small/ratings.csv")
    return frame.set_axis(["user", "item", "rating", "time"], axis=1)
