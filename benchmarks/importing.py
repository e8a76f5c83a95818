"""Ratings into a store and out again, beside pandas. Servers are throwaway ones, with fsync on.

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

import pandas as pd
import sqlalchemy as sa

import recsim
from benchmarks.datasets import films
from benchmarks.harness import best_of, in_own_process, show
from recsim.runtime.workers import Workers
from recsim.store import snapshot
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
        read, reading = best_of(partial(snapshot.ratings, storage_of(store), Workers()), runs=2)
    show(f"{name}: snapshot, million rows a second", len(read) / reading / 1e6)


def timed_import(url: str, path: Path) -> float:
    with recsim.Store(url) as store:
        store.migrate()
        return best_of(lambda: store.add_ratings(path), runs=1)[1]


if __name__ == "__main__":
    main()
