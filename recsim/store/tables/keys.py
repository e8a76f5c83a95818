"""Between the caller's keys and the numbers that stand for them in the large tables."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import sqlalchemy as sa

from recsim.data.ids import IdKind, fingerprint
from recsim.data.vocabulary import UNKNOWN, Vocabulary
from recsim.limits import MAX_ID_BYTES
from recsim.store import dialects, schema
from recsim.store.tables import state

_AT_ONCE = 10_000


def in_parts(values: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """Few enough for one statement."""
    return (values[start : start + _AT_ONCE] for start in range(0, len(values), _AT_ONCE))


def can_be_stored(key: str) -> bool:
    """If not, a look-up finds nothing, and the driver would raise on being asked."""
    if len(key) > MAX_ID_BYTES or "\0" in key:
        return False
    if key.isascii():
        return True
    return len(encoded := key.encode(errors="ignore")) <= MAX_ID_BYTES and encoded.decode() == key


def numbers_of(
    connection: sa.Connection, subject: str, keys: Sequence[str], kind: IdKind, *, hold: bool
) -> list[int]:
    """The numbers of distinct users or items, new ones included. `kind` is the type they came in.

    `hold` keeps an erasure away until the commit, for a writer without the bulk lock.
    """
    table = schema.KEYS_OF[subject]
    found = find(connection, table, keys, hold=hold)
    if missing := [key for key in keys if key not in found]:
        state.admit(connection, subject, missing, kind)
        found |= add(connection, table, {"key": missing})
    return [found[key] for key in keys]


def numbers_of_queries(connection: sa.Connection, texts: Sequence[str], *, hold: bool) -> list[int]:
    text_of = {fingerprint(text): text for text in texts}
    found = find(connection, schema.queries, list(text_of), hold=hold)
    if missing := [key for key in text_of if key not in found]:
        columns = {"key": missing, "text": [text_of[key] for key in missing]}
        found |= add(connection, schema.queries, columns)
    return [found[key] for key in text_of]


def find(
    connection: sa.Connection, table: sa.Table, keys: Sequence[str], *, hold: bool = False
) -> dict[str, int]:
    dialect = dialects.of(connection)
    found: dict[str, int] = {}
    for part in in_parts(keys):
        found.update(dialect.find_keys(connection, table, part, hold=hold))
    return found


class Texts:
    """All of a table's keys, or of the queries' texts, by number."""

    def __init__(self, connection: sa.Connection, column: sa.Column[str]) -> None:
        self.last = connection.scalar(sa.select(sa.func.max(column.table.c.id))) or 0
        self._texts = np.empty(self.last + 2, object)
        self.there = np.zeros(self.last + 2, bool)
        dialect, table = dialects.of(connection), schema.name_in(connection, column.table)
        select = f"SELECT t.{column.name}, id FROM {table} t WHERE id BETWEEN ? AND ?"
        for part in in_parts(range(1, self.last + 1)):
            if rows := dialect.fetch_on(connection, select, part[0], part[-1]):
                numbers = np.fromiter(map(itemgetter(1), rows), np.int32)
                self._texts[numbers] = np.fromiter(
                    dialect.decoded([row[0] for row in rows]), object
                )
                self.there[numbers] = True

    def has(self, numbers: np.ndarray) -> np.ndarray:
        """A row can outlast its key, if an erasure ran in a transaction too old to see that row."""
        return self.there.take(numbers, mode="clip")

    def by_number(self) -> list[str]:
        """With None for the numbers that are not in use."""
        return self._texts.tolist()

    def of(self, numbers: np.ndarray) -> list[str]:
        return self._texts[numbers].tolist()

    def vocabulary(self, used: np.ndarray, kind: IdKind | None) -> tuple[Vocabulary, np.ndarray]:
        """Of the numbers under a mask, and the position of each number."""
        numbers = np.flatnonzero(used)
        vocabulary, positions = Vocabulary.of(self.of(numbers), kind or "text")
        by_number = np.zeros(len(used), np.int32)
        by_number[numbers] = positions
        return vocabulary, by_number


TextsOf = Callable[[sa.Column[str]], Texts]  # A snapshot reads each once, if at all.


def texts_of(
    connection: sa.Connection, column: sa.Column[str], numbers: set[int]
) -> dict[int, str]:
    number = column.table.c.id
    selects = (sa.select(number, column).where(number.in_(p)) for p in in_parts(list(numbers)))
    return {own: text for select in selects for own, text in connection.execute(select)}


def item_positions(connection: sa.Connection, items: Vocabulary) -> np.ndarray:
    """By item number. The last entry is UNKNOWN, and stands for all later numbers."""
    keys = Texts(connection, schema.items.c.key)
    positions = np.full(keys.last + 2, UNKNOWN, np.int32)
    numbers = np.flatnonzero(keys.has(np.arange(keys.last + 1)))
    positions[numbers] = items.positions(keys.of(numbers))
    return positions


def delete_among(
    connection: sa.Connection, column: sa.Column[Any], values: Iterable[Any], *also: Any
) -> int:
    return sum(
        connection.execute(column.table.delete().where(column.in_(part), *also)).rowcount
        for part in in_parts(sorted(values))
    )


def add(connection: sa.Connection, table: sa.Table, columns: dict[str, Any]) -> dict[str, int]:
    found: dict[str, int] = {}
    for parts in zip(*map(in_parts, columns.values()), strict=True):
        part = dict(zip(columns, parts, strict=True))
        # Another writer may add some meanwhile, and yet another erase them again.
        while len(numbers := dialects.of(connection).add_keys(connection, table, part)) < len(
            parts[0]
        ):
            if len(numbers := find(connection, table, part["key"], hold=True)) == len(parts[0]):
                break
        found |= numbers
    return found
