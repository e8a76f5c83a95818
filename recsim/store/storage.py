"""Where a store's data lies: in recsim's tables, or in the application's."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from recsim.errors import ConfigError, InputError
from recsim.files.columns.subjects import RATINGS
from recsim.store import schema
from recsim.store.application.selects import TableSource
from recsim.store.application.table import ApplicationTable
from recsim.store.connections.database import Database, Result, Work
from recsim.store.tables import builds


class Storage(NamedTuple):
    database: Database
    application: ApplicationTable | None = None
    insists_on_own: bool = False  # Whether recsim's own table was named.

    def reading_from(self, source: TableSource | None) -> "Storage":
        if source is None:
            return self
        if isinstance(source, str) and source == schema.ratings.name:
            return Storage(self.database, None, True)
        return Storage(self.database, ApplicationTable(RATINGS, source))

    def as_built(self, build: builds.Build | None) -> "Storage":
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

    def write_own(self, work: Work[Result], *arguments: Any) -> Result:
        """A write to recsim's ratings, unless nothing would read it."""

        def checked(connection: sa.Connection) -> Result:
            self.require_own(connection)
            return work(connection, *arguments)

        return self.database.write(checked)

    def require_own(self, connection: sa.Connection) -> None:
        if self.application is not None:
            raise InputError(
                "This store reads the application's own ratings, and never writes to them. "
                "Change them in that table."
            )
        if not self.insists_on_own and builds.live_sources(connection).get("application_ratings"):
            raise InputError(
                "The live build reads the application's own ratings, so this would never be used. "
                "Change them in that table. To move to recsim's, write through "
                f'Store(url, ratings="{schema.ratings.name}"), and rebuild from there.'
            )
