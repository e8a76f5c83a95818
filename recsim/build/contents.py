"""Everything that a build holds, read from its sections."""

import mmap
import os
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from recsim.build import archive, attributes, listing
from recsim.build.archive import StoredSection
from recsim.data.activity import RATED, Activity, Kinds
from recsim.data.feedback import Feedback
from recsim.data.histories import NO_ACTIVITY, NO_ITEMS, Histories
from recsim.errors import DamagedBuildError, NotBuiltError
from recsim.neighbourhood.moments import Clock
from recsim.neighbourhood.recency import Recency
from recsim.prediction import predictor
from recsim.queries import fitting as queries
from recsim.queries.related import RelatedSearches
from recsim.sources import SOURCES, fees, popular, repeats, together, trending
from recsim.sources.items import ItemNeighbours
from recsim.sources.protocol import Core, Source

_OTHER_PARTS = (
    *(popular.PART, together.PART, repeats.PART, trending.PART),
    *(attributes.PART, listing.PART, predictor.PART, queries.PART),
)
# Fees are fitted first, as the blend withholds them.
PARTS = {fees.PART.name: fees.PART} | SOURCES | {part.name: part for part in _OTHER_PARTS}
_CORE, _ITEM_NUMBERS = "core", "item numbers"
_ACTIVITY = ("indptr", "items", "kinds", "seconds")
_VERSIONS = {_CORE: 1, _ITEM_NUMBERS: 1} | {name: part.version for name, part in PARTS.items()}


class BuildContents:
    """Its arrays are all read-only."""

    def __init__(self, sections: Iterable[StoredSection], place: str = "This build") -> None:
        self.sections = archive.locked(sections)
        known = {}
        for name, version, content, required in self.sections:
            if version <= _VERSIONS.get(name, 0):
                known[name] = content
            elif required:
                raise DamagedBuildError(
                    f'{place} needs version {version} of its "{name}" section, which this release '
                    "can't read. Upgrade recsim."
                )
        stored = known[_CORE]
        self.users, self.items = stored["users"], stored["items"]
        self.settings: dict[str, Any] = stored["settings"]  # The config as it was given.
        self.notes: list[str] = stored["notes"]  # What the rebuild has to say.
        self.feedback = Feedback(**stored["feedback"])
        self.recency = Recency(stored["recency"], Clock(**stored["clock"]))
        names = "indptr", "items", "levels", "values"
        activity = NO_ACTIVITY
        if "activity_items" in stored:
            activity = Activity(*(stored[f"activity_{name}"] for name in _ACTIVITY))
        self.histories = Histories(
            *(stored[f"history_{name}"] for name in names), activity=activity
        )  # type: ignore[misc]
        self.kinds = Kinds(
            self.feedback, stored.get("own_types", ()), stored.get("usual_kind", RATED)
        )
        self.guests = frozenset(
            map(str, self.settings.get("events", {}).get("anonymous_users", ()))
        )
        core = Core(self.users, self.items, self.feedback, self.kinds, self.recency, self.histories)
        self.built = {name: PARTS[name].read(known[name], core) for name in PARTS if name in known}
        self.popularity: popular.Popularity = self.built["popular"]
        self.item_neighbours: ItemNeighbours = self.built["items"]
        self.attributes: dict[str, attributes.Attribute] = self.built["attributes"]
        self.listing: listing.Listing = self.built.get("listing", listing.Listing())
        self.histories = replace(self.histories, variants=self.listing.chosen)
        self.repeats: repeats.Repeats = self.built.get("repeats", repeats.Repeats())
        self.fees: np.ndarray = self.built.get("fees", NO_ITEMS)
        self.related: RelatedSearches | None = self.built.get("queries")
        # int32: the position of each item number of the store, so a request looks up no keys.
        # Its last entry is UNKNOWN, and stands for all later numbers.
        self.items_by_number: np.ndarray | None = known.get(_ITEM_NUMBERS, {}).get("positions")

    @classmethod
    def unpack(cls, buffer: Any, place: str) -> BuildContents:
        return cls(archive.unpack(buffer, place), place)

    @classmethod
    def map(cls, path: str | os.PathLike[str]) -> BuildContents:
        """A saved build, in memory that every process which maps the file shares."""
        with open(path, "rb") as file:
            if not os.fstat(file.fileno()).st_size:
                raise DamagedBuildError(f"{path} is empty, not a recsim model.")
            return cls.unpack(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), str(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return BuildContents, (self.sections,)

    def optional_parts(self) -> list[str]:
        """The names of those that are there."""
        return [name for name in self.built if PARTS[name].if_missing]

    def need(self, name: str) -> Any:
        """An optional part, or an error that says how to get it."""
        if (part := self.built.get(name)) is None:
            raise NotBuiltError(f"This build has no {PARTS[name].if_missing}, then rebuild.")
        return part

    def sources(self) -> dict[str, Source]:
        return {name: part for name, part in self.built.items() if name in SOURCES}


def core_section(core: Core, settings: dict[str, Any], notes: list[str]) -> StoredSection:
    content = {
        "users": core.users,
        "items": core.items,
        "feedback": asdict(core.feedback),
        "recency": core.recency.weights,
        "clock": core.recency.clock._asdict(),
        "history_indptr": core.histories.indptr,
        "history_items": core.histories.items,
        "history_levels": core.histories.levels,
        "history_values": core.histories.values,
        "own_types": list(core.kinds.own_types),
        "usual_kind": core.kinds.usual,
        "settings": settings,
        "notes": notes,
    }
    if (activity := core.histories.activity) is not NO_ACTIVITY:
        content |= {f"activity_{name}": getattr(activity, name) for name in _ACTIVITY}
    return StoredSection(_CORE, _VERSIONS[_CORE], content, required=True)


def item_numbers_section(positions: np.ndarray) -> StoredSection:
    return StoredSection(_ITEM_NUMBERS, _VERSIONS[_ITEM_NUMBERS], {"positions": positions})
