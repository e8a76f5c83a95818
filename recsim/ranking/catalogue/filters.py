"""What `where` and `boost` come to for every item, kept from call to call and change to change."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from recsim.build.attributes import Attribute, Condition
from recsim.ranking.arguments import Boosted
from recsim.ranking.catalogue.live import LiveCatalogue
from recsim.runtime.compiled import read_only

Entries = tuple[Condition, ...] | tuple[Boosted, ...]

_MOST_KEPT, _MOST_BYTES = 64, 64 << 20
_MOST_VALUES_KEPT = 1_000  # A filter with more would itself fill the cache.
_MOST_MENDED = 1 / 500  # Of the items. With more changes, starting afresh is quicker.


class Filtered(NamedTuple):
    stamp: object  # The catalogue's.
    shown: np.ndarray
    of_all: np.ndarray  # bool or float32, by item
    of_shown: np.ndarray  # A mask leaves out the items that aren't shown.
    largest: float  # Of a boost's factors.


class _Slot:
    known: Filtered | None = None


class FilterCache:
    """The views of a build share one. After a change, only the changed items are looked at."""

    def __init__(self, items: int) -> None:
        def slots(bytes_an_item: int) -> Callable[[Entries], _Slot]:
            kept = min(_MOST_KEPT, max(4, _MOST_BYTES // max(bytes_an_item * items, 1)))
            return lru_cache(kept)(lambda _: _Slot())

        self._masks, self._factors = slots(2), slots(4)

    def get(self, entries: Entries, catalogue: LiveCatalogue, shown: np.ndarray) -> Filtered:
        is_mask = isinstance(entries[0], Condition)
        slot = _Slot()
        if sum([entry.count_values() for entry in entries]) <= _MOST_VALUES_KEPT:
            slot = (self._masks if is_mask else self._factors)(entries)
        known = slot.known
        if known and known.stamp is catalogue.stamp and known.shown is shown:
            return known
        of_all = _evaluated(entries, catalogue, known, "where" if is_mask else "boost")
        if known and of_all is known.of_all and shown is known.shown:
            found = known._replace(stamp=catalogue.stamp)
        elif is_mask:
            found = Filtered(catalogue.stamp, shown, of_all, read_only(of_all & shown), 1.0)
        else:
            found = Filtered(catalogue.stamp, shown, of_all, of_all, float(of_all.max(initial=0)))
        slot.known = found
        return found


def _evaluated(
    entries: Entries, catalogue: LiveCatalogue, known: Filtered | None, argument: str
) -> np.ndarray:
    names, attributes = zip(*(catalogue.attribute(e.name, argument) for e in entries), strict=True)
    rules, size = [partial(_applied, entry) for entry in entries], catalogue.size
    changed = catalogue.changed_since(known.stamp, names) if known else None
    if (
        known is None
        or changed is None
        or len(changed) + size - len(known.of_all) > _mendable(size)
    ):
        return _product([own.evaluate(r, size) for own, r in zip(attributes, rules, strict=True)])
    if not (items := [*changed, *range(len(known.of_all), size)]):
        return known.of_all
    found = np.append(known.of_all, np.empty(size - len(known.of_all), known.of_all.dtype))
    found[items] = _product([r(own.among(items)) for own, r in zip(attributes, rules, strict=True)])
    return found


def _mendable(size: int) -> float:
    return max(8, _MOST_MENDED * size)


def _applied(entry: Condition | Boosted, attribute: Attribute) -> np.ndarray:
    is_mask = isinstance(entry, Condition)
    return attribute.matches(entry) if is_mask else attribute.factors(entry.factors)  # type: ignore[arg-type, union-attr]


def _product(arrays: list[np.ndarray]) -> np.ndarray:
    """Of masks, that is where all of them hold."""
    for other in arrays[1:]:
        arrays[0] *= other
    return arrays[0]
