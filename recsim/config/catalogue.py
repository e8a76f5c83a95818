"""Settings of the catalogue."""

from recsim.config.section import Section


class CatalogueSettings(Section):
    """`[catalogue]`."""

    variants_by: str | None = None  # Items that share this attribute are one product.
