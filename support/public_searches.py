"""Public search logs, in recsim's columns."""

from pathlib import Path

import pandas as pd


def home_depot(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Searches and items. A product that was judged relevant stands for a click."""
    pairs = pd.read_csv(folder / "train.csv.zip", encoding="latin-1", dtype={"product_uid": str})
    pairs.columns = ["id", "item", "title", "query", "relevance"]
    searches = pairs[["query"]].assign(item=pairs["item"].where(pairs["relevance"] >= 2))
    return searches, pairs[["item", "title"]].drop_duplicates("item")
