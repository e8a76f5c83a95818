"""Content neighbours: the items most like each item by title and attributes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from recsim.arrays.csr import Csr, row_of_entries
from recsim.arrays.top_k import best_of, packed
from recsim.config.content import ContentSettings
from recsim.runtime.workers import Workers
from recsim.similarity.records.attributes import Described, described_columns
from recsim.similarity.records.candidates import find_candidates
from recsim.similarity.records.scoring import Records, pack_records, score_pairs

EXACT_ITEMS = 2_000  # Up to here every pair is scored.
_SPARE_CANDIDATES = 25
_PAIRS_PER_BLOCK = 200_000


class _ContentSearch(NamedTuple):
    records: Records
    candidates: Csr | None  # None for all pairs.
    k: int


def content_neighbours(
    columns: Mapping[str, Sequence[Any]], settings: ContentSettings, workers: Workers
) -> Csr:
    """Each item's best `settings.k` by record similarity. `columns` holds cells by position."""
    size = max(map(len, columns.values()), default=0)
    return neighbours_among(
        described_columns(columns, settings).values(), size, settings.k, workers
    )


def neighbours_among(columns: Iterable[Described], size: int, k: int, workers: Workers) -> Csr:
    described = [(own.column, own.weight) for own in columns]
    if not described:
        return Csr(np.zeros(size + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))
    candidates, count = None, size
    if size > EXACT_ITEMS:
        count = k + _SPARE_CANDIDATES
        candidates = find_candidates(described, count, workers)
    job = _ContentSearch(pack_records(described, size), candidates, k)
    step = max(_PAIRS_PER_BLOCK // count, 1)
    blocks = [(start, min(start + step, size)) for start in range(0, size, step)]
    # On this process's threads: the records are too large to be worth sending anywhere.
    best = workers.local.map(_best_of_block, job, blocks)
    sizes, indices, scores = map(np.concatenate, zip(*best, strict=True))
    return Csr(np.concatenate([[0], sizes.cumsum()]), indices, scores)


def _best_of_block(job: _ContentSearch, block: tuple[int, int]) -> tuple[np.ndarray, ...]:
    """The count, positions and scores of these rows' neighbours."""
    indptr, others = _candidates_of(job, *block)
    rows = block[0] + row_of_entries(indptr)
    # An item with few attributes would otherwise be a perfect match for all that share one.
    scores = score_pairs(job.records, rows, others, lack="counted").astype(np.float32)
    scores[rows == others] = 0

    sizes = np.diff(indptr)
    keys = np.zeros((len(sizes), sizes.max()), np.uint64)
    keys[np.arange(sizes.max()) < sizes[:, None]] = packed(scores, others)
    return best_of(keys, job.k)


def _candidates_of(job: _ContentSearch, first: int, end: int) -> tuple[np.ndarray, np.ndarray]:
    if job.candidates is None:
        size = len(job.records.scales)
        return np.arange(end - first + 1) * size, np.tile(np.arange(size), end - first)
    indptr = job.candidates.indptr[first : end + 1]
    return indptr, job.candidates.indices[indptr[0] : indptr[-1]]
