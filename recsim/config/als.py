"""Settings of matrix factorisation."""

from pydantic import Field

from recsim.config.section import Section


class AlsSettings(Section):
    """`[als]`."""

    factors: int = Field(default=64, ge=1, le=1024)
    regularization: float | None = Field(default=None, ge=1e-6, le=1e6)  # None: by the data's size.
    alpha: float = Field(default=20.0, ge=1, le=1e4)  # A like weighs as much as this many blanks.
    iterations: int = Field(default=15, ge=1, le=1000)
    seed: int = Field(default=0, ge=0)
