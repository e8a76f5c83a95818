"""The part of `Store` that is about builds, and about experiments between them."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from recsim.data.cells import checked_key
from recsim.errors import InputError
from recsim.store.connections.database import Database
from recsim.store.storage import Storage
from recsim.store.tables import builds, experiments
from recsim.store.tables.builds import DEFAULT, Build

if TYPE_CHECKING:
    import pandas as pd

_MOST_ARMS = 10
_MOST_DAYS = 3650


class BuildVerbs:
    _database: Database
    _storage: Storage

    def builds(self) -> list[Build]:
        """The kept builds of every name, newest first.

        >>> assert store.builds()[0].live
        """
        return self._database.read(builds.listed)

    def rollback(self, *, name: str = DEFAULT) -> Build:
        """Make the build that the live one replaced live again.

        >>> assert recsim.rebuild(store).id > store.rollback().id
        """
        return builds.make_live(
            self._database, partial(builds.rollback, name=builds.checked_name(name))
        )

    def drop_build(self, name: str) -> None:
        """Delete every build of this name. The default can't be dropped.

        >>> store.drop_build(recsim.rebuild(store, name="b").name)
        """
        if builds.checked_name(name) == DEFAULT:
            raise InputError("The default build can't be dropped. Rebuild, or roll back.")
        self._database.change(experiments.drop_build, name)

    def start_experiment(
        self, name: str, arms: Sequence[str], *, days: float = 90, keep_days: float = 90
    ) -> None:
        """Split the users between builds. The first arm is the control; "popular" needs no build.

        It stops by itself after `days`. What it showed is deleted `keep_days` after its end.

        >>> store.start_experiment("trial", ["popular", "default"])
        """
        name = checked_key(name, None, "experiment")
        names = [] if isinstance(arms, str) or not isinstance(arms, Sequence) else list(arms)
        if not 2 <= len(set(map(str, names))) == len(names) <= _MOST_ARMS:
            raise InputError(
                f"arms={arms!r}: give a list of 2 to {_MOST_ARMS} different builds, "
                'such as ["default", "popular"].'
            )
        for option, value in {"days": days, "keep_days": keep_days}.items():
            if not (isinstance(value, int | float) and 0 < value <= _MOST_DAYS):
                raise InputError(f"{option}={value!r}: give a number above 0, up to {_MOST_DAYS}.")
        started = self._database.write(experiments.start, name, names, days, keep_days)
        self._database.announce(started.token)

    def stop_experiment(self, name: str) -> None:
        """Give every user the default build again. The results stay.

        >>> store.start_experiment("trial", ["popular", "default"])
        >>> store.stop_experiment("trial")
        """
        self._database.change(experiments.stop, str(name))

    def experiment_results(
        self, name: str, *, placement: str | None = None, by_placement: bool = False
    ) -> "pd.DataFrame":
        """By arm: users, conversion, its lift over the control, low, high, verdict and more_users.

        The same follows for clicks and revenue, as in `clicks_lift`. `placement` keeps to the lists
        shown there, and `by_placement` gives a row for each placement and arm.

        >>> store.start_experiment("trial", ["popular", "default"])
        >>> store.experiment_results("trial")["users"].to_dict()
        {'popular': 0, 'default': 0}
        """
        from recsim.store.outcomes import results

        return results(self._storage, str(name), placement, by_placement)
