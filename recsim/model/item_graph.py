"""The item neighbourhood behind `recommend` and `similar_items`."""

from dataclasses import dataclass

import numpy as np

from recsim.config.items import ItemSettings
from recsim.data.graph import Graph
from recsim.data.ratings import Ratings
from recsim.model.overlap import without_overlap
from recsim.model.recency import Recency
from recsim.model.time_evidence import EXACT_TIMES, count_likes, trends, weigh_times
from recsim.neighbourhood.moments import timelines_of
from recsim.neighbourhood.rated import neighbours_of
from recsim.neighbourhood.timeline import timeline_neighbours
from recsim.runtime.workers import Workers

# To look similar, a neighbour must owe less to its popularity than it may to be a good bet.
_SIMILAR_B = 0.75
_SIMILAR_PRIOR = 20


@dataclass(frozen=True, eq=False)
class ItemGraphs:
    scoring: Graph  # s(x -> y), for `recommend`
    similar_factors: np.ndarray | None  # None for a named measure, whose scores stay as they are.
    recency: Recency
    description: str

    def similar_to(self, item: int) -> tuple[np.ndarray, np.ndarray]:
        """Positions and scores for `similar_items`, in any order."""
        items, scores = self.scoring.row(item)
        if self.similar_factors is None:
            return items, scores
        return items, scores * self.similar_factors.take(items)


def fit_item_graphs(
    ratings: Ratings, liked: np.ndarray, settings: ItemSettings, workers: Workers
) -> ItemGraphs:
    is_auto = settings.measure == "auto"
    evidence = (
        weigh_times(ratings, liked) if is_auto or settings.measure == "timeline" else EXACT_TIMES
    )
    settings = settings.resolved(timed=evidence.ordered)
    likes = count_likes(ratings, liked)
    if settings.measure == "timeline":
        terms = np.maximum(likes + settings.prior, 1.0) ** -settings.b
        if settings.trend:
            terms *= trends(ratings, liked, likes, evidence) ** settings.trend
        timelines = timelines_of(ratings, liked, evidence.clock, workers)
        graph = timeline_neighbours(timelines, terms, settings, workers)
    else:
        terms = np.maximum(likes, 1.0) ** -settings.b
        graph = neighbours_of("items", ratings, liked, settings, workers)
    if settings.overlap:
        graph = without_overlap(graph, settings.overlap, workers)
    factors = ((likes + _SIMILAR_PRIOR) ** -_SIMILAR_B / terms).astype(np.float32)
    recency = Recency.falling(settings.recency, evidence.clock)
    return ItemGraphs(graph, factors if is_auto else None, recency, settings.measure)
