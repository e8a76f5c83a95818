"""What was shown to whom during an experiment."""

import json
import secrets
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json

from recsim.store import dialects
from recsim.store.schema import experiments, shown
from recsim.store.tables import keys, state

# The user's key, the time, the experiment's id, the arm, the placement and the items' keys.
Showing = tuple[str, int, int, int, str, list[str]]

_ROWS_A_FETCH = 20_000


def add(connection: sa.Connection, showings: Sequence[Showing]) -> None:
    # Two processes may show a user a list in the same microsecond.
    numbered = enumerate(showings, secrets.randbits(30))
    rows = [
        (user, time, nonce, experiment, arm, placement, _to_json(items))
        for nonce, (user, time, experiment, arm, placement, items) in numbered
    ]
    if rows:
        dialects.of(connection).insert_rows(connection, shown, rows)


def lock(connection: sa.Connection) -> None:
    """Writers and erasures take turns."""
    state.lock(connection, "shown_lock")


def of_experiment(connection: sa.Connection, experiment_id: int) -> Iterator[sa.Row[Any]]:
    """User, arm, placement, time and the items as JSON: user by user, oldest first."""
    columns = shown.c["user_key", "arm", "placement", "time", "item_keys"]
    select = sa.select(*columns).filter_by(experiment_id=experiment_id)
    select = select.order_by(shown.c.user_key, shown.c.time)
    with connection.execute(select.execution_options(yield_per=_ROWS_A_FETCH)) as rows:
        yield from rows


def of_user(connection: sa.Connection, user_key: str) -> list[dict[str, Any]]:
    select = sa.select(experiments.c.name, experiments.c.arms, shown).filter(
        shown.c.user_key == user_key
    )
    select = select.join(shown, shown.c.experiment_id == experiments.c.id)
    return [
        {
            "experiment": row.name,
            "arm": json.loads(row.arms)[row.arm],
            "placement": row.placement,
            "time": row.time,
            "items": json.loads(row.item_keys),
        }
        for row in connection.execute(select.order_by(shown.c.time))
    ]


def hand_over(connection: sa.Connection, user_keys: Iterable[str], heir: str) -> None:
    lock(connection)
    for part in keys.in_parts(sorted(user_keys)):
        connection.execute(shown.update().where(shown.c.user_key.in_(part)).values(user_key=heir))


def forget(connection: sa.Connection, subject: str, erased: set[str]) -> None:
    lock(connection)
    if subject == "user":
        keys.delete_among(connection, shown.c.user_key, erased)
        return
    select = sa.select(*shown.c["user_key", "time", "nonce", "item_keys"])
    with connection.execute(select.execution_options(yield_per=_ROWS_A_FETCH)) as rows:
        changes = [
            {
                "u": user,
                "t": time,
                "n": nonce,
                "item_keys": _to_json([item for item in items if item not in erased]),
            }
            for user, time, nonce, text in rows
            if not erased.isdisjoint(items := json.loads(text))
        ]
    if changes:
        own: dict[str, Any] = {
            "user_key": sa.bindparam("u"),
            "time": sa.bindparam("t"),
            "nonce": sa.bindparam("n"),
        }
        connection.execute(shown.update().filter_by(**own), changes)


def _to_json(items: list[str]) -> str:
    return to_json(items).decode()  # In a quarter of the json module's time.
