"""Data for the benchmarks: two seeded synthetic sets, kept on disk once made, and Gowalla.

"Films" has few items and long histories: 138,000 users x 27,000 items, 20M half-star ratings.
"Shop" has many items and short ones: 1M users x 300,000 items, 9.5M events, 5 for the median user.
In both, popularity has a long tail, and users favour the items of one taste group.
`scale` multiplies the users, and so the ratings: `films(scale=5)` has 100M.
"""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from platformdirs import user_cache_path
from scipy.sparse import csr_array

from benchmarks.harness import real_data

Columns = dict[str, np.ndarray]

USERS_AT_ONCE = 20_000
FIRST_TIME = 1_400_000_000
YEAR = 365 * 86_400


def films(scale: float = 1.0) -> pd.DataFrame:
    """Columns user, item, rating (0.5 to 5) and time (Unix seconds), a user's rows together."""
    return _cached(f"films-{scale:g}", lambda: _make_films(round(138_000 * scale)))


def shop(scale: float = 1.0) -> pd.DataFrame:
    """The columns of `films`; every rating is 1."""
    return _cached(f"shop-{scale:g}", lambda: _make_shop(round(1_000_000 * scale)))


def gowalla() -> tuple[pd.DataFrame, pd.DataFrame]:
    """The published training and test check-ins, as columns user and item."""
    return _check_ins("train.txt", "valid.txt"), _check_ins("test.txt")


def as_matrix(frame: pd.DataFrame) -> csr_array:
    """Users x items, float32 with 32-bit indices; 1 where the frame has no ratings."""
    values = frame["rating"] if "rating" in frame else np.ones(len(frame))
    places = np.asarray(frame["user"], np.int32), np.asarray(frame["item"], np.int32)
    return csr_array((np.asarray(values, np.float32), places))


def _make_films(n_users: int) -> Columns:
    random = np.random.default_rng(1)
    n_items = 27_000
    lengths = np.minimum(20 + random.lognormal(4.28, 1.33, n_users), 9_000).astype(np.int64)
    rank = np.arange(n_items)
    popularity = (rank + 10.0) ** -0.4 * (rank + 1_200.0) ** -1.8
    user, item = _draw_pairs(random, lengths, popularity, n_groups=20, loyalty=0.3)
    stars = random.standard_normal(len(user), np.float32) * 0.85 + 3.55
    stars += random.normal(0, 0.45, n_users).astype(np.float32)[user]
    stars += random.normal(0, 0.45, n_items).astype(np.float32)[item]
    rating = np.clip(np.round(stars * 2) / 2, 0.5, 5)
    return {"user": user, "item": item, "rating": rating, "time": _draw_times(random, user)}


def _make_shop(n_users: int) -> Columns:
    random = np.random.default_rng(2)
    lengths = np.clip(np.round(random.lognormal(1.55, 1.255, n_users)), 1, 2_000).astype(np.int64)
    popularity = (np.arange(300_000) + 20.0) ** -0.9
    user, item = _draw_pairs(random, lengths, popularity, n_groups=300, loyalty=0.5)
    rating = np.ones(len(user), np.float32)
    return {"user": user, "item": item, "rating": rating, "time": _draw_times(random, user)}


def _draw_pairs(
    random: np.random.Generator,
    lengths: np.ndarray,
    popularity: np.ndarray,
    n_groups: int,
    loyalty: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `lengths[user]` distinct items each. An item's id says nothing of its popularity."""
    n_items = len(popularity)
    shares = np.cumsum(popularity / popularity.sum())[:-1]
    id_of_rank = random.permutation(n_items)
    taste = random.integers(n_groups, size=len(lengths))
    users, items = [], []
    for first in range(0, len(lengths), USERS_AT_ONCE):
        wanted = lengths[first : first + USERS_AT_ONCE]
        user = np.repeat(np.arange(first, first + len(wanted)), wanted)
        rank = shares.searchsorted(random.random(len(user)))
        # A loyal draw moves to an item about as popular in the user's own group.
        in_group = rank - rank % n_groups + taste[user]
        rank = np.where(random.random(len(user)) < loyalty, in_group, rank)
        pairs = np.sort(user * n_items + id_of_rank[rank])
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        users.append((pairs // n_items).astype(np.int32))
        items.append((pairs % n_items).astype(np.int32))
    return np.concatenate(users), np.concatenate(items)


def _draw_times(random: np.random.Generator, user: np.ndarray) -> np.ndarray:
    joined = FIRST_TIME + random.integers(8 * YEAR, size=user[-1] + 1)
    return joined[user] + random.integers(2 * YEAR, size=len(user))


def _cached(name: str, make: Callable[[], Columns]) -> pd.DataFrame:
    path = Path(user_cache_path("recsim-benchmarks", ensure_exists=True), f"{name}.npz")
    if not path.exists():
        unfinished = path.with_name(f"{name}.{os.getpid()}.npz")
        np.savez(unfinished, **make())
        unfinished.replace(path)
    with np.load(path) as columns:
        return pd.DataFrame(dict(columns), copy=False)


def _check_ins(*names: str) -> pd.DataFrame:
    pairs = []
    for name in names:
        for line in (real_data("gowalla") / name).read_text().splitlines():
            user, *items = map(int, line.split())
            pairs += [(user, item) for item in items]
    return pd.DataFrame(np.array(pairs, np.int32), columns=["user", "item"])
