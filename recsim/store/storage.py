"""Where a store's ratings and events lie: in recsim's tables, or in the application's."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from recsim.errors import ConfigError, InputError
from recsim.files.columns.subjects import EVENTS, RATINGS
from recsim.store.application.selects import TableSource
from recsim.store.application.table import ApplicationTable
from recsim.store.connections.database import Database, Work
from recsim.store.schema import PREFIX
from recsim.store.tables import builds

_SUBJECTS = {subject.name: subject for subject in (RATINGS, EVENTS)}


class Storage(NamedTuple):
    database: Database
    # Those of "ratings" and "events" whose table was named. None is recsim's own.
    named: Mapping[str, ApplicationTable | None] = {}

    def applications(self) -> dict[str, ApplicationTable]:
        return {name: table for name, table in self.named.items() if table}

    def reading_from(self, **sources: TableSource | None) -> Storage:
        named = dict(self.named)
        for name, source in sources.items():
            if isinstance(source, str) and source == PREFIX + name:
                named[name] = None
            elif source is not None:
                named[name] = ApplicationTable(_SUBJECTS[name], source)
        return Storage(self.database, named)

    def as_configured(self, settings: Any) -> Storage:
        """As a config's `[store]` says."""
        return self.reading_from(**{name: getattr(settings, name) or None for name in _SUBJECTS})

    def as_built(self, build: builds.Build | None) -> Storage:
        """Reading from where this build's rows came."""
        sources = {}
        for name in _SUBJECTS.keys() - self.applications().keys():
            if build and (source := build.info.get(f"application_{name}")):
                if not isinstance(source, str):
                    raise ConfigError(
                        f"Build {build.id} was made from the application's own {name}. Open the "
                        f"Store with the same `{name}=`, so that live histories come from there."
                    )
                sources[name] = source
        return self.reading_from(**sources)

    def described(self) -> dict[str, str | bool]:
        """For a build to record: False for recsim's table, else the text, or True for a select."""
        sources = {name: table.source for name, table in self.applications().items()}
        return {
            f"application_{name}": own
            if isinstance(own := sources.get(name), str)
            else own is not None
            for name in _SUBJECTS
        }

    def write_own[Result](self, name: str, work: Work[Result], *arguments: Any) -> Result:
        """A write to recsim's "ratings" or "events", unless nothing would read it."""

        def checked(connection: sa.Connection) -> Result:
            self.require_own(connection, name)
            return work(connection, *arguments)

        return self.database.write(checked)

    def require_own(self, connection: sa.Connection, name: str) -> None:
        if self.named.get(name):
            raise InputError(
                f"This store reads the application's own {name}, and never writes to them. "
                "Change them in that table."
            )
        if name not in self.named and builds.live_sources(connection).get(f"application_{name}"):
            raise InputError(
                f"The live build reads the application's own {name}, so this would never be used. "
                "Change them in that table. To move to recsim's, write through "
                f'Store(url, {name}="{PREFIX}{name}"), and rebuild from there.'
            )
