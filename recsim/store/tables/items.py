"""Items' titles and attributes."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from recsim.data.catalogue import Catalogue
from recsim.data.ids import FROM_KEY, IdKind
from recsim.files import Reader
from recsim.store import dialects
from recsim.store.bulk.importing import ImportReport
from recsim.store.bulk.spool import Spool
from recsim.store.connections.database import Database
from recsim.store.schema import catalogue, items
from recsim.store.tables import keys, state

if TYPE_CHECKING:
    import pandas as pd

Cells = dict[str, Any]

_CELLS_BY_KEY = sa.select(items.c.key, catalogue.c.cells).join(
    catalogue, catalogue.c.item_id == items.c.id
)
_ROWS_A_FETCH = 5_000
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def add(database: Database, reader: Reader) -> ImportReport:
    """Merges by column: an empty cell leaves the stored one as it is."""

    def write(connection: sa.Connection) -> ImportReport:
        state.lock_bulk(connection)
        counts: Counter[str] = Counter()
        for place in places:
            counts += _merge(connection, spool.get(place), reader.item_kind or "text")
        return ImportReport.of(reader, **counts)

    with Spool() as spool:
        places = [spool.put(rows) for batch in reader for rows in _rows_of(batch)]
        return database.write(write)


def read(connection: sa.Connection) -> Catalogue | None:
    kind = state.kind(connection, "item") or "text"
    # As text and as dicts, cells take many times their room in columns, so few are held at once.
    select = _CELLS_BY_KEY.order_by(catalogue.c.item_id).execution_options(yield_per=_ROWS_A_FETCH)
    with connection.execute(select) as rows:
        stored = Catalogue.of(((key, json.loads(cells)) for key, cells in rows), kind)
    return stored if stored.keys else None


def frame(stored: Catalogue | None) -> "pd.DataFrame":
    import pandas as pd

    if stored is None:
        return pd.DataFrame({"item": []}, dtype=object)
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


def add_missing_titles(connection: sa.Connection, offered: dict[str, str]) -> None:
    """For those of the stored items that have none."""
    lacking = keys.find(connection, items, list(offered.keys() - titles(connection, list(offered))))
    for part in keys.in_parts([(key, {"title": offered[key]}) for key in lacking]):
        _merge(connection, list(part), "text")


def _rows_of(batch: "pd.DataFrame") -> Iterator[Sequence[tuple[str, Cells]]]:
    return keys.in_parts(list(zip(batch["item"], batch["cells"], strict=True)))


def _merge(connection: sa.Connection, rows: list[tuple[str, Cells]], kind: IdKind) -> Counter[str]:
    distinct = sorted({key for key, _ in rows})
    numbers = keys.numbers_of(connection, "item", distinct, kind, hold=False)
    number_of = dict(zip(distinct, numbers, strict=True))
    among = dialects.of(connection).among(catalogue.c.item_id, numbers)
    cells_by_number = sa.select(catalogue.c.item_id, catalogue.c.cells)
    stored: dict[int, str] = dict(connection.execute(cells_by_number.where(among)).all())  # type: ignore[arg-type]
    changed: dict[int, str] = {}
    counts: Counter[str] = Counter()
    for key, cells in rows:
        number = number_of[key]
        old = changed.get(number) or stored.get(number)
        new = _to_json(cells if old is None else json.loads(old) | cells)
        counts["added" if old is None else "unchanged" if new == old else "updated"] += 1
        if new != old:
            changed[number] = new
    keys.delete_among(connection, catalogue.c.item_id, changed.keys() & stored.keys())
    if changed:
        new_rows = [(*row, 0, 0) for row in sorted(changed.items())]
        dialects.of(connection).insert_rows(connection, catalogue, new_rows)
    return counts
