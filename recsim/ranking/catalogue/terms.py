"""A source's terms for a history, with the products that its build knows nothing of."""

from typing import NamedTuple

import numpy as np

from recsim.arrays.csr import Csr, indptr_of
from recsim.data.histories import NO_ITEMS, History
from recsim.data.vocabulary import UNKNOWN
from recsim.ranking.view import BuildView
from recsim.runtime.compiled import read_only
from recsim.scoring.terms import Again, Scores, Terms
from recsim.sources.items import ItemNeighbours

# An added product's closest neighbour scores what its stand-in's best one does. A stand-in may have
# little evidence, so that is at least this multiple of what a bestseller scores anyway.
_OVER_FLOOR = 8
_STEEPNESS = 4  # The power of their likeness by which the other neighbours score.
BORROWED = 0.2  # What the stand-in's own neighbours count for. They fit the product less well.


class ByContent(NamedTuple):
    """Terms with a row for each of some products of a history."""

    causes: np.ndarray
    terms: Terms


class LiveTerms(NamedTuple):
    own: Terms  # The source's.
    by_content: ByContent | None = None

    def listed(self) -> list[Terms]:
        return [self.own, self.by_content.terms] if self.by_content else [self.own]


def terms_for(view: BuildView, method: str, history: History) -> LiveTerms:
    """An added product counts as its stand-in would, and leads to its own content neighbours."""
    source, added = view.source(method), history.added
    if method == "content":
        return _by_content_alone(view, history)
    if added is None:
        return LiveTerms(source.terms(history))
    terms = source.terms(added.standing_in)
    if not isinstance(source, ItemNeighbours):
        return LiveTerms(terms)
    owners, rows, weights = terms.rows % view.catalogue.built, [], []
    best_floor, borrowed = terms.floor.by_item[terms.floor.items[:1]].sum(), terms.weights.copy()
    for product, stand_in in added.stand_ins.items():
        own = owners == stand_in
        leads = [terms.matrix.row(row)[1][:1].sum() for row in terms.rows[own].tolist()]
        share = terms.weights[own].sum() / terms.weights.sum() if terms.weights.any() else 1.0
        lead = max(terms.weights[own] @ leads, _OVER_FLOOR * best_floor * share) or share
        items, scores = view.content_neighbours(product)
        rows.append((items, (scores / scores[:1]) ** _STEEPNESS))
        weights.append(lead)
        if stand_in not in history.items:
            borrowed[own] = BORROWED * terms.weights[own]
    again = _again(source.terms(history).again, terms.again, added.stand_ins)
    terms = terms._replace(weights=read_only(borrowed), again=again)
    return LiveTerms(terms, _rows(list(added.stand_ins), rows, weights))


def _by_content_alone(view: BuildView, history: History) -> LiveTerms:
    terms, content = view.source("content").terms(history), view.catalogue.content
    if content is None or not view.catalogue.has_changed:
        return LiveTerms(terms)
    whole = view.source("content").terms(history.added.whole) if history.added else terms
    products, weights = whole.rows.tolist(), whole.weights
    is_live = np.array([content.differs_for(product) for product in products], bool)
    if not is_live.any():
        return LiveTerms(terms)
    kept, live = ~is_live & (whole.rows < view.catalogue.built), is_live & (weights > 0)
    own = terms._replace(rows=read_only(whole.rows[kept]), weights=read_only(weights[kept]))
    causes = whole.rows[live].tolist()
    rows = list(map(view.content_neighbours, causes))
    return LiveTerms(own, _rows(causes, rows, weights[live].tolist()))


def _rows(causes: list[int], rows: list[Scores], weights: list[float]) -> ByContent:
    indptr = indptr_of(np.array([len(items) for items, _ in rows], np.int64))
    items = np.concatenate([NO_ITEMS, *(items for items, _ in rows)])
    scores = np.concatenate([[], *(scores for _, scores in rows)]).astype(np.float32)
    matrix = Csr(read_only(indptr), read_only(items), read_only(scores))
    every_row = read_only(np.arange(len(rows), dtype=np.int32))
    terms = Terms(matrix, every_row, read_only(np.array(weights, np.float32)))
    return ByContent(np.array(causes, np.int32), terms)


def _again(own: Again, standing_in: Again, stand_ins: dict[int, int]) -> Again:
    """An added product may be offered again where its stand-in would be."""
    places = {item: at for at, item in enumerate(standing_in.items.tolist())}
    found = {new: places[old] for new, old in stand_ins.items() if old != UNKNOWN and old in places}
    at = list(found.values())
    return Again(
        np.append(own.items, np.array(list(found), np.int32)),
        np.append(own.factors, standing_in.factors[at]),
        np.append(own.amounts, standing_in.amounts[at]),
    )
