"""Data for the benchmarks: two seeded synthetic sets, kept on disk once made, and Gowalla.

"Films" has few items and long histories: 138,000 users x 27,000 items, 20M half-star ratings.
"Shop" has many items and short ones: 1M users x 300,000 items, 9.5M events, 5 for the median user.
In both, popularity has a long tail, and users favour the items of one taste group. Items come
out and fade, users come in sessions, and a session runs through items that go together.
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
SESSION_PAUSE = 1_800
EVENT_SHARES = {"view": 1, "cart": 0.2, "purchase": 0.13, "refund": 0.005}  # Of the viewed pairs.


def films(scale: float = 1.0) -> pd.DataFrame:
    """Columns user, item, rating (0.5 to 5) and time (Unix seconds), a user's rows together."""
    return _cached(f"films-timed-{scale:g}", lambda: _make_films(round(138_000 * scale)))


def shop(scale: float = 1.0) -> pd.DataFrame:
    """The columns of `films`; every rating is 1."""
    return _cached(f"shop-timed-{scale:g}", lambda: _make_shop(round(1_000_000 * scale)))


def events(scale: float = 1.0) -> pd.DataFrame:
    """20M views, carts, orders and refunds by the films' users, on two thirds of their items.

    Columns user, item, type, time, session, order, quantity and price, in the order of time.
    """
    frame = _cached(f"events-{scale:g}", lambda: _make_events(films(scale)))
    return frame.assign(
        type=pd.Categorical.from_codes(frame["type"], list(EVENT_SHARES)),
        order=pd.arrays.IntegerArray(frame["session"].to_numpy(), frame["price"].isna().to_numpy()),
    )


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
    time = _draw_times(random, user, item, session_length=8)
    return {"user": user, "item": item, "rating": rating, "time": time}


def _make_shop(n_users: int) -> Columns:
    random = np.random.default_rng(2)
    lengths = np.clip(np.round(random.lognormal(1.55, 1.255, n_users)), 1, 2_000).astype(np.int64)
    popularity = (np.arange(300_000) + 20.0) ** -0.9
    user, item = _draw_pairs(random, lengths, popularity, n_groups=300, loyalty=0.5)
    rating = np.ones(len(user), np.float32)
    time = _draw_times(random, user, item, session_length=3)
    return {"user": user, "item": item, "rating": rating, "time": time}


def _make_events(ratings: pd.DataFrame) -> Columns:
    random = np.random.default_rng(3)
    viewed = np.flatnonzero(random.random(len(ratings), np.float32) < 0.66)
    viewed = viewed[np.lexsort((ratings.time.to_numpy()[viewed], ratings.user.to_numpy()[viewed]))]
    user, item, time = (ratings[name].to_numpy()[viewed] for name in ("user", "item", "time"))
    session = np.cumsum(
        (np.diff(user, prepend=-1) > 0) | (np.diff(time, prepend=0) > SESSION_PAUSE)
    )
    # One draw a pair, so that what is bought was in the cart. The last kind is a second view.
    interest = random.random(len(user), np.float32)
    kinds = [np.flatnonzero(interest < share) for share in [*EVENT_SHARES.values(), 0.15]]
    step = np.repeat(np.arange(len(kinds)), list(map(len, kinds)))
    rows = np.concatenate(kinds)
    time = time[rows] + np.array([0, 10, 15, 5 * 86_400, 5])[step]
    by_time = time.argsort(kind="stable")
    rows, type_ = rows[by_time], (step[by_time] % len(EVENT_SHARES)).astype(np.int8)
    prices = random.lognormal(3, 1, item.max() + 1).round() + 0.95
    return {
        "user": user[rows],
        "item": item[rows],
        "type": type_,
        "time": time[by_time],
        "session": session[rows].astype(np.int32),
        "quantity": np.where(type_ >= 2, 1 + (interest[rows] < 0.02), np.nan).astype(np.float32),
        "price": np.where(type_ >= 2, prices[item[rows]], np.nan),
    }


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


def _draw_times(
    random: np.random.Generator, user: np.ndarray, item: np.ndarray, session_length: float
) -> np.ndarray:
    """Over ten years. A user wants an item at some time in its life, and gets it in a session."""
    n_items = item.max() + 1
    release = random.uniform(0, 10 * YEAR, n_items)
    life = np.minimum(random.lognormal(-0.5, 1, n_items) * YEAR, 10 * YEAR - release)
    shelf = random.random(n_items)  # Users tend to go through a session's items in this order.
    times = np.empty(len(user), np.int64)
    ends = user.searchsorted(np.arange(0, user[-1] + 1, USERS_AT_ONCE))
    for rows in np.split(np.arange(len(user)), ends[1:]):
        wanted = release[item[rows]] + life[item[rows]] * random.random(len(rows)) ** 2
        by_wish = np.argsort(user[rows] + wanted / (11 * YEAR))
        rows, wanted = rows[by_wish], wanted[by_wish]
        opens = np.diff(user[rows], prepend=-1) > 0
        opens |= random.random(len(rows)) < 1 / session_length
        firsts, session = np.flatnonzero(opens), np.cumsum(opens) - 1
        begins = np.maximum.reduceat(wanted, firsts).astype(np.int64)  # All have come out by then.
        place = 0.7 * shelf[item[rows]] + 0.3 * random.random(len(rows))
        clock = np.cumsum(random.integers(20, 200, len(rows)))
        elapsed = clock - clock[firsts][session]
        times[rows[np.argsort(session + place)]] = FIRST_TIME + begins[session] + elapsed
    return times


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
