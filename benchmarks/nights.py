"""How steady and how personal the default lists are, night after night on a real shop."""

from itertools import pairwise

import numpy as np
import pandas as pd

import recsim
from benchmarks.harness import real_data, show
from support.public_sets import order_lines

NIGHTS = pd.date_range("2011-11-26", "2011-12-10")


def top_tens(lines: pd.DataFrame) -> pd.Series:
    lists = pd.concat(recsim.fit(None, {"users": False}, events=lines).recommend_all())
    return lists.groupby("user")["item"].agg(set)


def main() -> None:
    lines = order_lines(real_data(""))
    lists = {night: top_tens(lines[lines["time"] < night]) for night in NIGHTS}
    kept = []
    for before, night in pairwise(NIGHTS):
        active = lines["user"][lines["time"].between(before, night)]
        idle = lists[before].index.difference(active)
        kept.append(np.mean([len(lists[before][user] & lists[night][user]) for user in idle]) / 10)
    detail = f"mean {np.mean(kept):.3f} over {len(kept)} nights"
    show("idle customers' top tens kept, on the worst night", min(kept), detail, at_least=0.8)
    december = [own for night, own in lists.items() if night.month == 12]
    commonest = max(own.explode().value_counts().iloc[0] / len(own) for own in december)
    show("share of top tens that hold the commonest item", commonest, "worst night", at_most=0.5)


if __name__ == "__main__":
    main()
