"""The part of `Store` that is about builds, and about experiments between them."""

from recsim.store.connections.database import Database
from recsim.store.storage import Storage
from recsim.store.tables import builds
from recsim.store.tables.builds import Build


class BuildVerbs:
    _database: Database
    _storage: Storage

    def builds(self) -> list[Build]:
        """The kept builds, newest first.

        >>> assert store.builds()[0].live
        """
        return self._database.read(builds.listed)

    def rollback(self) -> Build:
        """Make the build that the live one replaced live again.

        >>> assert recsim.rebuild(store).id > store.rollback().id
        """
        return builds.make_live(self._database, builds.rollback)
