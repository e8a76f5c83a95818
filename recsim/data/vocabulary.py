"""Between ids and positions, in plain arrays that workers share through a memory map."""

import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np

from recsim.data.hashes import scrambled
from recsim.data.ids import FROM_KEY, IdKind, encode, fingerprint

UNKNOWN = -1

# How many ids a process keeps as Python objects: 10 MB or so.
_MOST_OBJECTS = 65_536


class Lookups(NamedTuple):
    position: Callable[[str], int]
    id: Callable[[int], Any]


class _Positions(dict[str, int]):
    def __missing__(self, key: str) -> int:
        return UNKNOWN


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Distinct keys in id order: integers by value, the rest by code point."""

    kind: IdKind
    text: np.ndarray  # uint8: the keys in UTF-8, end to end
    offsets: np.ndarray  # int64: where each key starts, and the last one ends
    hashes: np.ndarray  # uint32: the keys' CRCs, sorted
    owners: np.ndarray  # int32: the position that each hash belongs to

    @classmethod
    def of(cls, keys: Sequence[str], kind: IdKind = "text") -> tuple[Vocabulary, np.ndarray]:
        """The vocabulary of distinct keys in any order, and the position that each one got."""
        sortable: Sequence[Any] = list(map(int, keys)) if kind == "integer" else list(keys)
        order = sorted(range(len(sortable)), key=sortable.__getitem__)
        encoded = [encode(str(sortable[index])) for index in order]
        offsets = np.zeros(len(encoded) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)), out=offsets[1:])
        hashes = np.fromiter(map(zlib.crc32, encoded), np.uint32, len(encoded))
        owners = np.argsort(hashes, kind="stable").astype(np.int32)
        positions = np.empty(len(order), np.int32)
        positions[order] = np.arange(len(order))
        text = np.frombuffer(b"".join(encoded), np.uint8)
        return cls(kind, text, offsets, hashes[owners], owners), positions

    def __len__(self) -> int:
        return len(self.owners)

    def __reduce__(self) -> tuple[Any, ...]:
        # Dask pickles its arguments, and the cached memoryviews can't go along.
        return Vocabulary, (self.kind, self.text, self.offsets, self.hashes, self.owners)

    def position(self, key: str) -> int:
        """The key's position, or UNKNOWN."""
        text, offsets, hashes, owners = self._views
        spelt = encode(key)
        crc = zlib.crc32(spelt)
        slot = bisect_left(hashes, crc)
        while slot < len(hashes) and hashes[slot] == crc:
            owner = owners[slot]
            if text[offsets[owner] : offsets[owner + 1]] == spelt:
                return owner
            slot += 1
        return UNKNOWN

    def positions(self, keys: Iterable[str]) -> np.ndarray:
        return np.fromiter(map(self.position, keys), np.int32)

    def positions_of_fingerprints(self, fingerprints: Iterable[str]) -> Iterator[int]:
        wanted = set(fingerprints)
        crcs = np.unique(np.array([int(one[:8], 16) for one in wanted], np.uint32))
        firsts, ends = self.hashes.searchsorted(crcs), self.hashes.searchsorted(crcs, "right")
        slots = (
            slot
            for span in map(range, firsts.tolist(), ends.tolist(), strict=True)
            for slot in span
        )
        owners = self.owners[list(slots)].tolist()
        keys = zip(owners, self.keys(owners), strict=True)
        return (at for at, key in keys if fingerprint(key) in wanted)

    def key(self, position: int) -> str:
        return self.keys([position])[0]

    def keys(self, positions: Iterable[int] | None = None) -> list[str]:
        """The keys at these positions, or all of them."""
        text, offsets, _, _ = self._views
        if positions is None:
            whole = bytes(text)
            return [whole[start:end].decode() for start, end in pairwise(offsets)]
        return [str(text[offsets[at] : offsets[at + 1]], "utf-8") for at in positions]

    def ids(self, positions: Iterable[int] | None = None) -> list[Any]:
        """Like `keys`, in the caller's type."""
        keys = self.keys(positions)
        return keys if self.kind == "text" else list(map(FROM_KEY[self.kind], keys))

    def lots(self) -> np.ndarray:
        """A random uint64 for each key, which is the same in every vocabulary."""
        lots = np.empty(len(self), np.uint64)
        lots[self.owners] = scrambled(self.hashes)
        return lots

    def union(self, keys: Iterable[str], kind: IdKind) -> tuple[Vocabulary, np.ndarray]:
        """This vocabulary with more keys, and the new position of each old one."""
        own = self.keys()
        new = list(set(keys).difference(own))
        if not new and kind == self.kind:
            return self, np.arange(len(self), dtype=np.int32)
        wider, positions = Vocabulary.of(own + new, kind)
        return wider, positions[: len(own)]

    @cached_property
    def lookups(self) -> Lookups:
        """Ten times quicker, for requests: all of a small vocabulary, or a large one's hot part."""
        if len(self) <= _MOST_OBJECTS:
            return Lookups(
                _Positions(zip(self.keys(), count())).__getitem__, self.ids().__getitem__
            )
        # A copy, since a cycle through self would keep a replaced build mapped until a collection.
        copy, cached = replace(self), lru_cache(_MOST_OBJECTS // 2)
        return Lookups(cached(copy.position), cached(lambda position: copy.ids([position])[0]))

    @cached_property
    def _views(self) -> tuple[memoryview, memoryview, memoryview, memoryview]:
        # Indexing a memoryview gives a plain int, at a third of NumPy's cost.
        return self.text.data, self.offsets.data, self.hashes.data, self.owners.data


class Unnamed(Vocabulary):
    """So many positions without their keys, for the pieces of a matrix to carry."""

    def __init__(self, size: int) -> None:
        object.__setattr__(self, "owners", range(size))

    def __reduce__(self) -> tuple[Any, ...]:
        return Unnamed, (len(self),)
