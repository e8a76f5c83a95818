"""Public data sets, each with its protocol. With `validation`, the test split is never read."""

import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Task(NamedTuple):
    train: pd.DataFrame  # user, item, and perhaps type, time and order
    cases: list[tuple[Any, set[Any]]]  # A user, or a session's items so far; and what came next.
    metrics: tuple[str, ...]
    n: int
    as_events: bool = False
    items: pd.DataFrame | None = None


def _by_user(test: pd.DataFrame) -> list[tuple[Any, set[Any]]]:
    return list(test.groupby("user")["item"].agg(set).items())


def _known(train: pd.DataFrame, test: pd.DataFrame) -> list[tuple[Any, set[Any]]]:
    return _by_user(test[test["user"].isin(train["user"])])


def _lines(lines: Any) -> pd.DataFrame:
    pairs = [(int(row[0]), int(item)) for row in map(str.split, lines) for item in row[1:]]
    return pd.DataFrame(pairs, columns=["user", "item"])


def _in_file_order(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(time=1_500_000_000 + np.arange(len(rows)))


def _last(rows: pd.DataFrame, count: int, validation: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    from_end = rows.groupby("user").cumcount(ascending=False) - count * validation
    return rows[from_end >= count], rows[from_end.between(0, count - 1)]


def _random_fifth(rows: pd.DataFrame, validation: bool) -> Task:
    for seed in [0, 5][: 1 + validation]:
        held = np.random.default_rng(seed).random(len(rows)) < 0.2
        rows, test = rows[~held], rows[held]
    return Task(rows, _known(rows, test), ("ndcg",), 20)


def order_lines(data: Path) -> pd.DataFrame:
    """The lines of online-retail that have a customer and a positive quantity."""
    lines = pd.read_csv(data / "online-retail/orders.csv.gz", parse_dates=["InvoiceDate"])
    lines = lines[lines["CustomerID"].notna() & (lines["Quantity"] > 0)]
    names = {"StockCode": "item", "InvoiceDate": "time", "InvoiceNo": "order"}
    return lines[list(names)].rename(columns=names).assign(user=lines["CustomerID"].astype(int))


def online_retail(data: Path, validation: bool) -> Task:
    lines, cut = order_lines(data), "2011-11-01"
    if validation:
        lines, cut = lines[lines["time"] < cut], "2011-10-01"
    train, later = lines[lines["time"] < cut], lines[lines["time"] >= cut]
    first = later[later["order"] == later.groupby("user")["order"].transform("first")]
    return Task(train, _known(train, first), ("ndcg",), 10, as_events=True)


def taobao(data: Path, validation: bool) -> Task:
    train = pd.read_csv(data / "taobao/events.csv.gz")
    if validation:
        bought = train[train["type"] == "purchase"]
        bought = bought[bought.groupby("user")["item"].transform("size") > 1]
        test = bought.sample(frac=1, random_state=1).drop_duplicates("user")[:10_000]
        train = train.drop(test.index)
    else:
        test = pd.read_csv(data / "taobao/test.csv")
    return Task(train, _by_user(test), ("hit_rate",), 10, as_events=True)


def _sessions(folder: str) -> Callable[[Path, bool], Task]:
    def task(data: Path, validation: bool) -> Task:
        def read(name: str) -> list[list[int]]:
            with gzip.open(data / folder / name, "rt") as lines:
                return [list(map(int, line.split())) for line in lines]

        sessions = read("train.txt.gz")
        if validation:
            cut = len(sessions) * 93 // 100
            known = {item for session in sessions[:cut] for item in session}
            later = [[item for item in session if item in known] for session in sessions[cut:]]
            steps = [session[:end] for session in later for end in range(2, len(session) + 1)]
            sessions = sessions[:cut]
        else:
            steps = read("test.txt.gz")
        rows = [(number, item) for number, session in enumerate(sessions) for item in session]
        train = _in_file_order(pd.DataFrame(rows, columns=["session", "item"]))
        cases = [(step[:-1], {step[-1]}) for step in steps]
        return Task(train, cases, ("hit_rate", "mrr"), 20, as_events=True)

    return task


def amazon_beauty(data: Path, validation: bool) -> Task:
    rows = _in_file_order(_lines((data / "amazon-beauty/sequences.txt").read_text().splitlines()))
    train, test = _last(rows, 1, validation)
    items = pd.read_csv(data / "amazon-beauty/items.csv.gz")
    return Task(train, _by_user(test), ("hit_rate", "ndcg"), 10, items=items)


def ml_1m(data: Path, validation: bool) -> Task:
    train, test = _last(pd.read_csv(data / "ml-1m/events.csv.gz"), 1, validation)
    return Task(train, _by_user(test), ("ndcg",), 10)


def _films(data: Path) -> pd.DataFrame:
    rows = pd.read_csv(data / "ml-latest-small/ratings.csv").drop(columns="rating")
    return rows.set_axis(["user", "item", "time"], axis=1)


def newest_films(data: Path, validation: bool) -> Task:
    # Shuffled first, or the ids would settle equal times.
    rows = _films(data).sample(frac=1, random_state=0).sort_values("time", kind="stable")
    train, test = _last(rows, 5, validation)
    return Task(train, _by_user(test), ("ndcg",), 20)


def random_films(data: Path, validation: bool) -> Task:
    return _random_fifth(_films(data)[["user", "item"]], validation)


def gowalla(data: Path, validation: bool) -> Task:
    names = ["train.txt", "valid.txt", "test.txt"][: 3 - validation]
    *train, test = (_lines((data / "gowalla" / name).read_text().splitlines()) for name in names)
    return Task(pd.concat(train), _by_user(test), ("ndcg",), 20)


def book_crossing(data: Path, validation: bool) -> Task:
    path = data / "book-crossing-slice/BX-Book-Ratings.csv"
    rows = pd.read_csv(path, sep=";", names=["user", "item", "rating"], encoding="latin-1")
    return _random_fifth(rows[["user", "item"]], validation)


def _newest_fifth(rows: pd.DataFrame, validation: bool, as_events: bool) -> Task:
    for _ in range(1 + validation):
        held = rows["time"] > rows["time"].quantile(0.8)
        rows, test = rows[~held], rows[held]
    return Task(rows, _known(rows, test), ("ndcg",), 20, as_events)


def deskdrop(data: Path, validation: bool) -> Task:
    rows = pd.read_csv(data / "deskdrop/events.csv.gz")
    rows.columns = ["time", "type", "item", "user", "session"]
    return _newest_fifth(rows, validation, as_events=True)


def movietweetings(data: Path, validation: bool) -> Task:
    lines = (data / "movietweetings-100k/ratings.dat").read_text().splitlines()
    rows = pd.DataFrame([line.split("::") for line in lines], columns=["user", "item", "x", "time"])
    return _newest_fifth(rows.drop(columns="x").astype({"time": int}), validation, as_events=False)


TASKS = {
    "online-retail": online_retail,
    "taobao": taobao,
    "diginetica": _sessions("diginetica-sessions"),
    "tmall": _sessions("tmall-sessions"),
    "amazon-beauty": amazon_beauty,
    "ml-1m": ml_1m,
    "films-newest": newest_films,
    "films-random": random_films,
    "gowalla": gowalla,
    "book-crossing": book_crossing,
    "deskdrop": deskdrop,
    "movietweetings": movietweetings,
}
