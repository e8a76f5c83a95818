"""From candidates to a list: score = similarity^(1 - w) x popularity^w x support^s."""

from typing import NamedTuple

import numpy as np

from recsim.queries.arrays import bisect
from recsim.runtime.compiled import kernel, step

ANY_CLUSTER = -1


class Traits(NamedTuple):
    """What the ranking knows of each query."""

    popularity: np.ndarray  # float32 in (0, 1]; 0 for a query that is never suggested.
    support: np.ndarray  # float32 in [0, 1]
    family: np.ndarray  # int32, equal for variants
    cluster: np.ndarray  # int32


@kernel
def rank(
    traits: Traits,
    candidates: np.ndarray,
    similarity: np.ndarray,
    own_family: int,
    blocked_families: np.ndarray,
    cluster: int,
    popularity_weight: float,
    support_weight: float,
    n: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The best n candidates, one a family, and their scores. Ties go to the lower position."""
    n = min(n, len(candidates))
    best, scores = np.empty(n + 1, np.int32), np.empty(n + 1, np.float32)
    count = 0
    for candidate in range(len(candidates)):
        query = candidates[candidate]
        family = traits.family[query]
        if family == own_family or is_among(blocked_families, family):
            continue
        if cluster != ANY_CLUSTER and traits.cluster[query] != cluster:
            continue
        blend = similarity[candidate] ** np.float32(1 - popularity_weight)
        blend *= traits.popularity[query] ** np.float32(popularity_weight)
        if support_weight:
            blend *= traits.support[query] ** np.float32(support_weight)
        score = np.float32(blend)
        # Take the place of the family's entry if it has one, or else a new place at the end.
        at = 0
        while at < count and traits.family[best[at]] != family:
            at += 1
        if at == count:
            count = min(count + 1, n)
        elif not _beats(score, query, scores[at], best[at]):
            continue
        while at and _beats(score, query, scores[at - 1], best[at - 1]):
            best[at], scores[at] = best[at - 1], scores[at - 1]
            at -= 1
        best[at], scores[at] = query, score
    return best[:count], scores[:count]


@step
def _beats(score: np.float32, query: int, other_score: np.float32, other: int) -> bool:
    return bool(score > other_score or (score == other_score and query < other))


@step
def is_among(ascending: np.ndarray, value: int) -> bool:
    at = bisect(ascending, value, 0, len(ascending))
    return at < len(ascending) and ascending[at] == value
