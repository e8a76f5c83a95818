"""All of one person's rows: moving them to another id, and handing them over."""

import math
from operator import itemgetter
from typing import Any

import numpy as np
import sqlalchemy as sa

from recsim.data.ids import FROM_KEY, IdKind, fingerprint, fits
from recsim.data.searches import ABSENT
from recsim.data.times import EPOCH, MICROSECOND, NO_TIME
from recsim.store import dialects, export, schema
from recsim.store.storage import Storage
from recsim.store.tables import (
    builds,
    erasures,
    events,
    keys,
    ratings,
    records,
    searches,
    sessions,
    shown,
    state,
)

_ALL_ROWS = 2**31 - 2


def merge(connection: sa.Connection, latest: dict[str, int], into: tuple[str, IdKind]) -> None:
    """`latest` has each user's key, with the time of its newest row outside recsim's tables."""
    state.lock_bulk(connection)
    (heir,) = keys.numbers_of(connection, "user", [into[0]], into[1], hold=True)
    times = {key: max(time, state.now()) for key, time in latest.items()}
    for key, number in keys.find(connection, schema.users, sorted(times), hold=True).items():
        # First, as it waits for the single writes that hold this id.
        keys.delete_among(connection, schema.users.c.id, [number])
        for table in schema.ratings, schema.searches, schema.events:
            if len(rows := records.read(connection, table, f"user_id = {number}").copy()):
                times[key] = max(times[key], int(rows["time"].max()))
                rows["user_id"] = heir
                _add(connection, table, rows, number)
                keys.delete_among(connection, table.c.user_id, [number])
        connection.execute(schema.erasures.update().filter_by(heir=number).values(heir=heir))
    builds.drop_notes_on(connection, times)
    shown.hand_over(connection, times, into[0])
    marks = {fingerprint(key): time for key, time in times.items()}
    erasures.record(connection, "user", marks, state.next_revision(connection), heir)


def export_user(storage: Storage, key: str) -> dict[str, Any]:
    database = storage.database
    kinds = database.read(state.kinds)
    found: dict[str, Any] = {"ratings": [], "events": [], "searches": [], "exports": {}}
    if keys.can_be_stored(key):
        found |= database.read(_own_rows, key) | {"exports": database.read(export.rows_of, key)}
        for name, table in storage.applications().items():
            columns, _ = table.rows_of(database, key, _ALL_ROWS)
            if "session" in columns:
                columns["session"] = sessions.numbers_or_absent(columns["session"]).tolist()
            found[name] = _as_rows(columns)
            kinds |= {f"{subject}_kind": kind for subject, kind in table.kinds().items()}

    def as_given(own: str | None, subject: str) -> Any:
        is_number = own and kinds[f"{subject}_kind"] == "integer" and fits(own, "integer")
        return FROM_KEY["integer"](str(own)) if is_number else own

    for name in "ratings", "events", "searches":
        found[name].sort(key=itemgetter("time"))
        for row in found[name]:
            row |= {"item": as_given(row["item"], "item"), "time": _in_iso(row["time"])}
    if keys.can_be_stored(key) and (lists := database.read(shown.of_user, key)):
        for row in lists:
            items = [as_given(item, "item") for item in row["items"]]
            row |= {"items": items, "time": _in_iso(row["time"])}
        found["shown"] = lists
    return {"user": as_given(key, "user")} | found


def _add(connection: sa.Connection, table: sa.Table, rows: np.ndarray, giver: int) -> None:
    if table is schema.events:
        # Where both have an equal event, the heir now has two.
        span = f"time BETWEEN {rows['time'].min()} AND {rows['time'].max()}"
        own = records.read(connection, table, f"user_id = {rows['user_id'][0]} AND {span}")
        orders = events.order_ids(connection, f"user_id = {giver}")
        events.insert(connection, events.numbered(records.joined([own, rows])), orders)
    else:
        merge = ratings.newer() if table is schema.ratings else searches.MORE
        dialects.of(connection).write_records(connection, table, rows, merge)


def _own_rows(connection: sa.Connection, key: str) -> dict[str, list[dict[str, Any]]]:
    if (number := keys.find(connection, schema.users, [key]).get(key)) is None:
        return {}
    theirs, found = f"user_id = {number}", {}
    texts = {"item_id": schema.items.c.key, "query_id": schema.queries.c.text}
    for table in schema.ratings, schema.events, schema.searches:
        rows = records.read(connection, table, theirs)
        columns = {}
        for field in rows.dtype.names or ():
            cells = rows[field].tolist()
            if field in texts:
                cells = list(map(keys.texts_of(connection, texts[field], set(cells)).get, cells))
            elif field == "type_id":
                cells = list(map(events.type_names(connection).get, cells))
            elif field == "order":
                cells = list(map(events.order_ids(connection, theirs).get, cells))
            elif field == "quantity":
                cells = rows[field].astype(str).astype(float).tolist()  # 0.1, not 0.10000000149.
            elif field == "results":
                cells = [None if cell == ABSENT else cell for cell in cells]
            if field not in ("user_id", "repeat"):
                columns[field.removesuffix("_id")] = cells
        found[table.name.removeprefix(schema.PREFIX)] = _as_rows(columns)
    return found


def _as_rows(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    if "session" in columns:
        columns["session"] = list(map(sessions.label_of, columns["session"]))
    return [
        {
            name: None if isinstance(cell, float) and math.isnan(cell) else cell
            for name, cell in zip(columns, row, strict=True)
        }
        for row in zip(*columns.values(), strict=True)
    ]


def _in_iso(time: int) -> str | None:
    return None if time == NO_TIME else (EPOCH + time * MICROSECOND).isoformat()
