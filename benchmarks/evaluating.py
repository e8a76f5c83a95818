"""Rating prediction beside Surprise, and what evaluating costs beside building and scoring."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import recsim
from benchmarks.accuracy import lists_of, scores
from benchmarks.datasets import films
from benchmarks.harness import best_of, real_data, show
from recsim.files.collect import collect_ratings
from support.public_sets import TASKS, Task

EVALUATED = ["online-retail", "diginetica", "taobao", "amazon-beauty", "ml-1m", "gowalla"]
COLUMNS = ["user", "item", "rating"]
NO_USERS = {"users": False}


def main() -> None:
    movielens = pd.read_csv(real_data("ml-latest-small/ratings.csv"))
    prediction("ml-latest-small", movielens, target=0.848)
    tweets = real_data("movietweetings-100k/ratings.dat")
    prediction("MovieTweetings", pd.read_csv(tweets, sep="::", header=None, engine="python"))
    prediction_cost()
    for name in EVALUATED:
        evaluation(name)


def prediction(name: str, frame: pd.DataFrame, target: float | None = None) -> None:
    """Every fifth row is held out. Both sides fit from a frame, and predict a pair a call."""
    frame = frame.iloc[:, :3].set_axis(COLUMNS, axis=1)
    held = frame.index % 5 == 4
    train, test = frame[~held], frame[held]
    pairs = list(zip(test.user.tolist(), test.item.tolist(), strict=True))

    def scored(predict: Callable[[Any, Any], float], runs: int) -> tuple[float, float]:
        estimates, seconds = best_of(lambda: [predict(*pair) for pair in pairs], runs)
        return float(np.sqrt(np.mean((test.rating - estimates) ** 2))), seconds / len(pairs) * 1e6

    model, fitting = best_of(partial(recsim.fit, train, NO_USERS))
    rmse, call = scored(model.predict, runs=3)
    peer, peer_fitting = best_of(partial(_knn_baseline, train), runs=1)
    peer_rmse, peer_call = scored(lambda user, item: peer.predict(user, item).est, runs=1)
    by_users = recsim.evaluate(train, {"ratings": {"neighbours": "users"}}, test).metrics["rmse"]

    detail = f"Surprise's KNNBaseline {peer_rmse:.4f}; ours by users {by_users:.4f}"
    show(f"{name}: RMSE", rmse, detail, at_most=target)
    detail = f"{fitting:.2f} s, lists included, against {peer_fitting:.2f} s"
    show(f"{name}: fit, times faster", peer_fitting / fitting, detail, at_least=2)
    detail = f"{call:.1f} us against {peer_call:.1f} us"
    show(f"{name}: predict, times faster", peer_call / call, detail, at_least=2)


def prediction_cost() -> None:
    """Surprise has no figure here: its dense item x item arrays alone would take over 20 GB."""
    ratings = collect_ratings(films())

    def fitted(predicting: bool) -> tuple[float, float]:
        config = NO_USERS | {"ratings": predicting}
        tracemalloc.start()
        recsim.fit(ratings, config)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        return best_of(partial(recsim.fit, ratings, config), runs=1)[1], peak

    (without, lower_peak), (seconds, peak) = fitted(False), fitted(True)
    detail = f"fit: {seconds:.1f} s, {peak:,.0f} MB; without: {without:.1f} s, {lower_peak:,.0f} MB"
    show("Films: seconds that prediction adds", seconds - without, detail)


def evaluation(name: str) -> None:
    """On a validation split, beside `fit` and the quicker of `recommend` and `recommend_all`."""
    task = TASKS[name](real_data(""), True)
    ratings, events = (None, task.train) if task.as_events else (task.train, None)
    # evaluate builds no user neighbourhood either.
    model, fitting = best_of(partial(recsim.fit, ratings, NO_USERS, task.items, events=events), 2)
    lists, listing = best_of(lambda: list(lists_of(model, task)), runs=2)
    if "user" in (test := _rows_of(task)):
        listing = min(listing, best_of(lambda: list(model.recommend_all(task.n)), runs=2)[1])
    metric, plain = task.metrics[-1], fitting + listing
    expected = scores(task, lists)[metric]
    result, evaluating = best_of(
        lambda: recsim.evaluate(ratings, None, test, task.n, events=events, items=task.items), 2
    )
    detail = f"{evaluating:.2f} s against {plain:.2f} s, {len(task.cases):,} cases"
    show(f"{name}: evaluating / building and scoring", evaluating / plain, detail, at_most=2)
    detail = f"{metric} {result.metrics[metric]:.5f} against {expected:.5f}"
    show(
        f"{name}: gap between the scores",
        abs(result.metrics[metric] - expected),
        detail,
        at_most=1e-6,
    )


def _rows_of(task: Task) -> pd.DataFrame:
    if not isinstance(task.cases[0][0], list):
        rows = [(user, item) for user, wanted in task.cases for item in wanted]
        return pd.DataFrame(rows, columns=["user", "item"])
    rows, session = [], len(task.train)
    for history, wanted in task.cases:
        if len(history) == 1:
            rows.append((session := session + 1, history[0]))
        rows.append((session, *wanted))
    return pd.DataFrame(rows, columns=["session", "item"])


def _knn_baseline(train: pd.DataFrame) -> Any:
    from surprise import Dataset, KNNBaseline, Reader

    scale = Reader(rating_scale=(train.rating.min(), train.rating.max()))
    similarity = {"name": "pearson_baseline", "user_based": False}
    model = KNNBaseline(sim_options=similarity, verbose=False)
    return model.fit(Dataset.load_from_df(train, scale).build_full_trainset())


if __name__ == "__main__":
    main()
