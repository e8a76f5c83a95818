"""From what `ratings=` was given to the statements that read it."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from recsim.data.ids import FROM_KEY, IdKind, fingerprint, fits, kind_of
from recsim.data.reading import ReadOptions
from recsim.data.reading.layout import named_layout, unnamed_layout
from recsim.data.reading.subjects import RATINGS, plain
from recsim.data.reading.table import SAMPLE_ROWS
from recsim.errors import InputError
from recsim.store.schema import erasures, state

RatingsSource = str | sa.FromClause | sa.SelectBase | sa.TextClause

_SQL = re.compile(r"\s*(\(|--|/\*|(select|with)\b)", re.IGNORECASE)
_USER, _FINGERPRINT = "recsim_user", "recsim_fingerprint"
_REVISION = sa.select(state.c.number).filter_by(name="revision").scalar_subquery()
_ERASED_AT = (
    sa.select(erasures.c.time)
    .filter_by(subject="user", fingerprint=sa.bindparam(_FINGERPRINT))
    .scalar_subquery()
)


class Selects(NamedTuple):
    everything: sa.Select[Any]  # user, item, rating, time
    history: sa.Select[Any]  # The same, then the store's revision and when the user was erased.
    columns: dict[str, sa.ColumnElement[Any]]  # By role, and perhaps "order".
    kinds: dict[str, IdKind]  # Of the first row's ids.
    table: sa.Table | None  # If the source is one, with no types that convert its values.

    def of_user(self, key: str) -> tuple[sa.Select[Any], dict[str, Any]] | None:
        """None where the column can't hold such an id, and a server would raise."""
        kind = self.kinds["user"]
        if not fits(key, kind) or (kind == "integer" and len(key) > 64):
            return None
        user, select = FROM_KEY[kind](key), self.history
        if kind == "integer" and not -(2**63) <= user < 2**63:  # Too wide to bind.
            select = _history(self.everything, self.columns["user"] == sa.literal_column(key))
        return select, {_USER: user, _FINGERPRINT: fingerprint(key)}


def selects_for(connection: sa.Connection, source: RatingsSource) -> Selects | None:
    """None while there is no row to show what the columns hold."""
    rows, is_table = _rows(connection, source)
    columns = list(rows.c)
    sample = connection.execute(sa.select(rows).limit(SAMPLE_ROWS)).all()
    roles = _roles([column.name for column in columns], sample, is_table)
    user, item = columns[roles["user"]], columns[roles["item"]]
    named: dict[str, Any] = {role: columns[at] for role, at in roles.items()}
    everything = sa.select(
        *(named.get(role, sa.null()).label(f"the_{role}") for role in RATINGS.roles)
    ).where(user.is_not(None), item.is_not(None))  # A guest's order has no user.
    key = list(rows.primary_key) if is_table and "rating" in roles and sample else []
    if len(key) == 1 and isinstance(sample[0]._mapping[key[0]], int):
        named["order"] = key[0]  # It says which of two rows is the later.
        everything = everything.order_by(key[0])
    if (first := connection.execute(everything.order_by(None).limit(1)).first()) is None:
        return None
    kinds = {"user": kind_of(first.the_user), "item": kind_of(first.the_item)}
    # A narrower type would make the server refuse a large number.
    wide = kinds["user"] == "integer" and not isinstance(user.type, sa.TypeDecorator)
    wanted = sa.bindparam(_USER, type_=sa.BigInteger if wide else user.type)
    table = rows if isinstance(source, str) and isinstance(rows, sa.Table) else None
    return Selects(everything, _history(everything, user == wanted), named, kinds, table)


def _history(everything: sa.Select[Any], is_user: Any) -> sa.Select[Any]:
    return everything.add_columns(_REVISION, _ERASED_AT).where(is_user)


def _rows(connection: sa.Connection, source: RatingsSource) -> tuple[sa.FromClause, bool]:
    """Also whether it is a whole table, whose columns may stand in any order."""
    if isinstance(source, str):
        if not _SQL.match(source):
            return _table(connection, source), True
        # A colon would start a parameter, and a last comment would swallow the closing bracket.
        source = sa.text(source.strip().rstrip(";").replace(":", r"\:") + "\n")
    if isinstance(source, sa.TextClause):
        nothing = sa.select(sa.text("*")).select_from(source.columns().subquery()).limit(0)
        with connection.execute(nothing) as result:
            source = source.columns(*(sa.column(sa.quoted_name(n, True)) for n in result.keys()))  # noqa: SIM118
    if isinstance(source, sa.SelectBase):
        return source.subquery(), False
    return source, True


def _table(connection: sa.Connection, full_name: str) -> sa.Table:
    """Without types: SQLAlchemy's would refuse much of what SQLite lets a column hold."""
    inspector = sa.inspect(connection)
    prefix, _, name = full_name.rpartition(".")
    schema = prefix or None
    if not inspector.has_table(name, schema):
        raise InputError(
            f"ratings={full_name!r}: there is no such table. Name one, or give a SELECT."
        )
    key = inspector.get_pk_constraint(name, schema)["constrained_columns"]
    everything = sa.select(sa.text("*")).select_from(sa.table(name, schema=schema))
    with connection.execute(everything.limit(0)) as result:
        columns: list[Any] = [sa.Column(own, primary_key=own in key) for own in result.keys()]  # noqa: SIM118
    return sa.Table(name, sa.MetaData(), *columns, schema=schema)


def _roles(names: list[str], sample: Sequence[Any], is_table: bool) -> dict[str, int]:
    def cells(at: int) -> list[Any]:
        return [row[at] for row in sample if row[at] is not None]

    def contradicts(role: str, name: str) -> bool:
        others = (ranks for other, ranks in RATINGS.roles.items() if other != role)
        return any(plain(name) in rank for ranks in others for rank in ranks)

    how = cells, RATINGS, ReadOptions(), "ratings="
    try:
        return named_layout(names, *how).roles
    except InputError:
        if not is_table and len(RATINGS.required) <= len(names) <= len(RATINGS.roles):
            roles = unnamed_layout(len(names), *how).roles
            if not any(contradicts(role, names[at]) for role, at in roles.items()):
                return roles
    raise InputError(
        f"ratings= has the columns {', '.join(names)}, and it isn't clear which is which. Say so "
        "in a SELECT, as in: SELECT buyer AS user_id, sku AS item_id, stars AS rating, "
        "day AS time FROM reviews. The last two are optional."
    )
