"""Settings of a neighbourhood."""

from typing import Literal

from pydantic import Field

from recsim.config.section import Section
from recsim.limits import MAX_K

MeasureName = Literal[
    "auto",
    "cosine",
    "pearson",
    "jaccard",
    "centred_cosine",
    "adjusted_cosine",
    "dice",
    "tanimoto",
    "bm25",
    "tfidf",
    "llr",
    "damped_cosine",
    "timeline",
]


class NeighbourSettings(Section):
    """`[users]`, and the keys that `[items]` shares with it."""

    measure: MeasureName = "auto"
    k: int = Field(default=100, ge=1, le=MAX_K)
    shrinkage: float | None = Field(default=None, ge=0)
    min_support: int = Field(default=1, ge=1)
    # The exponents of damped_cosine and timeline.
    a: float = Field(default=0.7, ge=0, le=2)
    b: float = Field(default=0.3, ge=0, le=2)
    g: float = Field(default=0.5, ge=0, le=2)
