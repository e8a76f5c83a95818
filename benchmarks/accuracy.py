"""The default ranking on public data, beside simple rivals and tuned EASE.

`python -m benchmarks.accuracy [--validation] [--alone] [cost | name ...]`. Choose settings with
--validation, which never reads a test split. --alone leaves the rivals out.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from threadpoolctl import threadpool_limits

import recsim
from benchmarks.datasets import as_matrix
from benchmarks.harness import THREADS, best_of, real_data, show
from support.public_sets import TASKS, Task

TARGETS = {
    "online-retail": (0.32,),
    "taobao": (0.39,),
    "diginetica": (0.56, 0.203),
    "tmall": (0.52, 0.235),
    "amazon-beauty": (0.115, 0.070),
    "ml-1m": (0.17,),
    "films-newest": (0.14,),
    "films-random": (0.36,),
    "gowalla": (0.158,),
}
MOST_EASE_ITEMS = 20_000
RIDGES = (30, 100, 300, 1_000, 3_000)


def scores(task: Task, lists: Iterable[list[Any]]) -> dict[str, float]:
    discounts, rows = 1 / np.log2(np.arange(task.n) + 2), []
    for (_, wanted), listed in zip(task.cases, lists, strict=True):
        places = [place for place, item in enumerate(listed) if item in wanted]
        ndcg = discounts[places].sum() / discounts[: len(wanted)].sum()
        rows.append((ndcg, bool(places), 1 / (places[0] + 1) if places else 0))
    return dict(zip(("ndcg", "hit_rate", "mrr"), np.mean(rows, axis=0), strict=True))


def fitted(task: Task) -> recsim.Model:
    if task.as_events:
        return recsim.fit(None, items=task.items, events=task.train)
    return recsim.fit(task.train, items=task.items)


def lists_of(model: recsim.Model, task: Task) -> Iterator[list[Any]]:
    for asker, _ in task.cases:
        who: Any = {"history": asker} if isinstance(asker, list) else {"user": asker}
        yield [entry.id for entry in model.recommend(n=task.n, **who)]


class Contest:
    """Rivals that share no code with recsim. Where there are events, they may offer repeats."""

    def __init__(self, task: Task) -> None:
        self.task, rows = task, task.train
        if "time" in rows:
            rows = rows.sort_values("time", kind="stable")
        codes, self.items = pd.factorize(rows["item"])
        owners, users = pd.factorize(rows["user" if "user" in rows else "session"])
        self.matrix = sparse.csr_array((np.ones(len(rows), bool), (owners, codes))).astype("f4")
        bought = (
            (rows["type"] == "purchase").to_numpy() if "type" in rows else np.zeros(len(rows), bool)
        )
        sold = codes[bought] if bought.any() else codes
        self.sales = np.bincount(sold, minlength=len(self.items)) / (len(sold) + 1)
        self.recent = np.bincount(sold[-len(sold) // 20 :], minlength=len(self.items))
        places = pd.Series(np.arange(len(rows))).groupby(owners).indices
        self.histories, self.barred = [], []
        for asker, _ in task.cases:
            if isinstance(asker, list):
                history = barred = self.items.get_indexer(asker)
                history, barred = history[history >= 0], barred[:0]
            else:
                own = places[users.get_loc(asker)] if asker in users else np.empty(0, int)
                history = codes[own]
                # In the one log that has purchases among other types, none is ever repeated.
                barred = history[bought[own]] if task.as_events else history
            self.histories.append(history)
            self.barred.append(barred)

    def score(self, rival: Callable[[np.ndarray], np.ndarray]) -> dict[str, float]:
        def best(history: np.ndarray, barred: np.ndarray) -> list[Any]:
            found = rival(history) + self.sales * 1e-3
            found[barred] = -np.inf
            top = np.argpartition(-found, self.task.n)[: self.task.n]
            return self.items[top[np.argsort(-found[top])]].tolist()

        return scores(self.task, map(best, self.histories, self.barred, strict=True))

    def simple(self) -> dict[str, dict[str, float]]:
        size = len(self.items)

        def newest(history: np.ndarray) -> np.ndarray:
            found = np.zeros(size)
            found[history] = 1 + np.arange(len(history))
            return found

        rivals = {"bestsellers": lambda history: np.zeros(size)}
        if "time" in self.task.train:
            rivals["recent bestsellers"] = lambda history: self.recent
        if self.task.as_events:
            rivals["own most frequent"] = lambda history: np.bincount(history, minlength=size)
            if "time" in self.task.train:
                rivals["own most recent"] = newest
        return {name: self.score(rival) for name, rival in rivals.items()}

    def ease(self, ridge: float) -> dict[str, float]:
        gram = (self.matrix.T @ self.matrix).toarray()
        gram[np.diag_indices(len(gram))] += ridge
        weights = linalg.inv(gram, overwrite_a=True, check_finite=False)
        weights = np.ascontiguousarray(weights / -weights.diagonal())
        np.fill_diagonal(weights, 0)
        return self.score(lambda history: weights[np.unique(history)].sum(axis=0) * 1e3)


def rivals_on(name: str, task: Task) -> dict[str, dict[str, float]]:
    contest = Contest(task)
    rivals = contest.simple()
    if len(contest.items) <= MOST_EASE_ITEMS:
        trial = Contest(TASKS[name](real_data(""), True))
        ridge = max(RIDGES, key=lambda ridge: trial.ease(ridge)[task.metrics[-1]])
        rivals[f"EASE({ridge})"] = contest.ease(ridge)
    return rivals


def cost() -> None:
    from implicit.cpu.als import AlternatingLeastSquares

    task = TASKS["ml-1m"](real_data(""), True)
    matrix = sparse.csr_matrix(as_matrix(task.train))
    with threadpool_limits(1, "blas"):
        _, theirs = best_of(lambda: AlternatingLeastSquares(num_threads=THREADS).fit(matrix, False))
    _, ours = best_of(lambda: fitted(task))
    detail = f"recsim {ours:.2f} s, ALS {theirs:.2f} s"
    show("a default fit of ml-1m, over implicit's default ALS", ours / theirs, detail, at_most=3)


def main(*arguments: str) -> None:
    if "cost" in arguments or not arguments:
        cost()
    if "cost" in arguments:
        return
    validation = "--validation" in arguments
    for name in [name for name in arguments if name in TASKS] or TASKS:
        task = TASKS[name](real_data(""), validation)
        model, seconds = best_of(lambda task=task: fitted(task), runs=1)
        lists = list(lists_of(model, task))
        ours, rivals = scores(task, lists), {} if "--alone" in arguments else rivals_on(name, task)
        listings = pd.Series([item for listed in lists for item in listed[:10]]).value_counts()
        for at, metric in enumerate(task.metrics):
            theirs = {rival: round(float(own[metric]), 4) for rival, own in rivals.items()}
            target = TARGETS[name][at] if name in TARGETS else max(theirs.values(), default=None)
            detail = ", ".join(f"{rival} {value}" for rival, value in theirs.items())
            show(
                f"{name}: {metric}@{task.n}",
                ours[metric],
                detail,
                at_least=None if validation else target,
            )
        print(
            f"    fitted in {seconds:.1f} s; top tens hold "
            f"{len(listings) / len(model.parts.items):.0%} of the items, "
            f"and the commonest is in {listings.iloc[0] / len(lists):.0%} of them"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
