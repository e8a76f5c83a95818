"""Settings of related searches."""

from typing import Self

from pydantic import Field, model_validator

from recsim.config.section import Windowed


class QuerySettings(Windowed):
    """`[queries]`."""

    # Which queries are used.
    min_users: int = Field(default=3, ge=0)
    sessions_are_users: bool = False
    visit_gap_minutes: float = Field(default=30, gt=0, le=1_000_000)
    half_life_days: float = Field(default=14, gt=0, le=1_000_000)

    # What makes two queries similar.
    clicks_weight: float = Field(default=1.0, ge=0)
    titles_weight: float = Field(default=1.0, ge=0)
    visits_weight: float = Field(default=1.0, ge=0)
    text_weight: float = Field(default=1.0, ge=0)
    k: int = Field(default=40, ge=1, le=1_000)
    clusters: int | None = Field(default=None, ge=0, le=1_000)  # None: by the log's size.

    # The ranking. A call may override each of these.
    popularity_weight: float = Field(default=0.5, ge=0, le=1)
    support_weight: float = Field(default=0.0, ge=0, le=1)
    same_cluster: bool = False

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if not (self.clicks_weight or self.titles_weight or self.visits_weight or self.text_weight):
            raise ValueError(
                "set clicks_weight, titles_weight, visits_weight or text_weight above 0."
            )
        if self.same_cluster and self.clusters == 0:
            raise ValueError("same_cluster needs clusters. Leave out clusters = 0.")
        return self
