"""User-user neighbourhoods: an item scores by the similarity of the users who like it."""

import numpy as np

from recsim.arrays.csr import Csr
from recsim.data.histories import DISLIKE, History
from recsim.data.vocabulary import UNKNOWN
from recsim.neighbourhood.rated import estimated_work, neighbours_of, user_index
from recsim.neighbourhood.user_index import UserIndex
from recsim.runtime.compiled import read_only
from recsim.runtime.progress import stage
from recsim.scoring.terms import Scores, Terms
from recsim.sources.protocol import Content, Core, Part, Source, Training

# It is skipped by default when its multiply-adds pass both of these.
_MOST_WORK = 5e8
_MOST_WORK_RATIO = 10


class UserNeighbours(Source):
    explains_by_users = True

    def __init__(self, content: Content, core: Core) -> None:
        self._neighbours, self._index = content["neighbours"], UserIndex(content)
        self._built = core.histories
        self._likes = Csr(core.histories.indptr, core.histories.items, content["liked"])

    def nearest(self, history: History) -> Scores:
        """The users most like this history, best first."""
        if self._is_as_built(history):
            users, scores = self._neighbours.row(history.user)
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
    ratings, liked, settings = data.ratings, data.liked, data.config.users
    if settings is None:
        return None
    work, item_work = estimated_work("users", ratings), estimated_work("items", ratings)
    if work > max(_MOST_WORK, _MOST_WORK_RATIO * item_work) and not data.config.asks_for("users"):
        data.notes.append(
            f"Skipped the user-user neighbourhood: it is {work / item_work:,.0f} times "
            "the work of item-item. A [users] table in the config forces it."
        )
        return None
    with stage("user neighbours"):
        graph = neighbours_of("users", ratings, liked, settings, data.workers)
        index = user_index(ratings, liked, settings)
    likes = data.core.histories.levels != DISLIKE
    return {"neighbours": graph, "liked": likes.view(np.uint8)} | index


PART = Part(
    "users",
    fit,
    UserNeighbours,
    "user neighbourhood. Add a [users] table to the config",
    reads_values=True,
)
