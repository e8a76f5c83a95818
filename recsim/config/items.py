"""Settings of the item-based ranking."""

from typing import Any

from pydantic import Field, model_serializer

from recsim.config.neighbourhood import NeighbourSettings

MAX_WINDOW = 120  # Distances are kept in bytes, as half steps.


class ItemSettings(NeighbourSettings):
    """`[items]`. Under measure = "auto", a key that is left out takes its value from `AUTO`."""

    recency: float = Field(default=1.0, ge=0, le=4)
    overlap: float = Field(default=0.0, ge=0, le=4)
    # The rest shape the timeline measure: see neighbourhood/timeline.py.
    window: int = Field(default=20, ge=1, le=MAX_WINDOW)
    fade: float = Field(default=0.5, ge=0, le=2)
    backwards: float = Field(default=0.5, ge=0, le=2)
    prior: float = Field(default=0.0, ge=0, le=1e6)
    trend: float = Field(default=0.0, ge=0, le=2)

    @model_serializer(mode="wrap")
    def _leave_out_unset(self, serialise: Any) -> dict[str, Any]:
        """Read back, a written default would count as a choice and override `AUTO`."""
        chosen = self.model_fields_set | (type(self).model_fields.keys() - AUTO["timeline"].keys())
        return {key: value for key, value in serialise(self).items() if key in chosen}

    def resolved(self, *, timed: bool) -> "ItemSettings":
        """With the measure that runs in place of "auto" or "timeline", and all its values."""
        if self.measure not in ("auto", "timeline"):
            return self
        measure = "timeline" if timed else "damped_cosine"
        chosen = AUTO[measure] if self.measure == "auto" else {}
        return ItemSettings(**{**chosen, **self.model_dump(exclude_unset=True), "measure": measure})


# Chosen on validation splits of four public data sets, from the middle of broad optima.
AUTO: dict[str, dict[str, Any]] = {
    "damped_cosine": {"a": 0.7, "b": 0.1, "g": 0.6, "recency": 0.7},
    "timeline": {
        "a": 0.55,
        "b": 0.35,
        "g": 0.6,
        "recency": 0.7,
        "window": 40,
        "fade": 0.4,
        "backwards": 0.35,
        "prior": 30.0,
        "trend": 0.2,
    },
}
