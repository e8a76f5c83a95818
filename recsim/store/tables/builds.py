"""Builds, stored as checksummed chunks. Of those with one name, one is live."""

import json
import re
import secrets
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from itertools import islice
from typing import Any

import sqlalchemy as sa

from recsim.data.cells import shown
from recsim.data.times import EPOCH, MICROSECOND
from recsim.errors import (
    DamagedBuildError,
    DatabaseError,
    InputError,
    NotBuiltError,
    RebuildRunningError,
)
from recsim.store import dialects
from recsim.store.connections.database import Database, Work
from recsim.store.schema import builds, chunks, name_in
from recsim.store.schema import state as facts
from recsim.store.tables import state

DEFAULT = "default"
POPULAR = "popular"  # Kept for an experiment's arm that needs no build of its own.

_CHUNK_BYTES = 1 << 20  # Escaped, it still fits the smallest usual max_allowed_packet.
_CHUNKS_A_TRANSACTION = 16  # Other writers get their turn in between.
_WHOLE = builds.select().where(builds.c.size.is_not(None)).order_by(builds.c.id.desc())
_parsed = lru_cache(4)(json.loads)


@dataclass(frozen=True)
class Build:
    """A published build. `info` has its counts, settings and stage times."""

    id: int
    token: str = field(repr=False)  # Unique across databases.
    created: datetime
    live: bool
    size: int  # In bytes.
    format: int
    revision: int  # The store's, when its data was read.
    info: dict[str, Any] = field(repr=False, hash=False)
    name: str = DEFAULT


def checked_name(name: object) -> str:
    if name == POPULAR:
        raise InputError('The name "popular" is that of the bestseller arm. Choose another.')
    if not (isinstance(name, str) and re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,29}", name)):
        raise InputError(
            f"name={name!r}: a build's name is up to 30 small letters, digits, dots and dashes."
        )
    return name


def publish(
    database: Database,
    pieces: Iterable[Any],
    format: int,
    revision: int,
    info: dict[str, Any],
    name: str = DEFAULT,
) -> Build:
    known = {"token": secrets.token_hex(16), "format": format, "revision": revision, "name": name}
    opening = builds.insert().values(**known, created=state.now(), info=json.dumps(info))
    number = database.write(lambda connection: connection.execute(opening).inserted_primary_key[0])
    size, count = 0, 0
    remaining = _cut(pieces)
    while some := list(islice(remaining, _CHUNKS_A_TRANSACTION)):
        rows = []
        for data in some:
            rows.append({"start": size, "checksum": zlib.crc32(data), "data": data})
            size, count = size + len(data), count + 1
        database.write(sa.Connection.execute, chunks.insert().values(build_id=number), rows)

    def go_live(connection: sa.Connection) -> Build:
        state.next_revision(connection)
        # A server's restart frees the rebuild lock. Going back could undo a purge made meanwhile.
        if (current := live(connection, name)) and current.revision > revision:
            raise DatabaseError(
                f"Build {current.id}, from newer data, went live meanwhile. It stays."
            )
        whole = builds.update().where(builds.c.id == number)
        connection.execute(whole.values(size=size, replaced=current and current.id))
        _set_live(connection, name, number)
        stored = sa.select(sa.func.count()).where(chunks.c.build_id == number)
        if connection.scalar(stored) != count or (build := live(connection, name)) is None:
            raise DatabaseError(f"Build {number} was pruned while it was stored. Rebuild again.")
        return build

    return make_live(database, go_live)


@contextmanager
def rebuild_lock(database: Database) -> Iterator[None]:
    database.check_schema()
    with database.lock("rebuild") as held:
        if not held:
            raise RebuildRunningError(f"Another rebuild of {database.name} is running.")
        yield


def make_live(database: Database, work: Work[Build]) -> Build:
    build = database.write(work)
    database.announce(build.token)
    return build


def contents(database: Database, build: Build) -> Iterator[bytes]:
    start, select = (
        0,
        (
            f"SELECT start, checksum, data FROM {database.name_of(chunks)} "
            f"WHERE build_id = ? AND start >= ? ORDER BY start LIMIT {_CHUNKS_A_TRANSACTION}"
        ),
    )
    while start < build.size:
        rows = database.fetch(select, build.id, start)
        for own_start, checksum, data in rows or [(start, None, b"")]:
            if own_start != start or zlib.crc32(data) != checksum:
                raise DamagedBuildError(
                    f"Build {build.id} is damaged, or has been pruned: its chunk at byte {start:,} "
                    "is missing or fails its checksum. Rebuild, or roll back."
                )
            start += len(data)
            yield bytes(data)


def listed(connection: sa.Connection) -> list[Build]:
    live_numbers = _live_numbers(connection).values()
    return [_build(row, row.id in live_numbers) for row in connection.execute(_WHOLE)]


def live(connection: sa.Connection, name: str = DEFAULT) -> Build | None:
    row = _row(connection, _live_numbers(connection).get(name))
    return None if row is None else _build(row, True)


def all_live(connection: sa.Connection) -> list[Build]:
    numbers = list(_live_numbers(connection).values())
    return [_build(row, True) for row in connection.execute(_WHOLE.where(builds.c.id.in_(numbers)))]


def live_sources(connection: sa.Connection) -> dict[str, Any]:
    """Which of the application's tables the live build read. A single write is waiting."""
    rows = dialects.of(connection).fetch_on(
        connection,
        f"SELECT b.info FROM {name_in(connection, builds)} b, {name_in(connection, facts)} s "
        "WHERE s.name = 'live_build' AND b.id = s.number",
    )
    return _parsed(rows[0][0]) if rows else {}


def drop_notes_on(connection: sa.Connection, user_keys: Iterable[str]) -> None:
    """A build's notes may name an account that looks shared, and `recsim status` shows them."""
    for build in listed(connection):
        notes = build.info.get("notes", [])
        if about_users := [note for note in notes if note.startswith("The user ")]:
            openings = tuple(f"The user {shown(key)} " for key in user_keys)
            if gone := [note for note in about_users if note.startswith(openings)]:
                info = build.info | {"notes": [note for note in notes if note not in gone]}
                connection.execute(
                    builds.update().filter_by(id=build.id).values(info=json.dumps(info))
                )


def rollback(connection: sa.Connection, name: str = DEFAULT) -> Build:
    """Back to the build that the live one replaced, and so never to one that was rolled back."""
    state.next_revision(connection)
    if (current := _row(connection, _live_numbers(connection).get(name))) is None:
        raise NotBuiltError(f"There is no {described(name)} yet, so nothing to roll back.")
    if (earlier := _row(connection, current.replaced)) is None:
        raise NotBuiltError(f"No build from before build {current.id} is kept. It stays live.")
    _set_live(connection, name, earlier.id)
    return _build(earlier, True)


def drop(connection: sa.Connection, name: str) -> None:
    state.next_revision(connection)
    if name not in _live_numbers(connection):
        raise InputError(f"There is no {described(name)}.")
    _set_live(connection, name, None)
    _keep_only(connection, connection.scalars(sa.select(builds.c.id).where(builds.c.name != name)))


def missing(name: str) -> NotBuiltError:
    if name == DEFAULT:
        return NotBuiltError("There is no build yet. Run `recsim rebuild` or recsim.rebuild().")
    return NotBuiltError(f"There is no {described(name)}. Run `recsim rebuild --name {name}`.")


def described(name: str) -> str:
    return "build" if name == DEFAULT else f'build named "{name}"'


def prune(connection: sa.Connection, keep: int, keep_days: float, name: str = DEFAULT) -> None:
    """Among the builds of one name. Also drops what a killed rebuild left behind."""
    state.lock(connection, "revision")  # Publishing and rolling back take it first.
    rows = {row.id: row for row in connection.execute(_WHOLE)}
    others = [rows.pop(row.id).id for row in list(rows.values()) if row.name != name]
    # Those that rolling back would reach come first.
    ranked, number = [], _live_numbers(connection).get(name)
    while number in rows:
        ranked.append(rows.pop(number))
        number = ranked[-1].replaced
    oldest = state.now() - keep_days * 86_400e6
    kept = [*ranked, *rows.values()][:keep]
    _keep_only(connection, [*others, *(row.id for row in kept if row.created >= oldest)])


def drop_before(connection: sa.Connection, revision: int) -> None:
    """All but the live builds, of those that were read earlier."""
    state.lock(connection, "revision")
    _keep_only(
        connection, connection.scalars(sa.select(builds.c.id).where(builds.c.revision >= revision))
    )


def _keep_only(connection: sa.Connection, kept: Iterable[int]) -> None:
    numbers = [*kept, *_live_numbers(connection).values()]
    connection.execute(builds.delete().where(builds.c.id.not_in(numbers)))
    connection.execute(chunks.delete().where(chunks.c.build_id.not_in(numbers)))


def _live_numbers(connection: sa.Connection) -> dict[str, int]:
    marked = facts.select().where(facts.c.name.startswith("live"), facts.c.number.is_not(None))
    return {row.name.partition(":")[2] or DEFAULT: row.number for row in connection.execute(marked)}


def _set_live(connection: sa.Connection, name: str, number: int | None) -> None:
    fact = "live_build" if name == DEFAULT else f"live:{name}"
    connection.execute(facts.delete().filter_by(name=fact))
    connection.execute(facts.insert().values(name=fact, number=number))


def _row(connection: sa.Connection, number: int | None) -> sa.Row[Any] | None:
    return connection.execute(_WHOLE.where(builds.c.id == number)).first()


def _build(row: sa.Row[Any], is_live: bool) -> Build:
    created, info = EPOCH + row.created * MICROSECOND, json.loads(row.info)
    return Build(
        row.id, row.token, created, is_live, row.size, row.format, row.revision, info, row.name
    )


def _cut(pieces: Iterable[Any]) -> Iterator[bytes]:
    parts: list[bytes] = []
    room = _CHUNK_BYTES
    for piece in pieces:
        rest = memoryview(piece)
        rest = rest.cast("B") if rest.nbytes else memoryview(b"")
        while len(rest) >= room:
            yield b"".join([*parts, rest[:room]])
            parts, rest, room = [], rest[room:], _CHUNK_BYTES
        parts.append(bytes(rest))
        room -= len(rest)
    if room < _CHUNK_BYTES:
        yield b"".join(parts)
