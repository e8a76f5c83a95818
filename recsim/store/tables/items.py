"""Items' titles and attributes, and the feed of their changes.

A changed row gets a revision above all earlier ones, from the state's row "catalogue". Writers keep
that row locked until they commit, so the revisions become visible in order. The store's own
revision, which tells workers to look, is raised last: a long import holds up no `hide_item`.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import sqlalchemy as sa

from recsim.data.attribute_text import name_key
from recsim.data.catalogue import Catalogue, ItemChange
from recsim.data.cells import shown, storable
from recsim.data.ids import FROM_KEY, IdKind
from recsim.data.spelling import Problem
from recsim.errors import InputError
from recsim.files import Reader
from recsim.store import dialects
from recsim.store.bulk.importing import ImportReport
from recsim.store.bulk.spool import Spool
from recsim.store.connections.database import Database
from recsim.store.schema import catalogue, items
from recsim.store.tables import keys, state

if TYPE_CHECKING:
    import pandas as pd

# A cleared cell stays as None, so that a filter can still name a column that no item has now.
Cells = dict[str, Any]
Rows = Sequence[tuple[str, Cells]]

_WHOLE = "whole"  # The state's word, once a feed has said what the whole catalogue is.
_CELLS_BY_KEY = sa.select(items.c.key, catalogue.c.cells).join(
    catalogue, catalogue.c.item_id == items.c.id
)
_ROWS_A_FETCH = 5_000
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


@dataclass(frozen=True)
class CatalogueReport(ImportReport):
    withdrawn: int = 0  # Items of the catalogue that a full feed lacked.


def add(database: Database, reader: Reader, *, is_whole: bool, force: bool) -> CatalogueReport:
    """Merges by column, where an empty cell leaves the stored one; or replaces everything."""

    def write(connection: sa.Connection) -> Counter[str]:
        state.lock_bulk(connection)
        writer, kind = _Writer(connection), reader.item_kind or "text"
        if is_whole:
            writer.withdraw_all_but(fed, force)
        for place in places:
            rows = spool.get(place)
            if is_whole and place == places[0]:
                rows = [(key, dict.fromkeys(blank) | cells) for key, cells in rows[:1]] + rows[1:]
            writer.merge(rows, _numbers(connection, rows, kind, hold=False), relists=True)
        return writer.finish()

    fed, filled, places = set[str](), set[str](), []
    with Spool() as spool:
        for rows in (rows for batch in reader for rows in _rows_of(batch)):
            places.append(spool.put(rows))
            if is_whole:
                fed.update(key for key, _ in rows)
                filled.update(*(cells for _, cells in rows))
        blank = [name for name in reader.attributes if name not in filled]
        return CatalogueReport.of(reader, **database.change(write))  # type: ignore[return-value]


def checked_cells(attributes: Mapping[str, object]) -> Cells:
    """As an import would read them, with None for the empty ones."""
    from recsim.files.columns.attributes import cell_in

    cells = {}
    for given, value in attributes.items():
        name = "title" if name_key(given) == "title" else given.strip()
        try:
            if not storable(name) or name == "item":
                raise Problem("has no name that an attribute can have.")
            cells[name] = cell_in(name, value)
        except Problem as problem:
            raise InputError(
                f"{shown(given)}: {shown(value)} {problem} Nothing was stored."
            ) from None
    return cells


def update(connection: sa.Connection, item: tuple[str, IdKind], cells: Cells) -> None:
    rows = [(item[0], cells)]
    numbers = _numbers(connection, rows, item[1], hold=True)
    writer = _Writer(connection)
    writer.merge(rows, numbers)
    writer.finish()


def add_missing_titles(connection: sa.Connection, offered: dict[str, str]) -> None:
    """For those of the stored items that have none. A title alone puts no item on sale."""
    lacking = keys.find(connection, items, list(offered.keys() - titles(connection, list(offered))))
    if lacking:
        writer = _Writer(connection)
        for part in keys.in_parts([(key, {"title": offered[key]}) for key in lacking]):
            writer.merge(part, lacking, starts_withdrawn=writer.was_whole)
        writer.finish()


def progress(connection: sa.Connection) -> tuple[int, bool]:
    """The catalogue's revision, and whether only the items that it lists may be offered."""
    row = state.get(connection, "catalogue")
    return row.number, row.word == _WHOLE


def changes(connection: sa.Connection, after: int, up_to: int, limit: int) -> list[ItemChange]:
    """The first rows that changed between two revisions, as they are now."""
    columns = catalogue.c.item_id, catalogue.c.withdrawn, catalogue.c.revision
    select = _CELLS_BY_KEY.add_columns(*columns).where(columns[2].between(after + 1, up_to))
    return [
        ItemChange(key, json.loads(cells), number, bool(withdrawn), revision)
        for key, cells, number, withdrawn, revision in connection.execute(
            select.order_by(columns[2]).limit(limit)
        )
    ]


def read(connection: sa.Connection) -> Catalogue | None:
    kind, withdrawn = state.kind(connection, "item") or "text", bytearray()

    def cells_of(rows: Iterable[Any]) -> Iterator[tuple[str, Cells]]:
        for key, cells, is_withdrawn in rows:
            withdrawn.append(is_withdrawn)
            yield key, json.loads(cells)

    # As text and as dicts, cells take many times their room in columns, so few are held at once.
    select = _CELLS_BY_KEY.add_columns(catalogue.c.withdrawn).order_by(catalogue.c.item_id)
    with connection.execute(select.execution_options(yield_per=_ROWS_A_FETCH)) as rows:
        stored = Catalogue.of(cells_of(rows), kind)
    if not stored.keys:
        return None
    return replace(stored, withdrawn=np.array(withdrawn, bool), revision=progress(connection)[0])


def frame(stored: Catalogue | None) -> "pd.DataFrame":
    import pandas as pd

    if stored is None:
        return pd.DataFrame({"item": []}, dtype=object)
    stored = stored.only(stored.listed_rows())
    ids = list(map(FROM_KEY[stored.kind], stored.keys))
    columns = {name: list(cells) for name, cells in stored.columns.items()}
    return pd.DataFrame({"item": ids, **columns}).sort_values("item", ignore_index=True)


def titles(connection: sa.Connection, item_keys: Sequence[str]) -> dict[str, str]:
    return {
        key: title
        for part in keys.in_parts(item_keys)
        for key, cells in connection.execute(_CELLS_BY_KEY.where(items.c.key.in_(part)))
        if (title := json.loads(cells).get("title")) is not None
    }


class _Writer:
    """One transaction's changes to the catalogue."""

    def __init__(self, connection: sa.Connection) -> None:
        state.lock(connection, "catalogue")
        self._connection = connection
        self._first_revision, self.was_whole = progress(connection)
        self._revision, self._is_whole = self._first_revision, self.was_whole
        self._to_replace: set[str] = set()  # The items whose next row is all that they have.
        self._counts: Counter[str] = Counter()

    def withdraw_all_but(self, fed: set[str], force: bool) -> None:
        connection = self._connection
        select = _CELLS_BY_KEY.with_only_columns(items.c.key, items.c.id)
        select = select.where(catalogue.c.withdrawn == 0).execution_options(yield_per=_ROWS_A_FETCH)
        with connection.execute(select) as rows:
            gone = np.fromiter((number * (key not in fed) for key, number in rows), np.int64)
        listed, gone = len(gone), gone[gone > 0].tolist()
        if not force:
            _refuse_great_loss(connection, fed, len(gone), listed)
        for part in keys.in_parts(gone):
            revision = catalogue.c.item_id + sa.literal(self._reserve(part), sa.BigInteger)
            among = dialects.of(connection).among(catalogue.c.item_id, part)
            change = catalogue.update().where(among).values(withdrawn=1, revision=revision)
            connection.execute(change)
        self._counts["withdrawn"], self._to_replace, self._is_whole = len(gone), set(fed), True

    def merge(
        self,
        rows: Rows,
        number_of: dict[str, int],
        *,
        relists: bool = False,
        starts_withdrawn: bool = False,
    ) -> None:
        connection, dialect = self._connection, dialects.of(self._connection)
        among = dialect.among(catalogue.c.item_id, sorted({number_of[key] for key, _ in rows}))
        select = sa.select(catalogue.c.item_id, catalogue.c.cells, catalogue.c.withdrawn)
        # A lock, as an application's transaction may otherwise see the row as it was long ago.
        found = connection.execute(select.where(among).with_for_update())
        stored = {number: (cells, withdrawn) for number, cells, withdrawn in found}
        now: dict[int, tuple[str, int]] = {}
        for key, cells in rows:
            old = now.get(number := number_of[key]) or stored.get(number)
            before = json.loads(old[0]) if old else {}
            if key in self._to_replace:
                self._to_replace.remove(key)
                before = dict.fromkeys(before)
            withdrawn = 0 if relists else old[1] if old else int(starts_withdrawn)
            now[number] = new = _to_json(_merged(before, cells)), withdrawn
            is_added = old is None or old[1] > withdrawn
            self._counts["added" if is_added else "unchanged" if new == old else "updated"] += 1
        # A build of release 0.1.0 can't tell an item with no cells from one that isn't listed.
        also = ("{}", 0) if self._is_whole > self.was_whole else None
        if changed := sorted(n for n, new in now.items() if new != stored.get(n) or new == also):
            keys.delete_among(connection, catalogue.c.item_id, stored.keys() & changed)
            base = self._reserve(changed)
            dialect.insert_rows(
                connection, catalogue, [(n, now[n][0], base + n, now[n][1]) for n in changed]
            )

    def finish(self) -> Counter[str]:
        if (self._revision, self._is_whole) != (self._first_revision, self.was_whole):
            word = _WHOLE if self._is_whole else None
            state.put(self._connection, "catalogue", number=self._revision, word=word)
            state.next_revision(self._connection)
        return self._counts

    def _reserve(self, numbers: Sequence[int]) -> int:
        """What to add to these items' numbers, to give each a revision of its own."""
        base = self._revision + 1 - min(numbers)
        self._revision = base + max(numbers)
        return base


def _refuse_great_loss(connection: sa.Connection, fed: set[str], gone: int, listed: int) -> None:
    if 2 * gone > listed:
        loss = f"lacks {gone:,} of the catalogue's {listed:,} items"
    elif not listed and connection.scalar(sa.select(items.c.id).limit(1)):
        if any(keys.find(connection, items, part) for part in keys.in_parts(list(fed))):
            return
        loss = "has none of the items that occur in the ratings or events"
    else:
        return
    raise InputError(
        f"The feed {loss}, which would all be withdrawn. Nothing was imported. Check that it is "
        "complete and has the right ids. If this is intended, use force=True or --force."
    )


def _merged(stored: Cells, given: Cells) -> Cells:
    """A name in another case or spacing keeps its stored spelling."""
    if not stored or given.keys() <= stored.keys():
        return stored | given
    spelling: Callable[[str, str], str] = {name_key(n): n for n in stored if n not in given}.pop
    return stored | {
        name if name in stored or name == "title" else spelling(name_key(name), name): cell
        for name, cell in given.items()
    }


def _rows_of(batch: "pd.DataFrame") -> Iterator[Rows]:
    return keys.in_parts(list(zip(batch["item"], batch["cells"], strict=True)))


def _numbers(connection: sa.Connection, rows: Rows, kind: IdKind, *, hold: bool) -> dict[str, int]:
    distinct = sorted({key for key, _ in rows})
    numbers = keys.numbers_of(connection, "item", distinct, kind, hold=hold)
    return dict(zip(distinct, numbers, strict=True))
