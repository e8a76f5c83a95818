"""Item factors from implicit's alternating least squares. Serving them takes only NumPy."""

from dataclasses import dataclass

import numpy as np

from recsim.config.als import AlsSettings
from recsim.data.ratings import Ratings
from recsim.runtime.progress import advance
from recsim.runtime.workers import Workers


@dataclass(frozen=True, eq=False)
class Factors:
    """No user's factors are kept: each request solves for them, so a new like counts at once."""

    items: np.ndarray  # float32, items x factors
    inverse_norms: np.ndarray  # float32; 0 for an item that nobody likes
    gram: np.ndarray  # float64: items.T @ items, plus the regularisation
    alpha: float

    def scores(self, liked: np.ndarray) -> np.ndarray:
        """Every item's score for a user who likes these."""
        rows = self.items[liked].astype(np.float64)
        return self.items @ self._solve(rows, rows.sum(0)).astype(np.float32)

    def contributions(self, liked: np.ndarray, item: int) -> np.ndarray:
        """What each liked item adds to one item's score."""
        rows = self.items[liked].astype(np.float64)
        return rows @ self._solve(rows, self.items[item])

    def similarities(self, item: int) -> np.ndarray:
        """The cosine between one item's factors and every item's."""
        return self.items @ (self.items[item] * self.inverse_norms[item]) * self.inverse_norms

    def _solve(self, rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
        # The user's half of an ALS step (Hu, Koren and Volinsky 2008, equation 4).
        return self.alpha * np.linalg.solve(self.gram + (self.alpha - 1) * (rows.T @ rows), vector)


def fit_factors(
    ratings: Ratings, liked: np.ndarray, settings: AlsSettings, workers: Workers
) -> Factors:
    # 100 suits real data of many sizes, but it would shrink a tiny set's factors to nothing.
    by_size = float(np.clip(0.4 * np.sqrt(np.count_nonzero(liked)), 1, 100))
    regularization = settings.regularization or by_size
    items = np.zeros((len(ratings.items), settings.factors), np.float32)
    if liked.any():
        items = _item_factors(ratings, liked, settings, regularization, workers.threads)
    wide = items.astype(np.float64)
    norms = np.linalg.norm(wide, axis=1)
    inverse_norms = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 1e-30)
    gram = wide.T @ wide + np.eye(settings.factors) * regularization
    return Factors(items, inverse_norms.astype(np.float32), gram, settings.alpha)


def _item_factors(
    ratings: Ratings, liked: np.ndarray, settings: AlsSettings, regularization: float, threads: int
) -> np.ndarray:
    from implicit.cpu.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix
    from threadpoolctl import threadpool_limits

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
            csr_matrix(ratings.matrix(keep=liked)),
            show_progress=False,
            callback=lambda done, *_: advance((done + 1) / settings.iterations),
        )
    return model.item_factors
