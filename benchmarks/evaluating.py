"""Rating prediction beside Surprise, and what evaluating costs beside building and scoring."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import recsim
from benchmarks.datasets import films, gowalla
from benchmarks.harness import best_of, real_data, show
from recsim.files.collect import collect_ratings

N = 20
COLUMNS = ["user", "item", "rating"]
NO_USERS = {"users": False}


def main() -> None:
    movielens = pd.read_csv(real_data("ml-latest-small/ratings.csv"))
    prediction("ml-latest-small", movielens, target=0.848)
    tweets = real_data("movietweetings-100k/ratings.dat")
    prediction("MovieTweetings", pd.read_csv(tweets, sep="::", header=None, engine="python"))
    prediction_cost()
    evaluation_time()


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


def evaluation_time() -> None:
    train, test = gowalla()

    def build_and_score() -> int:
        # evaluate builds no user neighbourhood either.
        return sum(map(len, recsim.fit(train, NO_USERS).recommend_all(N)))

    _, plain = best_of(build_and_score)
    result, evaluating = best_of(lambda: recsim.evaluate(train, None, test, N))
    detail = f"{evaluating:.2f} s against {plain:.2f} s, {result.counts['test_users']:,} users"
    show("Gowalla: evaluating / building and scoring", evaluating / plain, detail, at_most=2)


def _knn_baseline(train: pd.DataFrame) -> Any:
    from surprise import Dataset, KNNBaseline, Reader

    scale = Reader(rating_scale=(train.rating.min(), train.rating.max()))
    similarity = {"name": "pearson_baseline", "user_based": False}
    model = KNNBaseline(sim_options=similarity, verbose=False)
    return model.fit(Dataset.load_from_df(train, scale).build_full_trainset())


if __name__ == "__main__":
    main()
