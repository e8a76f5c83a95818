"""The `timeline` measure on timelines that may lie on a cluster, by pairs of blocks of items."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from recsim.arrays.csr import Csr
from recsim.arrays.sorting import sort_with_rows
from recsim.config.items import ItemSettings
from recsim.neighbourhood.blockwise import best_in_pairs, block_bounds
from recsim.neighbourhood.moments import NEW_USER, Timelines
from recsim.neighbourhood.timeline import timeline_neighbours
from recsim.runtime.compiled import bare_kernel
from recsim.runtime.shards import Shards
from recsim.runtime.workers import Workers


class _Likes(NamedTuple):
    """Those of one block of items in one piece of the timelines. All are uint32."""

    steps: np.ndarray  # The distances so far, added up.
    items: np.ndarray  # Counted from the block's first.
    sizes: np.ndarray  # Of each one's moment.


class TimelineBlocks:
    def __init__(self, timelines: Shards[Timelines], likes: np.ndarray) -> None:
        self._blocks: Shards[Any] = timelines
        if timelines.cluster:
            bounds = block_bounds(likes, timelines)
            self._blocks = timelines.regrouped(partial(_cut, bounds), _listed, bounds).kept()

    def neighbours(self, y_terms: np.ndarray, settings: ItemSettings, workers: Workers) -> Csr:
        if not self._blocks.cluster:
            return timeline_neighbours(self._blocks.only(), y_terms, settings, workers)
        search = partial(_search, np.array(self._blocks.bounds), y_terms, settings)
        return best_in_pairs(self._blocks, search, settings.k).gathered()


def _cut(bounds: list[int], timelines: Timelines) -> list[_Likes]:
    items, distances = timelines
    steps = distances[:-1].cumsum(dtype=np.uint32)
    sizes = np.diff(np.flatnonzero(distances))
    sizes = np.repeat(sizes.astype(np.uint32), sizes)
    block_of = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    blocks, places = sort_with_rows(block_of[items], len(bounds).bit_length())
    runs = (places[first:end] for first, end in pairwise(blocks.searchsorted(range(len(bounds)))))
    return [
        _Likes(steps[run], items[run] - np.uint32(first), sizes[run])
        for run, first in zip(runs, bounds, strict=False)
    ]


def _listed(*parts: _Likes) -> Sequence[_Likes]:
    return parts


def _search(
    bounds: np.ndarray,
    y_terms: np.ndarray,
    settings: ItemSettings,
    blocks: Sequence[Sequence[_Likes]],
    positions: np.ndarray,
) -> Csr:
    size = sum(len(part.items) for block in blocks for part in block)
    timelines = Timelines(np.empty(size, np.uint32), np.full(size + 1, NEW_USER, np.uint8))
    sizes, filled = np.empty(size, np.uint32), 0
    first_width = bounds[bounds.searchsorted(positions[0], "right")] - positions[0]
    for parts in zip(*blocks, strict=True):
        one, other = parts if len(parts) > 1 else (parts[0], _Likes(*(own[:0] for own in parts[0])))
        outputs = (own[filled:] for own in (*timelines, sizes))
        _merge(one, other, np.uint32(first_width), *outputs)
        filled += len(one.items) + len(other.items)
    return timeline_neighbours(timelines, y_terms[positions], settings, Workers(1), sizes)


@bare_kernel
def _merge(
    one: _Likes,
    other: _Likes,
    shift: np.uint32,
    items: np.ndarray,
    distances: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """The other's items are numbered after the first's. A long way counts as a new user."""
    left = right = before = np.int64(0)
    for place in range(len(one.items) + len(other.items)):
        if right == len(other.items) or (
            left < len(one.items) and one.steps[left] <= other.steps[right]
        ):
            step, items[place], sizes[place] = one.steps[left], one.items[left], one.sizes[left]
            left += 1
        else:
            step, sizes[place] = other.steps[right], other.sizes[right]
            items[place] = other.items[right] + shift
            right += 1
        distances[place] = min(np.int64(step) - before, NEW_USER)
        before = np.int64(step)
