"""A matrix as one measure sees it: its values, its columns' weights and its rows' terms."""

from typing import Any, NamedTuple

import numpy as np

from recsim.arrays.csr import Csr
from recsim.config.neighbourhood import NeighbourSettings
from recsim.neighbourhood.kernels.formulas import (
    CORRELATION,
    LIKELIHOOD,
    POWERS,
    Formula,
    log_tables,
)
from recsim.neighbourhood.kernels.passes import (
    BYTE_SCALE,
    as_bytes,
    column_lengths,
    row_totals,
    transposed,
)
from recsim.neighbourhood.measures import RatingMeasure, Reads, Sizes, measure_named
from recsim.runtime.compiled import read_only
from recsim.runtime.workers import Workers


class Weighed(NamedTuple):
    rows: Csr
    formula: Formula
    column_lengths: np.ndarray
    weights: np.ndarray  # Of the columns.
    means: np.ndarray | None  # Of the columns, where they were taken off the values.
    mean_length: float
    x_terms: np.ndarray
    y_terms: np.ndarray


class Margins(NamedTuple):
    """Of a whole matrix, for weighing some of its rows."""

    n_rows: int
    lengths: np.ndarray  # Of the columns.
    sums: np.ndarray  # Of the columns' values.
    may_narrow: bool = True  # Whether values that fit in bytes may be held so.


def weigh(
    matrix: Any,
    settings: NeighbourSettings,
    workers: Workers,
    n_columns: int | None = None,
    *,
    whole: Margins | None = None,
) -> Weighed:
    """`matrix` is canonical CSR or CSC. `n_columns` counts empty columns that it leaves out."""
    measure = measure_named(settings.measure)
    n_rows, width = matrix.shape
    values = (
        matrix.data if whole and not whole.may_narrow else narrowest(matrix.data, measure, workers)
    )
    rows = Csr(matrix.indptr, matrix.indices, values).unsigned()
    if matrix.format == "csc":
        lengths = rows.lengths()
        rows = transposed(rows, n_rows, workers)
    else:
        lengths = column_lengths(rows, width, workers)

    means, own_lengths = None, lengths
    if whole:
        n_rows, lengths = whole.n_rows, whole.lengths
    if measure.centre == "columns":
        sums = whole.sums if whole else np.bincount(rows.indices, rows.values, width)
        means = sums / np.maximum(lengths, 1)
    rows = centred(rows, measure, means)
    weights = measure.weights(lengths, n_rows, settings) if measure.weights else np.ones(width)
    # With float32's precision, float64 sums of weights are exact in whatever order they are added.
    weights = weights.astype(np.float32).astype(np.float64)
    mean_length = max(int(lengths.sum()), 1) / max(n_rows, 1)
    terms = measure.terms(sizes_of(rows, measure, weights, mean_length, workers), settings)
    formula = formula_for(settings, width, n_columns or width)
    return Weighed(rows, formula, own_lengths, weights, means, mean_length, *terms)


def narrowest(values: np.ndarray, measure: RatingMeasure, workers: Workers) -> np.ndarray:
    if measure.binary:
        return np.ones(len(values), np.uint8)
    if measure.centre and measure.formula != CORRELATION:
        return values
    # Pearson is the same for shifted values, so zeros and negative ratings fit in bytes too.
    lowest = float(values.min(initial=1)) if measure.formula == CORRELATION else 1.0
    codes = as_bytes(values, 1 - BYTE_SCALE * lowest if -128 < lowest <= 0 else 0, workers)
    return values if codes is None else codes


def centred(rows: Csr, measure: RatingMeasure, column_means: np.ndarray | None) -> Csr:
    if column_means is not None:
        return rows._replace(values=rows.values - column_means[rows.indices])
    # Pearson is centred only to keep its sums from cancelling, and sums of bytes are exact.
    if measure.centre != "rows" or rows.values.dtype == np.uint8:
        return rows
    lengths = rows.lengths()
    filled = lengths > 0
    totals = np.add.reduceat(rows.values, rows.indptr[:-1][filled].view(np.int64), dtype=np.float64)
    means = np.repeat(totals / lengths[filled], lengths[filled])
    return rows._replace(values=np.subtract(rows.values, means, out=means))


def sizes_of(
    rows: Csr, measure: RatingMeasure, weights: np.ndarray, mean_length: float, workers: Workers
) -> Sizes:
    lengths = rows.lengths().astype(np.float64)
    if measure.binary and not measure.weights:
        return Sizes(lengths, lengths, mean_length)
    return Sizes(lengths, row_totals(rows, weights, workers, squares=True), mean_length)


def formula_for(settings: NeighbourSettings, width: int, n_columns: int) -> Formula:
    measure = measure_named(settings.measure)
    shrinkage = measure.shrinkage if settings.shrinkage is None else settings.shrinkage
    needs_count = shrinkage > 0 or settings.min_support > 1
    sum_is_count = measure.binary and not measure.weights
    planes = 2 if needs_count and not sum_is_count else 1
    return Formula(
        kind=measure.formula,
        planes=len(POWERS) if measure.formula == CORRELATION else planes,
        symmetric=measure.symmetric,
        centred=measure.centre is not None,
        shrinkage=float(shrinkage),
        min_support=float(min(settings.min_support, width + 1)),
        n_columns=float(n_columns),
        logs=read_only(log_tables(n_columns, width if measure.formula == LIKELIHOOD else 0)),
    )


def entries_for(
    measure: RatingMeasure, values: np.ndarray, liked: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray]:
    """Which ratings the measure reads (None for all), and their values. NaN is a bare event."""
    if measure.binary:
        return (liked if measure.reads is Reads.LIKES else None), np.ones(len(values), np.uint8)
    bare = np.isnan(values)
    if not bare.any():
        return None, values
    if measure.reads is Reads.RATINGS:
        return ~bare, values
    return None, np.where(bare, np.float32(1), values)
