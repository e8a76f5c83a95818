"""Groups of a build's items, users or queries."""

from collections.abc import Callable
from dataclasses import dataclass
from math import nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, diags_array

from recsim.arrays.csr import Csr
from recsim.clustering import cluster
from recsim.clustering.samples import OUTLIER, sample_of
from recsim.data.histories import DISLIKE
from recsim.errors import InputError, nearest_hint
from recsim.limits import MAX_N, check_count
from recsim.ranking.questions import Questions
from recsim.ranking.view import BuildView
from recsim.similarity.bags import tfidf, unit_rows

_NEIGHBOURS = 30  # Of an item: those further down add more time than they add evidence.
_ROWS_TO_CHOOSE_K = 30_000


class Segment(NamedTuple):
    id: int
    size: int
    silhouette: float
    typical: list[Any]  # The members nearest to its centre, nearest first.


@dataclass(frozen=True, eq=False)
class Segments:
    """Clusters numbered from 0, largest first."""

    clusters: list[Segment]
    silhouette: float
    dunn: float
    assignment: pd.DataFrame  # item, user or query; cluster, which is -1 for one in none

    @property
    def unplaced(self) -> int:
        return len(self.assignment) - sum(each.size for each in self.clusters)


def segments(
    model: Questions,
    of: str = "items",
    k: int | None = None,
    method: str = "kmeans",
    *,
    typical: int = 5,
    **options: Any,
) -> Segments:
    """Cluster the "items", "users" or "queries" of a Model or Recommender, by cosine.

    `k`, `method` and `options` are those of `recsim.clustering.cluster`. Hidden items, erased
    users and blocked queries take no part.

    >>> len(recsim.segments(recsim.fit(recsim.demo.shop().ratings), k=4).clusters)
    4
    """
    if not isinstance(model, Questions):
        raise InputError(
            f"segments takes a Model or a Recommender, not a {type(model).__name__}. "
            "Use recsim.fit(ratings), or recsim.Recommender(store)."
        )
    if "measure" in options:
        raise InputError("Segments compare by cosine. recsim.clustering.cluster takes any measure.")
    if not isinstance(of, str) or of not in _SUBJECTS:
        raise InputError(f"There are no segments of {of!r}. {nearest_hint(of, _SUBJECTS)}")
    typical = check_count("typical", typical, MAX_N)
    column, vectors_of = _SUBJECTS[of]
    vectors, ids = vectors_of(model._view())
    labels = np.full(len(ids), OUTLIER, np.int32)
    clusters, silhouette, dunn = [], nan, nan
    described = np.flatnonzero(np.diff(vectors.indptr))
    if len(described):
        vectors = unit_rows(vectors[described])
        if k is None and method != "density" and len(described) > _ROWS_TO_CHOOSE_K:
            sample = vectors[sample_of(len(described), _ROWS_TO_CHOOSE_K, seed=0)]
            k = cluster(sample, method, None, "cosine", **options).k
        found = cluster(vectors, method, k, "cosine", **options)
        labels[described], silhouette, dunn = found.labels, found.silhouette, found.dunn
        for label, members in enumerate(_most_typical_first(vectors, found.labels, found.k)):
            best = [ids[at] for at in described[members[:typical]]]
            clusters.append(Segment(label, len(members), found.silhouettes.item(label), best))
    return Segments(clusters, silhouette, dunn, pd.DataFrame({column: ids, "cluster": labels}))


def _most_typical_first(vectors: csr_array, labels: np.ndarray, k: int) -> list[np.ndarray]:
    order = np.argsort(labels, kind="stable")
    _, *clusters = np.split(order, labels[order].searchsorted(np.arange(k)))
    ranked = []
    for members in clusters:
        rows = vectors[members]
        ranked.append(members[np.argsort(-(rows @ rows.sum(axis=0)), kind="stable")])
    return ranked


def _item_vectors(view: BuildView) -> tuple[csr_array, list[Any]]:
    """Each item's neighbours, and itself. Content stands in where ratings give none.

    Items that were added since the build take no part.
    """
    parts = view.parts
    links = _nearest_links(parts.item_neighbours.neighbours)
    if content := parts.built.get("content"):
        is_cold = np.diff(links.indptr) == 0
        links = links + diags_array(is_cold, dtype=np.float32) @ _nearest_links(content.neighbours)
    shown = np.flatnonzero(view.shown)
    products = view.products_of(shown)
    is_built = products < len(parts.items)
    shown, products = shown[is_built], products[is_built]
    return tfidf(links[products]), list(map(view.item_id, shown.tolist()))


def _nearest_links(graph: Csr) -> csr_array:
    nearest, linked = graph.heads(_NEIGHBOURS), graph.lengths() > 0
    # An item ties with its best neighbour, or two that name only each other would share nothing.
    own = np.zeros(len(linked), np.float32)
    own[linked] = graph.values[graph.indptr[:-1][linked]]
    return nearest.to_scipy() + diags_array(own)


def _user_vectors(view: BuildView) -> tuple[csr_array, list[Any]]:
    """What each user likes, the rarer items counting for more."""
    parts = view.parts
    histories = parts.histories
    likes = csr_array(
        (histories.levels != DISLIKE, histories.items, histories.indptr),
        shape=(len(parts.users), len(parts.items)),
    )
    kept = np.setdiff1d(np.arange(len(parts.users)), list(view.erased_users), True)
    likes = likes[kept]
    likes.eliminate_zeros()
    return tfidf(likes), parts.users.ids(kept.tolist())


def _query_vectors(view: BuildView) -> tuple[csr_array, list[Any]]:
    return view.parts.need("queries").vectors(blocked=view.exclusions.blocked)


_SUBJECTS: dict[str, tuple[str, Callable[[BuildView], tuple[csr_array, list[Any]]]]] = {
    "items": ("item", _item_vectors),
    "users": ("user", _user_vectors),
    "queries": ("query", _query_vectors),
}
