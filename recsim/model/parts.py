"""Everything that a build holds."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from recsim.data.feedback import Feedback
from recsim.data.graph import Graph
from recsim.data.vocabulary import Vocabulary
from recsim.errors import NotBuiltError
from recsim.model.als import Factors
from recsim.model.attributes import Attribute
from recsim.model.histories import Histories
from recsim.model.item_graph import ItemGraphs
from recsim.model.prediction import Predictor
from recsim.neighbourhood.rated import UserIndex
from recsim.queries.related import RelatedSearches

_HOW_TO_GET = {
    "user_neighbours": "user neighbourhood. Add a [users] table to the config",
    "predictor": "rating prediction. It needs ratings with values, and no `ratings = false`",
    "factors": "ALS factors. Add an [als] table to the config",
    "content": "content neighbours. Add items with titles or attributes",
    "related": "related searches. It needs a query log, and no `queries = false`",
}


class Popularity(NamedTuple):
    likes: np.ndarray  # int32: the users who like each item
    order: np.ndarray  # int32: all items, most liked first
    shares: np.ndarray  # float32: the share of users who like each, in that order


class UserNeighbours(NamedTuple):
    graph: Graph
    live: UserIndex  # For a history that the build hasn't seen.


@dataclass(frozen=True, eq=False)
class Parts:
    """A build's arrays, all read-only. An optional part is None where it wasn't built."""

    users: Vocabulary
    items: Vocabulary  # Rated, catalogued or clicked.
    feedback: Feedback
    histories: Histories
    popularity: Popularity
    item_graphs: ItemGraphs
    attributes: dict[str, Attribute]
    user_neighbours: UserNeighbours | None
    predictor: Predictor | None
    factors: Factors | None
    content: Graph | None
    related: RelatedSearches | None
    settings: dict[str, Any]  # The config as it was given.
    notes: list[str]  # What the rebuild has to say.
    # int32: the position of each item number of the store, so a request looks up no keys.
    # Its last entry is UNKNOWN, and stands for all later numbers.
    items_by_number: np.ndarray | None = None

    def built(self) -> list[str]:
        """The names of the optional parts that are there."""
        return [name for name in _HOW_TO_GET if getattr(self, name) is not None]

    def need(self, name: str) -> Any:
        """An optional part, or an error that says how to get it."""
        if (part := getattr(self, name)) is None:
            raise NotBuiltError(f"This build has no {_HOW_TO_GET[name]}, then rebuild.")
        return part
