"""Reading and writing files, beside pandas."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from benchmarks import datasets
from benchmarks.harness import best_of, show
from recsim.files import Reader, read_events, read_ratings
from recsim.files.formats.writing import write_frames

ROWS = 5_000_000
RUNS = 4


def by_pandas(path: Path, **options: object) -> int:
    """The nearest to the same result: columns parsed and ids numbered, but nothing checked."""
    frame = pd.read_csv(path, **options)
    pd.factorize(frame["user"]), pd.factorize(frame["item"])
    return len(frame)


def compare_reading(name: str, frame: pd.DataFrame, path: Path, **options: object) -> None:
    write_frames([frame], path)
    peer_rows, peer = best_of(lambda: by_pandas(path, **options), runs=RUNS)
    rows, own = best_of(lambda: sum(map(len, read_ratings(path))), runs=RUNS)
    assert rows == peer_rows
    detail = f"{rows / own / 1e6:.1f}M rows/s"
    show(f"read {name}: speed over read_csv + factorize", peer / own, detail, at_least=1)
    bare = best_of(lambda: pd.read_csv(path), runs=RUNS)[1]
    show(f"read {name}: speed over read_csv alone", bare / own, at_least=1)


def compare_events(path: Path) -> None:
    """Beside ratings with the same users, items and times."""

    def seconds(read: Callable[[Path], Reader], frame: pd.DataFrame) -> float:
        write_frames([frame], path)
        rows, shortest = best_of(lambda: sum(map(len, read(path))), runs=RUNS)
        assert rows == len(frame)
        return shortest

    events = datasets.events()[:ROWS]
    shared = events[["user", "item", "time"]]
    ratings = seconds(read_ratings, shared.assign(rating=3.5))
    for name, frame in ("4 columns", shared.assign(type=events["type"])), ("8 columns", events):
        own = seconds(read_events, frame)
        detail = f"{len(frame) / own / 1e6:.1f}M rows/s"
        show(f"read events, {name}: speed over ratings", ratings / own, detail, at_least=0.8)


def main() -> None:
    films = datasets.films().sample(ROWS, random_state=0)
    named = films.assign(
        user="customer-" + films["user"].astype(str), item="sku-" + films["item"].astype(str)
    )
    dated = films.assign(time=pd.to_datetime(films["time"], unit="s").astype(str))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ratings.csv")
        compare_reading("integer ids", films, path)
        compare_reading("text ids", named, path)
        compare_reading("ISO dates", dated, path, parse_dates=["time"])
        compare_events(path)
        lists = named.drop(columns="time")
        peer = best_of(lambda: lists.to_csv(path, index=False), runs=1)[1]
        own = best_of(lambda: write_frames([lists], path), runs=1)[1]
        show("write CSV: speed over to_csv", peer / own)


if __name__ == "__main__":
    main()
