"""What is bought together: recent, damped counts of the pairs in orders, or else in visits."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recsim.arrays.csr import Csr, entries_of, row_of_entries
from recsim.data.activity import POSITIVE, RATINGS, Activity, count_kinds, last_second, newest
from recsim.data.baskets import DAY, MOST_ORDER_LINES, Baskets, visits_of
from recsim.data.events import CART, PURCHASE
from recsim.neighbourhood.products import largest_of_product
from recsim.runtime.progress import stage
from recsim.runtime.shards import Shards
from recsim.runtime.workers import Workers
from recsim.sources.protocol import Content, Core, Part, Training

_K = 150
_HALF_LIFE, _LEAST_WEIGHT = 100 * DAY, 0.03
# A pair's count is divided by these powers of the basket's size, and of both items' counts.
_SIZE, _OWN, _OTHER = 1.3, 0.7, 0.2
_PRIOR_SIZE, _PRIOR_BASKETS = 5, 3
_CHANCE = 0.4  # So much of what two items' popularity alone would give is taken off.
_USUAL_BASKETS = 20  # An account with more counts for less in each.
_LARGEST_BASKET = 300  # More is a restocking or a crawler.
_MOST_PAIRS, _MOST_VISIT_ROWS = 100_000_000, 1_000_000  # Past these, only the newest count.
_LEAST_LINKED = 0.05  # The share of rows that must have company, for a kind of basket to serve.
_OWNED = 1 << PURCHASE | RATINGS


class Complements(NamedTuple):
    neighbours: Csr  # Its rows are in no order.
    evidence: str  # "orders" or "visits"


def fit(data: Training) -> Content | None:
    activity = data.activity
    # Of ratings without times, the item neighbourhood already says all that there is to say.
    if activity is None or not (last_second(activity) or count_kinds(activity, ~RATINGS)):
        return None
    with stage("bought together"):
        for baskets, rows, kinds in _candidates(data.orders, activity):
            if baskets.linked() <= _LEAST_LINKED * rows:
                continue
            graph = _pairs(baskets, len(data.core.items), data.workers)
            if kinds == POSITIVE and (content := data.fitted.get("content")):
                graph = _without_rivals(graph, content["neighbours"])
            return {
                "neighbours": graph,
                "evidence": "orders" if baskets is data.orders else "visits",
            }
    return None


def _candidates(
    orders: Baskets | None, activity: Shards[Activity]
) -> Iterator[tuple[Baskets, int, int]]:
    """The surest first, each with the number of rows that it stands for, and their kinds."""
    if orders is not None:
        yield orders, min(count_kinds(activity, _OWNED), MOST_ORDER_LINES), _OWNED
    for kinds in _OWNED, _OWNED | 1 << CART, POSITIVE:
        rows = newest(activity, _MOST_VISIT_ROWS, kinds)
        yield visits_of(rows), len(rows.items), kinds


def _pairs(baskets: Baskets, n_items: int, workers: Workers) -> Csr:
    sizes, owners = np.diff(baskets.indptr), baskets.owners
    weights = 0.5 ** ((baskets.seconds.max() - baskets.seconds) / _HALF_LIFE) + _LEAST_WEIGHT
    weights *= (sizes + _PRIOR_SIZE) ** -_SIZE
    of_owner = np.where(owners < 0, 1, np.bincount(owners + 1)[owners + 1])
    weights *= np.minimum(_USUAL_BASKETS / of_owner, 1) ** 0.5
    counts = np.bincount(baskets.items, np.repeat(weights, sizes), n_items)
    counts = counts / weights.mean() + _PRIOR_BASKETS
    weights /= weights.mean()

    kept = np.flatnonzero((sizes > 1) & (sizes <= _LARGEST_BASKET))
    if sizes[kept] @ sizes[kept] > _MOST_PAIRS:
        kept = kept[np.argsort(-baskets.seconds[kept], kind="stable")]
        kept = kept[np.cumsum(sizes[kept] ** 2) <= _MOST_PAIRS]
    indptr, entries = entries_of(baskets.indptr[kept], sizes[kept])
    items = baskets.items[entries]
    shares = np.repeat(weights[kept], sizes[kept]).astype(np.float32)
    by_item = Csr.of(Csr(indptr, items, shares).to_scipy(n_items).T.tocsr())
    by_basket = Csr(indptr, items, np.ones(len(items), np.float32))
    factors = (counts**-_OTHER).astype(np.float32)
    graph = largest_of_product(by_item, by_basket, factors, _K, workers).without_diagonal()

    company = np.bincount(items, shares * np.repeat(sizes[kept] - 1, sizes[kept]), n_items)
    rows, scores = row_of_entries(graph.indptr), graph.values
    by_chance = (_CHANCE / company.sum() * company).astype(np.float32)[rows]
    by_chance *= (company * factors).astype(np.float32)[graph.indices]
    scores -= np.minimum(by_chance, 0.8 * scores)
    # In a cart, an item that sells in large orders must not drown the others.
    own = (counts**_OWN * (graph.sums() + 1e-30)) ** -0.5
    scores *= own.astype(np.float32)[rows]
    return graph


def _without_rivals(graph: Csr, alike: Csr) -> Csr:
    """Visitors look at an item beside its rivals, which the catalogue describes alike."""
    pairs = graph.to_scipy().copy()
    likeness = alike.to_scipy().copy()
    likeness.data = 1 - (1 - likeness.data.clip(0, 1)) ** 3
    return Csr.of(pairs - pairs.multiply(likeness))


def read(content: Content, core: Core) -> Complements:
    return Complements(content["neighbours"], content["evidence"])


PART = Part("together", fit, read)
