"""The query log, in columns."""

from dataclasses import dataclass

import numpy as np

from recsim.data.ids import IdKind

ABSENT = -1


@dataclass(frozen=True, eq=False)
class SearchLog:
    """A row a search or a click, in no particular order.

    Rows that share their query, user, session and time are one search with several clicks.
    """

    spellings: list[str]  # Distinct queries as they were typed, in any order.
    item_keys: list[str]  # Distinct clicked items, in any order.
    item_kind: IdKind
    query: np.ndarray  # int32, into spellings
    item: np.ndarray  # int32, into item_keys; ABSENT without a click
    user: np.ndarray  # int32, equal for one user; or ABSENT
    session: np.ndarray  # int64, equal for one session; or ABSENT
    time: np.ndarray  # int64 microseconds; or NO_TIME
    results: np.ndarray  # int32, how many the search found; or ABSENT
    count: np.ndarray  # int32, how many times the row happened

    def __len__(self) -> int:
        return len(self.query)
