"""From tables that lie on a cluster in any order, to pieces that each hold some users whole."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from recsim.arrays.sorting import sort_with_rows
from recsim.build.coded import CodedTable, Columns, in_row_order
from recsim.build.interactions import Ids, over_same_ids
from recsim.build.population import Population, UserRecords
from recsim.data.events import EventLog, known_types_first
from recsim.data.future import horizon, is_clock_right
from recsim.data.ids import IdKind
from recsim.data.ratings import Ratings, ratings_from_columns
from recsim.data.searches import ABSENT
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import UNKNOWN, Unnamed, Vocabulary
from recsim.runtime.cluster import Cluster
from recsim.runtime.shards import Shards, even_bounds

_BYTES_A_ROW = 400  # Of a thread's memory, for each row of one piece.
_LEAST_ROWS = 200_000
_MOST_ROWS = 10_000_000  # The distances of a piece's timelines must add up within 32 bits.
_NO_ROWS = np.empty(0, np.int32)


class _Census:
    """What one table holds."""

    def __init__(self, table: CodedTable) -> None:
        self.table, last = table, horizon()
        sizes = {name: len(keys) for name, keys in table.keys.items()}
        ahead, timed, *counts = table.columns.total(partial(_count, sizes, last))
        self.horizon = last if is_clock_right(ahead, timed) else np.iinfo(np.int64).max
        self.rows = {name: own[1:] for name, own in zip(sizes, counts, strict=True)}  # By code.
        self.guest_rows, self.size = int(counts[0][0]), int(counts[0].sum())

    def keys(self, name: str) -> list[str]:
        """Those in use."""
        return [self.table.keys[name][code] for code in np.flatnonzero(self.rows[name]).tolist()]

    def vocabulary(self, name: str) -> Vocabulary:
        return Vocabulary.of(self.keys(name), self.table.kinds.get(name, "text"))[0]

    def renumbering(self, name: str, positions: Iterable[int]) -> np.ndarray:
        """By code, from the positions of the keys in use. The last entry is for ABSENT."""
        by_code = np.full(len(self.rows[name]) + 1, ABSENT, np.int32)
        by_code[np.flatnonzero(self.rows[name])] = np.fromiter(positions, np.int32)
        return by_code


class _Layout(NamedTuple):
    """Guests' pieces come after the users', and each has a range of visits."""

    bounds: list[int]  # Of the users' pieces.
    guest_pieces: int
    anonymous: np.ndarray  # The positions of the ids that stand for guests, ascending.

    def all_bounds(self) -> list[int]:
        return self.bounds + self.bounds[-1:] * self.guest_pieces

    def cut(self, renumberings: Columns, columns: Columns) -> list[Columns]:
        columns = columns | {name: new[columns[name]] for name, new in renumberings.items()}
        users, bounds = columns["user"], np.array(self.bounds, np.int32)
        pieces = bounds.searchsorted(users, "right") - 1
        places = users - bounds[pieces]
        if self.guest_pieces:
            rows = np.flatnonzero(np.isin(users, [ABSENT, *self.anonymous]))
            pieces[rows] = len(bounds) - 1
            if "session" in columns:
                session, order = columns["session"][rows], columns["order"][rows]
                visits = np.where(session == ABSENT, order, session).clip(0)
                pieces[rows] += (visits >> 32) * self.guest_pieces >> 31
            named = self.anonymous.searchsorted(users[rows])
            places[rows] = np.where(users[rows] == ABSENT, ABSENT, named)
        count = len(self.all_bounds()) - 1
        pieces, rows = sort_with_rows(pieces, count.bit_length())
        runs = (rows[first:end] for first, end in pairwise(pieces.searchsorted(range(count + 1))))
        columns["user"] = places
        return [{name: column[run] for name, column in columns.items()} for run in runs]


def sharded(
    ratings: CodedTable | None,
    events: CodedTable | None,
    more_items: Iterable[Ids],
    guests: Iterable[str],
    cluster: Cluster,
) -> Population:
    of_ratings, of_events = map(_census, (ratings, events))
    users, items = _ids(of_ratings, of_events, more_items)
    types = known_types_first(of_events.keys("type") if of_events else ())
    renumberings, rows = {}, np.zeros(len(users), np.int64)
    for census in filter(None, (of_ratings, of_events)):
        new = {
            name: census.renumbering(name, among.positions(census.keys(name)))
            for name, among in {"user": users, "item": items}.items()
        }
        if census is of_events:
            new["type"] = census.renumbering("type", map(types.index, census.keys("type")))
        renumberings[census] = new
        used = np.flatnonzero(census.rows["user"])
        rows[new["user"][used]] += census.rows["user"][used]

    anonymous = np.setdiff1d(users.positions(guests), UNKNOWN)
    guest_rows = int(rows[anonymous].sum()) + (of_events.guest_rows if of_events else 0)
    rows[anonymous] = 0
    busy = max(int(rows.sum() + guest_rows) // cluster.threads + 1, _LEAST_ROWS)
    most = min(cluster.bytes_a_thread // _BYTES_A_ROW, busy, _MOST_ROWS)
    layout = _Layout(even_bounds(rows, most), -(-guest_rows // most), anonymous)
    groups = [*starmap(range, pairwise(layout.bounds)), *[anonymous] * layout.guest_pieces]
    bounds = layout.all_bounds()
    owners = Shards([], bounds, cluster).beside(
        (users.keys(group), users.kind, not isinstance(group, range)) for group in groups
    )

    def regrouped(census: _Census | None) -> Shards[Columns | None]:
        if census is None:
            return owners.map(lambda _: None)
        cut = partial(layout.cut, renumberings[census])
        return census.table.columns.regrouped(cut, _joined, bounds)

    horizons = [census.horizon if census else 0 for census in (of_ratings, of_events)]
    make = partial(_records, Unnamed(len(items)), types, horizons)
    records = owners.map(make, regrouped(of_ratings), regrouped(of_events))
    return Population(users, items, records, of_events.size if of_events else 0)


def _census(table: CodedTable | None) -> _Census | None:
    return census if table and (census := _Census(table)).size else None


def _count(sizes: dict[str, int], last: int, columns: Columns) -> tuple[Any, ...]:
    times = np.count_nonzero(columns["time"] > last), np.count_nonzero(columns["time"] != NO_TIME)
    return *times, *(np.bincount(columns[name] + 1, None, size + 1) for name, size in sizes.items())


def _ids(
    ratings: _Census | None, events: _Census | None, more_items: Iterable[Ids]
) -> tuple[Vocabulary, Vocabulary]:
    """The same as the rows would get in one process."""
    nobody = Vocabulary.of([])[0]
    ids = [
        (census.vocabulary("user"), census.vocabulary("item")) if census else (nobody, nobody)
        for census in (ratings, events)
    ]
    log = EventLog(*ids[1], [], _NO_ROWS, _NO_ROWS, _NO_ROWS) if events else None
    united, _ = over_same_ids(_no_ratings(*ids[0]), log, more_items)
    return united.users, united.items


def _no_ratings(users: Vocabulary, items: Vocabulary) -> Ratings:
    return ratings_from_columns(users, items, _NO_ROWS, _NO_ROWS, _NO_ROWS, None)


def _joined(*parts: Columns) -> Columns:
    return in_row_order({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def _records(
    items: Vocabulary,
    types: list[str],
    horizons: list[int],
    owners: tuple[list[str], IdKind, bool],
    rated: Columns | None,
    happened: Columns | None,
) -> UserRecords:
    users = Vocabulary.of(*owners[:2])[0]
    ratings, events = _no_ratings(users, items), None
    if rated is not None:
        ratings = ratings_from_columns(
            users, items, *(rated[name] for name in ("user", "item", "rating", "time"))
        )
        if (times := ratings.times) is not None:
            ratings = replace(ratings, times=np.where(times > horizons[0], NO_TIME, times))
    if happened is not None:
        times = np.where(happened["time"] > horizons[1], NO_TIME, happened["time"])
        events = EventLog(users, items, types, **happened | {"time": times})
    return UserRecords(ratings, events, are_guests=owners[2])
