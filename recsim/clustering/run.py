"""The one call that clusters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from recsim.clustering.spherical import spherical_kmeans
from recsim.runtime.workers import Workers
from recsim.similarity.bags import unit_rows


@dataclass(frozen=True, eq=False)
class Clustering:
    labels: np.ndarray
    k: int


def cluster(
    x: Any, method: str = "kmeans", k: int = 8, measure: str = "cosine", *, seed: int = 0,
    quality: bool = True, threads: int | None = None,
) -> Clustering:
    labels = spherical_kmeans(unit_rows(csr_array(x)), k, seed, Workers(threads))
    used, labels = np.unique(labels, return_inverse=True)
    return Clustering(labels.astype(np.int32), len(used))
