"""Everyone's ratings and events over one set of ids, in one piece or in many."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from recsim.build.interactions import Ids, over_same_ids
from recsim.data.catalogue import Catalogue
from recsim.data.events import EventLog
from recsim.data.ratings import Ratings
from recsim.data.searches import SearchLog
from recsim.data.vocabulary import Vocabulary
from recsim.runtime.shards import Shards


class UserRecords(NamedTuple):
    """Some users' rows. Their vocabulary has only these users."""

    ratings: Ratings
    events: EventLog | None
    are_guests: bool = False  # Then the users are only the ids that stand for guests.

    def count_users(self) -> int:
        return 0 if self.are_guests else len(self.ratings.users)

    def rows_by_user(self) -> np.ndarray:
        rows = np.diff(self.ratings.indptr)
        if self.events is not None:
            rows += np.bincount(self.events.user + 1, minlength=len(rows) + 1)[1:]
        return rows[: self.count_users()]


class Population(NamedTuple):
    users: Vocabulary
    items: Vocabulary
    records: Shards[UserRecords]
    events: int  # How many there are.
    has_counts: bool = False  # Whether the ratings' column had a name which says that they count.

    @classmethod
    def of(cls, ratings: Ratings, events: EventLog | None, others: Iterable[Ids]) -> Population:
        ratings, events = over_same_ids(ratings, events, others)
        records = Shards.whole(UserRecords(ratings, events), len(ratings.users))
        return cls(ratings.users, ratings.items, records, len(events or ()), ratings.counts)


def more_items(catalogue: Catalogue | None, searches: SearchLog | None) -> list[Ids]:
    """Those that a build holds, whether anyone has chosen them or not."""
    listed: list[Ids] = [("items", catalogue.keys, catalogue.kind)] if catalogue else []
    return listed + ([("searches", searches.item_keys, searches.item_kind)] if searches else [])
