"""Settings of the item-based ranking."""

from collections.abc import Iterator
from typing import Any

from pydantic import Field, model_serializer

from recsim.config.neighbourhood import NeighbourSettings

MAX_WINDOW = 120  # Distances are kept in bytes, as half steps.
_OF_TIMELINE = ("window", "fade", "backwards", "prior", "trend")
_OF_BOTH = ("a", "b", "g", *_OF_TIMELINE)


class ItemSettings(NeighbourSettings):
    """`[items]`. Under measure = "auto" the ranking learns, unless a key of the formulas is set.

    A formula then runs, and a key that is left out takes its value from `AUTO`.
    """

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
        chosen = self.model_fields_set | (type(self).model_fields.keys() - {"k", *AUTO["timeline"]})
        return {key: value for key, value in serialise(self).items() if key in chosen}

    @property
    def learns(self) -> bool:
        return self.measure == "auto" and not self._formula_keys()

    def notes(self, running: ItemSettings) -> Iterator[str]:
        """Why a key doesn't do what its user may expect, given the `resolved` settings."""
        keys = self._formula_keys()
        if self.measure == "auto":
            yield (
                f"[items] sets {', '.join(keys)}, so the ranking is the formula {running.measure}. "
                "Leave that out, and it learns from the data."
            )
        unread = {"timeline": (), "damped_cosine": _OF_TIMELINE}.get(running.measure, _OF_BOTH)
        if idle := [key for key in keys if key in unread]:
            timeless = self.measure in ("auto", "timeline")
            reason = (
                "the times don't say what users did next"
                if timeless
                else "the measure has no such key"
            )
            yield f"[items] {', '.join(idle)} had no effect: {reason}, and {running.measure} ran."

    def _formula_keys(self) -> list[str]:
        used = {
            "overlap": self.overlap,
            "shrinkage": self.shrinkage,
            "min_support": self.min_support > 1,
        }
        given = self.model_fields_set & AUTO["timeline"].keys()
        return sorted([*given, *(key for key, value in used.items() if value)])

    def resolved(self, *, timed: bool) -> ItemSettings:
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
