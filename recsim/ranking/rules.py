"""The rules of a list of items: filters before the cut, caps, paging and the fallback."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import compress
from typing import Any

import numpy as np

from recsim.build.attributes import Caps, conditions_of
from recsim.data.ids import FROM_KEY, Id, fingerprint, fits, keys_of
from recsim.data.scored import Scored
from recsim.data.vocabulary import UNKNOWN
from recsim.limits import MAX_N, check_count
from recsim.ranking.view import BuildView
from recsim.runtime.compiled import read_only
from recsim.scoring.buffer import Drawn, draw_in_order
from recsim.scoring.terms import Terms

Ids = Iterable[Id] | Id | None
Where = Mapping[str, Any] | None
# Terms to add up, and the source that the entries name. A short list goes on to the next tier.
Tier = tuple[list[Terms], str]

_NOTHING = np.empty(0, np.int32)


class Rules:
    """One call's rules, checked against a view."""

    __slots__ = ("caps", "eligible", "end", "fallback", "offset", "unknown_allowed", "view")

    def __init__(
        self,
        view: BuildView,
        n: int,
        allow: Ids = None,
        deny: Ids = None,
        where: Where = None,
        fallback: bool = True,
        max_per: Mapping[str, int] | None = None,
        offset: int = 0,
    ) -> None:
        self.view = view
        self.fallback = fallback
        self.offset = check_count("offset", offset, MAX_N)
        self.end = self.offset + check_count("n", n, MAX_N)
        self.caps = Caps(view.parts.attributes, max_per) if max_per else None
        conditions = () if where is None else conditions_of(where)
        self.eligible = view.matching(conditions) if conditions else view.shown
        self.unknown_allowed: Collection[str] = ()
        if allow is not None or deny is not None:
            self._narrow(allow, deny)
        if conditions:
            self.unknown_allowed = ()  # They have no attributes to meet a condition with.

    def make_list(
        self, tiers: list[Tier], skip: np.ndarray, skip_keys: Collection[str] = ()
    ) -> list[Scored]:
        """The page of entries that the tiers give in turn, leaving out `skip` and `skip_keys`."""
        if self.caps is None:
            entries: list[Scored] = []
            for ranked, source in self.runs(tiers, self.eligible, skip, self.end):
                entries += self.view.scored_items(ranked, source)
        else:
            entries = self._capped(tiers, skip, self.caps)
        if self.unknown_allowed and self.fallback and len(entries) < self.end:
            entries += self._unknown_entries(skip_keys)
        return entries[self.offset : self.end]

    def runs(
        self, tiers: list[Tier], eligible: np.ndarray, skip: np.ndarray, n: int
    ) -> list[tuple[Drawn, str]]:
        """Up to n positions in all: a run from each tier that is needed, then popular items."""
        buffer, runs, listed = self.view.buffer(), [], _NOTHING
        for terms, source in tiers:
            if len(listed):
                skip = read_only(np.concatenate((skip, listed)))
            drawn = buffer.best(terms, eligible, skip, n, self.fallback)
            runs.append((drawn, source))
            listed = drawn[0]
            if (n := n - len(listed)) == 0:
                break
        if n and self.fallback:
            _, order, shares = self.view.parts.popularity
            items, scores = draw_in_order(order, shares, eligible, skip, listed, n, buffer.totals)
            runs.append(((items, scores, np.zeros(len(items), np.uint8)), "popular"))
        self.view.release(buffer)
        return runs

    def _narrow(self, allow: Ids, deny: Ids) -> None:
        denied = [] if deny is None else keys_of(deny, "deny")
        if allow is None:
            eligible = self.eligible.copy()
        else:
            allowed = keys_of(allow, "allow")
            positions = self._positions(allowed)
            unknown = positions == UNKNOWN
            eligible = np.zeros(len(self.eligible), bool)
            eligible[positions[~unknown]] = self.eligible[positions[~unknown]]
            self.unknown_allowed = set(compress(allowed, unknown.tolist())).difference(denied)
        positions = self._positions(denied)
        eligible[positions[positions != UNKNOWN]] = False
        self.eligible = read_only(eligible)

    def _positions(self, keys: list[str]) -> np.ndarray:
        return np.fromiter(map(self.view.item_position, keys), np.int32, len(keys))

    def _capped(self, tiers: list[Tier], skip: np.ndarray, caps: Caps) -> list[Scored]:
        """Rank in rounds, each without the items that hold a value which is full by then."""
        entries: list[Scored] = []
        eligible, used = self.eligible, caps.unused()
        while True:
            depth = 4 * (self.end - len(entries))
            runs = self.runs(tiers, eligible, skip, depth)
            for (items, scores, origins), source in runs:
                kept = caps.admit(items, used, self.end - len(entries))
                entries += self.view.scored_items(
                    (items[kept], scores[kept], origins[kept]), source
                )
            ranked = np.concatenate([_NOTHING, *(drawn[0] for drawn, _ in runs)])
            if len(entries) == self.end or len(ranked) < depth:
                return entries
            eligible = eligible & ~caps.full(used)
            eligible[ranked] = False
            read_only(eligible)

    def _unknown_entries(self, skip_keys: Collection[str]) -> Iterator[Scored]:
        kind = self.view.parts.items.kind
        hidden, _, _, erased = self.view.exclusions
        ids = [
            FROM_KEY[kind](key) if fits(key, kind) else key
            for key in self.unknown_allowed
            if not (key in hidden or key in skip_keys or (erased and fingerprint(key) in erased))
        ]
        ids.sort(key=lambda id_: (isinstance(id_, str), id_))
        return (Scored(id_, 0.0, "popular") for id_ in ids)
