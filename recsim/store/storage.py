"""Where a store's data lies: in recsim's tables, or in the application's."""

from typing import NamedTuple

from recsim.errors import ConfigError
from recsim.store.application.ratings import ApplicationRatings
from recsim.store.application.selects import RatingsSource
from recsim.store.connections.database import Database
from recsim.store.tables import keys, ratings
from recsim.store.tables.builds import Build


class Storage(NamedTuple):
    database: Database
    application: ApplicationRatings | None = None

    def reading_from(self, source: RatingsSource | None) -> "Storage":
        return self if source is None else Storage(self.database, ApplicationRatings(source))

    def as_built(self, build: Build | None) -> "Storage":
        """Reading ratings from where this build's came."""
        if not build or self.application or not (source := build.info.get("application_ratings")):
            return self
        if isinstance(source, str):
            return self.reading_from(source)
        raise ConfigError(
            f"Build {build.id} was made from the application's own ratings. "
            "Open the Store with the same `ratings=`, so that live histories come from there too."
        )

    def described(self) -> dict[str, str | bool]:
        """For a build to record: False for own ratings, else the text, or True for a select."""
        source = self.application and self.application.source
        return {"application_ratings": source if isinstance(source, str) else source is not None}

    def history(self, user_key: str) -> list[ratings.HistoryRow]:
        """A user's rows, in any order."""
        read = self.application.history if self.application else ratings.history
        return read(self.database, user_key) if keys.can_be_stored(user_key) else []
