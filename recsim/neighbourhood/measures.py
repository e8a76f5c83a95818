"""The rating measures, each a declaration over one kernel.

The kernel sums weight(column) * x * y over the columns that two rows share. A measure says which
values go in, how columns are weighted, and which formula turns the sum and a term of each row
into a score.
"""

from collections.abc import Callable
from enum import Enum
from typing import Literal, NamedTuple

import numpy as np

from recsim.config.neighbourhood import NeighbourSettings
from recsim.errors import ConfigError, nearest_hint
from recsim.neighbourhood.kernels.formulas import CORRELATION, LIKELIHOOD, PRODUCT, SHARE, UNION

BM25_K1 = 1.2
BM25_B = 0.75


class Reads(Enum):
    LIKES = "which entries are likes"
    ENTRIES = "which entries exist"
    VALUES = "ratings; a bare event is 1"
    RATINGS = "ratings, without bare events"


class Sizes(NamedTuple):
    """What a row's terms are made from."""

    lengths: np.ndarray
    squares: np.ndarray  # The sum of weight * value ** 2.
    mean_length: float


# Each row's term as x, whose neighbours are sought, and as y, the neighbour.
Terms = tuple[np.ndarray, np.ndarray]


class RatingMeasure(NamedTuple):
    definition: str
    reads: Reads
    formula: int
    terms: Callable[[Sizes, NeighbourSettings], Terms]
    # From the columns' lengths and the number of rows.
    weights: Callable[[np.ndarray, int, NeighbourSettings], np.ndarray] | None = None
    centre: Literal["rows", "columns"] | None = None
    shrinkage: float = 0.0
    bounds: tuple[float, float] = (0.0, 1.0)
    symmetric: bool = True
    objects: Literal["ratings", "vectors", "sets"] = "ratings"  # What the toolbox calls its rows.

    @property
    def binary(self) -> bool:
        return self.reads in (Reads.LIKES, Reads.ENTRIES)


def _inverse_norms(sizes: Sizes, settings: NeighbourSettings) -> Terms:
    norms = np.sqrt(sizes.squares)
    inverse = np.divide(1.0, norms, out=np.zeros_like(norms), where=norms > 0)
    return inverse, inverse


def _squares(sizes: Sizes, settings: NeighbourSettings) -> Terms:
    return sizes.squares, sizes.squares


def _saturations(sizes: Sizes, settings: NeighbourSettings) -> Terms:
    relative_length = 1 - BM25_B + BM25_B * sizes.lengths / sizes.mean_length
    saturation = (BM25_K1 + 1) / (BM25_K1 * relative_length + 1)
    return saturation, saturation


def _damped_lengths(sizes: Sizes, settings: NeighbourSettings) -> Terms:
    lengths = np.maximum(sizes.lengths, 1.0)
    return lengths**-settings.a, lengths**-settings.b


def _squared_idf(lengths: np.ndarray, n_rows: int, settings: NeighbourSettings) -> np.ndarray:
    return np.log(max(n_rows, 1) / (1.0 + lengths)) ** 2


def _damping(lengths: np.ndarray, n_rows: int, settings: NeighbourSettings) -> np.ndarray:
    return np.maximum(lengths, 1.0) ** -settings.g


_SIGNED = (-1.0, 1.0)
_UNBOUNDED = (0.0, np.inf)

MEASURES = {
    "cosine": RatingMeasure(
        "x.y / (|x| |y|)", Reads.VALUES, PRODUCT, _inverse_norms, bounds=_SIGNED, objects="vectors"
    ),
    "pearson": RatingMeasure(
        "correlation over the shared columns",
        Reads.RATINGS,
        CORRELATION,
        _squares,
        centre="rows",
        shrinkage=400.0,  # Ranking on validation data improves up to here, then levels off.
        objects="vectors",
        bounds=_SIGNED,
    ),
    "jaccard": RatingMeasure("c / (n_x + n_y - c)", Reads.ENTRIES, UNION, _squares, objects="sets"),
    "centred_cosine": RatingMeasure(
        "cosine after taking off each row's mean",
        Reads.RATINGS,
        PRODUCT,
        _inverse_norms,
        centre="rows",
        bounds=_SIGNED,
    ),
    "adjusted_cosine": RatingMeasure(
        "cosine after taking off each column's mean",
        Reads.RATINGS,
        PRODUCT,
        _inverse_norms,
        centre="columns",
        bounds=_SIGNED,
    ),
    "dice": RatingMeasure("2c / (n_x + n_y)", Reads.ENTRIES, SHARE, _squares, objects="sets"),
    "tanimoto": RatingMeasure(
        "x.y / (x.x + y.y - x.y)",
        Reads.VALUES,
        UNION,
        _squares,
        bounds=(-1 / 3, 1.0),
        objects="vectors",
    ),
    "bm25": RatingMeasure(
        f"x.y of BM25 weights (K1={BM25_K1}, B={BM25_B})",
        Reads.LIKES,
        PRODUCT,
        _saturations,
        _squared_idf,
        bounds=_UNBOUNDED,
    ),
    "tfidf": RatingMeasure(
        "cosine of IDF weights", Reads.LIKES, PRODUCT, _inverse_norms, _squared_idf
    ),
    "llr": RatingMeasure(
        "1 - 1 / (1 + G), for pairs seen more often than chance",
        Reads.ENTRIES,
        LIKELIHOOD,
        _squares,
    ),
    "damped_cosine": RatingMeasure(
        "sum over shared columns u of d_u^-g / (n_x^a n_y^b)",
        Reads.LIKES,
        PRODUCT,
        _damped_lengths,
        _damping,
        bounds=_UNBOUNDED,
        symmetric=False,
    ),
}


def measure_named(name: str) -> RatingMeasure:
    if name == "auto":
        return MEASURES["damped_cosine"]
    if name == "timeline":
        raise ConfigError(
            'measure = "timeline" compares items by when they were rated, so it fits only under '
            '[items]. Use "damped_cosine" here.'
        )
    if not isinstance(name, str) or name not in MEASURES:
        raise ConfigError(f"There is no rating measure {name!r}. {nearest_hint(name, MEASURES)}")
    return MEASURES[name]
