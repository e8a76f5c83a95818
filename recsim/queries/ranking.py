"""From candidates to a list: score = similarity^(1 - w) x popularity^w x support^s."""

from typing import NamedTuple

import numpy as np

from recsim.data.vocabulary import UNKNOWN
from recsim.runtime.compiled import kernel

ANY_CLUSTER = -1
MOST_REWORDINGS, AMONG = 2, 5


class Traits(NamedTuple):
    """What the ranking knows of each query."""

    popularity: np.ndarray  # float32 in (0, 1]; 0 for a query that is never suggested.
    support: np.ndarray  # float32 in [0, 1]
    family: np.ndarray  # int32, equal for variants
    cluster: np.ndarray  # int32
    meaning: np.ndarray  # int32, equal for queries that only reword each other
    searchers: np.ndarray  # float32, of its family; 0 where `min_users` doesn't guard the log
    stands_for: np.ndarray  # int32: the variant that holds its family's evidence


def backing_for[Count: (float, np.ndarray)](searchers: Count) -> Count:
    """The searchers that a suggestion needs, by the input's: 5 for 625, and 20 for 10,000."""
    return searchers**0.5 / 5  # type: ignore[no-any-return]


@kernel
def rank(
    traits: Traits,
    blocked: np.ndarray,
    candidates: np.ndarray,
    similarity: np.ndarray,
    own_family: int,
    own_meaning: int,
    cluster: int,
    least_searchers: float,
    powers: tuple[float, float, float],
    most_rewordings: int,
    n: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The best n candidates, one a family, and their scores. Ties go to the lower position.

    `powers` are those of the similarity, the popularity and the support.
    """
    size = len(candidates)
    scores, rewords = np.empty(size, np.float32), np.empty(size, np.bool_)
    for at in range(size):
        query = candidates[at]
        score = similarity[at] ** np.float32(powers[0])
        score *= traits.popularity[query] ** np.float32(powers[1])
        if powers[2]:
            score *= traits.support[query] ** np.float32(powers[2])
        is_out = blocked[query] or traits.family[query] == own_family
        is_out |= cluster != ANY_CLUSTER and traits.cluster[query] != cluster
        scores[at] = -1 if is_out or traits.searchers[query] < least_searchers else score
        rewords[at] = traits.meaning[query] == own_meaning

    best, best_scores = np.empty(size, np.int32), np.empty(size, np.float32)
    count = rewordings = 0
    while count < n:
        if count % AMONG == 0:
            rewordings = 0
        # Past their quota, rewordings make room for whatever else there is.
        is_full, chosen = rewordings >= most_rewordings, UNKNOWN
        chosen_key = False, np.float64(-1), np.int64(0)
        for at in range(size):
            key = not (is_full and rewords[at]), np.float64(scores[at]), -np.int64(candidates[at])
            if scores[at] >= 0 and key > chosen_key:
                chosen, chosen_key = at, key
        if chosen == UNKNOWN:
            break
        query, score = candidates[chosen], scores[chosen]
        best[count], best_scores[count] = query, score
        count, rewordings = count + 1, rewordings + rewords[chosen]
        for at in range(size):
            if scores[at] > score or traits.family[candidates[at]] == traits.family[query]:
                scores[at] = -1
            rewords[at] |= traits.meaning[candidates[at]] == traits.meaning[query]
    return best[:count], best_scores[:count]
