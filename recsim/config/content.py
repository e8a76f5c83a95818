"""Settings of content neighbours."""

from typing import Annotated, Literal

from pydantic import Field

from recsim.config.section import Section
from recsim.limits import MAX_K

ColumnKind = Literal[
    "numeric",
    "zscore",
    "log",
    "quantile",
    "nominal",
    "binary",
    "asymmetric",
    "set",
    "text",
    "latitude",
    "longitude",
]


class ContentSettings(Section):
    """`[content]`."""

    k: int = Field(default=50, ge=1, le=MAX_K)
    # By column. An attribute weighs 1, and the title as much as all attributes together.
    weights: dict[str, Annotated[float, Field(ge=0)]] = Field(default_factory=dict)
    # By column. A list gives the levels of an ordinal column, lowest first.
    kinds: dict[str, ColumnKind | list[str | float]] = Field(default_factory=dict)
