"""Cases as learning reads them: candidates, and their links to the items of the history."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recsim.arrays.csr import Csr, indptr_of
from recsim.runtime.compiled import kernel
from recsim.scoring.many import rank_many
from recsim.scoring.terms import NOTHING_AGAIN, ManyTerms
from recsim.sources.blend.cases import Cases
from recsim.sources.blend.features import describe
from recsim.sources.blend.scorer import Blend
from recsim.sources.blend.traits import TRENDS, ItemTally

# Learning sets each target against the best items so far, popular ones, and the user's own.
_BEST, _POPULAR = 60, 30


class Examples(NamedTuple):
    """A few cases, end to end. Those whose candidates hold no target are left out."""

    features: np.ndarray  # A column for each item of a history.
    linked: np.ndarray  # The columns that bring in neighbours.
    links: csr_array  # A row for each of those and each neighbourhood; a column a candidate.
    traits: np.ndarray  # A row a candidate.
    own: np.ndarray  # The candidates that are items of their history,
    own_columns: np.ndarray  # and their features.
    wanted: np.ndarray  # By candidate: its weight as a target, or 0.
    sizes: np.ndarray  # Each case's number of candidates.

    @property
    def cost(self) -> int:
        """About its bytes, and so also the time that a pass over it takes."""
        return self.features.nbytes + 8 * self.links.nnz + 2 * self.traits.nbytes


def examples_of(
    cases: Cases, blend: Blend, graphs: Csr, tally: ItemTally, goal: int, popular: np.ndarray
) -> Examples | None:
    histories, targets, size = cases.histories, cases.targets, len(tally.traits)
    terms, starts, _ = blend.terms_of_many(histories)
    new_only = ManyTerms(terms._replace(again=NOTHING_AGAIN), starts)
    everything, fallback = np.ones(size, bool), (popular, np.ones(len(popular), np.float32))
    best = rank_many(new_only, histories[:2], fallback, everything, _BEST).items
    proposed = np.hstack([best, np.tile(popular[:_POPULAR], (len(best), 1))])
    slots, pieces = np.full(size, -1, np.int32), []
    columns = candidates_so_far = 0
    for case, others in enumerate(proposed):
        rows = slice(*histories.indptr[case : case + 2])
        past = histories.items[rows], histories.kinds[rows], histories.seconds[rows]
        items, features, again, newest = describe(*past, tally.traits, goal, tally.barred)
        wanted = targets.items[slice(*targets.indptr[case : case + 2])]
        candidates, hits, lengths, places, values = _link(
            *graphs, past[0], items[again], others, items[:newest], wanted, slots
        )
        if not len(hits):
            continue
        own_columns = columns + again.nonzero()[0]
        own = candidates_so_far + np.arange(len(own_columns))
        linked, weights = columns + np.arange(newest), hits / np.float32(len(wanted) ** 0.5)
        traits = tally.traits[candidates].T
        traits[TRENDS] *= cases.is_current[case]  # Today's say nothing of an older case.
        links = lengths, places + np.int32(candidates_so_far), values
        pieces.append((features, linked, *links, traits, own, own_columns, weights, [len(hits)]))
        columns, candidates_so_far = columns + len(items), candidates_so_far + len(candidates)
    if not pieces:
        return None
    features, linked, lengths, places, values, traits, *rest = map(
        np.hstack, zip(*pieces, strict=True)
    )
    links = Csr(indptr_of(lengths), places, values).to_scipy(traits.shape[1])
    return Examples(features, linked, links, traits.T, *rest)


@kernel
def _link(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    seen: np.ndarray,
    own: np.ndarray,
    proposed: np.ndarray,
    linked: np.ndarray,
    targets: np.ndarray,
    slots: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """The candidates, which are targets (empty if none is), and the graphs' entries for them."""
    candidates, count = np.empty(len(own) + len(proposed), np.int32), 0
    for item in seen:
        slots[item] = -2
    for at in range(len(candidates)):
        item = own[at] if at < len(own) else proposed[at - len(own)]
        if at < len(own) or (item >= 0 and slots[item] == -1):
            candidates[count], slots[item] = item, count
            count += 1
    hits, any_hit = np.zeros(count, np.float32), False
    for item in targets:
        if slots[item] >= 0:
            hits[slots[item]], any_hit = 1, True
    graphs = (len(indptr) - 1) // len(slots)
    lengths = np.zeros(any_hit * len(linked) * graphs, np.int64)
    places = np.empty(len(lengths) * count + 1, np.int32)
    found, filled = np.empty(len(places), np.float32), np.uint64(0)
    for at in range(len(lengths)):
        row, before = at % graphs * len(slots) + linked[at // graphs], filled
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            slot = slots[np.uint32(indices[entry])]
            places[filled], found[filled] = slot, values[entry]
            filled += np.uint64(slot >= 0)
        lengths[at] = filled - before
    for item in seen:
        slots[item] = -1
    for at in range(count):
        slots[candidates[at]] = -1
    return (
        candidates[:count],
        hits[: count * any_hit],
        lengths,
        places[:filled].copy(),
        found[:filled].copy(),
    )
