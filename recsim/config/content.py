"""Settings of content neighbours."""

from recsim.config.section import Section


class ContentSettings(Section):
    """`[content]`."""
