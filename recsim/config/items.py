"""Settings of the item-based ranking."""

from pydantic import Field

from recsim.config.neighbourhood import NeighbourSettings


class ItemSettings(NeighbourSettings):
    """`[items]`."""

    recency: float = Field(default=1.0, ge=0, le=4)
