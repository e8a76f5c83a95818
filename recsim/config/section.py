"""What all tables of settings share."""

import time
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from recsim.errors import ConfigError, nearest_hint


class Section(BaseModel):
    """A frozen table of settings, whose mistakes are `ConfigError`s that name their place."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    def __init__(self, /, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise ConfigError(_describe(error)) from None

    # Nested tables then skip __init__, so an error keeps its whole path.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, settings: Any) -> Any:
        if isinstance(settings, Mapping):
            for key in settings.keys() - cls.model_fields.keys():
                raise ValueError(f'unknown key "{key}". {nearest_hint(key, cls.model_fields)}')
        return settings


class Windowed(Section):
    """Settings of a log, of which a build may read only the newest days."""

    window_days: float | None = Field(default=None, gt=0, le=100_000)

    def window_start(self) -> int | None:
        """In microseconds."""
        return int((time.time() - self.window_days * 86_400) * 1e6) if self.window_days else None


def _describe(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"])) or "config"
    if problem["type"] == "value_error":
        return f"{place}: {problem['msg'].removeprefix('Value error, ')}"
    return f"{place} = {problem['input']!r}: {problem['msg']}."
