"""From what `ratings=` or `events=` was given to the statements that read it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from recsim.data.ids import FROM_KEY, IdKind, fingerprint, fits, kind_of
from recsim.data.times import EPOCH, MICROSECOND
from recsim.errors import InputError
from recsim.files import ReadOptions
from recsim.files.columns.layout import SAMPLE_ROWS, Reading
from recsim.files.columns.subjects import Subject, plain
from recsim.store import dialects
from recsim.store.schema import erasures, schema_of, state

TableSource = str | sa.FromClause | sa.SelectBase | sa.TextClause

_SQL = re.compile(r"\s*(\(|--|/\*|(select|with)\b)", re.IGNORECASE)
_UUID_AS_HEX = re.compile(r"[0-9a-f]{12}[1457][0-9a-f]{3}[89ab][0-9a-f]{15}")
_NAMES_A_SCHEMA = re.compile(r"""\bfrom\s+(\w+|"[^"]+"|`[^`]+`)\.""", re.IGNORECASE)
_EXAMPLES = {
    "ratings": "buyer AS user_id, sku AS item_id, stars AS rating, day AS time FROM reviews",
    "events": "buyer AS user_id, sku AS item_id, basket AS order_id, day AS time FROM lines",
}
_USER, _FINGERPRINT, _MOST = "recsim_user", "recsim_fingerprint", "recsim_most"
_REVISION = sa.select(state.c.number).filter_by(name="revision").scalar_subquery()
_ERASED_AT = (
    sa.select(erasures.c.time)
    .filter_by(subject="user", fingerprint=sa.bindparam(_FINGERPRINT))
    .scalar_subquery()
)


class Selects(NamedTuple):
    roles: list[str]  # The subject's, then any qualifiers, such as an order's status.
    everything: sa.Select[Any]  # A column a role.
    history: sa.Select[Any] | None  # Also the row's key, the revision and the user's erasure.
    columns: dict[str, sa.ColumnElement[Any]]  # By role, and perhaps "row", the key.
    kinds: dict[str, IdKind]  # Of the first row's ids.
    table: sa.Table | None  # If the source is one, with no types that convert its values.
    has_dates: bool  # Whether the database knows the times as such.

    def since(self, time: int | None) -> Selects:
        """Without most rows from before that time. A day's slack allows for any zone."""
        if time is None or not self.has_dates:
            return self
        column, day = self.columns["time"], (EPOCH + time * MICROSECOND).date() - timedelta(days=1)
        recent = sa.or_(column >= datetime(day.year, day.month, day.day), column.is_(None))
        return self._replace(everything=self.everything.where(recent))

    def of_user(self, key: str, most: int) -> tuple[sa.Select[Any], dict[str, Any]] | None:
        """None where the column can't hold such an id, and a server would raise."""
        if self.history is None or not _can_hold(kind := self.kinds["user"], key):
            return None
        user, select = FROM_KEY[kind](key), self.history
        if _is_too_wide_to_bind(user):
            select = _history(self.everything, self.columns, sa.literal_column(key))
        return select, {_USER: user, _FINGERPRINT: fingerprint(key), _MOST: most}

    def newest_first(self, select: sa.Select[Any]) -> sa.Select[Any]:
        """In terms that no index offers: a planner might go through everyone's rows by one."""
        if (time := self.columns.get("time")) is not None:
            select = select.order_by(time.is_(None), time.desc())
        if (row := self.columns.get("row")) is not None:
            select = select.order_by((row + 0).desc())
        return select

    def times_of(self, subject: str, keys: Sequence[str]) -> sa.Select:
        """The id and the time of each row of these users or items."""
        column, kind = self.columns[subject], self.kinds[subject]
        ids = [FROM_KEY[kind](key) for key in keys if _can_hold(kind, key)]
        type_ = _type_to_bind(column, kind)
        wanted = [
            sa.literal_column(str(id_)) if _is_too_wide_to_bind(id_) else sa.literal(id_, type_)
            for id_ in ids
        ]
        rows = self.everything.order_by(None).where(column.in_(wanted))
        return rows.with_only_columns(column, self.columns["time"])


def selects_for(connection: sa.Connection, subject: Subject, source: TableSource) -> Selects | None:
    """None while there is no row to show what the columns hold."""
    rows, is_table = _rows(connection, subject.name, source)
    columns = list(rows.c)
    sample = connection.execute(sa.select(rows).limit(SAMPLE_ROWS)).all()
    roles = _roles(subject, [column.name for column in columns], sample, is_table)
    named: dict[str, Any] = {role: columns[at] for role, at in roles.items() if role != "title"}
    if (visitor := named.pop("visitor", None)) is not None:  # A request looks only users up.
        named.setdefault("session", visitor)
    if "time" in named:
        named["time"] = dialects.of(connection).in_utc(connection, named["time"], rows)
    listed = list(subject.roles | named)
    # Among ratings, a guest's order is of no use.
    owners = [named[role].is_not(None) for role in ("user", "order", "session") if role in named]
    everything = sa.select(
        *(named.get(role, sa.null()).label(f"the_{role}") for role in listed)
    ).where(named["item"].is_not(None), sa.or_(*owners))
    key = list(rows.primary_key) if is_table and sample else []
    if len(key) == 1 and isinstance(sample[0]._mapping[key[0]], int):
        named["row"] = key[0]  # It says which of two rows is the later.
        everything = everything.order_by(key[0] if "rating" in roles else None)
    unordered, user, history = everything.order_by(None).limit(1), named.get("user"), None
    if user is not None and (
        first := connection.execute(unordered.where(user.is_not(None))).first()
    ):
        kinds = {"user": kind_of(first.the_user), "item": kind_of(first.the_item)}
        wanted = sa.bindparam(_USER, type_=_type_to_bind(user, kinds["user"]))
        history = _history(everything, named, wanted)
    elif first := connection.execute(unordered).first():
        kinds = {"item": kind_of(first.the_item)}
    else:
        return None
    # Read as JSON, bytes would pass for text.
    is_plain = isinstance(source, str) and not any(
        isinstance(named[role].type, sa.Uuid) or isinstance(cell, bytes | memoryview)
        for role, cell in zip(listed, first, strict=True)
        if role in named
    )
    table = rows if is_plain and isinstance(rows, sa.Table) else None
    return Selects(
        listed, everything, history, named, kinds, table, isinstance(first.the_time, date)
    )


def _can_hold(kind: IdKind, key: str) -> bool:
    return fits(key, kind) and (kind != "integer" or len(key) <= 64)


def _is_too_wide_to_bind(id_: Any) -> bool:
    return isinstance(id_, int) and not -(2**63) <= id_ < 2**63


def _type_to_bind(column: sa.ColumnElement[Any], kind: IdKind) -> Any:
    # A narrower type would make the server refuse a large number.
    wide = kind == "integer" and not isinstance(column.type, sa.TypeDecorator)
    return sa.BigInteger if wide else column.type


def _history(everything: sa.Select[Any], columns: dict[str, Any], user: Any) -> sa.Select[Any]:
    more = columns.get("row", sa.null()).label("the_row"), _REVISION, _ERASED_AT
    own = everything.order_by(None).add_columns(*more).where(columns["user"] == user)
    return own.limit(sa.bindparam(_MOST, type_=sa.Integer))


def _rows(
    connection: sa.Connection, option: str, source: TableSource
) -> tuple[sa.FromClause, bool]:
    """Also whether it is a whole table, whose columns may stand in any order."""
    if isinstance(source, str):
        if not _SQL.match(source):
            return _table(connection, option, source), True
        # A colon would start a parameter, and a last comment would swallow the closing bracket.
        source = sa.text(source.strip().rstrip(";").replace(":", r"\:") + "\n")
    if isinstance(source, sa.TextClause):
        if (schema := schema_of(connection)) and not _NAMES_A_SCHEMA.search(source.text):
            raise InputError(
                f"{option}= is SQL text, which would not be read in this store's schema. "
                f"Name the schema of each table, as in: FROM {schema}.orders"
            )
        nothing = sa.select(sa.text("*")).select_from(source.columns().subquery()).limit(0)
        with connection.execute(nothing) as result:
            source = source.columns(*(sa.column(sa.quoted_name(n, True)) for n in result.keys()))  # noqa: SIM118
    if isinstance(source, sa.SelectBase):
        return source.subquery(), False
    return source, True


def _table(connection: sa.Connection, option: str, full_name: str) -> sa.Table:
    """Only UUIDs get a type: SQLAlchemy's would refuse much of what SQLite lets a column hold."""
    inspector = sa.inspect(connection)
    prefix, _, name = full_name.rpartition(".")
    given = prefix or None
    # Neither the inspector nor a plain `sa.table` applies the map.
    schema = (connection.get_execution_options().get("schema_translate_map") or {}).get(
        given, given
    )
    if not inspector.has_table(name, schema):
        raise InputError(
            f"{option}={full_name!r}: there is no such table. Name one, or give a SELECT."
        )
    if name not in (known := inspector.get_table_names(schema)):  # SQLite ignores letter case.
        name = next((own for own in known if own.lower() == name.lower()), name)
    key = inspector.get_pk_constraint(name, schema)["constrained_columns"]
    everything = sa.select(sa.text("*")).select_from(sa.table(name, schema=schema))
    with connection.execute(everything.limit(SAMPLE_ROWS)) as result:
        names, sample = list(result.keys()), result.all()

    def holds_uuids(at: int) -> bool:
        """As SQLAlchemy and Django keep them where the database has no such type."""
        cells = [row[at] for row in sample if row[at] is not None]
        if not cells or not all(isinstance(c, str) and _UUID_AS_HEX.fullmatch(c) for c in cells):
            return False
        declared = {own["name"]: own["type"] for own in inspector.get_columns(name, schema)}
        return isinstance(declared.get(names[at]), sa.CHAR)

    columns: list[Any] = [
        sa.Column(
            own, sa.Uuid(native_uuid=False) if holds_uuids(at) else None, primary_key=own in key
        )
        for at, own in enumerate(names)
    ]
    return sa.Table(name, sa.MetaData(), *columns, schema=given)


def _roles(
    subject: Subject, names: list[str], sample: Sequence[Any], is_table: bool
) -> dict[str, int]:
    def cells(at: int) -> list[Any]:
        return [row[at] for row in sample if row[at] is not None]

    def contradicts(role: str, name: str) -> bool:
        others = (ranks for other, ranks in subject.roles.items() if other != role)
        return any(plain(name) in rank for ranks in others for rank in ranks)

    reading = Reading(subject, ReadOptions())
    try:
        return reading.layout(names, cells, f"{subject.name}=").roles
    except InputError:
        if not is_table and subject.least_columns <= len(names) <= len(subject.roles):
            with suppress(InputError):
                roles = reading.layout(len(names), cells, f"{subject.name}=").roles
                if not any(contradicts(role, names[at]) for role, at in roles.items()):
                    return roles
    raise InputError(
        f"{subject.name}= has the columns {', '.join(names)}, and it isn't clear which is "
        f"which. Say so in a SELECT, as in: SELECT {_EXAMPLES[subject.name]}. "
        "The last two are optional."
    )
