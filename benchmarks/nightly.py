"""Whole nightly jobs, from the start of a process to a stored result.

`python -m benchmarks.nightly [part ...]` runs those of PARTS that are named, or all but the last.
The scripts read a plain table of their own, with integer ids and nothing to spare.
"""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import THREADS, best_of, in_own_process, real_data, show

ITEMS_ONLY = f"threads = {THREADS}\nusers = false\nratings = false\n"
COSINE = f'{ITEMS_ONLY}[items]\nmeasure = "cosine"\n'
SMALL_SCRIPT = """
import sys, pandas, scipy.sparse, implicit.nearest_neighbours as knn
ratings = pandas.read_csv(sys.argv[1])
matrix = scipy.sparse.csr_matrix((ratings.rating, (ratings.userId, ratings.movieId)))
knn.CosineRecommender(K=100).fit(matrix, show_progress=False)
"""


class Cost(NamedTuple):
    seconds: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_mb:,.0f} MB"


def python(*arguments: object, runs: int = 3) -> Cost:
    """The quickest of several runs of the interpreter."""
    return min(in_own_process(_python, list(map(str, arguments))).result for _ in range(runs))


def _python(arguments: list[str]) -> Cost:
    started = time.perf_counter()
    run = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if run.returncode:
        raise RuntimeError(run.stderr)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    return Cost(time.perf_counter() - started, peak)


def rebuild(url: str, settings: str, folder: Path, runs: int = 3) -> Cost:
    (config := folder / "config.toml").write_text(settings)
    return python("-m", "recsim", "rebuild", "--db", url, "--config", config, "--force", runs=runs)


def import_films(url: str, scale: float = 1) -> int:
    import recsim
    from benchmarks import datasets

    with recsim.Store(url) as store:
        store.migrate()
        return store.add_ratings(datasets.films(scale)).added


def _import_events(url: str) -> int:
    import recsim
    from benchmarks import datasets

    with recsim.Store(url) as store:
        store.migrate()
        return store.add_events(datasets.events()).added


def _read_snapshot(url: str) -> float:
    import recsim
    from recsim.store import snapshot
    from recsim.store.store import storage_of

    storage, config = storage_of(recsim.Store(url)), recsim.Config(threads=THREADS)
    return best_of(lambda: snapshot.take(storage, config), runs=1)[1]


def _make_plain_table(url: str, of_events: bool = False) -> None:
    import numpy as np
    import pyarrow as pa

    from benchmarks import datasets
    from benchmarks.nightly_scripts import adbc_connection

    rows = datasets.films()
    if of_events:  # The script weighs a cart as two views, and a purchase as three.
        rows = datasets.events()
        rows = rows[["user", "item", "time"]].assign(
            rating=np.float32([1, 2, 3, -3])[rows.type.cat.codes]
        )
    rows = rows.rename(columns={"user": "user_id", "item": "item_id"})
    with adbc_connection(url) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("plain", pa.Table.from_pandas(rows))
        connection.commit()


def _check_agreement(url: str, saved: list[Path]) -> None:
    """Every side must have found neighbours with the same scores in all."""
    import numpy as np

    import recsim

    ours = recsim.Recommender(recsim.Store(url)).parts.item_neighbours.neighbours
    with_themselves = ours.values.sum(dtype=float) + len(ours.indptr) - 1
    for path in saved:
        np.testing.assert_allclose(np.load(path)["data"].sum(dtype=float), with_themselves, 1e-5)


def compare(name: str, url: str, plain_url: str, folder: Path, target: float) -> None:
    in_own_process(import_films, url)
    in_own_process(_make_plain_table, plain_url)
    rebuild(url, COSINE, folder)  # From here on, each run also prunes a build of its own size.
    ours = rebuild(url, COSINE, folder)
    costs = {}
    for peer, runs in {"pandas": 1, "ADBC": 2, "connectorx": 2}.items():
        arguments = peer, plain_url, folder / f"{peer}.npz", THREADS
        costs[peer] = python("-m", "benchmarks.nightly_scripts", *arguments, runs=runs)
    in_own_process(_check_agreement, url, [folder / f"{peer}.npz" for peer in costs])
    default = rebuild(url, ITEMS_ONLY, folder, runs=2)
    plain = costs.pop("pandas")
    reader, expert = min(costs.items(), key=lambda pair: pair[1])
    show(
        f"{name}, the learned default, x pandas and implicit",
        plain.seconds / default.seconds,
        str(default),
    )
    job, detail = f"{name}, cosine", f"recsim {ours}; script {plain}"
    show(f"{job}, x pandas and implicit", plain.seconds / ours.seconds, detail, at_least=target)
    detail = f"{reader} and similaripy {expert}"
    show(f"{job}, x an expert", expert.seconds / ours.seconds, detail, at_least=1.5)
    show(f"{job}, memory / pandas'", ours.peak_mb / plain.peak_mb, at_most=0.25)


def on_sqlite(folder: Path) -> None:
    compare("SQLite", f"sqlite:///{folder}/films.db", f"sqlite:///{folder}/plain.db", folder, 10)


def on_postgresql(folder: Path) -> None:
    from support.servers import Postgres

    with Postgres(durable=True) as server:
        compare("PostgreSQL", server.new_database(), server.new_database(), folder, 8)


def on_events(folder: Path) -> None:
    events, films, plain = (
        f"sqlite:///{folder}/{name}.db" for name in ("events", "films", "plain")
    )
    in_own_process(_import_events, events)
    in_own_process(import_films, films)
    in_own_process(_make_plain_table, plain, True)

    def read(url: str) -> Cost:
        runs = (in_own_process(_read_snapshot, url) for _ in range(3))
        return min(Cost(run.result, run.peak_mb) for run in runs)

    jobs = [rebuild(url, ITEMS_ONLY, folder, runs=2) for url in (events, films)]
    for work, (ours, rated) in {"reading": map(read, (events, films)), "rebuilding": jobs}.items():
        detail = f"events {ours}; ratings {rated}"
        show(
            f"{work} 20M events / ratings, time", ours.seconds / rated.seconds, detail, at_most=1.5
        )
        show(f"{work} 20M events / ratings, memory", ours.peak_mb / rated.peak_mb, at_most=1.5)
    script = python(
        "-m", "benchmarks.nightly_scripts", "pandas", plain, folder / "out.npz", THREADS, runs=1
    )
    detail = f"recsim {jobs[0]}; script {script}"
    show(
        "20M timed events, x pandas and implicit",
        script.seconds / jobs[0].seconds,
        detail,
        at_least=4,
    )


def small(folder: Path) -> None:
    films, url = real_data("ml-latest-small"), f"sqlite:///{folder}/small.db"
    for subject, file in {"ratings": "ratings.csv", "items": "movies.csv"}.items():
        python("-m", "recsim", "import", subject, films / file, "--db", url, runs=1)
    ours = rebuild(url, "", folder, runs=6)
    script = python("-c", SMALL_SCRIPT, films / "ratings.csv", runs=5)
    detail = f"recsim, every part: {ours}; script {script}"
    show("ml-latest-small, s more than a script", ours.seconds - script.seconds, detail, at_most=1)
    show("recsim --help, s", python("-m", "recsim", "--help").seconds, at_most=0.3)
    show("recsim recommend, s", python("-m", "recsim", "recommend", 42, "--db", url).seconds)


def hundred_million(folder: Path) -> None:
    url = f"sqlite:///{folder}/large.db"
    count = in_own_process(import_films, url, 5).result
    cost = rebuild(url, ITEMS_ONLY, folder, runs=1)
    show(f"{count:,} ratings from SQLite, items only, s", cost.seconds, str(cost))


PARTS: dict[str, Callable[[Path], None]] = {
    "small": small,
    "sqlite": on_sqlite,
    "postgresql": on_postgresql,
    "events": on_events,
    "100m": hundred_million,
}


def main(parts: list[str] | None = None) -> None:
    for part in parts or list(PARTS)[:-1]:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part](Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
