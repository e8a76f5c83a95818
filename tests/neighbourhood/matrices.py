"""Random sparse matrices, and a way to force each of the search's paths on them."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
from scipy.sparse import csr_array

from recsim.neighbourhood import search
from recsim.neighbourhood.kernels import dense_blocks, passes, scan, schedule

VALUES = {
    "events": lambda random, size: np.ones(size),
    "half stars": lambda random, size: random.integers(1, 11, size) / 2,
    "large stars": lambda random, size: random.integers(28, 33, size),
    "counts": lambda random, size: random.integers(1, 128, size),
    "thumbs and zeros": lambda random, size: random.integers(-1, 2, size),
    "reals": lambda random, size: random.normal(0.5, 1, size),
    "far from zero": lambda random, size: 1e6 + random.integers(0, 4, size),
}


def random_matrix(values="half stars", shape=(150, 60), seed=0, density=0.15):
    """Lengths vary widely. Row 0 is empty, row 1 constant, and the last two rows are equal."""
    random = np.random.default_rng(seed)
    shares = density * random.exponential(size=(shape[0], 1)) * random.exponential(size=shape[1])
    stored = random.random(shape) < shares
    cells = VALUES[values](random, shape).astype(np.float32)
    stored[0], cells[1] = False, cells[1, 0]
    stored[-1], cells[-1] = stored[-2], cells[-2]
    places = tuple(place.astype(np.int32) for place in stored.nonzero())
    return csr_array((cells[stored], places), shape=shape)


def _long_rows(count):
    return schedule, "count_long_rows", lambda lengths, *_: min(count, len(lengths))


_SMALL_BLOCKS = [
    (schedule, "_MOST_BLOCK_CELLS", 50),
    (schedule, "_MOST_TASK_SUMS", 64 * 6 * 11),
    (passes, "_LEAST_ENTRIES_A_THREAD", 10),
]
PATHS = {
    "swept sums": [_long_rows(0), (scan, "TOUCHED_BELOW", 0)],
    "touched sums": [_long_rows(0), (scan, "TOUCHED_BELOW", 100), *_SMALL_BLOCKS],
    "panels": [_long_rows(10**9)],
    "panels, then the scan": [_long_rows(64), *_SMALL_BLOCKS],
}


@contextmanager
def forced(path):
    patches = [patch.object(*change) for change in PATHS[path]]
    if path != "swept sums":  # That one also stands for a matrix too small to plan for.
        patches.append(patch.object(search, "_LEAST_PLANNED_WORK", 0))
    for change in patches:
        change.start()
    try:
        yield
    finally:
        for change in patches:
            change.stop()


def spread_over_tiles(matrix, tiles=3):
    """The same entries in columns that lie far apart, some on the very edges of tiles."""
    columns = np.linspace(0, tiles * dense_blocks.TILE_COLUMNS - 1, matrix.shape[1]).astype(
        np.int32
    )
    edge = columns.searchsorted(dense_blocks.TILE_COLUMNS)
    columns[edge - 1 : edge + 1] = dense_blocks.TILE_COLUMNS - 1, dense_blocks.TILE_COLUMNS
    shape = matrix.shape[0], columns[-1] + 1
    return csr_array((matrix.data, columns[matrix.indices], matrix.indptr), shape=shape)


def assert_identical(found, expected):
    for name in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
