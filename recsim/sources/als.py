"""Item factors from implicit's alternating least squares. Serving them takes only NumPy."""

import os
from typing import Any

import numpy as np

from recsim.arrays.csr import Csr
from recsim.config.als import AlsSettings
from recsim.data.histories import History
from recsim.data.ratings import LikedRatings
from recsim.runtime.progress import advance, stage
from recsim.scoring.terms import Scores, Terms
from recsim.sources.protocol import Content, Core, Part, Source, Training

_first_process: dict[str, int] = {}  # That fitted factors.


class Factors(Source):
    """No user's factors are kept: each request solves for them, so a new like counts at once."""

    def __init__(self, content: Content, core: Core) -> None:
        self.items = content["items"]  # float32, items x factors
        self.inverse_norms = content["inverse_norms"]  # float32; 0 for an item that nobody likes
        self.gram = content["gram"]  # float64: items.T @ items, plus the regularisation
        self.alpha = content["alpha"]
        self._every_item = np.arange(len(self.items), dtype=np.int32)

    def terms(self, history: History) -> Terms:
        rows = self.items[history.liked_items()].astype(np.float64)
        user = self._solve(rows, rows.sum(0)).astype(np.float32)
        return Terms.of(self._every_item, self.items @ user)

    def explain(self, history: History, item: int) -> Scores:
        rows = self.items[liked := history.liked_items()].astype(np.float64)
        return liked, rows @ self._solve(rows, self.items[item])

    def similar(self, item: int) -> Terms:
        """By the cosine between factors."""
        products = self.items @ (self.items[item] * self.inverse_norms[item])
        return Terms.of(self._every_item, products * self.inverse_norms)

    def _solve(self, rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
        # The user's half of an ALS step (Hu, Koren and Volinsky 2008, equation 4).
        return self.alpha * np.linalg.solve(self.gram + (self.alpha - 1) * (rows.T @ rows), vector)


def fit(data: Training) -> Content | None:
    if (settings := data.config.als) is None:
        return None
    # implicit needs every like in this process.
    likes = data.with_guests.map(_likes).gathered().to_scipy(len(data.core.items))
    # 100 suits real data of many sizes, but it would shrink a tiny set's factors to nothing.
    by_size = float(np.clip(0.4 * np.sqrt(likes.nnz), 1, 100))
    regularization = settings.regularization or by_size
    items = np.zeros((len(data.core.items), settings.factors), np.float32)
    if likes.nnz:
        items = _item_factors(likes, settings, regularization, data.workers.threads)
    wide = items.astype(np.float64)
    norms = np.linalg.norm(wide, axis=1)
    inverse_norms = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 1e-30)
    gram = wide.T @ wide + np.eye(settings.factors) * regularization
    inverse_norms = inverse_norms.astype(np.float32)
    return {"items": items, "inverse_norms": inverse_norms, "gram": gram, "alpha": settings.alpha}


def _likes(rows: LikedRatings) -> Csr:
    return Csr.of(rows.ratings.matrix(keep=rows.liked))


@stage("ALS")
def _item_factors(
    likes: Any, settings: AlsSettings, regularization: float, threads: int
) -> np.ndarray:
    from implicit.cpu.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix
    from threadpoolctl import threadpool_limits

    # OpenMP's threads stay in the parent of a fork, and a child would wait for them for ever.
    if _first_process.setdefault("id", os.getpid()) != os.getpid():
        threads = 1

    # implicit has threads of its own, and BLAS's would fight them.
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(
            factors=settings.factors,
            regularization=regularization,
            alpha=settings.alpha,
            iterations=settings.iterations,
            num_threads=threads,
            random_state=settings.seed,
        )
        model.fit(
            csr_matrix(likes),
            show_progress=False,
            callback=lambda done, *_: advance((done + 1) / settings.iterations),
        )
    return model.item_factors


PART = Part("als", fit, Factors, "ALS factors. Add an [als] table to the config")
