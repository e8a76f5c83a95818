"""The calls and commands about events, lists, the catalogue and experiments, on each database.

`python -m benchmarks.calls [database ...]` prints median milliseconds, on the synthetic demo shop
and on Online Retail's 542,000 order lines. Both get the demo shop's searches.
"""

import sys
from collections.abc import Callable, Iterator
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import recsim
from benchmarks.harness import best_of, real_data
from benchmarks.importing import TARGETS, databases
from benchmarks.nightly import python

Timed = Iterator[tuple[str, float]]
QUICK_CALLS, SLOW_CALLS = 200, 5


def median(call: Callable[[Any], object], arguments: list[Any]) -> float:
    return float(np.median([best_of(partial(call, own), runs=1)[1] for own in arguments]))


def reads(rec: recsim.Recommender, users: list[Any], items: list[Any]) -> Timed:
    for name, call in {
        "recommend": rec.recommend,
        "recommend, recorded": partial(rec.recommend, placement="home"),
        "buy_again": rec.buy_again,
        "rerank": lambda user: rec.rerank(user, items[:20]),
    }.items():
        yield name, median(call, users)
    yield "bought_together", median(rec.bought_together, items)
    yield "trending", median(rec.trending, [10] * QUICK_CALLS)
    yield "complete_query", median(rec.complete_query, ["sle", "te", "torc"] * 50)
    yield "users_for_item", median(rec.users_for_item, items[:SLOW_CALLS])


def writes(store: recsim.Store, users: list[Any], items: list[Any]) -> Timed:
    few = list(dict.fromkeys(users))[: 2 * SLOW_CALLS + 1]
    yield "track", median(lambda user: store.track(user, items[0]), users)
    yield "update_item", median(lambda item: store.update_item(item, price=9), items)
    yield "block_word", median(store.block_word, list("abcde"))
    yield "export_user", median(store.export_user, few[:SLOW_CALLS])
    yield "experiment_results", median(store.experiment_results, ["trial"])
    yield "merge_users", median(partial(store.merge_users, into=few.pop()), few[:SLOW_CALLS])
    yield "forget_user", median(store.forget_user, few[SLOW_CALLS:])
    yield "events", median(lambda _: store.events(), [None])
    yield "prune_events", median(store.prune_events, [date(2011, 1, 1)])


def commands(url: str, user: Any, item: Any) -> Timed:
    for words in ["buy-again", user], ["update-item", item, "price=8"]:
        yield f"recsim {words[0]}", python("-m", "recsim", *words, "--db", url, runs=2).seconds


def everything(url: str, events: Any) -> Timed:
    with recsim.Store(url) as store:
        store.migrate()
        yield "add_events", median(store.add_events, [events])
        store.add_searches(recsim.demo.shop().searches)
        yield "rebuild", median(recsim.rebuild, [store])
        store.start_experiment("trial", ["default", "popular"])
        asked = store.events().dropna(subset="user").sample(QUICK_CALLS, random_state=0)
        users, items = asked["user"].tolist(), asked["item"].tolist()
        with recsim.Recommender(store) as rec:
            yield from reads(rec, users, items)
        yield from commands(url, users[-1], items[0])
        yield from writes(store, users, items)


def main() -> None:
    shops = {"demo": recsim.demo.shop().events, "retail": real_data("online-retail/orders.csv.gz")}
    seconds = {}
    for name in sys.argv[1:] or TARGETS:
        with databases(name) as new_database:
            for shop, events in shops.items():
                seconds[name, shop] = dict(everything(new_database(), events))
    print((1000 * pd.DataFrame(seconds)).round(2).to_string())


if __name__ == "__main__":
    main()
