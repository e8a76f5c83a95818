"""Settings of matrix factorisation."""

from pydantic import Field

from recsim.config.section import Section


class AlsSettings(Section):
    """`[als]`."""

    factors: int = Field(default=64, ge=1, le=1024)
    regularization: float = Field(default=30.0, gt=0, le=1e6)
    alpha: float = Field(default=5.0, ge=1, le=1e4)  # A like's weight, where no entry has 1.
    iterations: int = Field(default=15, ge=1, le=1000)
    seed: int = Field(default=0, ge=0)
