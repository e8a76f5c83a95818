"""A measure applied to its input: whole matrices in tiles, and the best k without one."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from recsim.arrays.csr import row_of_entries
from recsim.errors import InputError, RecsimError, nearest_hint
from recsim.limits import check_count
from recsim.runtime.workers import Workers
from recsim.similarity.inputs import Collection, aligned, check_dense
from recsim.similarity.measure import Measure, Pairing

_TILE_SIDE = 512
_SEARCH_ROWS, _SEARCH_COLUMNS = 128, 8_192
_MOST_THREADS = 1_024


class Nearest(NamedTuple):
    """Pairs by row, best first within one, with the measure's own values."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    def ranks(self) -> np.ndarray:
        return np.arange(1, len(self.rows) + 1) - self.rows.searchsorted(self.rows)


@dataclass(frozen=True, eq=False)
class Scorer:
    measure: Measure
    comparison: Pairing
    threads: int | None

    @classmethod
    def of(
        cls,
        measure: Measure,
        x: Collection,
        y: Collection | None,
        options: Mapping[str, Any],
        threads: int | None,
    ) -> Scorer:
        """Check the input and options, and fit the measure's statistics."""
        if threads is not None:
            check_count("threads", threads, _MOST_THREADS, least=1)
        _check_options(measure, options)
        try:
            other = None if y is None else aligned(x.objects, y.objects)
            comparison = measure.prepare(x.objects, other, **options)
            if measure.objects != "any":
                # One pair makes the library check its options here, not on a thread.
                comparison.score(comparison.x[:1], comparison.y[:1])
        except RecsimError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(f'"{measure.name}" can\'t take this input: {error}') from error
        return cls(measure, comparison, threads)

    @property
    def is_within(self) -> bool:
        """Whether one collection is compared with itself."""
        return self.comparison.x is self.comparison.y

    def part(self, rows: np.ndarray, columns: np.ndarray | None = None) -> Scorer:
        """The same measure and statistics, among these rows of x or from them to others."""
        left = self.comparison.x[rows]
        right = left if columns is None else self.comparison.y[columns]
        part = replace(self.comparison, x=left, y=right, search=None, points=None)
        return replace(self, comparison=part)

    def similarities(self) -> np.ndarray:
        return self._matrix(lambda values, _rows, _columns: self.as_similarities(values))

    def distances(self) -> np.ndarray:
        distances = self._matrix(self.as_distances)
        if self.is_within:
            np.fill_diagonal(distances, 0)
        return distances

    def as_similarities(self, values: np.ndarray) -> np.ndarray:
        """The measure's own values as similarities. It may overwrite them."""
        if not self.measure.is_distance:
            return values
        values = values.astype(np.float64, copy=False)
        if self.measure.is_bounded:
            return np.subtract(1, values, out=values)
        return np.reciprocal(np.add(values, 1, out=values), out=values)

    def as_distances(self, values: np.ndarray, rows: Any, columns: Any) -> np.ndarray:
        """Likewise as distances, for the pairs at these positions."""
        if self.measure.is_distance:
            return values
        if self.measure.is_bounded:
            return np.subtract(1, values, out=values)
        left, right = self._own_scores
        return np.maximum((left[rows] + right[columns]) / 2 - values, 0)

    def nearest(self, k: int) -> Nearest:
        """Each row's best k, ties by position, without the row itself or what is not alike."""
        height, width = self.comparison.shape
        k = min(k, width)
        if self.is_within and self.comparison.search:
            graph = self.comparison.search(k, Workers(self.threads))
            return Nearest(row_of_entries(graph.indptr), graph.indices, graph.values)
        check_dense((height, k), "The neighbours", "Use a smaller k.")
        strips = self._map(lambda rows: self._best_of(rows, k), _spans(height, _SEARCH_ROWS))
        return Nearest(*map(np.concatenate, zip(*strips, strict=True)))

    def _best_of(self, rows: slice, k: int) -> Nearest:
        sign = -1.0 if self.measure.is_distance else 1.0
        positions = np.arange(rows.start, rows.stop)[:, None]
        merits: np.ndarray = np.empty((len(positions), 0))
        columns: np.ndarray = merits.astype(np.int32)
        for span in _spans(self.comparison.shape[1], max(_SEARCH_COLUMNS, k)):
            others = np.arange(span.start, span.stop, dtype=np.int32)
            tile = sign * self._tile(rows, span)
            if self.is_within:
                tile[positions == others] = -np.inf
            places = _best_places(tile, k)
            merits = np.hstack([merits, np.take_along_axis(tile, places, axis=1)])
            columns = np.hstack([columns, others[places]])
            order = np.argsort(-merits, axis=1, kind="stable")[:, :k]
            merits, columns = (np.take_along_axis(a, order, axis=1) for a in (merits, columns))
        kept = np.isfinite(merits)
        if self.measure.range[0] >= -1:  # Only then does 0 mean "nothing in common".
            kept &= self.as_similarities(sign * np.where(kept, merits, 0)) > 0
        return Nearest(rows.start + kept.nonzero()[0], columns[kept], sign * merits[kept])

    def _matrix(self, convert: Callable[[np.ndarray, Any, Any], np.ndarray]) -> np.ndarray:
        height, width = self.comparison.shape
        is_mirrored = self.is_within and self.comparison.symmetric
        # Tiles of about equal area, however narrow the matrix is.
        down = max(_TILE_SIDE, _TILE_SIDE**2 // width)
        across = max(_TILE_SIDE, _TILE_SIDE**2 // height)
        if not self.comparison.wants_threads:
            down, across = height, width
        tiles = [
            (rows, columns)
            for rows in _spans(height, down)
            for columns in _spans(width, across)
            if not is_mirrored or rows.start <= columns.start
        ]

        def converted(tile: tuple[slice, slice]) -> np.ndarray:
            return convert(self._tile(*tile), (tile[0], None), tile[1])

        def fill(tile: tuple[slice, slice]) -> None:
            matrix[tile] = values = converted(tile)
            if is_mirrored and tile[0] != tile[1]:
                matrix[tile[::-1]] = values.T

        if len(tiles) == 1:
            return self._map(converted, tiles)[0]
        matrix = np.empty((height, width), converted((slice(0, 1), slice(0, 1))).dtype)
        self._map(fill, tiles)
        return matrix

    def _tile(self, rows: slice, columns: slice) -> np.ndarray:
        left = self.comparison.x[rows]
        right = left if self.is_within and rows == columns else self.comparison.y[columns]
        return self.comparison.score(left, right)

    def _map(self, function: Callable[[Any], Any], blocks: Sequence[Any]) -> list[Any]:
        if self.comparison.wants_threads and len(blocks) > 1:
            return list(Workers(self.threads).map(_call, function, blocks))
        is_capped = self.threads and not self.comparison.wants_threads
        with threadpool_limits(self.threads) if is_capped else nullcontext():
            return [function(block) for block in blocks]

    @cached_property
    def _own_scores(self) -> tuple[np.ndarray, np.ndarray]:
        def of(objects: Any) -> Iterator[float]:
            for position in range(objects.shape[0]):
                one = objects[position : position + 1]
                yield self.comparison.score(one, one).item()

        left = np.fromiter(of(self.comparison.x), np.float64)
        return left, left if self.is_within else np.fromiter(of(self.comparison.y), np.float64)


def keywords_of(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]


def _check_options(measure: Measure, options: Mapping[str, Any]) -> None:
    if options and measure.objects != "any":
        known = keywords_of(measure.prepare)
        for option in sorted(options.keys() - known):
            hint = nearest_hint(option, known) if known else "It takes none."
            raise InputError(f'"{measure.name}" has no option "{option}". {hint}')


def _call(function: Callable[[Any], Any], block: Any) -> Any:
    return function(block)


def _spans(size: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def _best_places(merits: np.ndarray, k: int) -> np.ndarray:
    """The places of each row's k largest, ascending. Among equals, the first ones."""
    k = min(k, merits.shape[1])
    cut = np.partition(merits, -k, axis=1)[:, -k, None]
    kept = merits >= cut
    surplus = np.count_nonzero(kept, axis=1) - k
    for row in np.flatnonzero(surplus):
        kept[row, np.flatnonzero(merits[row] == cut[row])[-surplus[row] :]] = False
    return (np.flatnonzero(kept) % merits.shape[1]).reshape(-1, k)
