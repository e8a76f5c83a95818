"""Experiments: which builds are compared, from when and until when. One runs at a time."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from recsim.errors import InputError, nearest_hint
from recsim.store.schema import experiments, shown
from recsim.store.tables import builds, state

DAY = 86_400_000_000


class Experiment(NamedTuple):
    id: int
    name: str
    arms: tuple[str, ...]  # The first is the control.
    started: int
    ends: int  # When it was stopped, or else when it stops by itself.
    kept_for: int | None  # How long after that what was shown is deleted. None once it is.

    @property
    def token(self) -> str:
        return f"experiment {self.name}"

    def arm_of(self, user_key: str) -> int:
        """The name is part of the hash, so that each experiment splits the users afresh."""
        text = f"{self.name}\0{user_key}".encode(errors="surrogatepass")
        return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest()) % len(self.arms)


def start(
    connection: sa.Connection, name: str, arms: Sequence[str], days: float, keep_days: float
) -> Experiment:
    state.next_revision(connection)
    if other := running(connection):
        raise InputError(f'The experiment "{other.name}" is running. Stop it first.')
    if any(name == other.name for other in listed(connection)):
        raise InputError(f'There has been an experiment "{name}" already. Choose another name.')
    known = [*(build.name for build in builds.all_live(connection)), builds.POPULAR]
    if builds.DEFAULT not in known:
        raise builds.missing(builds.DEFAULT)
    for arm in arms:
        if arm not in known:
            raise InputError(
                f'There is no build named "{arm}". {nearest_hint(arm, known)} '
                f'To make one, call recsim.rebuild(store, config, name="{arm}").'
            )
    now = state.now()
    times = {"started": now, "ends": now + int(days * DAY), "kept_for": int(keep_days * DAY)}
    connection.execute(experiments.insert().values(name=name, arms=json.dumps(arms), **times))
    return named(connection, name)


def stop(connection: sa.Connection, name: str) -> None:
    state.next_revision(connection)
    experiment = named(connection, name)
    ends = min(experiment.ends, state.now())
    connection.execute(experiments.update().filter_by(id=experiment.id).values(ends=ends))


def drop_build(connection: sa.Connection, name: str) -> None:
    builds.drop(connection, name)
    if (experiment := running(connection)) and name in experiment.arms:
        raise InputError(f'The experiment "{experiment.name}" uses that build. Stop it first.')


def listed(connection: sa.Connection, *conditions: Any) -> list[Experiment]:
    """Newest first."""
    rows = connection.execute(
        experiments.select().where(*conditions).order_by(experiments.c.id.desc())
    )
    return [Experiment(*row)._replace(arms=tuple(json.loads(row.arms))) for row in rows]


def running(connection: sa.Connection) -> Experiment | None:
    return next(iter(listed(connection, experiments.c.ends > state.now())), None)


def named(connection: sa.Connection, name: str) -> Experiment:
    known = {experiment.name: experiment for experiment in listed(connection)}
    if name not in known:
        hint = nearest_hint(name, known) if known else "None has been started."
        raise InputError(f"There is no experiment {name!r}. {hint}")
    return known[name]


def prune(connection: sa.Connection) -> None:
    """An experiment's lists go all at once, as some of them would give a wrong result."""
    for old in listed(connection, experiments.c.ends + experiments.c.kept_for < state.now()):
        connection.execute(shown.delete().filter_by(experiment_id=old.id))
        connection.execute(experiments.update().filter_by(id=old.id).values(kept_for=None))
