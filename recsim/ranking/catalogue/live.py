"""A build's catalogue, with the changes that have come since."""

import copy
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from recsim.build.attributes import Attribute, Values
from recsim.build.contents import BuildContents
from recsim.data.attribute_text import spelling_among, value_keys
from recsim.data.catalogue import ItemChange
from recsim.data.ids import FROM_KEY, fingerprint, fits
from recsim.data.vocabulary import UNKNOWN
from recsim.errors import InputError, nearest_hint
from recsim.ranking.catalogue.attributes import LiveAttribute
from recsim.ranking.catalogue.content import LiveContent
from recsim.ranking.exclusions import Exclusions

_STEPS_KEPT = 64


@dataclass
class _Added:
    """The items that a build lacks. It only grows: each catalogue knows how far its own reach."""

    keys: list[str] = field(default_factory=list)  # By position, less the build's size.
    by_key: dict[str, int] = field(default_factory=dict)
    by_number: dict[int, int] = field(default_factory=dict)
    by_fingerprint: dict[str, int] = field(default_factory=dict)
    products: dict[str, int] = field(default_factory=dict)  # By a new value of `variants_by`.


class _Step(NamedTuple):
    after: object  # The stamp of the catalogue that it changed.
    changed: dict[str, np.ndarray]  # By attribute, the items.


class LiveCatalogue:
    """Immutable. Items that the build lacks get the positions after its own, as they arrive."""

    def __init__(self, parts: BuildContents) -> None:
        self.parts, listing = parts, parts.listing
        self.revision, self.stamp = listing.revision, object()
        self.built = self.size = len(parts.items)
        self.attributes = {name: LiveAttribute(own) for name, own in parts.attributes.items()}
        self.products = listing.products  # By item, or None without variants.
        self.content = LiveContent.of(parts)
        self._listed = listing.listed
        self._added = _Added()
        self._steps: tuple[_Step, ...] = ()

    @property
    def has_changed(self) -> bool:
        return bool(self._steps)

    def attribute(self, name: str, argument: str) -> tuple[str, LiveAttribute]:
        """With its name as the catalogue spells it."""
        if (spelt := spelling_among(name, self.attributes)) is not None:
            return spelt, self.attributes[spelt]
        hint = nearest_hint(name, self.attributes) if self.attributes else "Add items that have it."
        raise InputError(f'{argument}: the catalogue has no item attribute "{name}". {hint}')

    def added_position(self, key: str) -> int:
        position = self._added.by_key.get(key, UNKNOWN)
        return position if position < self.size else UNKNOWN

    def added_id(self, position: int) -> Any:
        key, kind = self._added.keys[position - self.built], self.parts.items.kind
        return FROM_KEY[kind](key) if fits(key, kind) else key

    def positions_of_numbers(self, numbers: np.ndarray) -> np.ndarray:
        """From the store's item numbers."""
        assert self.parts.items_by_number is not None  # Every build in a store has them.
        items = self.parts.items_by_number.take(numbers, mode="clip")
        if self.size > self.built:
            for row in np.flatnonzero(items == UNKNOWN).tolist():
                position = self._added.by_number.get(numbers.item(row), UNKNOWN)
                items[row] = position if position < self.size else UNKNOWN
        return items

    def erased_among_added(self, exclusions: Exclusions) -> frozenset[int]:
        return frozenset(self._among(self._added.by_fingerprint, exclusions.erased_items))

    def shown(self, built: np.ndarray, exclusions: Exclusions) -> np.ndarray:
        """A mask of the items that may be offered, from that of the build's own."""
        if self.size == self.built and not exclusions.only_listed:
            return built
        shown = self._listed_items().copy()
        shown[: self.built] = built & shown[: self.built] if exclusions.only_listed else built
        shown[self._among(self._added.by_key, exclusions.hidden)] = False
        shown[list(self.erased_among_added(exclusions))] = False
        shown.setflags(write=False)
        return shown

    def lists_same_items_as(self, other: LiveCatalogue) -> bool:
        return self._listed is other._listed and self.size == other.size

    def changed_since(self, stamp: object, names: Collection[str]) -> set[int] | None:
        """The items whose values of these attributes differ from then. None if that is long ago."""
        changed: set[int] = set()
        if stamp is self.stamp:
            return changed
        for step in reversed(self._steps):
            changed.update(*(step.changed[n].tolist() for n in names if n in step.changed))
            if step.after is stamp:
                return changed
        return None

    def changed(self, changes: Sequence[ItemChange], revision: int) -> LiveCatalogue:
        """The catalogue at a later revision. `changes` name each item once."""
        new = copy.copy(self)
        new.revision = revision
        if not changes:
            return new
        new.stamp, new.attributes = object(), dict(self.attributes)
        items = [new._position_of(change) for change in changes]
        names = new._set_attributes(items, changes)
        if self.products is not None:
            new._regroup(items, changes, names)
        new._set_listed(items, [not change.is_withdrawn for change in changes])
        new._describe(items, changes, names)
        by_name = defaultdict(list)
        for item, own in zip(items, names, strict=True):
            for name in own:
                by_name[name].append(item)
        step = _Step(self.stamp, {name: np.array(own) for name, own in by_name.items()})
        new._steps = (*self._steps[-_STEPS_KEPT:], step)
        return new

    def _among(self, positions: dict[str, int], keys: frozenset[str]) -> list[int]:
        if self.size == self.built or not keys:
            return []
        few = keys if len(keys) < len(positions) else keys.intersection(positions)
        return [at for key in few if (at := positions.get(key, self.size)) < self.size]

    def _listed_items(self) -> np.ndarray:
        if self._listed is not None:
            return self._listed
        listed = np.zeros(self.built, bool)  # Release 0.1.0 kept only the attributes.
        for attribute in self.parts.attributes.values():
            listed[attribute.items] = True
        return listed

    def _position_of(self, change: ItemChange) -> int:
        key = change.key
        if (position := self.parts.items.position(key)) != UNKNOWN:
            return position
        if (position := self.added_position(key)) == UNKNOWN:
            position = self._append(key)
            self._added.by_key[key] = self._added.by_fingerprint[fingerprint(key)] = position
        self._added.by_number[change.number] = position
        return position

    def _append(self, key: str) -> int:
        keys, *others = vars(self._added).values()
        if len(keys) > self.size - self.built:  # From a change that a fork or an error cut short.
            own = ({k: at for k, at in other.items() if at < self.size} for other in others)
            self._added = _Added(keys[: self.size - self.built], *own)
        self._added.keys.append(key)
        self.size += 1
        return self.size - 1

    def _set_attributes(self, items: list[int], changes: Sequence[ItemChange]) -> list[list[str]]:
        """Returns the names of each item's attributes that changed."""
        attributes, spellings, names = self.attributes, dict[str, str](), list[list[str]]()
        held: dict[str, dict[int, Values]] = defaultdict(dict)
        for item, change in zip(items, changes, strict=True):
            names.append(own := [])
            for given, cell in change.cells.items():
                if (name := spellings.get(given)) is None:
                    name = spellings[given] = spelling_among(given, attributes) or given
                    if name not in attributes:
                        attributes[name] = LiveAttribute(Attribute.of_keys([]))
                values = () if cell is None else value_keys(cell)
                if values != attributes[name].values_of(item):
                    held[name][item] = values
                    own.append(name)
        for name, column in held.items():
            attributes[name] = attributes[name].changed(column)
        return names

    def _set_listed(self, items: list[int], is_listed: list[bool]) -> None:
        listed = self._listed = self._listed_items()
        if len(listed) < self.size or (listed[items] != is_listed).any():
            self._listed = np.append(listed, np.zeros(self.size - len(listed), bool))
            self._listed[items] = is_listed

    def _regroup(
        self, items: list[int], changes: Sequence[ItemChange], names: list[list[str]]
    ) -> None:
        """Put each item whose `variants_by` has changed in its product. Evidence stays behind."""
        name, products = self.parts.listing.variants_by, self.products
        assert name is not None and products is not None
        moves = [own[:2] for own in zip(items, changes, names, strict=True) if name in own[2]]
        if not moves and len(products) == self.size:
            return
        # With a spare position for each, as an item that leaves may leave its own to the others.
        products = np.append(products, np.arange(len(products), self.size + len(moves), dtype="i4"))
        sizes = np.bincount(products[: self.size], minlength=len(products))
        for item, change in moves:
            sizes[products[item]] -= 1
            parent = self.attributes[name].values_of(item)[:1]
            if (product := self._product_named(*parent)) == UNKNOWN:
                product = self._append(change.key) if sizes[item] else item
                self._added.products |= dict.fromkeys(parent, product)
            products[item] = product
            sizes[product] += 1
        self.products = products[: self.size]
        self.products.setflags(write=False)

    def _product_named(self, parent: str | None = None) -> int:
        if parent is None:
            return UNKNOWN
        if (product := self._added.products.get(parent, self.size)) < self.size:
            return product
        listing = self.parts.listing
        assert listing.variants_by is not None and listing.products is not None
        holder = self.parts.attributes[listing.variants_by].first_holder(parent)
        return UNKNOWN if holder == UNKNOWN else listing.products.item(holder)

    def _describe(
        self, items: list[int], changes: Sequence[ItemChange], names: list[list[str]]
    ) -> None:
        if (content := self.content) is None:
            return
        for item, change, own in zip(items, changes, names, strict=True):
            product = item if self.products is None else self.products.item(item)
            if own and (product == item or not content.knows(product)):
                content.note(product, change.cells, own)
