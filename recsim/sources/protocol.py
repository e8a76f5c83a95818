"""What a part of a build declares, and what a ranking source can do."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from recsim.arrays.csr import Csr
from recsim.config import Config
from recsim.data.feedback import Feedback
from recsim.data.histories import Histories, History
from recsim.data.ratings import Ratings
from recsim.data.searches import SearchLog
from recsim.data.vocabulary import Vocabulary
from recsim.errors import InputError
from recsim.neighbourhood.recency import Recency
from recsim.neighbourhood.time_evidence import Evidence
from recsim.runtime.compiled import kernel, read_only
from recsim.runtime.workers import Workers

# What a section stores, by name: arrays, `Csr`s, vocabularies, and whatever JSON can hold.
Content = dict[str, Any]
Scores = tuple[np.ndarray, np.ndarray]  # int32 positions, and a float32 for each

_FIRST_ROW, _ONCE = read_only(np.zeros(1, np.int32)), read_only(np.ones(1, np.float32))


class Core(NamedTuple):
    """What every build has, and every part may read."""

    users: Vocabulary
    items: Vocabulary  # Rated, catalogued or clicked.
    feedback: Feedback
    recency: Recency
    histories: Histories


class Training(NamedTuple):
    """What parts are fitted from."""

    core: Core
    ratings: Ratings
    liked: np.ndarray  # By rating.
    evidence: Evidence
    columns: dict[str, list[Any]]  # The catalogue, by item position.
    searches: SearchLog | None
    blocked: frozenset[str]
    config: Config
    workers: Workers
    notes: list[str]  # A part adds what the rebuild should say.


class Part(NamedTuple):
    """One section of a build: how it is made, and how it is read."""

    name: str  # Also that of its table in the config, where `false` turns it off.
    fit: Callable[[Training], Content | None]  # None where the data doesn't allow it.
    read: Callable[[Content, Core], Any]
    if_missing: str = ""  # Follows "This build has no". Empty for a part that every build has.
    version: int = 1  # Raised when an older reader would misread the content.
    reads_values: bool = False  # Whether the build's histories must keep their ratings for it.


class Terms(NamedTuple):
    """Item scores, as a weighted sum of some rows of a matrix. Its arrays are read-only."""

    matrix: Csr
    rows: np.ndarray  # int32
    weights: np.ndarray  # float32

    @classmethod
    def of(cls, items: np.ndarray, scores: np.ndarray) -> "Terms":
        """Scores that are already worked out."""
        indptr = read_only(np.array([0, len(items)], np.int64))
        return cls(Csr(indptr, read_only(items), read_only(scores)), _FIRST_ROW, _ONCE)

    def parts_of(self, item: int) -> np.ndarray:
        """What each row adds to one item's score."""
        return self.weights * _column(*self.matrix, self.rows, item)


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

    def terms_of_many(self, histories: Histories) -> tuple[np.ndarray, Terms] | None:
        """A quicker way for batches, if there is one: all terms, and where each user's start."""
        return None


@kernel
def _column(
    indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, rows: np.ndarray, column: int
) -> np.ndarray:
    found = np.zeros(len(rows), np.float32)
    for at in range(len(rows)):
        for entry in range(indptr[rows[at]], indptr[rows[at] + 1]):
            if indices[entry] == column:
                found[at] = values[entry]
    return found
