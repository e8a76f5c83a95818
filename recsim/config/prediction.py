"""Settings of rating prediction."""

from pydantic import Field

from recsim.config.section import Section
from recsim.limits import MAX_K


class PredictionSettings(Section):
    """`[ratings]`."""

    k: int = Field(default=100, ge=1, le=MAX_K)
