"""A build's settings: a `Config`, a mapping of the same shape, or a TOML file."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WrapSerializer

from recsim.config.als import AlsSettings
from recsim.config.catalogue import CatalogueSettings
from recsim.config.content import ContentSettings
from recsim.config.events import EventSettings
from recsim.config.items import ItemSettings
from recsim.config.neighbourhood import NeighbourSettings
from recsim.config.prediction import PredictionSettings
from recsim.config.queries import QuerySettings
from recsim.config.section import Section
from recsim.errors import ConfigError

# An optional part: a table of settings, `true`, or `false` to skip it.
type Switch[Settings] = Annotated[
    Settings | None,
    BeforeValidator(lambda part: {} if part is True else None if part is False else part),
    WrapSerializer(lambda part, serialise: False if part is None else serialise(part)),
]


class StoreSettings(Section):
    """`[store]`."""

    ratings: str | None = None  # The application's own table, or a SELECT.
    events: str | None = None  # Likewise.


class JobSettings(Section):
    """`[job]`."""

    keep_builds: int = Field(default=3, ge=1)
    keep_days: float = Field(default=7, gt=0)
    max_loss: float = Field(default=0.4, ge=0, le=1)


class Config(Section):
    """Every setting.

    >>> print(recsim.Config(items={"measure": "jaccard"}, users=False).to_toml().split()[:3])
    ['users', '=', 'false']
    """

    feedback: Literal["auto", "stars", "thumbs", "counts"] = "auto"
    dislike_below: float | None = None
    threads: int | None = Field(default=None, ge=1, le=1024)
    events: EventSettings = Field(default_factory=EventSettings)
    catalogue: CatalogueSettings = Field(default_factory=CatalogueSettings)
    items: ItemSettings = Field(default_factory=ItemSettings)
    users: Switch[NeighbourSettings] = Field(default_factory=NeighbourSettings)
    ratings: Switch[PredictionSettings] = Field(default_factory=PredictionSettings)
    queries: Switch[QuerySettings] = Field(default_factory=QuerySettings)
    content: Switch[ContentSettings] = Field(default_factory=ContentSettings)
    als: Switch[AlsSettings] = None
    store: StoreSettings = Field(default_factory=StoreSettings)
    job: JobSettings = Field(default_factory=JobSettings)

    def asks_for(self, part: str) -> bool:
        """Whether the user named this part, which makes it more than a default."""
        return part in self.model_fields_set and getattr(self, part) is not None

    def given(self) -> dict[str, Any]:
        """The settings that were given, as a mapping that `load_config` reads back."""
        return self.model_dump(mode="json", exclude_unset=True)

    def updated(self, **changes: Any) -> Config:
        """A copy with these top-level keys replaced."""
        return Config(**(self.given() | changes))

    def to_toml(self) -> str:
        import tomli_w

        return tomli_w.dumps(_without_none(self.given()))


ConfigSource = Config | Mapping[str, Any] | str | os.PathLike[str] | None


def load_config(source: ConfigSource) -> Config:
    if isinstance(source, Config):
        return source
    if source is None or isinstance(source, Mapping):
        return Config(**{str(key): value for key, value in (source or {}).items()})
    if not isinstance(source, str | os.PathLike):
        raise ConfigError(f"config={source!r}: give a Config, a mapping or a TOML file's path.")
    try:
        return Config(**tomllib.loads(Path(source).read_text(encoding="utf-8-sig")))
    except (OSError, ValueError) as error:
        raise ConfigError(f"{source}: {error}") from None


def _without_none(table: dict[str, Any]) -> dict[str, Any]:
    """TOML has no null: a key that is left out means the same."""
    return {
        key: _without_none(value) if isinstance(value, dict) else value
        for key, value in table.items()
        if value is not None
    }
