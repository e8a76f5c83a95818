"""What users have seen and liked, in the form that the sources read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from recsim.arrays.csr import Csr, entries_of
from recsim.data.activity import RATINGS, Activity
from recsim.data.vocabulary import UNKNOWN
from recsim.runtime.compiled import read_only

NO_ITEMS = read_only(np.empty(0, np.int32))
DISLIKE = 255  # In place of an age level.
NO_ACTIVITY = Activity(
    np.zeros(2, np.int64), *(np.empty(0, kind) for kind in ("i4", "u1", "u4"))
).locked()


class History(NamedTuple):
    """One user's, or one visitor's."""

    user: int  # The position in the build, or UNKNOWN.
    items: np.ndarray  # int32 positions, ascending
    levels: np.ndarray  # uint8 age levels, or DISLIKE
    values: np.ndarray | None  # float32, NaN for a bare event
    activity: Activity = NO_ACTIVITY  # Kept only for a ranking that learns.
    unknown_items: Sequence[tuple[str, bool]] = ()  # Not in the build: key, and whether liked.
    erased_users: frozenset[int] = frozenset()  # Positions that can't be its neighbours.
    variants: np.ndarray = NO_ITEMS  # Those that the user chose. Of one product's, the last counts.
    added: AddedProducts | None = None

    def whole(self) -> History:
        """With the products that came after the build, which no source can read."""
        return self.added.whole if self.added else self

    def liked_items(self) -> np.ndarray:
        return read_only(self.items[self.levels != DISLIKE])

    def disliked_items(self) -> np.ndarray:
        return read_only(self.items[self.levels == DISLIKE])

    def settled_items(self) -> np.ndarray:
        """All but those with only events, which may be offered again."""
        rows = slice(*self.activity.indptr.tolist())
        touched, kinds = self.activity.items[rows], self.activity.kinds[rows]
        still_open = np.setdiff1d(touched, touched[RATINGS >> kinds.astype(int) & 1 == 1])
        return read_only(self.items[(self.levels == DISLIKE) | ~np.isin(self.items, still_open)])


class AddedProducts(NamedTuple):
    """What a history has of the products that came after the build."""

    whole: History
    stand_ins: dict[int, int]  # For those it likes: the build's product most like it, or UNKNOWN.
    standing_in: History  # With those in their place.


NO_HISTORY = History(
    UNKNOWN, NO_ITEMS, read_only(np.empty(0, np.uint8)), read_only(np.empty(0, np.float32))
)


@dataclass(frozen=True, eq=False)
class Histories:
    """Every user's, in CSR form."""

    indptr: np.ndarray  # int64
    items: np.ndarray
    levels: np.ndarray
    values: np.ndarray | None  # Kept only for the parts of a build that read them.
    activity: Activity = NO_ACTIVITY
    variants: Csr | None = None
    with_added: Mapping[int, History] = field(default_factory=dict)  # By row.

    def of(self, row: int, user: int, erased_users: frozenset[int] = frozenset()) -> History:
        """The history in this row, as that of the build's `user`."""
        if row == UNKNOWN:
            return NO_HISTORY
        if row in self.with_added:
            return self.with_added[row]._replace(user=user, erased_users=erased_users)
        span = slice(self.indptr.item(row), self.indptr.item(row + 1))
        values = None if self.values is None else self.values[span]
        activity = NO_ACTIVITY if not len(self.activity.items) else self.activity.of(row)
        variants = NO_ITEMS if self.variants is None else self.variants.row(row)[0]
        return History(
            user, self.items[span], self.levels[span], values, activity, (), erased_users, variants
        )

    def take(self, rows: np.ndarray) -> Histories:
        """These rows' histories, without their values. A row of UNKNOWN has an empty one."""
        starts = self.indptr[rows]
        indptr, entries = entries_of(starts, (self.indptr[rows + 1] - starts).clip(0))
        activity = self.activity.take(rows if len(self.activity.items) else np.zeros_like(rows))
        return Histories(indptr, self.items[entries], self.levels[entries], None, activity).locked()

    def locked(self) -> Histories:
        for array in self.indptr, self.items, self.levels, self.values:
            if array is not None:
                read_only(array)
        return self
