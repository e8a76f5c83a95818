"""All of the application's rows, for a build."""

from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from recsim.data.ids import IdKind
from recsim.data.ratings import Ratings, ratings_from_columns
from recsim.data.vocabulary import Vocabulary
from recsim.errors import InputError
from recsim.files import ReadOptions, read_ratings
from recsim.files.collect import collect_ratings
from recsim.files.columns.subjects import RATINGS
from recsim.store.application import fetching
from recsim.store.application.selects import Selects
from recsim.store.application.table import ApplicationTable
from recsim.store.bulk.buffers import ColumnBuffers, KeyCodes
from recsim.store.tables import erasures

_COLUMNS = {"user": "i4", "item": "i4", "rating": "f4", "time": "i8"}
_SUBJECTS = ("user", "item")


def ratings(table: ApplicationTable, connections: list[sa.Connection]) -> Ratings:
    connection = connections[0]
    if (selects := table.selects(connection)) is None:
        return collect_ratings(None)
    keys, kinds, columns = _gather(connections, selects)
    for subject, own in keys.items():
        if (erased_at := erasures.times_of(connection, subject, own)) is not None:
            kept = erasures.outlive(columns["time"], erased_at[columns[subject]])
            columns = {name: column[kept] for name, column in columns.items()}
    users, items = (_vocabulary(keys[name], columns[name], kinds[name]) for name in _SUBJECTS)
    return ratings_from_columns(users, items, *columns.values())


class _Gathered(NamedTuple):
    keys: dict[str, list[str]]
    kinds: dict[str, IdKind]
    columns: dict[str, np.ndarray]  # With codes into the keys.


def _gather(connections: list[sa.Connection], selects: Selects) -> _Gathered:
    if (frames := fetching.frames(connections, selects)) is not None:
        # The slower way then finds the bad row, and reports it by its number.
        with suppress(ValueError), closing(frames):
            return _read(frames, selects)
    try:
        with closing(fetching.rows(connections[0], selects)) as rows:
            return _read([rows], selects)
    except InputError as error:
        reason = str(error).removesuffix(" Nothing was imported.")
        fix = "Mend the row, or leave it out with a SELECT."
        raise type(error)(f"The application's ratings, {reason} {fix}") from None


def _read(sources: Iterable[Any], selects: Selects) -> _Gathered:
    codes, kinds = {subject: KeyCodes() for subject in _SUBJECTS}, dict(selects.kinds)
    buffers, orders = ColumnBuffers(_COLUMNS), ColumnBuffers({"row": "i8"})
    for source in sources:
        is_frame = hasattr(source, "columns")
        if is_frame and "row" in source:
            orders.extend({"row": source.pop("row").to_numpy()})
        names = source.columns if is_frame else RATINGS.roles
        reader = read_ratings(source, ReadOptions(columns=list(names)))
        for batch in reader:
            coded = {subject: own.of(batch[subject]) for subject, own in codes.items()}
            buffers.extend(coded | {name: batch[name].to_numpy() for name in ("rating", "time")})
        for subject, found in zip(_SUBJECTS, (reader.user_kind, reader.item_kind), strict=True):
            if found == "text" and kinds[subject] == "integer":  # SQLite allows a mixture.
                kinds[subject] = found
    columns, order = buffers.arrays(), orders.arrays()["row"]
    if (order[1:] < order[:-1]).any():
        order = order.argsort(kind="stable")  # The quickest on long sorted runs.
        for name in columns:
            columns[name] = columns[name][order]
    return _Gathered({subject: own.keys() for subject, own in codes.items()}, kinds, columns)


def _vocabulary(keys: list[str], codes: np.ndarray, kind: IdKind) -> Vocabulary:
    """Of the keys in use. Overwrites each code with its position."""
    used = np.flatnonzero(np.bincount(codes, minlength=len(keys)))
    vocabulary, positions = Vocabulary.of([keys[code] for code in used.tolist()], kind)
    position_of = np.zeros(len(keys), np.int32)
    position_of[used] = positions
    codes[:] = position_of[codes]
    return vocabulary
