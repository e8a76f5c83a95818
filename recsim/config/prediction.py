"""Settings of rating prediction."""

from recsim.config.section import Section


class PredictionSettings(Section):
    """`[ratings]`."""
