"""Settings of the event log."""

from pydantic import Field

from recsim.config.section import Windowed


class EventSettings(Windowed):
    """`[events]`."""

    goal: str | None = None  # None: purchases where there are enough, else every positive event.
    anonymous_users: list[str | int] = Field(default_factory=list)  # Ids that stand for "a guest".

    def guests(self) -> frozenset[str]:
        """Their keys."""
        return frozenset(map(str, self.anonymous_users))
