"""Settings of matrix factorisation."""

from recsim.config.section import Section


class AlsSettings(Section):
    """`[als]`."""
