"""The user-item matrix."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recsim.arrays.csr import Csr, indptr_keeping, row_of_entries
from recsim.arrays.sorting import sort_with_rows
from recsim.data.future import precedence
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import Vocabulary

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Ratings:
    """One entry a (user, item), in CSR form: a row a user, its items in ascending position."""

    users: Vocabulary
    items: Vocabulary
    indptr: np.ndarray  # int64
    indices: np.ndarray  # int32
    values: np.ndarray  # float32; NaN for a bare event
    times: np.ndarray | None  # int64; None where no entry has one
    counts: bool = False  # Whether the values came from a column whose name says that they count.

    def __len__(self) -> int:
        return len(self.indices)

    def user_of_entries(self) -> np.ndarray:
        return row_of_entries(self.indptr)

    def all_times(self) -> np.ndarray:
        return np.full(len(self), NO_TIME) if self.times is None else self.times

    def subset(self, keep: np.ndarray) -> Ratings:
        """The entries under a boolean mask, over the same vocabularies."""
        if keep.all():
            return self
        return replace(
            self,
            indptr=indptr_keeping(self.indptr, keep),
            indices=self.indices[keep],
            values=self.values[keep],
            times=None if self.times is None else self.times[keep],
        )

    def matrix(
        self, values: np.ndarray | None = None, keep: np.ndarray | None = None
    ) -> "csr_array":
        """Users x items, holding `values` (default: ones) at the entries under `keep`."""
        indptr, indices = self.indptr, self.indices
        if keep is not None and not keep.all():
            indptr, indices = indptr_keeping(self.indptr, keep), indices[keep]
            values = None if values is None else values[keep]
        if values is None:
            values = np.ones(len(indices), np.float32)
        matrix = Csr(indptr, indices, values).to_scipy(len(self.items))
        matrix.has_canonical_format = True
        return matrix


class LikedRatings(NamedTuple):
    ratings: Ratings
    liked: np.ndarray  # By rating. A pair with a positive event is a bare rating.


def ratings_from_columns(
    users: Vocabulary,
    items: Vocabulary,
    user_positions: np.ndarray,
    item_positions: np.ndarray,
    values: np.ndarray,
    times: np.ndarray | None,
) -> Ratings:
    """From rows in any order, which may repeat a pair."""
    item_bits = len(items).bit_length()
    pairs = user_positions.astype(np.int64)
    pairs <<= item_bits
    pairs |= item_positions
    values = values.astype(np.float32, copy=False)
    if times is not None and times.max(initial=NO_TIME) == NO_TIME:
        times = None
    if not (pairs[1:] > pairs[:-1]).all():
        pairs, rows = winning_rows(pairs, values, None if times is None else precedence(times))
        values, times = values[rows], None if times is None else times[rows]
    indptr = pairs.searchsorted(np.arange(len(users) + 1, dtype=np.int64) << item_bits)
    pairs &= (1 << item_bits) - 1
    return Ratings(users, items, indptr, pairs.astype(np.int32), values, times)


def winning_rows(
    pairs: np.ndarray, values: np.ndarray, times: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct pairs (non-negative int64 codes, overwritten), ascending, and a row of each.

    A rating beats a bare event, then the latest time wins, then the later row.
    """
    pairs, rows = sort_with_rows(pairs, int(pairs.max(initial=0)).bit_length())
    if not (repeats := pairs[1:] == pairs[:-1]).any():
        return pairs, rows
    keep = _winners(repeats, rows, values, times)
    return pairs[keep], rows[keep]


def _winners(
    repeats: np.ndarray, rows: np.ndarray, values: np.ndarray, times: np.ndarray | None
) -> np.ndarray:
    """A mask over the sorted rows that keeps one of each pair's."""
    follows = np.r_[False, repeats]
    keep = ~(follows | np.r_[repeats, False])
    rivals = np.flatnonzero(~keep)
    opens = ~follows[rivals]
    starts, group = np.flatnonzero(opens), np.cumsum(opens) - 1

    rated = ~np.isnan(values[rows[rivals]])
    ahead = rated == np.maximum.reduceat(rated, starts)[group]
    if times is not None:
        when = np.where(ahead, times[rows[rivals]], NO_TIME)
        ahead &= when == np.maximum.reduceat(when, starts)[group]
    keep[np.maximum.reduceat(np.where(ahead, rivals, 0), starts)] = True
    return keep


def ratings_frame(ratings: Ratings) -> "pd.DataFrame":
    """Columns user, item (in their type), rating (NaN if bare) and time (UTC, or NaT)."""
    import pandas as pd

    return pd.DataFrame(
        {
            "user": pd.Index(ratings.users.ids()).take(ratings.user_of_entries()),
            "item": pd.Index(ratings.items.ids()).take(ratings.indices),
            "rating": _as_written(ratings.values),
            "time": pd.DatetimeIndex(ratings.all_times().view("datetime64[us]"), tz="UTC"),
        }
    )


def _as_written(values: np.ndarray) -> np.ndarray:
    """Double precision, in which a stored 4.1 is 4.1 and not 4.0999999."""
    import pandas as pd

    codes, levels = pd.factorize(values, use_na_sentinel=False)
    return levels.astype(str).astype(np.float64)[codes]
