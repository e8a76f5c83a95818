"""The `timeline` measure: items that users like close together in time.

    s(x -> y) = sum over the users who like both of closeness(x, y) * y_terms[y] / n_x^a

Closeness is steps^-fade where y comes that many steps after x, up to `window`; `backwards` times
as much where it comes before; and m^-g where both are in one moment of m likes.
"""

from typing import NamedTuple

import numpy as np

from recsim.config.items import ItemSettings
from recsim.data.graph import Graph
from recsim.neighbourhood.builder import GraphBuilder
from recsim.neighbourhood.moments import Timelines
from recsim.neighbourhood.prefetch import prefetch
from recsim.neighbourhood.rows import run_passes
from recsim.neighbourhood.schedule import plan_blocks
from recsim.neighbourhood.selection import keep_best, key_of, score_of
from recsim.runtime.compiled import kernel, step
from recsim.runtime.workers import Workers

_ONE = np.uint64(1)
_LOOK_AHEAD = np.uint64(4)
_ITEMS_A_CACHE_LINE = 16


class _Closeness(NamedTuple):
    later: np.ndarray  # By distance in half steps, as is `earlier`.
    earlier: np.ndarray
    g: float


class _Job(NamedTuple):
    timelines: Timelines
    indptr: np.ndarray  # Item x is at `places[indptr[x] : indptr[x + 1]]` of the timelines.
    places: np.ndarray
    room: np.ndarray
    closeness: _Closeness
    x_terms: np.ndarray
    y_terms: np.ndarray
    shrinkage: float
    min_support: float


def timeline_neighbours(
    timelines: Timelines, y_terms: np.ndarray, settings: ItemSettings, workers: Workers
) -> Graph:
    """Each item's best k. `y_terms` has each item's factor as a neighbour."""
    n_items = len(y_terms)
    runs = _runs_of(timelines, workers)
    counts = np.zeros((len(runs), n_items), np.int64)
    pairs = np.zeros_like(counts)
    blocks = [
        (timelines, *run, 2 * settings.window, *own) for run, *own in zip(runs, counts, pairs)
    ]
    run_passes(_count, blocks, workers)
    likes, work = counts.sum(axis=0), pairs.sum(axis=0)

    indptr = np.concatenate([[0], np.cumsum(likes)])
    places = np.empty(len(timelines.items), np.uint32)
    starts = indptr[:-1] + counts.cumsum(axis=0) - counts
    blocks = [(timelines.items, *run, own, places) for run, own in zip(runs, starts, strict=True)]
    run_passes(_find_places, blocks, workers)

    job = _Job(
        timelines,
        indptr.astype(np.uint64),
        places,
        np.minimum(work, min(settings.k, n_items - 1)),
        _closeness(settings),
        np.maximum(likes, 1.0) ** -settings.a,
        y_terms,
        float(settings.shrinkage or 0),
        float(min(settings.min_support, len(places) + 1)),
    )
    builder = GraphBuilder(job.room)
    with workers.sharing(job) as crew:
        cells = np.full(n_items, job.room.max(initial=0))
        blocks = plan_blocks(work + 50 * job.room, cells, crew.size, setup=n_items)
        for block, best in zip(blocks, crew.map(_scan_block, blocks), strict=True):
            builder.put(np.arange(block.start, block.stop, dtype=np.uint32), best)
    return builder.finish()


def _runs_of(timelines: Timelines, workers: Workers) -> list[tuple[int, int]]:
    size, parts = len(timelines.items), workers.threads
    return [(size * part // parts, size * (part + 1) // parts) for part in range(parts)]


def _closeness(settings: ItemSettings) -> _Closeness:
    later = np.maximum(np.arange(2 * settings.window + 1) / 2, 1) ** -settings.fade
    earlier = later * settings.backwards
    return _Closeness(later.astype(np.float32), earlier.astype(np.float32), settings.g)


@step
def _moment_around(distances: np.ndarray, place: np.uint64) -> tuple[np.uint64, np.uint64]:
    first, end = place, place + _ONE
    while distances[first] == 0:
        first -= _ONE
    while distances[end] == 0:
        end += _ONE
    return first, end


@kernel
def _count(
    timelines: Timelines, start: int, stop: int, reach: int, likes: np.ndarray, pairs: np.ndarray
) -> None:
    """Each item's likes, and no fewer than the pairs that they are in."""
    first = end = np.uint64(0)
    for place in range(np.uint64(start), np.uint64(stop)):
        if place >= end:
            first, end = _moment_around(timelines.distances, place)
        likes[timelines.items[place]] += 1
        pairs[timelines.items[place]] += np.int64(end - first) + 2 * reach


@kernel
def _find_places(
    items: np.ndarray, start: int, stop: int, starts: np.ndarray, places: np.ndarray
) -> None:
    for place in range(np.uint64(start), np.uint64(stop)):
        places[np.uint64(starts[items[place]])] = place
        starts[items[place]] += 1


def _scan_block(job: _Job, block: range) -> np.ndarray:
    n_items = len(job.room)
    width = max(int(job.room[block.start : block.stop].max()), 1)
    best = np.zeros((len(block), width), np.uint64)
    supports = np.zeros(n_items if job.shrinkage or job.min_support > 1 else 0)
    keys, touched = np.empty(n_items + 1, np.uint64), np.empty(n_items + 1, np.uint32)
    ones = np.ones_like(job.closeness.later)
    counting = _Closeness(ones, ones * job.closeness.earlier.any(), 0.0)
    _scan(job, block.start, counting, np.zeros(n_items), supports, touched, keys, best)
    best.sort()
    return best


@kernel
def _scan(
    job: _Job,
    first: int,
    counting: _Closeness,
    sums: np.ndarray,
    supports: np.ndarray,
    touched: np.ndarray,
    keys: np.ndarray,
    best: np.ndarray,
) -> None:
    for line in range(len(best)):
        x, k = first + line, job.room[first + line]
        places = job.places[job.indptr[x] : job.indptr[x + 1]]
        if len(supports):
            _add_up(job.timelines, places, counting, supports, touched)
        size = 0
        for y in touched[: _add_up(job.timelines, places, job.closeness, sums, touched)]:
            score = sums[y] * job.x_terms[x] * job.y_terms[y]
            sums[y] = 0
            if len(supports):
                shared, supports[y] = supports[y], 0
                score *= (shared >= job.min_support) * shared / (shared + job.shrinkage)
            key = keys[np.uint64(size)] = key_of(score, y)
            size += (score_of(key) > 0) & (y != x)
        if size > k:
            keep_best(keys, size, k)
        for at in range(min(size, k)):
            best[line, at] = keys[at]


@kernel
def _add_up(
    timelines: Timelines,
    places: np.ndarray,
    closeness: _Closeness,
    sums: np.ndarray,
    touched: np.ndarray,
) -> np.uint64:
    """Add the closeness of the likes around each place. Returns how many items were touched.

    Float64 sums of float32 terms are exact, so the order of the users changes nothing.
    """
    items, distances = timelines
    later, earlier, g = closeness
    reach, count = np.uint64(len(later)), np.uint64(0)
    for at in range(np.uint64(len(places))):
        coming = np.uint64(places[min(at + _LOOK_AHEAD, np.uint64(len(places) - 1))])
        for offset in range(-3, 4):
            prefetch(items, coming + np.uint64(offset * _ITEMS_A_CACHE_LINE))
        for offset in (-32, 32):
            prefetch(distances, coming + np.uint64(offset))

        first, end = _moment_around(distances, np.uint64(places[at]))
        if end - first > _ONE:
            together = np.float32(np.float64(end - first) ** -g)
            for place in range(first, end):
                count = _add(sums, touched, count, items[place], together)
        distance = np.uint64(distances[end])
        while distance < reach:
            count = _add(sums, touched, count, items[end], later[distance])
            end += _ONE
            distance += distances[end]
        distance = np.uint64(distances[first])
        while distance < reach and earlier[0] > 0:
            first -= _ONE
            count = _add(sums, touched, count, items[first], earlier[distance])
            distance += distances[first]
    return count


@step
def _add(
    sums: np.ndarray, touched: np.ndarray, count: np.uint64, item: int, amount: float
) -> np.uint64:
    touched[count] = item
    before = sums[item]
    sums[item] = before + amount
    return count + np.uint64(before == 0)
