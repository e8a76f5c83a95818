"""Item-item neighbourhoods: an item scores by its similarity to each of the user's likes."""

from typing import Any

import numpy as np

from recsim.arrays.csr import Csr
from recsim.data.histories import Histories, History
from recsim.neighbourhood.moments import timelines_of
from recsim.neighbourhood.overlap import without_overlap
from recsim.neighbourhood.rated import neighbours_of
from recsim.neighbourhood.time_evidence import count_likes, trends
from recsim.neighbourhood.timeline_blocks import TimelineBlocks
from recsim.runtime.compiled import read_only
from recsim.runtime.progress import stage
from recsim.scoring.terms import ManyTerms, Scores, Terms
from recsim.sources.blend.scorer import Blend
from recsim.sources.protocol import Content, Core, Part, Source, Training

# To look similar, a neighbour must owe less to its popularity than it may to be a good bet.
_SIMILAR_B = 0.75
_SIMILAR_PRIOR = 20


class ItemNeighbours(Source):
    def __init__(self, content: Content, core: Core) -> None:
        self.neighbours: Csr = content["neighbours"]  # s(x -> y)
        self.measure = content.get("measure")
        self.blend = Blend(content) if "channels" in content else None
        self.step_seconds: int = content.get("step_seconds", 0)  # Between the ids of a `history=`.
        self.learned: list[str] = content.get("learned", [])
        self.accuracy: dict[str, Any] | None = content.get("accuracy")
        self._similar_factors = content.get("similar_factors")
        self._weights = np.append(core.recency.weights, np.float32(0))  # The last is a dislike's.

    def terms(self, history: History | Histories) -> Terms:
        if self.blend:
            return self.blend.terms(history.activity)
        return Terms(self.neighbours, history.items, read_only(self._weights.take(history.levels)))

    def terms_of_many(self, histories: Histories) -> ManyTerms:
        if self.blend:
            return self.blend.terms_of_many(histories.activity)
        return ManyTerms(self.terms(histories), histories.indptr)

    def explain(self, history: History, item: int) -> Scores:
        """An item has a row in each of a blend's channels."""
        terms = self.terms(history)
        causes, places = np.unique(
            terms.rows % (len(self.neighbours.indptr) - 1), return_inverse=True
        )
        return causes, np.bincount(places, terms.parts_of(item))

    def similar(self, item: int) -> Terms:
        items, scores = self.neighbours.row(item)
        factors = self._similar_factors
        return Terms.of(items, scores if factors is None else scores * factors.take(items))


def fit(data: Training) -> Content:
    from recsim.sources.blend.fitting import fit_blend  # Serving needs none of its SciPy.

    return fit_blend(data) if data.config.items.learns else _by_formula(data)


@stage("item neighbours")
def _by_formula(data: Training) -> Content:
    rows, evidence, workers = data.with_guests, data.evidence, data.workers
    settings = data.config.items.resolved(timed=evidence.ordered)
    data.notes.extend(data.config.items.notes(settings))
    likes = count_likes(rows)
    if settings.measure == "timeline":
        terms = np.maximum(likes + settings.prior, 1.0) ** -settings.b
        if settings.trend:
            terms *= trends(rows, likes, evidence) ** settings.trend
        clock, within = evidence.clock, rows.within(workers)
        timelines = rows.map(lambda own: timelines_of(own.ratings, own.liked, clock, within))
        graph = TimelineBlocks(timelines, likes).neighbours(terms, settings, workers)
    else:
        terms = np.maximum(likes, 1.0) ** -settings.b
        graph = neighbours_of("items", rows, settings, workers).gathered()
    if settings.overlap:
        graph = without_overlap(graph, settings.overlap, workers)
    content = {"neighbours": graph, "measure": settings.measure}
    if data.config.items.measure == "auto":  # A named measure's scores stay as they are.
        factors = (likes + _SIMILAR_PRIOR) ** -_SIMILAR_B / terms
        content["similar_factors"] = factors.astype(np.float32)
    return content


PART = Part("items", fit, ItemNeighbours, version=2)
