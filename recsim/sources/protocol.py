"""What a part of a build declares, and what a ranking source can do."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from recsim.config import Config
from recsim.data.activity import Activity, Kinds
from recsim.data.baskets import Baskets
from recsim.data.catalogue import Cells
from recsim.data.feedback import Feedback
from recsim.data.histories import Histories, History
from recsim.data.ratings import LikedRatings
from recsim.data.searches import SearchLog
from recsim.data.vocabulary import Vocabulary
from recsim.errors import InputError
from recsim.neighbourhood.recency import Recency
from recsim.neighbourhood.time_evidence import Evidence
from recsim.runtime.shards import Shards
from recsim.runtime.workers import Workers
from recsim.scoring.terms import ManyTerms, Scores, Terms

# What a section stores, by name: arrays, `Csr`s, vocabularies, and whatever JSON can hold.
Content = dict[str, Any]


class Core(NamedTuple):
    """What every build has, and every part may read."""

    users: Vocabulary
    items: Vocabulary  # Rated, catalogued or clicked.
    feedback: Feedback
    kinds: Kinds
    recency: Recency
    histories: Histories


class Training(NamedTuple):
    """What parts are fitted from. Rows come in shards, which may lie on a cluster."""

    core: Core  # On a cluster, its histories are streamed, and can only be stored.
    ratings: Shards[LikedRatings]
    with_guests: Shards[LikedRatings]  # With more rows after the users'.
    activity: Shards[Activity] | None  # Of users and guests, unless only a formula reads ratings.
    histories: Shards[Histories]
    lots: np.ndarray
    evidence: Evidence
    columns: dict[str, Cells]  # The catalogue, by item position.
    searches: SearchLog | None
    blocked: frozenset[str]
    config: Config
    workers: Workers
    notes: list[str]  # A part adds what the rebuild should say.
    fitted: dict[str, Content]  # The parts that came before.
    orders: Baskets | None = None


class Part(NamedTuple):
    """One section of a build: how it is made, and how it is read."""

    name: str  # Also that of its table in the config, where `false` turns it off.
    fit: Callable[[Training], Content | None]  # None where the data doesn't allow it.
    read: Callable[[Content, Core], Any]
    if_missing: str = ""  # Follows "This build has no". Empty for a part that no call insists on.
    version: int = 1  # Raised when an older reader would misread the content.
    reads_values: bool = False  # Whether the build's histories must keep their ratings for it.


class Source(Protocol):
    """What `Part.read` returns for a ranking source. Inherit from it for the defaults."""

    explains_by_users: bool = False  # Or else by the items of the history.

    def terms(self, history: History) -> Terms:
        """What it adds to each item's score. An amount may be negative."""

    def explain(self, history: History, item: int) -> Scores:
        """The past items or the users behind one item's score, and what each adds."""
        terms = self.terms(history)
        return terms.rows, terms.parts_of(item)

    def similar(self, item: int) -> Terms:
        """How alike each item is to this one."""
        raise InputError('similar_items has no such method. Use "items", "content" or "als".')

    def terms_of_many(self, histories: Histories) -> ManyTerms | None:
        """A quicker way for batches, if there is one."""
        return None
