"""Settings of related searches."""

from recsim.config.section import Section


class QuerySettings(Section):
    """`[queries]`."""
