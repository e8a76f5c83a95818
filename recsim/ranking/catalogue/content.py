"""Content neighbours of the products that have been added or described anew since a build."""

import time
from array import array
from collections import OrderedDict
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from recsim.build.contents import BuildContents
from recsim.config.content import ContentSettings
from recsim.scoring.terms import Scores
from recsim.similarity.records.attributes import described_columns
from recsim.similarity.records.index import Postings, Profile, RecordIndex, index_of
from recsim.sources.content import ContentNeighbours

_MUCH = 0.33  # Of a description's weight. A smaller change waits for the next build.
_LISTS_JOINED = 3  # A product joins the lists of at most so many times k others.
# A build of release 0.1.0 has no index. One is made for it, if that takes under a second.
_MOST_VALUES_INDEXED = 100_000


class LiveContent:
    """The views of a build share one, which only grows. One thread writes, and any may read.

    Each description of a product gets a slot. A neighbour is kept as its slot, or as -1 less its
    position in the build, so a later description outdates all that was found for an earlier one.
    """

    @classmethod
    def of(cls, parts: BuildContents) -> LiveContent | None:
        if (source := parts.built.get("content")) is None:
            return None
        values = sum(len(attribute.items) for attribute in parts.attributes.values())
        return cls(parts) if source.index or values <= _MOST_VALUES_INDEXED else None

    def __init__(self, parts: BuildContents) -> None:
        self._source: ContentNeighbours = parts.built["content"]
        self._attributes, self._built = parts.attributes, len(parts.items)
        given = parts.settings.get("content")
        self._settings = ContentSettings(**given if isinstance(given, dict) else {})
        self.waiting: OrderedDict[int, Mapping[str, Any]] = OrderedDict()  # Cells, by position.
        self._slot_of: dict[int, int] = {}
        self._position_of = array("i")  # By slot.
        self._rows = np.empty((0, 0), np.float32)  # By slot: its weight and places. It has spares.
        self._postings: dict[int, array[float]] = {}  # By feature: pairs of a slot and a value.
        self._found: dict[int, array[float]] = {}  # By position: pairs of a neighbour and a score.

    @cached_property
    def index(self) -> RecordIndex:
        if self._source.index:
            return self._source.index
        columns = {name: attribute.as_cells() for name, attribute in self._attributes.items()}
        settings = ContentSettings(weights=self._settings.weights)  # All its values are text.
        return RecordIndex(index_of(columns, described_columns(columns, settings).values()))

    def note(self, position: int, cells: Mapping[str, Any], changed: list[str]) -> None:
        """Queue a product whose cells have changed, if that matters enough."""
        is_new = position >= self._built or not self.index.weights[position]
        share = self.index.share_of(changed)
        if position in self.waiting or not self.knows(position) or share > (0 if is_new else _MUCH):
            self.waiting[position] = cells

    def knows(self, position: int) -> bool:
        is_built = position < self._built and self.index.weights[position] > 0
        return is_built or position in self._slot_of or position in self.waiting

    def differs_for(self, position: int) -> bool:
        """Whether its neighbours may be others than the build's."""
        if position in self._found or position in self.waiting or position >= self._built:
            return True
        return not self._slot_of.keys().isdisjoint(
            self._source.neighbours.row(position)[0].tolist()
        )

    def describe_waiting(self, until: float) -> None:
        """Newest first, so that one new product doesn't wait behind a large feed."""
        while self.waiting and time.monotonic() < until:
            position = next(reversed(self.waiting))
            self._describe(position, self.index.profile(self.waiting[position]))
            del self.waiting[position]

    def neighbours(self, position: int, size: int) -> Scores:
        """The best of the first `size` positions, best first."""
        if not self.differs_for(position):
            return self._source.neighbours.row(position)
        if (cells := self.waiting.get(position)) is not None:
            profile = self.index.profile(cells)
            others, sums, _ = self._search(profile, _LISTS_JOINED * self._settings.k)
            scores = sums / (profile.weight or 1)
        else:
            others, scores = _unpaired(self._found.get(position))
            if position not in self._slot_of and position < self._built:
                items, own = self._source.neighbours.row(position)
                others, scores = np.r_[others, -1 - items], np.r_[scores, own]
        items = self._positions(others)
        kept = np.flatnonzero((items >= 0) & (items < size) & (items != position))
        best = kept[np.lexsort((items[kept], -scores[kept]))[: self._settings.k]]
        return items[best], scores[best].astype(np.float32)

    def _describe(self, position: int, profile: Profile) -> None:
        slot, k = len(self._position_of), self._settings.k
        self._slot_of[position] = slot  # From here on, its earlier description is found no more.
        others, sums, weights = self._search(profile, _LISTS_JOINED * k)
        self._found[position] = array("d", np.c_[others, sums / (profile.weight or 1)][:k].flat)
        if slot == len(self._rows):
            self._rows = np.resize(self._rows, (2 * slot + 16, 1 + len(profile.places)))
        self._rows[slot] = [profile.weight, *profile.places]
        self._position_of.append(position)
        for bag in profile.bags:
            for feature, value in bag.values.items():
                self._postings.setdefault(feature, array("d")).extend((slot, value))
        for other, score in zip(self._positions(others).tolist(), sums / weights, strict=True):
            (pairs := self._found.setdefault(other, array("d"))).extend((slot, score))
            if len(pairs) > 8 * k:
                kept, scores = _unpaired(pairs)
                best = np.argsort(-scores * (self._positions(kept) >= 0), kind="stable")[: 2 * k]
                self._found[other] = array("d", np.c_[kept, scores][best].flat)

    def _search(self, profile: Profile, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The n that agree most with it, their agreements, and their own weights."""
        index, slots = self.index, len(self._position_of)
        items, sums = index.agreement(profile, index.postings, index.places)
        others, weights = -1 - items, index.weights[items]
        if slots:
            rows = self._rows[:slots]
            found, more = index.agreement(
                profile, lambda own: self._holders(own, slots), rows[:, 1:]
            )
            others, sums = np.r_[others, found], np.r_[sums, more]
            weights = np.r_[weights, rows[found, 0]]
        best = np.argsort(-sums, kind="stable")[: 2 * n]
        best = best[(sums[best] > 0) & (self._positions(others[best]) >= 0)][:n]
        return others[best], sums[best], weights[best]

    def _holders(self, feature: int, slots: int) -> Postings | None:
        holders, values = _unpaired(self._postings.get(feature))
        end = holders.searchsorted(slots)
        return (holders[:end], values[:end]) if end else None

    def _positions(self, others: np.ndarray) -> np.ndarray:
        """-1 for a neighbour that has been described again since."""
        slot_of, position_of = self._slot_of, self._position_of
        positions = [
            (-1 if -1 - other in slot_of else -1 - other)
            if other < 0
            else (position_of[other] if slot_of[position_of[other]] == other else -1)
            for other in others.tolist()
        ]
        return np.array(positions, np.int32)


def _unpaired(pairs: array[float] | None) -> tuple[np.ndarray, np.ndarray]:
    # From a copy, as an array that has lent its memory can't grow.
    columns = np.frombuffer(pairs.tobytes() if pairs else b"").reshape(-1, 2).T
    return columns[0].astype(np.int32), columns[1]
