"""Ratings and events into a store and out again, beside pandas. Throwaway servers run with fsync.

Name databases to run only those: python -m benchmarks.importing sqlite postgresql
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

import recsim
from benchmarks.datasets import events, films
from benchmarks.harness import best_of, in_own_process, show
from recsim.runtime.workers import Workers
from recsim.store import snapshot
from recsim.store.histories import HistoryReader
from recsim.store.store import storage_of
from support.servers import SERVERS

NewDatabase = Callable[[], str]

TARGETS = {"sqlite": 2, "postgresql": 5, "mariadb": 2}
ROWS = 500_000


def main() -> None:
    ratings = films(0.25).sample(frac=1, random_state=0, ignore_index=True)
    for name in sys.argv[1:] or TARGETS:
        if name == "sqlite" or SERVERS[name].is_installed():
            with databases(name) as new_database:
                against_to_sql(name, new_database, ratings)
                events_beside_ratings(name, new_database, ratings)
                growth(name, new_database, ratings)


@contextmanager
def databases(name: str) -> Iterator[NewDatabase]:
    if name == "sqlite":
        with tempfile.TemporaryDirectory() as folder:
            numbers = count()
            yield lambda: f"sqlite:///{folder}/{next(numbers)}.db"
    else:
        with SERVERS[name](durable=True) as server:
            yield server.new_database


def against_to_sql(name: str, new_database: NewDatabase, ratings: pd.DataFrame) -> None:
    first, second = ratings[:ROWS], ratings[ROWS : 2 * ROWS]
    long_ids = first.assign(
        user=first.user.map("customer-{:032x}".format), item=first.item.map("sku-{:032x}".format)
    )
    # The imports in a row go into one store.
    for imports in (
        {"shuffled": first, "into a non-empty store": second},
        {"sorted": first.sort_values(["user", "item"])},
        {"long ids": long_ids},
    ):
        url = new_database()
        engine = plain_tables(url, sa.String(64) if "long ids" in imports else sa.Integer)
        with recsim.Store(url) as store:
            store.migrate()
            for case, part in imports.items():
                report, ours = best_of(partial(store.add_ratings, part), runs=1)
                assert report.added == len(part)
                for route, theirs in to_sql_seconds(part, engine).items():
                    work, detail = f"{name}, {case}, x {route}", f"{ours:.2f} s, {theirs:.2f} s"
                    show(work, theirs / ours, detail, at_least=TARGETS[name])
        engine.dispose()


def plain_tables(url: str, id_type: Any) -> sa.Engine:
    engine = sa.create_engine(url)
    for table in "by_engine", "by_driver":
        key = [sa.Column(name, id_type, primary_key=True) for name in ("user", "item")]
        values = sa.Column("rating", sa.Double), sa.Column("time", sa.BigInteger)
        sa.Table(table, sa.MetaData(), *key, *values).create(engine)
    return engine


def to_sql_seconds(ratings: pd.DataFrame, engine: sa.Engine) -> dict[str, float]:
    def seconds(table: str, target: Any) -> float:
        options = {"if_exists": "append", "index": False, "chunksize": 100_000}
        return best_of(lambda: ratings.to_sql(table, target, **options), runs=1)[1]

    times = {"to_sql": seconds("by_engine", engine)}
    if engine.name == "sqlite":  # There pandas also takes the bare driver, which is much faster.
        with closing(engine.raw_connection()) as connection:
            times["to_sql on sqlite3"] = seconds("by_driver", connection.driver_connection)
    return times


def events_beside_ratings(name: str, new_database: NewDatabase, ratings: pd.DataFrame) -> None:
    def timed_import(subject: str, rows: pd.DataFrame) -> float:
        with recsim.Store(new_database()) as store:
            store.migrate()
            report, seconds = best_of(partial(getattr(store, f"add_{subject}"), rows), runs=1)
        assert report.added == len(rows)
        return seconds

    rated = ratings[:ROWS]
    # The same users, items and times, with a type in the place of the rating.
    typed = rated.drop(columns="rating").assign(type=np.where(rated.rating < 4.5, "view", "cart"))
    theirs = min(timed_import("ratings", rated) for _ in range(2))
    for case, rows in {"4 columns": typed, "8 columns": events(0.25)[-ROWS:]}.items():
        ours = min(timed_import("events", rows) for _ in range(2))
        detail = f"{ours:.2f} s, {theirs:.2f} s"
        show(f"{name}: events in {case}, x ratings", theirs / ours, detail, at_least=1)

    with recsim.Store(new_database()) as store:
        store.migrate()
        store.add_ratings(rated)
        store.add_events(typed[:100_000].assign(user=-1))
        writes = partial(store.rate, rating=3), store.track
        pairs = rated[["user", "item"]][:500].to_numpy().tolist()
        rate, track = np.median(
            [[best_of(partial(own, *pair), runs=1)[1] for own in writes] for pair in pairs],
            axis=0,
        )
        show(
            f"{name}: track / rate",
            track / rate,
            f"{track * 1e6:.0f} µs, {rate * 1e6:.0f} µs",
            at_most=1.1,
        )
        read = partial(HistoryReader(storage_of(store)).read, "-1")
        seconds = np.median([best_of(read, runs=1)[1] for _ in range(200)])
        show(f"{name}: reading a user with 100,000 events, ms", seconds * 1e3, at_most=2)


def growth(name: str, new_database: NewDatabase, ratings: pd.DataFrame) -> None:
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        for rows in len(ratings) // 10, len(ratings):
            ratings[:rows].to_parquet(path := Path(folder, f"{rows}.parquet"))
            runs.append(in_own_process(timed_import, url := new_database(), path))
    small, large = runs
    seconds = f"{small.result:.2f} s, {large.result:.2f} s for {len(ratings):,}"
    show(f"{name}: 10x the rows, x the time", large.result / small.result, seconds, at_most=12)
    megabytes = f"{small.peak_mb:.0f} MB, {large.peak_mb:.0f} MB"
    show(f"{name}: 10x the rows, x the memory", large.peak_mb / small.peak_mb, megabytes, at_most=2)
    with recsim.Store(url) as store:
        (read, _), reading = best_of(
            partial(snapshot.interactions, storage_of(store), None, Workers()), runs=2
        )
    show(f"{name}: snapshot, million rows a second", len(read) / reading / 1e6)


def timed_import(url: str, path: Path) -> float:
    with recsim.Store(url) as store:
        store.migrate()
        return best_of(lambda: store.add_ratings(path), runs=1)[1]


if __name__ == "__main__":
    main()
