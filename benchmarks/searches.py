"""Related searches: `python -m benchmarks.searches [quality] [build] [serve] [examples]`."""

import sqlite3
import sys
import tempfile
from contextlib import closing

import numpy as np
import pandas as pd

import recsim
from benchmarks.harness import best_of, in_own_process, real_data, show
from recsim.evaluation.next_query import evaluate_searches
from recsim.files.collect import collect_items, collect_searches
from support.public_searches import home_depot
from support.search_log import planted_log

ROWS, TOPICS = 5_000_000, 6_100  # About 300,000 distinct queries.
REPORTED_SEED = 2  # The defaults were chosen on seed 1.
CALLS = 3_000
# The last five are misspelt.
EXAMPLES = """
    cordless drill, ceiling fan, toilet, kitchen faucet, lawn mower, led light bulb, water heater,
    door knob, garden hose, interior paint, air conditioner, christmas tree, mouse trap, ladder,
    smoke detector, refridgerator, cieling fan, dishwaser, lawn mowr, bathrom vanitty
"""


def home_depot_model() -> recsim.Model:
    searches, items = home_depot(real_data("homedepot"))
    return recsim.fit(None, {"queries": {"min_users": 0}}, items, searches)


def quality() -> None:
    searches, items = planted_log(200_000, topics=300, seed=REPORTED_SEED)
    found = evaluate_searches(collect_searches(searches), collect_items(items), recsim.Config(), 10)
    for ours in (score for score in found if score.method == "related"):
        rivals = [s for s in found if s.inputs == ours.inputs and s.method != "related"]
        work = f"next query, {ours.inputs} inputs ({ours.cases:,} cases)"
        detail = ", ".join(f"{rival.method} {rival.mrr.mean:.4f}" for rival in rivals)
        detail = f"{ours.mrr.low:.3f} to {ours.mrr.high:.3f}; {detail}"
        best = max(rival.mrr.mean for rival in rivals)
        show(f"{work}: MRR@10", ours.mrr.mean, detail, at_least=round(best, 4))
        for name in "coverage", "hit_rate":
            theirs = {rival.method: round(getattr(rival, name), 4) for rival in rivals}
            detail = ", ".join(f"{method} {figure}" for method, figure in theirs.items())
            show(f"{work}: {name}", getattr(ours, name), detail, at_least=max(theirs.values()))


def write_large_log(folder: str) -> None:
    """The same synthetic log twice: in a store, and as a plain table for pandas."""
    searches, items = planted_log(ROWS, TOPICS, REPORTED_SEED)
    with recsim.Store(f"sqlite:///{folder}/store.db") as store:
        store.migrate()
        store.add_items(items)
        store.add_searches(searches)
    with closing(sqlite3.connect(f"{folder}/plain.db")) as connection:
        searches.to_sql("log", connection, index=False, chunksize=200_000)


def rebuild(folder: str) -> dict:
    return recsim.rebuild(recsim.Store(f"sqlite:///{folder}/store.db")).info["searches"]


def read_with_pandas(folder: str) -> int:
    return len(pd.read_sql("SELECT * FROM log", f"sqlite:///{folder}/plain.db"))


def build() -> None:
    with tempfile.TemporaryDirectory() as folder:
        in_own_process(write_large_log, folder)
        in_own_process(rebuild, folder)  # Compiles.
        ours, peer = in_own_process(rebuild, folder), in_own_process(read_with_pandas, folder)
    size = f"{peer.result:,} rows, {ours.result['queries']:,} queries, {ours.result['kept']:,} kept"
    detail = f"{ours.seconds:.1f} s / {peer.seconds:.1f} s; {size}"
    show("rebuild / pandas.read_sql", ours.seconds / peer.seconds, detail, at_most=2)
    show("rebuild: peak MB", ours.peak_mb, f"pandas {peer.peak_mb:.0f}", at_most=2_000)


def serve() -> None:
    model, random = home_depot_model(), np.random.default_rng(0)
    parts = model.parts

    def microseconds(call, arguments: list) -> float:
        return best_of(lambda: list(map(call, arguments)))[1] / len(arguments) * 1e6

    def misspelt(query: str) -> str:
        at = random.integers(len(query))
        return f"{query[:at]}q{query[at + 1 :]}"

    known = parts.related.queries.keys(random.integers(len(parts.related.queries), size=CALLS))
    items = parts.items.ids(random.integers(len(parts.items), size=CALLS))
    similar = microseconds(lambda item: model.similar_items(item, 5), items)
    for name, queries, most in ("known", known, 1.5), ("unseen", list(map(misspelt, known)), 20):
        ours = microseconds(lambda query: model.related_queries(query, 5), queries)
        detail = f"{ours:.1f} us / {similar:.1f} us"
        show(f"related_queries, {name} / similar_items", ours / similar, detail, at_most=most)


def examples() -> None:
    model = home_depot_model()
    for query in map(str.strip, EXAMPLES.split(",")):
        print(f"{query:<18}", "; ".join(entry.id for entry in model.related_queries(query)))


def main() -> None:
    parts = {part.__name__: part for part in (quality, build, serve, examples)}
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
