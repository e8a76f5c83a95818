"""Pairs of records worth scoring: those that share words or values, found in linear time."""

import numpy as np
from scipy.sparse import csc_array, csr_array, hstack

from recsim.arrays.csr import Csr, row_of_entries
from recsim.config.neighbourhood import NeighbourSettings
from recsim.limits import MAX_K
from recsim.neighbourhood.search import find_neighbours
from recsim.runtime.workers import Workers
from recsim.similarity.bags import column_sizes, unit_rows, with_values
from recsim.similarity.records.columns import Angle, Bag, Column, Scale
from recsim.similarity.records.scoring import Weighted

# Multiply-adds to spend: so many a record, but a very large catalogue spends fewer on each.
_WORK_PER_RECORD, _LEAST_WORK_PER_RECORD = 4_000, 1_000
_AMPLE_WORK = 250_000_000
_SMALLEST_GROUP = 32
# Two items with one title can lose a common attribute to `_split_common`, and must still meet.
_TEXT_BOOST = 2
_MOST_BANDS = 16
_RECORDS_PER_BAND = 200


def find_candidates(columns: Weighted, count: int, workers: Workers) -> Csr:
    """For each record, the `count` that seem most like it."""
    settings = NeighbourSettings(measure="cosine", k=min(count, MAX_K), shrinkage=0)
    return find_neighbours(_split_common(*_ordered_features(columns)), settings, workers)


def _ordered_features(columns: Weighted) -> tuple[csc_array, np.ndarray]:
    """The weighted features, with the records in an order that puts like ones together."""
    parts, keys = [], []
    for column, weight in columns:
        own, weight = _features(column), weight * (_TEXT_BOOST if _is_text(column) else 1)
        parts.append(with_values(own, (own.data * np.sqrt(weight)).astype(np.float32)))
        keys.append(((own.shape[1], -weight), _sort_key(own)))
    # Attributes before texts, and the heaviest first.
    order = np.lexsort([key for _, key in sorted(keys, key=lambda pair: pair[0])[::-1]])
    features = hstack(parts, format="csr")
    del parts, keys
    features = features[order]
    return features.tocsc(), order


def _is_text(column: Column) -> bool:
    return isinstance(column, Bag) and not column.is_set


def _features(column: Column) -> csr_array:
    """Unit rows whose dot product approaches the column's similarity."""
    if isinstance(column, Bag):
        return unit_rows(column.rows) if column.is_set else column.rows
    values = column.radians if isinstance(column, Angle) else column.values
    known = ~np.isnan(values)
    codes = values[known]
    if not (isinstance(column, Scale) and column.is_nominal):
        bands = min(len(codes) // _RECORDS_PER_BAND + 1, _MOST_BANDS)
        codes = np.sort(codes).searchsorted(codes) * bands // max(len(codes), 1)
    indptr = np.concatenate([[0], known.cumsum()]).astype(np.int32)
    shape = (len(values), int(codes.max(initial=0)) + 1)
    return csr_array((np.ones(len(codes)), codes.astype(np.int32), indptr), shape=shape)


def _sort_key(features: csr_array) -> np.ndarray:
    """A number a record, equal for equal cells and close for cells that share their features."""
    ranks = np.random.default_rng(0).permutation(features.shape[1])
    shared = column_sizes(features) > 1
    # Powers so steep that a row's sum is led by its top-ranked feature, as in MinHash.
    lead = shared * np.exp2(ranks * min(1, 1000 / features.shape[1]))
    return with_values(features, np.ones(features.nnz)) @ lead


def _split_common(by_feature: csc_array, order: np.ndarray) -> csr_array:
    """Split each common feature in groups of records that are adjacent in `order`.

    A feature of m records costs m x m multiply-adds. In groups of g it costs m x g, and still links
    each record to the others that are most likely to resemble it.
    """
    sizes = np.diff(by_feature.indptr).astype(np.int64)
    budget = np.clip(
        _AMPLE_WORK, _LEAST_WORK_PER_RECORD * len(order), _WORK_PER_RECORD * len(order)
    )
    largest = len(order)
    while largest > _SMALLEST_GROUP and sizes @ np.minimum(sizes, largest) > budget:
        largest = largest * 4 // 5
    groups = -(-sizes // largest)
    first_group = np.concatenate([[0], groups.cumsum()])
    feature = row_of_entries(first_group)
    nth = np.arange(len(feature)) - first_group[feature]
    starts = by_feature.indptr[feature] + nth * sizes[feature] // groups[feature]
    indptr = np.append(starts, by_feature.nnz).astype(by_feature.indptr.dtype)
    rows = order.astype(np.int32)[by_feature.indices]
    return csc_array((by_feature.data, rows, indptr), shape=(len(order), len(starts))).tocsr()
