"""The event log: views, carts, orders and refunds, where nothing overwrites anything."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recsim.data.vocabulary import Vocabulary

# The types whose meaning is known, each with its usual spellings. A build learns any other's worth.
_SPELLINGS = {
    "view": "views viewed viewitem viewproduct productview productviewed pageview pv "
    "detailview detailpageview productdetailview viewcontent itemview viewedproduct",
    "cart": "carts addtocart addedtocart addcart cartadd productadded productaddedtocart "
    "addtobasket basket addtobag",
    "wishlist": "wish addtowishlist addedtowishlist productaddedtowishlist fav favorite favourite",
    "purchase": "purchases purchased buy bought order orders ordered transaction sale "
    "ordercompleted orderedproduct placedorder purchasecomplete checkoutcompleted "
    "ecommercepurchase completedorder productpurchased transactionitem",
    "refund": "refunds refunded return returned orderrefunded cancel canceled cancelled "
    "cancellation ordercancelled ordercanceled",
    "remove_from_cart": "removedfromcart removecart cartremove productremoved "
    "productremovedfromcart removefrombasket",
    "dislike": "dislikes disliked thumbsdown thumbdown downvote notinterested",
}
KNOWN_TYPES = tuple(_SPELLINGS)
VIEW, CART, WISHLIST, PURCHASE, REFUND, REMOVE_FROM_CART, DISLIKED = range(len(KNOWN_TYPES))
_KNOWN = {
    spelling: name
    for name, spellings in _SPELLINGS.items()
    for spelling in [name.replace("_", ""), *spellings.split()]
}


def type_named(spelling: str) -> str:
    """The one name of an event type.

    >>> type_named("AddToCart"), type_named(" Comment  Created")
    ('cart', 'comment created')
    """
    folded = spelling.casefold()
    return _KNOWN.get(re.sub(r"[\W_]", "", folded)) or " ".join(folded.split())


def known_types_first(names: Iterable[str]) -> list[str]:
    """The `types` of a log in which these occur."""
    return [*KNOWN_TYPES, *sorted(set(names).difference(KNOWN_TYPES))]


@dataclass(frozen=True, eq=False)
class EventLog:
    """A row an event. A column is None where no row has a value.

    Rows may come in any order, but a build is quicker if each user's are together, oldest first.
    """

    users: Vocabulary
    items: Vocabulary
    types: list[str]  # KNOWN_TYPES, then the others that occur, sorted.
    user: np.ndarray  # int32 positions; ABSENT for a guest
    item: np.ndarray  # int32 positions
    type: np.ndarray  # int16, into types
    time: np.ndarray | None = None  # int64 microseconds; or NO_TIME
    order: np.ndarray | None = None  # int64, a hash of the order's id; or ABSENT
    session: np.ndarray | None = None  # int64, likewise
    quantity: np.ndarray | None = None  # float32, above 0 in a refund too; or NaN

    def __len__(self) -> int:
        return len(self.item)

    def subset(self, keep: np.ndarray) -> EventLog:
        """The rows under a boolean mask, over the same vocabularies."""
        if keep.all():
            return self
        columns = {name: own for name, own in vars(self).items() if isinstance(own, np.ndarray)}
        return replace(self, **{name: own[keep] for name, own in columns.items()})  # type: ignore[arg-type]


class RecentEvents(NamedTuple):
    """One user's newest events, in any order, in the columns of an `EventLog`."""

    types: Sequence[str]  # Any names, in any order.
    item: np.ndarray  # int32 positions in the build, or UNKNOWN
    type: np.ndarray
    time: np.ndarray
    order: np.ndarray
    session: np.ndarray
    quantity: np.ndarray
    has_more: bool  # Whether older ones were left unread.
