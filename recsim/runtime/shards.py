"""Rows in pieces: one piece in this process, or many on a Dask cluster.

A build reads users' rows only through `Shards`, so the same code serves both.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import batched, chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from recsim.runtime.cluster import Cluster
from recsim.runtime.workers import Workers


class Streamed(NamedTuple):
    """In a build's section: a flat array that arrives piece by piece."""

    dtype: Any
    pieces: Iterable[np.ndarray]


class Shards[Piece]:
    """Piece i holds the rows from `bounds[i]` to `bounds[i + 1]`.

    A function gets a piece, and the matching piece of each of the `others`. It may be sent to
    another process, so it must not hold on to anything large.
    """

    def __init__(
        self, pieces: Sequence[Any], bounds: Sequence[int], cluster: Cluster | None = None
    ) -> None:
        self.pieces, self.bounds, self.cluster = pieces, bounds, cluster

    @staticmethod
    def whole[Result](piece: Result, rows: int = 0) -> Shards[Result]:
        return Shards([piece], [0, rows])

    def only(self) -> Piece:
        (piece,) = self.each()
        return piece

    def within(self, workers: Workers) -> Workers:
        """For a function on a piece. A cluster's threads each have a piece already."""
        return Workers(1) if self.cluster else workers

    def map[Result](self, function: Callable[..., Result], *others: Shards[Any]) -> Shards[Result]:
        """A cluster works the result out again at each use, unless it is `kept`."""
        calls = zip(self.pieces, *(other.pieces for other in others), strict=True)
        if self.cluster:
            return Shards(self.cluster.plan(function, calls), self.bounds, self.cluster)
        return Shards([function(*call) for call in calls], self.bounds)

    def kept(self) -> Shards[Piece]:
        if not self.cluster:
            return self
        return Shards(self.cluster.start(self.pieces), self.bounds, self.cluster)

    def apart(self, function: Callable[[Any], Sequence[Any]], count: int) -> list[Shards[Any]]:
        """Each of a function's several results, kept by itself.

        All come from one pass, and a later use then reads no more from disk than it needs.
        """
        if not self.cluster:
            return [Shards([member], self.bounds) for member in function(self.only())]
        plans = self.cluster.plan_apart(function, zip(self.pieces), count)
        pieces = self.cluster.start(list(chain(*plans)))
        members = batched(pieces, len(self.pieces), strict=True)
        return [Shards(own, self.bounds, self.cluster) for own in members]

    def over(self, bounds: Sequence[int]) -> Shards[Piece]:
        """The same pieces, where a function has changed their numbers of rows."""
        return Shards(self.pieces, bounds, self.cluster)

    def split(self, by_row: np.ndarray) -> Shards[np.ndarray]:
        """An array with an entry for each row, in the same pieces."""
        pieces = [by_row[first:end] for first, end in pairwise(self.bounds)]
        return self.beside(pieces)

    def beside[Result](self, values: Iterable[Result]) -> Shards[Result]:
        """A value for each piece."""
        pieces = list(map(self.cluster.send, values) if self.cluster else values)
        return Shards(pieces, self.bounds, self.cluster)

    def each(self) -> Iterator[Piece]:
        return self.cluster.fetch(self.pieces) if self.cluster else iter(self.pieces)

    def total(self, function: Callable[..., Any], *others: Shards[Any]) -> Any:
        """The sum of the results. Tuples add up member by member."""
        return reduce(_add, self.map(function, *others).each())

    def joined(self, function: Callable[..., np.ndarray], *others: Shards[Any]) -> np.ndarray:
        """The results end to end, in this process."""
        return _end_to_end(list(self.map(function, *others).each()))

    def gathered[Rows: tuple[np.ndarray, ...]](self: Shards[Rows]) -> Rows:
        """The same for pieces that are rows, such as a `Csr`."""
        return stacked(list(self.each()))

    def sampled(self: Shards[np.ndarray], size: int) -> np.ndarray:
        """Up to so many entries, evenly spaced."""
        starts = np.cumsum([0, *self.map(len).each()])
        step = int(starts[-1]) // size + 1
        return self.joined(
            lambda own, start: np.ascontiguousarray(own[-start % step :: step]),
            self.beside(starts[:-1].tolist()),
        )

    def stored(self, column: Callable[[Any], np.ndarray], dtype: Any) -> Any:
        """A column for a build's section. From a cluster it is `Streamed`."""
        columns = self.map(column)
        return Streamed(dtype, columns.each()) if self.cluster else columns.only()

    def stored_rows(self, *dtypes: Any) -> list[Any]:
        """The same for pieces that are rows: their indptr, and a column of each of these types."""
        if not self.cluster:
            return list(self.pieces[0])
        indptrs, *members = self.apart(tuple, len(dtypes))
        indptr = np.r_[0, indptrs.joined(lambda own: np.diff(own).astype(np.int64)).cumsum()]
        columns = (
            Streamed(dtype, own.each()) for dtype, own in zip(dtypes[1:], members, strict=True)
        )
        return [indptr.astype(dtypes[0]), *columns]

    def regrouped[Result](
        self,
        cut: Callable[..., Sequence[Any]],
        join: Callable[..., Result],
        bounds: Sequence[int],
        *others: Shards[Any],
    ) -> Shards[Result]:
        """On a cluster: `cut` gives a part for each new piece, and `join` takes a piece's parts."""
        assert self.cluster
        calls = zip(self.pieces, *(other.pieces for other in others), strict=True)
        parts = self.cluster.plan_apart(cut, calls, len(bounds) - 1)
        return Shards(self.cluster.plan(join, parts), bounds, self.cluster)


def stacked[Rows: tuple[np.ndarray, ...]](parts: Sequence[Rows]) -> Rows:
    """One below the other."""
    if len(parts) == 1:
        return parts[0]
    indptr = np.cumsum(np.concatenate([[0], *(np.diff(part[0]).astype(int) for part in parts)]))
    columns = map(_end_to_end, list(zip(*parts, strict=True))[1:])
    return type(parts[0])(indptr.astype(parts[0][0].dtype), *columns)  # type: ignore[call-arg]


def even_bounds(lengths: np.ndarray, most: int) -> list[int]:
    """Of runs of rows that have up to about `most` entries each."""
    ends = np.cumsum(lengths)
    total = int(ends[-1]) if len(ends) else 0
    count = max(1, -(-total // most))
    cuts = np.unique(ends.searchsorted(np.arange(1, count) * total // count, "right"))
    return [0, *cuts[cuts > 0].tolist(), len(lengths)]


def _add(one: Any, other: Any) -> Any:
    return tuple(map(_add, one, other, strict=True)) if isinstance(one, tuple) else one + other


def _end_to_end(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
