"""User-user neighbourhoods: an item scores by the similarity of the users who like it."""

from operator import itemgetter

import numpy as np

from recsim.arrays.csr import Csr
from recsim.data.histories import DISLIKE, History
from recsim.data.ratings import LikedRatings
from recsim.data.vocabulary import UNKNOWN
from recsim.neighbourhood.rated import estimated_work, neighbours_of, user_index
from recsim.neighbourhood.user_index import UserIndex
from recsim.runtime.compiled import read_only
from recsim.runtime.progress import stage
from recsim.runtime.shards import Shards
from recsim.scoring.terms import Scores, Terms
from recsim.sources.protocol import Content, Core, Part, Source, Training

# By default, the graph is left out when its multiply-adds pass both of these. The index then gives
# each of its rows on request.
_MOST_WORK = 5e8
_MOST_WORK_RATIO = 10


class UserNeighbours(Source):
    explains_by_users = True

    def __init__(self, content: Content, core: Core) -> None:
        self._graph: Csr | None = content.get("neighbours")
        self._index = UserIndex(content)
        self._built = core.histories
        self._likes = Csr(core.histories.indptr, core.histories.items, content["liked"])

    def nearest(self, history: History) -> Scores:
        """The users most like this history, best first."""
        if self._graph is not None and self._is_as_built(history):
            users, scores = self._graph.row(history.user)
        else:
            assert history.values is not None
            liked = history.levels != DISLIKE
            rated = liked | ~np.isnan(history.values)
            own = history.items[rated], history.values[rated], liked[rated]
            users, scores = self._index.neighbours(*own, history.user)
        keep = [user not in history.erased_users for user in users.tolist()]
        return read_only(users[keep]), read_only(scores[keep])

    def terms(self, history: History) -> Terms:
        return Terms(self._likes, *self.nearest(history))

    def _is_as_built(self, history: History) -> bool:
        built = self._built.of(history.user, history.user)
        return (
            history.user != UNKNOWN
            and np.array_equal(built.items, history.items)
            and np.array_equal(built.values, history.values, equal_nan=True)  # type: ignore[arg-type]
        )


def fit(data: Training) -> Content | None:
    if (settings := data.config.users) is None:
        return None
    with stage("user neighbours"):
        content = user_index(data.ratings, settings, data.workers)
        if data.config.asks_for("users") or _is_graph_cheap(data.ratings):
            graph = neighbours_of("users", data.ratings, settings, data.workers)
            content["neighbours"] = Csr(*graph.stored_rows(np.int64, np.int32, np.float32))
    liked = data.histories.stored(lambda own: (own.levels != DISLIKE).view(np.uint8), np.uint8)
    return content | {"liked": liked}


def _is_graph_cheap(rows: Shards[LikedRatings]) -> bool:
    work = estimated_work(rows.map(itemgetter(0)))
    return work["users"] <= max(_MOST_WORK, _MOST_WORK_RATIO * work["items"])


PART = Part(
    "users",
    fit,
    UserNeighbours,
    "user neighbourhood. Add a [users] table to the config",
    reads_values=True,
)
