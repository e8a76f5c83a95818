"""Finds the records most like one that came after them, as `content_neighbours` would score it."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple
from zlib import crc32

import numpy as np

from recsim.arrays.csr import Csr, indptr_of
from recsim.data.attribute_text import name_key, value_keys
from recsim.data.catalogue import Cells
from recsim.data.ids import encode
from recsim.similarity.bags import tfidf, with_values, words_of
from recsim.similarity.records.attributes import MAX_TEXT_CHARACTERS, Described, number_in
from recsim.similarity.records.columns import Kind, Scale, members_of, text_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array

NO_PLACE = 3.0  # On a scale from 0 to 1, it is near nothing.
_KNOTS = 256  # How many points of a scale are kept, to place a new number between.
_SETS = ("nominal", "binary", "asymmetric", "set")
_LOOKUPS, _LEAST_CANDIDATES = 40_000, 500  # Candidates times features, for one record.

Postings = tuple[np.ndarray, np.ndarray]  # A feature's records, ascending, and its value in each.


class FeatureBag(NamedTuple):
    """One column of a record. A word's value is its tf-idf, and a member's the size of its set."""

    weight: float
    is_text: bool
    values: Mapping[
        int, float
    ]  # By feature: the column's number and the CRC of the word or member.


class Profile(NamedTuple):
    bags: list[FeatureBag]
    places: np.ndarray  # On each scale.
    weight: float  # Of the columns that the record has.


class RecordIndex:
    """The records of a build, by their words and values. Places on the globe are left out."""

    def __init__(self, content: Mapping[str, Any]) -> None:
        self._bags, self._scales = content["bags"], content["scales"]
        self._features: np.ndarray = content["features"]  # int64, sorted
        self._postings: Csr = content["postings"]  # A row a feature.
        self.places: np.ndarray = content["places"]  # float32, a row a record
        self.weights: np.ndarray = content["weights"]  # float32: each record's `Profile.weight`
        self._scale_weights = np.array([scale["weight"] for scale in self._scales])

    @cached_property
    def _all_weight(self) -> float:
        return sum(column["weight"] for column in (*self._bags, *self._scales))

    def share_of(self, names: Iterable[str]) -> float:
        """How much of the weight these columns' words and values have."""
        keys = set(map(name_key, names))
        weight = sum(bag["weight"] for bag in self._bags if not keys.isdisjoint(bag["names"]))
        return weight and weight / self._all_weight

    def profile(self, cells: Mapping[str, Any]) -> Profile:
        cells = {name_key(name): cell for name, cell in cells.items() if cell is not None}
        bags = []
        for at, bag in enumerate(self._bags):
            counts = Counter(
                at << 32 | crc
                for number, name in enumerate(bag["names"])
                if name in cells
                for crc in _crcs(cells[name], bag["kind"], number)
            )
            if counts:
                is_text = bag["kind"] == "text"
                values = self._tfidf(counts) if is_text else dict.fromkeys(counts, len(counts))
                bags.append(FeatureBag(bag["weight"], is_text, values))
        places = np.array([_place(cells.get(scale["name"]), scale) for scale in self._scales])
        weight = sum(bag.weight for bag in bags) + self._scale_weights @ (places != NO_PLACE)
        return Profile(bags, places, float(weight))

    def postings(self, feature: int) -> Postings | None:
        at = self._features.searchsorted(feature)
        found = at < len(self._features) and self._features.item(at) == feature
        return self._postings.row(int(at)) if found else None

    def agreement(
        self,
        profile: Profile,
        postings_of: Callable[[int], Postings | None],
        places: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest of some records, and the weighted sum of each one's columns' similarities.

        Divided by either record's weight, that is how like that record the other is.
        """
        found = {  # A feature may be known, and yet be held by no record that counts.
            feature: postings
            for bag in profile.bags
            for feature in bag.values
            if (postings := postings_of(feature)) is not None and len(postings[0])
        }
        records = _candidates([records for records, _ in found.values()], len(places))
        nearness = 1 - np.abs(places[records] - profile.places).clip(max=1)
        sums = nearness @ (self._scale_weights * (profile.places != NO_PLACE))
        for weight, is_text, values in profile.bags:
            shared, sizes = np.zeros(len(records)), np.zeros(len(records))
            for feature in values.keys() & found.keys():
                holders, theirs = found[feature]
                at = holders.searchsorted(records).clip(max=len(holders) - 1)
                held = theirs[at] * (holders[at] == records)
                shared += held * values[feature] if is_text else held > 0
                sizes = sizes if is_text else np.maximum(sizes, held)
            sums += weight * (shared if is_text else shared / (len(values) + sizes - shared))
        return records, sums

    def _tfidf(self, counts: Mapping[int, int]) -> dict[int, float]:
        holders = [len(own[0]) if (own := self.postings(word)) else 0 for word in counts]
        rarity = 1 + np.log((2 + len(self.weights)) / (2 + np.array(holders)))
        values = rarity * list(counts.values())
        return dict(zip(counts, (values / np.sqrt(values @ values)).tolist(), strict=True))


def index_of(columns: Mapping[str, Cells], described: Iterable[Described]) -> dict[str, Any]:
    """What a `RecordIndex` stores."""
    size = max(map(len, columns.values()), default=0)
    bags: list[dict[str, Any]] = []
    scales, places, weights = [], [], np.zeros(size, np.float32)
    features, postings = [np.empty(0, np.int64)], [Csr.empty(0)]
    for names, kind, column, weight in described:
        if kind == "text" or kind in _SETS:
            crcs, rows = _bag_rows([columns[name] for name in names], kind)
            features.append(len(bags) << 32 | crcs)
            postings.append(Csr.of(rows.T.tocsr()))
            bags.append({"names": list(map(name_key, names)), "kind": kind, "weight": weight})
            weights += weight * (np.diff(rows.indptr) > 0)
        elif isinstance(column, Scale):
            scale = {"name": name_key(names[0]), "weight": weight}
            scales.append(scale | _knots(columns[names[0]], kind, column.values))
            places.append(np.nan_to_num(column.values, nan=NO_PLACE).astype(np.float32))
            weights += weight * (places[-1] != NO_PLACE)
    lengths = np.concatenate([own.lengths() for own in postings])
    entries = (np.concatenate([own[at] for own in postings]) for at in (1, 2))
    return {
        "bags": bags,
        "scales": scales,
        "features": np.concatenate(features),
        "postings": Csr(indptr_of(lengths), *entries),
        "places": np.array(places, np.float32).reshape(len(places), size).T.copy(),
        "weights": weights,
    }


def _crcs(cell: Any, kind: Kind, seed: int) -> list[int]:
    if kind == "text":
        tokens: Iterable[str] = words_of(text_of(cell)[:MAX_TEXT_CHARACTERS])
    else:
        tokens = value_keys(list(members_of(cell)) if kind == "set" else cell)
        if kind == "asymmetric":
            tokens = ["1"] if {"1", "yes"}.intersection(tokens) else []
    return [crc32(encode(token), seed) for token in tokens]


def _bag_rows(columns: list[Cells], kind: Kind) -> tuple[np.ndarray, "csr_array"]:
    """The distinct CRCs, and each record's values for them."""
    from scipy.sparse import csr_array

    crcs, ends, first, cells = array("q"), array("q", [0]), 0, []
    for seed, column in enumerate(columns):
        for cell in column.values:
            crcs.extend(_crcs(cell, kind, seed))
            ends.append(len(crcs))
        cells.append(column.codes.astype(np.int64) + first)
        first += len(column.values)
    distinct, codes = np.unique(np.array(crcs), return_inverse=True)
    by_cell = csr_array((np.ones(len(codes), np.float32), codes, ends), (first, len(distinct)))
    held = np.concatenate([column.rows for column in columns]), np.concatenate(cells)
    rows = csr_array((np.ones(len(held[0]), np.float32), held), (len(columns[0]), first)) @ by_cell
    sizes = np.diff(rows.indptr)
    rows = tfidf(rows) if kind == "text" else with_values(rows, np.repeat(sizes, sizes))
    return distinct, rows


def _knots(cells: Cells, kind: Kind, places: np.ndarray) -> dict[str, Any]:
    if not isinstance(kind, str):
        return {"levels": [value_keys(level)[0] for level in kind]}
    rows = np.flatnonzero(~np.isnan(places))
    rows = rows[np.unique(places[rows], return_index=True)[1]]
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _KNOTS)).round().astype(int)]
    return {"numbers": [number_in(cells[row]) for row in rows], "places": places[rows].tolist()}


def _place(cell: Any, scale: Mapping[str, Any]) -> float:
    if cell is None or isinstance(cell, list):
        return NO_PLACE
    if (levels := scale.get("levels")) is not None:
        (key,) = value_keys(cell)
        return levels.index(key) / max(len(levels) - 1, 1) if key in levels else NO_PLACE
    if (number := number_in(cell)) is None or not np.isfinite(number) or not scale["numbers"]:
        return NO_PLACE
    return float(np.interp(number, scale["numbers"], scale["places"]))


def _candidates(holders: list[np.ndarray], size: int) -> np.ndarray:
    """All records if they are few, or else those that hold the rarest features."""
    room = max(_LOOKUPS // (len(holders) + 1), _LEAST_CANDIDATES)
    if size <= room or not holders:
        return np.arange(min(size, room), dtype=np.int32)
    taken = []
    for records in sorted(holders, key=len):
        taken.append(records[:room])
        if (room := room - len(records)) <= 0:
            break
    records = np.sort(np.concatenate(taken))
    return records[np.diff(records, prepend=-1) != 0].astype(np.int32)
