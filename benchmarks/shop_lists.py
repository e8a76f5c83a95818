"""The shop's lists: their accuracy on online-retail, and their cost on synthetic data.

    python -m benchmarks.shop_lists [accuracy | validation | cost | audience]

Settings are chosen with `validation`, which reads no order from 1 October 2011 on. Those of
`bought_together` also saw October.
"""

import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import recsim
from benchmarks import datasets
from benchmarks.harness import best_of, real_data, show
from support.public_sets import order_lines

CONFIG = {"users": False}
DATES = ["2011-10-01", "2011-11-01", "2011-11-20"]
VALIDATION_DATES = ["2011-05-01", "2011-07-01", "2011-08-20"]
DISCOUNTS = 1 / np.log2(np.arange(10) + 2)
DRAWS = 5  # Of a cart and a hidden item, from each order.
CALLS = 2_000


def ids(entries: list[recsim.Scored]) -> list[Any]:
    return [entry.id for entry in entries]


def ndcg(lists: Callable[[Any], Iterable[Any]], wanted: pd.Series) -> float:
    return np.mean(
        [
            sum(own for own, item in zip(DISCOUNTS, lists(user), strict=False) if item in items)
            / DISCOUNTS[: len(items)].sum()
            for user, items in wanted.items()
        ]
    )


def first_orders(lines: pd.DataFrame) -> pd.Series:
    first = lines[lines["order"] == lines.groupby("user")["order"].transform("first")]
    return first.groupby("user")["item"].agg(set)


def counted_pairs(train: pd.DataFrame, *, damped: bool) -> Callable[[list[str]], list[str]]:
    """The rival. Damped, an order's weight halves in 60 days, and falls with sizes and counts."""
    lines = train.drop_duplicates(["order", "item"])
    (orders, _), (columns, items) = lines["order"].factorize(), lines["item"].factorize()
    weights = np.ones(len(lines))
    if damped:
        ages = (lines["time"].max() - lines["time"]).dt.days.to_numpy()
        weights = 0.5 ** (ages / 60) * np.bincount(orders)[orders] ** -0.5
    baskets = csr_array((np.ones(len(lines), np.float32), (orders, columns)))
    pairs = (csr_array((weights.astype(np.float32), (columns, orders))) @ baskets).toarray()
    if damped:
        counts = pairs.diagonal().copy()
        pairs *= counts[:, None] ** -0.5 * counts**-0.25
    place, names = {item: at for at, item in enumerate(items)}, np.array(items)

    def best(cart: list[str]) -> list[str]:
        rows = [place[item] for item in cart if item in place]
        scores = pairs[rows].sum(axis=0)
        scores[rows] = -1
        return names[np.argpartition(-scores, 10)[:10]].tolist()

    return best


def bought_together(date: str, end: str, target: float | None) -> None:
    """Given up to three items of a later order, is another, drawn by lot, in the top 10?

    Guests' orders count too, on both sides of the date.
    """
    lines = pd.read_csv(real_data("online-retail/orders.csv.gz"), parse_dates=["InvoiceDate"])
    names = {"InvoiceNo": "order", "StockCode": "item", "InvoiceDate": "time", "CustomerID": "user"}
    lines = (
        lines[lines["Quantity"] > 0][list(names)].rename(columns=names).astype({"user": "Int64"})
    )
    train, later = lines[lines["time"] < date], lines[lines["time"].between(date, end)]
    model = recsim.fit(None, CONFIG, events=train)
    random = np.random.default_rng(0)
    orders = [items for items in later.groupby("order")["item"].unique() if len(items) > 1]
    drawn = [random.permutation(list(items))[:4].tolist() for items in orders * DRAWS]
    ours, plain, damped = (
        100 * np.mean([hidden in lists(cart) for hidden, *cart in drawn])
        for lists in (
            lambda cart: ids(model.bought_together(cart)),
            counted_pairs(train, damped=False),
            counted_pairs(train, damped=True),
        )
    )
    detail = f"pairs {plain:.1f}, recent and damped {damped:.1f}; {len(orders):,} orders"
    show(f"bought_together before {date}, hits in %", ours, detail, at_least=target)


def buy_again(model: recsim.Model, train: pd.DataFrame, later: pd.DataFrame) -> None:
    wanted = first_orders(later[later["user"].isin(train["user"])])
    bought = train.groupby(["user", "item"])["order"].nunique().reset_index()
    bought["buyers"] = bought.groupby("item")["user"].transform("size")  # These settle ties.
    most = bought.sort_values(["order", "buyers"], ascending=False).groupby("user")["item"]
    ours, rival = (
        ndcg(lists, wanted)
        for lists in (lambda user: ids(model.buy_again(user)), most.agg(list).get)
    )
    detail = f"NDCG@10 {ours:.3f} and {rival:.3f}; {len(wanted):,} customers"
    show("  buy_again, x the customer's most bought", ours / rival, detail, at_least=1)


def trending(model: recsim.Model, train: pd.DataFrame, later: pd.DataFrame) -> None:
    wanted = first_orders(later[~later["user"].isin(train["user"])])
    lately = train[train["time"] > train["time"].max() - pd.Timedelta(days=14)]
    best = lately.groupby("item")["order"].nunique().nlargest(10).index
    ours, rival = (ndcg(lambda _, own=own: own, wanted) for own in (ids(model.trending()), best))
    detail = f"NDCG@10 {ours:.3f} and {rival:.3f}; {len(wanted):,} new customers"
    show("  trending, x 14-day bestsellers", ours / rival, detail, at_least=1)


def users_for_item(model: recsim.Model, train: pd.DataFrame, later: pd.DataFrame) -> None:
    """For 100 of the items: of 100 customers who never had one, how many go on to buy it?"""
    buyers, had = (lines.groupby("item")["user"].agg(set) for lines in (later, train))
    busiest = train.groupby("user")["order"].nunique().sort_values(ascending=False).index
    shares = []
    for item in train["item"].value_counts().index[:1000:10].intersection(buyers.index):
        rival = [user for user in busiest[:1500] if user not in had[item]][:100]
        audience = ids(model.users_for_item(item, 100, include_seen=False))
        shares.append([len(buyers[item].intersection(own)) for own in (audience, rival)])
    ours, rival = np.mean(shares, axis=0)
    show("  users_for_item, x the busiest customers", ours / rival, f"{ours:.1f}% and {rival:.1f}%")


def accuracy(dates: list[str], end: str, target: float | None = None) -> None:
    bought_together(dates[1], end, target)
    lines = order_lines(real_data("online-retail").parent)
    for date in dates:
        train, later = lines[lines["time"] < date], lines[lines["time"].between(date, end)]
        later = later[later["time"] < pd.Timestamp(date) + pd.Timedelta(days=40)]
        model = recsim.fit(None, CONFIG, events=train)
        print(f"Built before {date}, judged on up to 40 days")
        for judge in buy_again, trending, users_for_item:
            judge(model, train, later)


def cost() -> None:
    """Each list beside `recommend`, on 1M events."""
    from benchmarks.serving import latencies, spread

    events = datasets.events(0.05)
    model, random = recsim.fit(None, CONFIG, events=events), np.random.default_rng(0)
    users = random.choice(events["user"].unique(), CALLS).tolist()
    items = random.choice(events["item"], (CALLS, 10)).tolist()
    calls = {
        "recommend": lambda at: model.recommend(users[at]),
        "bought_together, a cart of 3": lambda at: model.bought_together(items[at][:3]),
        "buy_again": lambda at: model.buy_again(users[at]),
        "trending": lambda at: model.trending(),
        "rerank, 10 items": lambda at: model.rerank(users[at], items[at]),
    }
    usual, *others = latencies(list(calls.values()), range(CALLS))
    for name, times in zip(list(calls)[1:], others, strict=True):
        detail = f"{spread(times)}; recommend {spread(usual)}"
        show(f"{name} / recommend", np.median(times) / np.median(usual), detail, at_most=1)


def audience() -> None:
    """The best 1,000 of 1M users, for the best-selling item and for two rarer ones."""
    shop = datasets.shop().drop(columns="rating")
    with tempfile.TemporaryDirectory() as folder, recsim.Store(f"sqlite:///{folder}/db") as store:
        store.migrate()
        store.add_ratings(shop)
        recsim.rebuild(store, CONFIG)
        time_audiences(store)


def time_audiences(store: recsim.Store) -> None:
    with recsim.Recommender(store) as rec:
        items = rec.parts.items.ids(rec.parts.popularity.order[[0, 1_000, 50_000]].tolist())
        for asked in recsim.Model(rec.parts), rec:
            runs = [best_of(partial(asked.users_for_item, item, 1_000)) for item in items]
            detail = ", ".join(f"{len(users):,} users in {own:.2f} s" for users, own in runs)
            slowest = max(seconds for _, seconds in runs)
            show(f"{type(asked).__name__}.users_for_item, seconds", slowest, detail, at_most=1)


PARTS = {
    "accuracy": lambda: accuracy(DATES, "2012", 17.5),
    "validation": lambda: accuracy(VALIDATION_DATES, DATES[0]),
    "cost": cost,
    "audience": audience,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or ["accuracy", "cost", "audience"]:
        PARTS[part]()
