"""The `timeline` measure: items that users like close together in time.

    s(x -> y) = sum over the users who like both of closeness(x, y) * y_terms[y] / n_x^a

Closeness is steps^-fade where y comes that many steps after x, up to `window`; `backwards` times
as much where it comes before; and m^-g where both are in one moment of m likes.
"""

from typing import NamedTuple

import numpy as np

from recsim.arrays.csr import Csr
from recsim.config.items import ItemSettings
from recsim.neighbourhood.kernels.builder import GraphBuilder
from recsim.neighbourhood.kernels.passes import run_passes
from recsim.neighbourhood.kernels.schedule import plan_blocks
from recsim.neighbourhood.kernels.selection import Shortlists, admit_best
from recsim.neighbourhood.moments import Timelines
from recsim.runtime.compiled import bare_kernel, step
from recsim.runtime.simd import MASK_BITS, prefetch
from recsim.runtime.workers import Workers

_ONE = np.uint64(1)
_LOOK_AHEAD = 4
_NO_SIZES = np.empty(0, np.uint32)


class _Closeness(NamedTuple):
    later: np.ndarray  # By distance in half steps, as is `earlier`.
    earlier: np.ndarray
    g: float
    sizes: np.ndarray  # uint32: those of the moments by place, if they are not all there.


class _TimelineSearch(NamedTuple):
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
    timelines: Timelines,
    y_terms: np.ndarray,
    settings: ItemSettings,
    workers: Workers,
    sizes: np.ndarray = _NO_SIZES,
) -> Csr:
    """Each item's best k. `y_terms` has each item's factor as a neighbour.

    Timelines with only some of the items come with the `sizes` of their moments, by place.
    """
    n_items = len(y_terms)
    runs = _runs_of(len(timelines.items), n_items, workers)
    counts = np.zeros((len(runs), n_items), np.int64)
    pairs = np.zeros_like(counts)
    blocks = [
        (timelines, *run, 2 * settings.window, *own)
        for run, *own in zip(runs, counts, pairs, strict=True)
    ]
    run_passes(_count, blocks, workers)
    likes, work = counts.sum(axis=0), pairs.sum(axis=0)

    indptr = np.concatenate([[0], np.cumsum(likes)])
    places = np.empty(len(timelines.items), np.uint32)
    starts = indptr[:-1] + counts.cumsum(axis=0) - counts
    blocks = [(timelines.items, *run, own, places) for run, own in zip(runs, starts, strict=True)]
    run_passes(_find_places, blocks, workers)

    job = _TimelineSearch(
        timelines,
        indptr.astype(np.uint64),
        places,
        np.minimum(work, min(settings.k, n_items - 1)),
        _closeness(settings, sizes),
        np.maximum(likes, 1.0) ** -settings.a,
        y_terms,
        float(settings.shrinkage or 0),
        float(min(settings.min_support, len(places) + 1)),
    )
    builder = GraphBuilder(job.room)
    cells = np.full(n_items, job.room.max(initial=0))
    plan = plan_blocks(2 * work + 20 * job.room, cells, workers.threads, setup=n_items)
    for block, best in zip(plan, workers.map(_scan_block, job, plan), strict=True):
        builder.put(np.arange(block.start, block.stop, dtype=np.uint32), best)
    return builder.finish()


def _runs_of(size: int, n_items: int, workers: Workers) -> list[tuple[int, int]]:
    """A run of places a thread, but no more counters than places."""
    parts = max(1, min(workers.threads, size // n_items))
    return [(size * part // parts, size * (part + 1) // parts) for part in range(parts)]


def _closeness(settings: ItemSettings, sizes: np.ndarray) -> _Closeness:
    later = np.maximum(np.arange(2 * settings.window + 1) / 2, 1) ** -settings.fade
    # Float64 sums of float32 terms are exact, so the order of the users changes nothing.
    later, earlier = np.array([later, later * settings.backwards], np.float32).astype(np.float64)
    return _Closeness(later, earlier, settings.g, sizes)


@step
def _moment_around(distances: np.ndarray, place: np.uint64) -> tuple[np.uint64, np.uint64]:
    first, end = place, place + _ONE
    while distances[first] == 0:
        first -= _ONE
    while distances[end] == 0:
        end += _ONE
    return first, end


@bare_kernel
def _count(
    timelines: Timelines, start: int, stop: int, reach: int, likes: np.ndarray, pairs: np.ndarray
) -> None:
    """Each item's likes, and no fewer than the pairs that they are in."""
    first = end = np.uint64(0)
    for place in range(np.uint64(start), np.uint64(stop)):
        if place >= end:
            first, end = _moment_around(timelines.distances, np.uint64(place))
        likes[timelines.items[place]] += 1
        pairs[timelines.items[place]] += np.int64(end - first) + 2 * reach


@bare_kernel
def _find_places(
    items: np.ndarray, start: int, stop: int, starts: np.ndarray, places: np.ndarray
) -> None:
    for place in range(np.uint64(start), np.uint64(stop)):
        places[np.uint64(starts[items[place]])] = place
        starts[items[place]] += 1


class _Scratch(NamedTuple):
    sums: np.ndarray
    supports: np.ndarray  # Empty unless they matter.
    touched: np.ndarray
    every_item: np.ndarray
    scores: np.ndarray
    peaks: np.ndarray


def _scan_block(job: _TimelineSearch, block: range) -> np.ndarray:
    n_items = len(job.room)
    lists = Shortlists.empty(len(block), max(int(job.room[block.start : block.stop].max()), 1))
    scratch = _Scratch(
        sums=np.zeros(n_items),
        supports=np.zeros(n_items if job.shrinkage or job.min_support > 1 else 0),
        touched=np.empty(n_items + 1, np.uint32),
        every_item=np.arange(n_items, dtype=np.uint32),
        scores=np.empty(n_items + MASK_BITS, np.float32),
        peaks=np.empty(64 * (lists.k // 12 + 1), np.int32),
    )
    ones = np.ones_like(job.closeness.later)
    counting = _Closeness(ones, ones * (job.closeness.earlier[-1] > 0), 0.0, _NO_SIZES)
    _scan(job, block.start, counting, scratch, lists)
    return lists.best()


@bare_kernel
def _scan(
    job: _TimelineSearch, first: int, counting: _Closeness, scratch: _Scratch, lists: Shortlists
) -> None:
    sums, supports, touched, every_item, scores, peaks = scratch
    for line in range(len(lists.keys)):
        x = first + line
        places = job.places[job.indptr[x] : job.indptr[x + 1]]
        if len(supports):
            _add_up(job.timelines, places, counting, supports, touched[:0])
        # A popular item touches most others: listing them costs more than looking at all.
        if len(places) * len(counting.later) > len(sums):
            _add_up(job.timelines, places, job.closeness, sums, touched[:0])
            found = every_item
        else:
            found = touched[: _add_up(job.timelines, places, job.closeness, sums, touched)]
        sums[x] = 0
        x_term = job.x_terms[x]
        for at in range(len(found)):
            y = found[at]
            score, sums[y] = sums[y] * x_term * job.y_terms[y], 0
            if len(supports) and supports[y]:
                shared, supports[y] = supports[y], 0
                score *= (shared >= job.min_support) * shared / (shared + job.shrinkage)
            scores[at] = score
        admit_best(lists, line, scores, len(found), found, every_item, peaks)


@bare_kernel
def _add_up(
    timelines: Timelines,
    places: np.ndarray,
    closeness: _Closeness,
    sums: np.ndarray,
    touched: np.ndarray,
) -> np.uint64:
    """Add the closeness of the likes around each place.

    Unless `touched` is empty, lists the items there and returns their number.
    """
    items, distances = timelines
    later, earlier, g, sizes = closeness
    count, reach = np.uint64(0), np.uint64(len(later))
    reach_back = reach if earlier[-1] else np.uint64(0)
    for at in range(len(places)):
        coming = np.int64(places[np.uint64(min(at + _LOOK_AHEAD, len(places) - 1))])
        # A window of 40 steps each way spans six cache lines of items, and two of distances.
        for line in range(-2, 4):
            prefetch(items, np.uint64(coming + 16 * line - 8))
        for line in range(2):
            prefetch(distances, np.uint64(coming + 64 * line - 32))

        first, end = _moment_around(distances, np.uint64(places[at]))
        if end - first > _ONE:
            size = np.float64(sizes[first]) if len(sizes) else np.float64(end - first)
            together = np.float64(np.float32(size**-g))
            for place in range(first, end):
                count = _add(sums, touched, count, items[place], together)
        distance = np.uint64(distances[end])
        while distance < reach:
            count = _add(sums, touched, count, items[end], later[distance])
            end += _ONE
            distance += distances[end]
        distance = np.uint64(distances[first])
        while distance < reach_back:
            first -= _ONE
            count = _add(sums, touched, count, items[first], earlier[distance])
            distance += distances[first]
    return count


@step
def _add(
    sums: np.ndarray, touched: np.ndarray, count: np.uint64, item: int, amount: float
) -> np.uint64:
    before = sums[item]
    sums[item] = before + amount
    if len(touched):
        touched[count] = item
        count += np.uint64(before == 0)
    return count
