"""Compile at start-up whatever a request could need."""

import numpy as np

from recsim.data.times import NO_TIME
from recsim.data.vocabulary import UNKNOWN
from recsim.model import scorers
from recsim.model.attributes import Condition
from recsim.model.edition import Edition, Exclusions
from recsim.model.lists import Rules
from recsim.model.parts import Parts


def warm_up(parts: Parts) -> None:
    user_index = parts.user_neighbours and parts.user_neighbours.live
    for part in parts.item_graphs.recency, user_index, parts.predictor, parts.related:
        if part is not None:
            part.warm_up()
    for name, attribute in list(parts.attributes.items())[:1]:
        attribute.matches(Condition(name, ((),)))

    edition = Edition(parts, Exclusions())
    history = edition.history_of([("", None, NO_TIME)])
    tiers = [(scorers.by_scores(np.empty(0), np.empty(0)), "queries")]
    for method in ["items", "users"] if user_index else ["items"]:
        scorer = scorers.scorer_for(method)
        tiers.append((scorer.rank(edition, history), method))
        scorer.explain(edition, history, UNKNOWN)
    Rules(edition, 1).make_list(tiers, history.items)
