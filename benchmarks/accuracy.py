"""The default ranking's NDCG@20 beside its peers', and what `tune` adds on Gowalla.

Peers learn from the same likes, leave out the same seen items, and have short lists filled with
popular items as ours are. Only users with a history are scored. LensKit runs where it is installed.
"""

import importlib.util
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from implicit.cpu.als import AlternatingLeastSquares
from implicit.nearest_neighbours import BM25Recommender, CosineRecommender
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

import recsim
from benchmarks.datasets import gowalla
from benchmarks.harness import best_of, real_data, show
from recsim.data.feedback import infer_feedback
from recsim.data.vocabulary import UNKNOWN
from recsim.evaluation.ranking import likes_in, score_config
from recsim.files.collect import collect_ratings
from recsim.metrics.lists import estimate, ranking_metrics
from recsim.metrics.splits import Split, given_split, split_ratings

N = 20
VALIDATION_USERS = 5_000
COLUMNS = ["user", "item", "rating", "time"]
ALS = partial(AlternatingLeastSquares, random_state=0)
DEFAULTS = {"cosine": CosineRecommender, "BM25": BM25Recommender, "ALS": ALS}
GRID = [
    *(partial(CosineRecommender, K=k) for k in (20, 100, 400)),
    *(partial(BM25Recommender, K=k, K1=100, B=b) for k in (100, 400) for b in (0.2, 0.5, 0.8)),
    *(partial(BM25Recommender, K=k) for k in (100, 400)),
    *(
        partial(ALS, factors=factors, alpha=alpha, regularization=regularization)
        for factors in (32, 128)
        for alpha, regularization in ((1, 10), (10, 30), (30, 100))
    ),
]


class Contest:
    """One split, on which each method gets an NDCG for each user."""

    def __init__(self, split: Split) -> None:
        self.train = train = split.train
        feedback = infer_feedback(train.values)
        likes = likes_in(split.test, feedback)
        self.wanted = likes.subset(np.repeat(likes.users != UNKNOWN, np.diff(likes.indptr)))
        self.likes = csr_matrix(train.matrix(keep=feedback.liked(feedback.clean(train.values))))
        self.seen = csr_matrix(train.matrix())

    def ours(self, config: recsim.Config) -> dict[str, np.ndarray]:
        return score_config(self.train, self.wanted, config, N)

    def popular(self) -> np.ndarray:
        return self._scored(lambda user: [])

    def implicit(self, make: Callable[[], Any]) -> np.ndarray:
        with threadpool_limits(1, "blas"), warnings.catch_warnings(action="ignore"):
            model = make()
            likes = self.likes.astype(np.float64)
            model.fit(likes, show_progress=False)

            def best(user: int) -> list[int]:
                count = N + self.seen.indptr[user + 1] - self.seen.indptr[user]
                items, scores = model.recommend(user, likes[user], N=count)
                return list(items[scores > 0])

            return self._scored(best)

    def tuned_implicit(self) -> tuple[np.ndarray, str]:
        validation = Contest(split_ratings(self.train))
        validation.wanted = next(validation.wanted.blocks(VALIDATION_USERS))
        make = max(GRID, key=lambda make: validation.implicit(make).mean())
        return self.implicit(make), f"{make.func.__name__} {make.keywords}"

    def lenskit(self) -> np.ndarray:
        from lenskit.data import ItemList, RecQuery, from_interactions_df
        from lenskit.knn import ItemKNNScorer

        users, items = self.likes.nonzero()
        data = from_interactions_df(pd.DataFrame({"user_id": users, "item_id": items}))
        scorer = ItemKNNScorer(feedback="implicit")
        scorer.train(data)
        everything = ItemList.from_vocabulary(data.items)

        def best(user: int) -> list[int]:
            history = ItemList(item_ids=self.likes[user].indices)
            scored = scorer(RecQuery(user_id=user, history_items=history), everything)
            return list(scored.top_n(N + self.seen[user].nnz).ids())

        return self._scored(best)

    def _scored(self, best: Callable[[int], list[int]]) -> np.ndarray:
        popular = np.argsort(-self.likes.getnnz(axis=0), kind="stable")
        lists = np.full((len(self.wanted.users), N), UNKNOWN, np.int32)
        for row, user in zip(lists, self.wanted.users.tolist(), strict=True):
            seen = set(self.seen.indices[self.seen.indptr[user] : self.seen.indptr[user + 1]])
            ranked = dict.fromkeys([*best(user), *popular[: N + len(seen)]])
            unseen = [item for item in ranked if item not in seen][:N]
            row[: len(unseen)] = unseen
        return ranking_metrics(lists, self.wanted)["ndcg"]


def main() -> None:
    timed = {name: collect_ratings(frame) for name, frame in timed_sets().items()}
    check_ins = Contest(given_split(*map(collect_ratings, gowalla())))
    newest = {name: Contest(split_ratings(ratings, "newest")) for name, ratings in timed.items()}
    contests = {"Gowalla": check_ins, **newest}
    leads = [compare(name, contest, at_least=1.2) for name, contest in contests.items()]
    show("mean lead", float(np.mean(leads)), at_least=1.5)
    for how in "time", "random":
        for name, ratings in timed.items():
            compare(f"{name}, {how} split", Contest(split_ratings(ratings, how)))
    compare("Book-Crossing, random split", Contest(split_ratings(collect_ratings(books()))))
    tuned_on_gowalla(check_ins)
    for name, contest in contests.items():
        stronger_peers(name, contest)


def timed_sets() -> dict[str, pd.DataFrame]:
    movielens, tweets = (
        real_data(f"{name}/ratings.{ending}")
        for name, ending in (("ml-latest-small", "csv"), ("movietweetings-100k", "dat"))
    )
    return {
        "ml-latest-small": pd.read_csv(movielens, header=0, names=COLUMNS),
        "MovieTweetings": pd.read_csv(tweets, sep="::", names=COLUMNS, engine="python"),
    }


def books() -> pd.DataFrame:
    path = real_data("book-crossing-slice/BX-Book-Ratings.csv")
    return pd.read_csv(path, sep=";", encoding="latin-1", names=COLUMNS[:3], dtype={"item": str})


def compare(name: str, contest: Contest, at_least: float | None = None) -> float:
    """Our NDCG over the best peer's."""
    ours = contest.ours(recsim.Config())["ndcg"]
    peers = {"popular": contest.popular()}
    peers |= {peer: contest.implicit(make) for peer, make in DEFAULTS.items()}
    lead = float(ours.mean() / max(each.mean() for each in peers.values()))
    detail = ", ".join(f"{peer} {each.mean():.4f}" for peer, each in peers.items())
    show(f"{name}: NDCG@{N}", ours.mean(), f"{len(ours):,} users; {detail}")
    show(f"{name}: lead", lead, at_least=at_least)
    closest = min((estimate(ours - each) for each in peers.values()), key=lambda gap: gap.mean)
    detail = f"95% interval {closest.low:+.4f} to {closest.high:+.4f}"
    show(f"{name}: gain on the best", closest.mean, detail)
    return lead


def tuned_on_gowalla(contest: Contest) -> None:
    config, seconds = best_of(partial(recsim.tune, contest.train), runs=1)
    scores = contest.ours(config)
    show("Gowalla, tuned: seconds", seconds, str(config.given()), at_most=60)
    show("Gowalla, tuned: Recall@20", scores["recall"].mean(), "published 0.1872", at_least=0.183)
    show("Gowalla, tuned: NDCG@20", scores["ndcg"].mean(), "published 0.1580", at_least=0.155)


def stronger_peers(name: str, contest: Contest) -> None:
    ndcg, chosen = contest.tuned_implicit()
    show(f"{name}: tuned implicit", ndcg.mean(), chosen)
    if importlib.util.find_spec("lenskit"):
        show(f"{name}: LensKit's item kNN", contest.lenskit().mean())


if __name__ == "__main__":
    main()
