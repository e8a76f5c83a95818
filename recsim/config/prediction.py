"""Settings of rating prediction."""

from typing import Literal

from pydantic import Field

from recsim.config.section import Section
from recsim.limits import MAX_K


class PredictionSettings(Section):
    """`[ratings]`."""

    neighbours: Literal["items", "users"] = "items"
    k: int = Field(default=50, ge=1, le=MAX_K)
    shrinkage: float = Field(default=10.0, ge=0)
    # The weight of "no correction", beside the neighbours' squared similarities.
    damping: float = Field(default=0.03, gt=0)
