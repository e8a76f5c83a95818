"""The live catalogue: new products on online-retail, and a synthetic million items that change.

    python -m benchmarks.catalogue [new_items | validation | million [FOLDER]]

Settings are chosen with `validation`, which reads no order from October 2011 on. A FOLDER keeps the
million items' database for the next run.
"""

import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import recsim
from benchmarks.harness import best_of, real_data, show
from support.catalogues import synthetic_titles

ITEMS, USERS, CHANGES_A_MINUTE, SECONDS = 1_000_000, 20_000, 1_000, 15
WHERE = {"price": {"max": 50}, "brand": {"not": 7}}


def new_items(date: str, folder: Path) -> None:
    """A visitor views a product that first sold in the month after the build.

    Is another item of an order that held it in their top ten?
    """
    lines = pd.read_csv(real_data("online-retail") / "orders.csv.gz", parse_dates=["InvoiceDate"])
    lines = lines[(lines.Quantity > 0) & (lines.UnitPrice > 0)]
    before = lines[lines.InvoiceDate < date]
    after = lines[lines.InvoiceDate.between(date, pd.Timestamp(date) + pd.Timedelta(days=30))]
    items = pd.concat([before, after]).groupby("StockCode")[["Description", "UnitPrice"]].first()
    items = items.reset_index().set_axis(["item", "title", "price"], axis=1)
    is_new = ~items.item.isin(before.StockCode)
    orders = after.dropna(subset="CustomerID").groupby("InvoiceNo").StockCode.agg(set)
    new = set(items.item[is_new])
    cases = [(item, order - {item}) for order in orders if len(order) > 1 for item in order & new]

    def hits(rec: recsim.Recommender, name: str, **rules: Any) -> None:
        lists = {
            item: {entry.id for entry in rec.recommend(history=[item], **rules)} for item in new
        }
        share = np.mean([not rest.isdisjoint(lists[item]) for item, rest in cases])
        show(f"{date}: hit rate at 10, {name}", share, f"{len(new)} products, {len(cases)} cases")

    with recsim.Store(f"sqlite:///{folder}/retail-{date}.db") as store:
        store.migrate()
        store.add_events(before.drop(columns="Description"))
        store.add_items(items[~is_new])
        recsim.rebuild(store, {"users": False})
        with recsim.Recommender(store) as rec:
            hits(rec, "bestsellers, as without the items")
            store.add_items(items[is_new])
            rec.refresh()
            hits(rec, "live")
            hits(rec, "live, by content alone", method="content")
            recsim.rebuild(store, {"users": False})
            hits(rec, "after a rebuild")


def million(folder: Path) -> None:
    url = f"sqlite:///{folder}/million.db"
    with recsim.Store(url) as store:
        if store.schema_version() is None:
            fill(store)
        if not store.builds():
            recsim.rebuild(store, {"users": False, "items": {"measure": "cosine"}})
        with recsim.Recommender(store) as rec:
            filtered_calls(rec, url)
            delays(rec, url)


def fill(store: recsim.Store) -> None:
    rng = np.random.default_rng(0)
    store.migrate()
    attributes = {"brand": rng.integers(0, 2_000, ITEMS), "price": rng.random(ITEMS).round(4) * 100}
    store.add_items(
        pd.DataFrame({"item": range(ITEMS), "title": synthetic_titles(ITEMS), **attributes})
    )
    users = np.arange(USERS).repeat(30)
    liked = (ITEMS * rng.random(len(users)) ** 4).astype(int)
    store.add_ratings(pd.DataFrame({"user": users, "item": liked}))


def reprice(url: str) -> None:
    rng, began = np.random.default_rng(), time.monotonic()
    with recsim.Store(url) as store:
        for done in count(1):
            store.update_item(int(rng.integers(ITEMS)), price=round(100 * rng.random(), 2))
            time.sleep(max(0, began + done * 60 / CHANGES_A_MINUTE - time.monotonic()))


def filtered_calls(rec: recsim.Recommender, url: str) -> None:
    """By turns, while another process changes prices."""
    kinds: dict[str, dict[str, Any]] = {
        "unfiltered": {},
        "filtered": {"where": WHERE},
        "boosted": {"boost": {"brand": {1: 1.5}}},
        "capped": {"max_per": {"brand": 1}},
    }
    writer = multiprocessing.get_context("spawn").Process(target=reprice, args=[url], daemon=True)
    revision = rec._view().catalogue.revision
    writer.start()
    while rec._view().catalogue.revision == revision:
        time.sleep(0.05)
    times: dict[str, list[float]] = {name: [] for name in kinds}
    rng, until = np.random.default_rng(1), time.monotonic() + SECONDS
    while time.monotonic() < until:
        for name, rules in kinds.items():
            user, began = int(rng.integers(USERS)), time.perf_counter()
            rec.recommend(user, **rules)
            times[name].append(time.perf_counter() - began)
    writer.terminate()
    for name in list(kinds)[1:]:
        own, plain = np.mean(times[name]) * 1e6, np.mean(times["unfiltered"]) * 1e6
        detail = (
            f"means {own:.0f} and {plain:.0f} µs, p99 {np.quantile(times[name], 0.99) * 1e6:.0f}"
        )
        target = 1.5 if name == "filtered" else None
        show(f"a {name} call, x an unfiltered one", own / plain, detail, at_most=target)


def write(url: str, changes: Any, done: Any) -> None:
    with recsim.Store(url) as store:
        for verb, arguments in iter(changes.get, None):
            getattr(store, verb)(*arguments)
            done.put(time.time())


def delays(rec: recsim.Recommender, url: str) -> None:
    """From another process's commit until this one's answers show it."""
    context = multiprocessing.get_context("spawn")
    changes, done = context.SimpleQueue(), context.SimpleQueue()
    context.Process(target=write, args=[url, changes, done], daemon=True).start()
    slowest = 0.0

    def until(check: Callable[[], object], since: float) -> float:
        nonlocal slowest
        while True:
            is_there, seconds = best_of(check, runs=1)
            slowest = max(slowest, seconds)
            if is_there:
                return time.time() - since
            time.sleep(0.005)

    def written(verb: str, *arguments: Any) -> float:
        changes.put((verb, arguments))
        return done.get()

    new, price = time.time_ns() // 1_000, 1_000 + time.time() % 1_000
    since = written("add_items", [{"item": new, "title": rec.store.titles(5)["5"], "brand": 1}])
    seconds = until(
        lambda: new in [own.id for own in rec.similar_items(5, method="content")], since
    )
    show("a new item is among another's neighbours after, s", seconds, at_most=1)

    rec.store.show_item(9)
    since = written("add_items", pd.DataFrame({"item": range(100_000), "price": price}))
    hidden = until(lambda: not rec.recommend(allow=9), written("hide_item", 9))
    show("a hide behind 100,000 new prices counts after, s", hidden, at_most=1)
    slowest = 0.0
    seconds = until(lambda: rec.recommend(0, allow=99_999, where={"price": price}), since)
    show("all those prices count after, s", seconds, f"slowest call {slowest * 1e3:.0f} ms")
    changes.put(None)


if __name__ == "__main__":
    wanted = sys.argv[1:2] or ["new_items", "million"]
    with tempfile.TemporaryDirectory() as temporary:
        if "validation" in wanted:
            for date in "2011-03-01", "2011-06-15", "2011-07-20", "2011-08-31":
                new_items(date, Path(temporary))
        if "new_items" in wanted:
            for date in "2011-10-01", "2011-11-01":
                new_items(date, Path(temporary))
        if "million" in wanted:
            million(Path(*sys.argv[2:3] or [temporary]))
