"""The public calls that compare objects."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from recsim.errors import InputError
from recsim.limits import MAX_K, check_count
from recsim.similarity.inputs import Collection, check_dense, collect
from recsim.similarity.measure import Measure
from recsim.similarity.registry import measure_named
from recsim.similarity.scorer import Nearest, Scorer


def pairwise(
    x: Any,
    y: Any = None,
    measure: str = "cosine",
    *,
    scale: Literal["max"] | None = None,
    threads: int | None = None,
    **options: Any,
) -> Any:
    """The similarity of each object of x to each of y, or of x itself.

    A distance d becomes 1 - d where it is bounded by 1, and else 1 / (1 + d); with `scale="max"`,
    1 - d / max d. The result is an array, or a DataFrame where the input has labels.

    >>> pairwise([{1, 2, 3}], [{2, 3, 4}], "jaccard").item()
    0.5
    """
    if scale not in (None, "max"):
        raise InputError(f'scale={scale!r} is unknown. Use "max", or leave it out.')
    return _matrix(
        Scorer.similarities if scale is None else _scaled, x, y, measure, threads, options
    )


def distances(
    x: Any, y: Any = None, measure: str = "cosine", *, threads: int | None = None, **options: Any
) -> Any:
    """Like `pairwise`, as distances.

    A similarity s becomes 1 - s where it is at most 1, and else the mean of the two objects'
    scores with themselves, less s.

    >>> distances("kitten", "sitting", "levenshtein").item()
    3
    """
    return _matrix(Scorer.distances, x, y, measure, threads, options)


def top_k(
    x: Any,
    y: Any = None,
    measure: str = "cosine",
    *,
    k: int = 10,
    threads: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """For each object of x, the k most similar in y, or among the others of x.

    The columns are id, rank, neighbour and similarity; ids are labels, or else positions. Ties go
    by position, and a pair with a similarity of 0 or less is no neighbour.

    >>> top_k("tnet", ["stove", "tent"], "jaro", k=1).neighbour.item()
    1
    """
    k = check_count("k", k, MAX_K, least=1)
    chosen, left, right = _read(x, y, measure)
    others = right or left
    nearest = Nearest(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))
    if left.size and others.size:
        scorer = Scorer.of(chosen, left, right, options, threads)
        nearest = scorer.nearest(k)
        nearest = nearest._replace(values=scorer.as_similarities(nearest.values))
    return pd.DataFrame(
        {
            "id": _labels(left).to_flat_index()[nearest.rows],
            "rank": nearest.ranks(),
            "neighbour": _labels(others).to_flat_index()[nearest.columns],
            "similarity": nearest.values.astype(np.float64, copy=False),
        }
    )


def _read(x: Any, y: Any, name: str) -> tuple[Measure, Collection, Collection | None]:
    measure = measure_named(name)
    return measure, collect(x, measure.objects), None if y is None else collect(y, measure.objects)


def _matrix(
    compute: Any, x: Any, y: Any, name: str, threads: int | None, options: dict[str, Any]
) -> Any:
    measure, left, right = _read(x, y, name)
    others = right or left
    check_dense((left.size, others.size), "The result", "Use top_k, or compare fewer at a time.")
    if left.size and others.size:
        matrix = compute(Scorer.of(measure, left, right, options, threads))
    else:
        matrix = np.empty((left.size, others.size))
    if left.labels is None and others.labels is None:
        return matrix
    return pd.DataFrame(matrix, _labels(left), _labels(others), copy=False)


def _scaled(scorer: Scorer) -> np.ndarray:
    gaps = scorer.distances().astype(np.float64, copy=False)
    gaps /= -(gaps.max(where=np.isfinite(gaps), initial=0) or 1)
    gaps += 1
    return gaps.clip(min=0, out=gaps)


def _labels(collection: Collection) -> pd.Index:
    return pd.RangeIndex(collection.size) if collection.labels is None else collection.labels
