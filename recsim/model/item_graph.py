"""The item neighbourhoods behind `recommend` and `similar_items`."""

from dataclasses import dataclass

import numpy as np

from recsim.config.items import ItemSettings
from recsim.data.graph import Graph
from recsim.data.ratings import Ratings
from recsim.model.recency import Recency
from recsim.neighbourhood.rated import neighbours_of
from recsim.runtime.workers import Workers


@dataclass(frozen=True, eq=False)
class ItemGraphs:
    scoring: Graph  # s(x -> y), for `recommend`
    similar: Graph | None  # For `similar_items`; None means `scoring`.
    recency: Recency
    description: str


def fit_item_graphs(
    ratings: Ratings, liked: np.ndarray, settings: ItemSettings, workers: Workers
) -> ItemGraphs:
    graph = neighbours_of("items", ratings, liked, settings, workers)
    measure = "damped_cosine" if settings.measure == "auto" else settings.measure
    return ItemGraphs(graph, None, Recency.falling(settings.recency), measure)
