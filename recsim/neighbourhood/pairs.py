"""Every score between two sets of rows, for the toolbox."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from scipy.sparse import csr_array

from recsim.config.neighbourhood import MeasureName, NeighbourSettings
from recsim.neighbourhood.checks import checked_matrix, entries_read, without_empty_columns
from recsim.neighbourhood.kernels.formulas import POWERS, XY, Formula, score
from recsim.neighbourhood.measures import measure_named
from recsim.neighbourhood.weighing import weigh
from recsim.runtime.compiled import kernel
from recsim.runtime.workers import Workers

PairScorer = Callable[[np.ndarray, np.ndarray], np.ndarray]


def pair_scorer(matrix: Any, measure: str, shrinkage: float | None = None) -> PairScorer:
    """A function from two arrays of row positions to their dense float64 scores, negatives kept.

    The measure's statistics come from the whole matrix. A pair without a score gets 0.
    """
    matrix = entries_read(checked_matrix(matrix), measure_named(measure))
    settings = NeighbourSettings(measure=cast(MeasureName, measure), shrinkage=shrinkage)
    weighed = weigh(without_empty_columns(matrix), settings, Workers(1), matrix.shape[1])
    indptr, indices, values = weighed.rows
    rows = csr_array(
        (values.astype(np.float64), indices.view(np.int32), indptr.view(np.int64)),
        shape=(matrix.shape[0], len(weighed.weights)),
    )

    def scores(x_rows: np.ndarray, y_rows: np.ndarray) -> np.ndarray:
        x, y = rows[x_rows], rows[y_rows].T.tocsr()
        sums = np.empty((len(x_rows), weighed.formula.planes, len(y_rows)))
        for plane, (x_power, y_power) in enumerate(POWERS[: weighed.formula.planes]):
            weights = weighed.weights[x.indices] if plane == XY else 1.0
            product = _holding(x, weights * x.data**x_power) @ _holding(y, y.data**y_power)
            sums[:, plane] = product.toarray()
        out = np.empty((len(x_rows), len(y_rows)))
        _score_all(weighed.formula, sums, weighed.x_terms[x_rows], weighed.y_terms[y_rows], out)
        return out

    return scores


def _holding(matrix: csr_array, values: np.ndarray) -> csr_array:
    return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


@kernel
def _score_all(
    formula: Formula, sums: np.ndarray, x_terms: np.ndarray, y_terms: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        score(formula, sums[row], 0, x_terms[row], y_terms, out[row])
