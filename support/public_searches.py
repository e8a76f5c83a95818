"""Public search logs, in recsim's columns."""

import re
from pathlib import Path

import pandas as pd


def home_depot(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Searches and items. A product that was judged relevant stands for a click."""
    pairs = pd.read_csv(folder / "train.csv.zip", encoding="latin-1", dtype={"product_uid": str})
    pairs.columns = ["id", "item", "title", "query", "relevance"]
    searches = pairs[["query"]].assign(item=pairs["item"].where(pairs["relevance"] >= 2))
    return searches, pairs[["item", "title"]].drop_duplicates("item")


def best_buy(folder: Path) -> pd.DataFrame:
    """A row a click, in the order of the searches."""
    clicks = pd.read_csv(folder / "clicks.csv.gz", keep_default_na=False)
    clicks["time"] = pd.to_datetime(clicks["query_time"], format="ISO8601")
    return clicks.rename(columns={"sku": "item"})[["query", "item", "user", "time"]]


def letters(query: str) -> str:
    return re.sub(r"[\W_]", "", query.casefold())


def next_queries(clicks: pd.DataFrame) -> pd.DataFrame:
    """Each search that its user followed with another within 30 minutes, and that one as `next`."""
    rows = clicks.sort_values(["user", "time"], kind="stable")
    rows = rows.assign(key=rows["query"].map(letters))
    after = rows.shift(-1)
    moved = (after["user"] == rows["user"]) & (after["key"] != rows["key"])
    soon = after["time"] - rows["time"] <= pd.Timedelta(minutes=30)
    return rows.assign(next=after["key"])[moved & soon]
