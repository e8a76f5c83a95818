"""Rating prediction beside Surprise, and what evaluating costs beside building and scoring."""

import numpy as np
import pandas as pd

import recsim
from benchmarks.datasets import gowalla
from benchmarks.harness import best_of, real_data, show

N = 20


def main() -> None:
    prediction()
    evaluation_time()


def prediction() -> None:
    """Every fifth row of each file is held out."""
    films = pd.read_csv(real_data("ml-latest-small/ratings.csv"))
    lines = real_data("movietweetings-100k/ratings.dat").read_text().splitlines()
    tweets = pd.DataFrame([line.split("::") for line in lines])
    for name, frame, target in (("ml-latest-small", films, 0.848), ("MovieTweetings", tweets, None)):
        frame = frame.iloc[:, :3].set_axis(["user", "item", "rating"], axis=1)
        frame = frame.astype({"rating": float})
        held = frame.index % 5 == 4
        train, test = frame[~held], frame[held]
        result = recsim.evaluate(train, test=test)
        detail = f"Surprise's KNNBaseline {_surprise_rmse(train, test):.4f}"
        show(f"RMSE, {name}", result.metrics["rmse"], detail, at_most=target)
        by_users = recsim.evaluate(train, {"ratings": {"neighbours": "users"}}, test=test)
        show(f"RMSE with user neighbours, {name}", by_users.metrics["rmse"])


def evaluation_time() -> None:
    train, test = gowalla()
    config = {"users": False}  # evaluate builds no user neighbourhood either.

    def build_and_score() -> int:
        return sum(map(len, recsim.fit(train, config).recommend_all(N)))

    _, plain = best_of(build_and_score)
    result, evaluating = best_of(lambda: recsim.evaluate(train, config, test, N))
    detail = f"{evaluating:.2f} s against {plain:.2f} s, {result.counts['test_users']:,} users"
    show("Gowalla: evaluating / building and scoring", evaluating / plain, detail, at_most=2)


def _surprise_rmse(train: pd.DataFrame, test: pd.DataFrame) -> float:
    from surprise import Dataset, KNNBaseline, Reader

    scale = Reader(rating_scale=(train.rating.min(), train.rating.max()))
    similarity = {"name": "pearson_baseline", "user_based": False}
    model = KNNBaseline(sim_options=similarity, verbose=False)
    model.fit(Dataset.load_from_df(train, scale).build_full_trainset())
    estimates = [model.predict(*pair).est for pair in zip(test.user, test.item, strict=True)]
    return float(np.sqrt(np.mean((test.rating - estimates) ** 2)))


if __name__ == "__main__":
    main()
