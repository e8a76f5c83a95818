"""Single calls and whole batches on films, k=100 on both sides."""

import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import similaripy
import sqlalchemy as sa
from implicit.nearest_neighbours import CosineRecommender, NearestNeighboursScorer
from scipy import sparse

import recsim
from benchmarks import datasets
from benchmarks.harness import THREADS, best_of, show

# Bare events without times: then the score is the plain sum that the peers compute.
CONFIG = {"items": {"measure": "cosine", "k": 100}, "users": False, "content": False}
CALLS = 3_000


def latencies(calls: Sequence[Callable[[Any], Any]], arguments: Sequence[Any]) -> np.ndarray:
    """Microseconds, a row a call. The calls take turns, so that drift hits them alike."""
    times = np.empty((len(calls), len(arguments)))
    for turn in np.array_split(np.arange(len(arguments)), 10):
        for row, call in enumerate(calls):
            for at in turn.tolist():
                started = time.perf_counter()
                call(arguments[at])
                times[row, at] = time.perf_counter() - started
    return times * 1e6


def spread(times: np.ndarray) -> str:
    return f"median {np.median(times):.1f} us, p99 {np.percentile(times, 99):.0f}"


def against_implicit(model: recsim.Model, likes: sparse.csr_matrix) -> None:
    users, items = model.parts.users.ids(), model.parts.items.ids()
    user_row = {user: row for row, user in enumerate(users)}
    item_row = {item: row for row, item in enumerate(items)}
    peer = CosineRecommender(K=100)
    # The same neighbours on both sides, so that the answers can be compared.
    peer.similarity = sparse.csr_matrix(
        model.parts.item_neighbours.neighbours.to_scipy(), dtype=np.float64, copy=True
    )
    peer.scorer = NearestNeighboursScorer(peer.similarity)
    likes = likes.astype(np.float64)

    def peer_recommend(user: int) -> list[tuple[int, float]]:
        row = user_row[user]
        best, scores = peer.recommend(row, likes[row], N=10)
        return [
            (items[at], score) for at, score in zip(best.tolist(), scores.tolist(), strict=True)
        ]

    def peer_similar(item: int) -> list[tuple[int, float]]:
        best, scores = peer.similar_items(item_row[item], N=10)
        return [
            (items[at], score) for at, score in zip(best.tolist(), scores.tolist(), strict=True)
        ]

    rng = np.random.default_rng(0)
    for name, ours, theirs, subjects, target in [
        ("Model.recommend", model.recommend, peer_recommend, users, 3),
        ("Model.similar_items", model.similar_items, peer_similar, items, 5),
    ]:
        asked = rng.choice(subjects, CALLS).tolist()
        for subject in asked[:200]:
            scores = [entry.score for entry in ours(subject, fallback=False)]
            np.testing.assert_allclose(
                scores, [score for _, score in theirs(subject)][: len(scores)], rtol=1e-4
            )
        mine, peers = latencies([ours, theirs], asked)
        detail = f"recsim {spread(mine)}; implicit {spread(peers)}"
        show(f"{name}, x implicit", np.median(peers) / np.median(mine), detail, at_least=target)


def the_default_ranking(ratings: pd.DataFrame) -> None:
    """Each library with its own defaults, so the lists differ."""
    model = recsim.fit(ratings[["user", "item", "time"]], {"users": False})
    likes = sparse.csr_matrix(datasets.as_matrix(ratings[["user", "item"]]), dtype=np.float64)
    peer = CosineRecommender(K=100, num_threads=THREADS)
    with warnings.catch_warnings(action="ignore"):
        peer.fit(likes, show_progress=False)

    def peer_recommend(user: int) -> list[tuple[int, float]]:
        best, scores = peer.recommend(user, likes[user], N=10)
        return list(zip(best.tolist(), scores.tolist(), strict=True))

    asked = np.random.default_rng(0).choice(ratings["user"].unique(), CALLS).tolist()
    mine, peers = latencies([model.recommend, peer_recommend], asked)
    detail = f"recsim {spread(mine)}; implicit {spread(peers)}"
    show(
        "Model.recommend by default, x implicit",
        np.median(peers) / np.median(mine),
        detail,
        at_least=2,
    )


def user_neighbours(ratings: pd.DataFrame) -> None:
    """A default build of this size holds no graph of users, so each call searches."""
    model = recsim.fit(ratings, {"items": {"measure": "cosine"}, "ratings": False})
    asked = np.random.default_rng(0).choice(ratings["user"].unique(), CALLS // 3).tolist()
    calls = {
        "similar_users": model.similar_users,
        'recommend(method="users")': lambda user: model.recommend(user, method="users"),
    }
    for name, times in zip(calls, latencies(list(calls.values()), asked), strict=True):
        show(f"Model.{name}, ms", np.median(times) / 1e3, spread(times), at_most=10)


def against_similaripy(model: recsim.Model, likes: sparse.csr_matrix) -> None:
    similar = sparse.csr_matrix(model.parts.item_neighbours.neighbours.to_scipy(), copy=True)
    next(model.recommend_all())
    ours, seconds = best_of(lambda: pd.concat(model.recommend_all(10, fallback=False)), runs=2)
    theirs, peer_seconds = best_of(
        lambda: similaripy.dot_product(
            likes, similar, k=10, filter_cols=likes, num_threads=THREADS, verbose=False
        ),
        runs=2,
    )
    np.testing.assert_allclose(ours.score.sum(), theirs.data.sum(dtype=np.float64), rtol=1e-5)
    detail = f"recsim {seconds:.2f} s, similaripy {peer_seconds:.2f} s"
    show("top 10 for all users, x similaripy", peer_seconds / seconds, detail, at_least=2)


def against_a_plain_query(ratings: pd.DataFrame, folder: Path) -> None:
    """With the default ranking, times and ratings, beside the application's own indexed table."""
    rng = np.random.default_rng(0)
    items = ratings.item.unique()
    attributes = {"brand": rng.integers(0, 50, len(items)), "price": rng.random(len(items))}
    store = recsim.Store(url := f"sqlite:///{folder}/films.db")
    store.migrate()
    store.add_ratings(ratings)
    store.add_items(pd.DataFrame({"item": items, **attributes}))
    recsim.rebuild(store, {"users": False, "ratings": False, "content": False})
    engine = sa.create_engine(url)
    with engine.begin() as connection:
        connection.exec_driver_sql(
            "CREATE TABLE plain (user INT, item INT, rating REAL, time INT,"
            " PRIMARY KEY (user, item)) WITHOUT ROWID"
        )
        ratings.to_sql("plain", connection, if_exists="append", index=False, chunksize=100_000)
    query = sa.text("SELECT item, rating, time FROM plain WHERE user = :user")

    def plain(user: int) -> Any:
        with engine.connect() as connection:
            return connection.execute(query, {"user": user}).all()

    denied = items[:50].tolist()
    with recsim.Recommender(store) as rec:
        filtered = {
            "where": lambda user: rec.recommend(user, where={"brand": [1, 2, 3]}),
            "where, a new range each call": lambda user: rec.recommend(
                user, where={"price": {"max": 0.2 + user / 1e6}}
            ),
            "deny 50": lambda user: rec.recommend(user, deny=denied),
            "max_per": lambda user: rec.recommend(user, max_per={"brand": 1}),
        }
        asked = rng.choice(ratings.user.unique(), CALLS).tolist()
        mine, theirs, *others = latencies([rec.recommend, plain, *filtered.values()], asked)
    detail = f"recsim {spread(mine)}; query {spread(theirs)}"
    ratio = np.median(mine) / np.median(theirs)
    show("Recommender.recommend / a plain SQLAlchemy query", ratio, detail, at_most=1.5)
    for name, times in zip(filtered, others, strict=True):
        show(f"  with {name}", np.median(times) / np.median(theirs), spread(times))


def main() -> None:
    films = datasets.films()
    model = recsim.fit(films[["user", "item"]], CONFIG)
    built = model.parts.histories
    shape = len(model.parts.users), len(model.parts.items)
    ones = np.ones(len(built.items), np.float32)
    likes = sparse.csr_matrix((ones, built.items, built.indptr), shape=shape, copy=True)
    against_implicit(model, likes)
    against_similaripy(model, likes)
    the_default_ranking(films)
    user_neighbours(films)
    with tempfile.TemporaryDirectory() as folder:
        against_a_plain_query(films, Path(folder))


if __name__ == "__main__":
    main()
