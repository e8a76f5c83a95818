"""The rating measures on any rows: by matrix products, or else by the engine's kernel."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from scipy.sparse import csr_array, issparse

from recsim.arrays.csr import Csr
from recsim.config.neighbourhood import NeighbourSettings
from recsim.neighbourhood import measures as declared
from recsim.neighbourhood.checks import checked_matrix, entries_read, without_empty_columns
from recsim.neighbourhood.pairs import pair_scorer
from recsim.neighbourhood.search import find_neighbours
from recsim.runtime.workers import Workers
from recsim.similarity.families.products import by_cosine, by_products, indicators, on_both
from recsim.similarity.inputs import entries, member_rows, stacked, unstacked
from recsim.similarity.measure import Measure, Pairing


def _prepare(name: str, x: Any, y: Any, *, shrinkage: float = 0) -> Pairing:
    settings = NeighbourSettings(measure=cast(Any, name), shrinkage=shrinkage)
    measure = declared.MEASURES[name]
    left, right = member_rows(x, y, ids_are_sets=measure.objects == "sets")

    def as_matrix() -> csr_array:
        # Where a measure takes means, a dense row's 0 is a value like any other.
        return entries(stacked(left, right), keep_zeros=measure.reads is declared.Reads.RATINGS)

    def search(k: int, workers: Workers) -> Csr:
        matrix = without_empty_columns(entries_read(checked_matrix(as_matrix()), measure))
        return find_neighbours(matrix, settings.model_copy(update={"k": k}), workers)

    comparison = None if shrinkage else _by_formula(name, left, right)
    if comparison is None:
        matrix = as_matrix()
        positions = unstacked(np.arange(matrix.shape[0]), left.shape[0])
        scores = pair_scorer(matrix, name, shrinkage)
        comparison = Pairing(
            *positions, lambda a, b: scores(a, b).clip(*measure.bounds), measure.symmetric
        )
    return replace(comparison, search=search) if issparse(left) else comparison


def _by_formula(name: str, left: Any, right: Any) -> Pairing | None:
    """In the input's own precision, where the measure follows from dot products alone."""
    if name in ("jaccard", "dice"):
        return by_products(*indicators(left, right), _overlap if name == "jaccard" else _dice)
    if name in ("cosine", "tanimoto"):
        left, right = on_both(_without_gaps, left, right)
        return by_cosine(left, right) if name == "cosine" else by_products(left, right, _overlap)
    is_complete = not (issparse(left) or np.isnan(left).any() or np.isnan(right).any())
    if name in ("pearson", "centred_cosine") and is_complete:
        return by_cosine(*on_both(_centred, left, right))
    return None


def _without_gaps(rows: Any) -> Any:
    return np.nan_to_num(rows) if not issparse(rows) and np.isnan(rows).any() else rows


def _centred(rows: np.ndarray) -> np.ndarray:
    shifted = rows - rows[:, :1]  # A constant row is then exactly 0, whatever its mean rounds to.
    return shifted - shifted.mean(axis=1, keepdims=True)


def _overlap(products: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return _share(products, left + right - products)


def _dice(shared: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return _share(2 * shared, left + right)


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    whole[whole == 0] = 1
    return np.minimum(np.divide(part, whole, dtype=np.float64), 1)


MEASURES = [
    Measure(
        name,
        measure.objects,
        measure.definition,
        measure.bounds,
        "0",
        partial(_prepare, name),
        is_metric=name == "jaccard",
    )
    for name, measure in declared.MEASURES.items()
]
