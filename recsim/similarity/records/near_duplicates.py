"""Catalogue items that are probably one product, entered twice."""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from rapidfuzz import distance, process

from recsim.arrays.csr import row_of_entries
from recsim.config.content import ContentSettings
from recsim.data.catalogue import Cells
from recsim.data.vocabulary import Vocabulary
from recsim.errors import InputError
from recsim.files.collect import collect_items
from recsim.runtime.workers import Workers
from recsim.similarity.bags import count_members, tfidf, words_of
from recsim.similarity.records.attributes import TITLE, describing_columns
from recsim.similarity.records.candidates import find_candidates
from recsim.similarity.records.columns import Bag, text_of
from recsim.similarity.records.scoring import Weighted, pack_records, score_pairs

_CANDIDATES = 10
_END_LETTERS = 5
# "8 mm" and "10 mm", or a film and its sequel, are a letter apart and still two things.
_OTHER_NUMBERS = 0.5
_NOT_DIGITS = re.compile(r"\D+")
_GRADES = re.compile("one|two|three|four|i{1,3}|iv|vi{0,3}|x{0,2}[sl]|m")


def duplicates(
    items: Any,
    threshold: float = 0.9,
    *,
    weights: Mapping[str, float] | None = None,
    kinds: Mapping[str, Any] | None = None,
    threads: int | None = None,
) -> pd.DataFrame:
    """Pairs of items whose titles and attributes nearly agree, closest first.

    `items` is what `Store.add_items` takes; `weights` and `kinds` are as in `[content]`. Titles
    compare by spelling, whatever their case, accents, punctuation and word order. The columns are
    item, neighbour, similarity, title and neighbour_title.

    >>> duplicates([{"item": 1, "title": "Tent, 2 man"}, {"item": 2, "title": "2-Man tent"}]).shape
    (1, 5)
    """
    if not (isinstance(threshold, Real) and 0 < float(threshold) <= 1):
        raise InputError(f"threshold={threshold!r} is out of range. Use more than 0, up to 1.")
    settings = ContentSettings(weights=weights or {}, kinds=kinds or {})
    catalogue = collect_items(items)
    if catalogue.keys and not catalogue.columns:
        raise InputError('These items have only ids. Add a "title" column, or attributes.')
    vocabulary, positions = Vocabulary.of(catalogue.keys, catalogue.kind)
    by_id = np.argsort(positions)
    cells = catalogue.only(by_id).columns
    left, right, scores = _scored_pairs(cells, len(by_id), settings, Workers(threads))

    scores = scores.round(9)  # So that rounding errors keep no copy from reaching 1.
    best = np.flatnonzero(scores >= threshold)
    best = best[np.argsort(-scores[best], kind="stable")]
    titles = np.array(list(cells.get(TITLE, [None] * len(by_id))), object)
    return pd.DataFrame(
        {
            "item": vocabulary.ids(left[best].tolist()),
            "neighbour": vocabulary.ids(right[best].tolist()),
            "similarity": scores[best],
            "title": pd.Series(titles[left[best]], dtype=object),
            "neighbour_title": pd.Series(titles[right[best]], dtype=object),
        }
    )


def _scored_pairs(
    cells: dict[str, Cells], size: int, settings: ContentSettings, workers: Workers
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # Not quantiles: among few items, two prices a cent apart are a whole rank apart.
    columns = describing_columns(cells, settings, numbers_as="zscore")
    _, title_weight = columns.pop(TITLE, (None, 0))
    attributes = list(columns.values())
    if not title_weight:
        left, right = _candidate_pairs(attributes, workers)
        return left, right, score_pairs(pack_records(attributes, size), left, right)

    titles = [words_of(text_of(cell)) for cell in cells[TITLE]]
    left, right = _candidate_pairs([(_title_features(titles), title_weight), *attributes], workers)
    scores = _title_scores(titles, left, right, workers)
    if attributes:
        share = 1 - title_weight / (title_weight + sum(weight for _, weight in attributes))
        # Attributes only tell items apart: many share all of theirs, and a copy often lacks them.
        others = score_pairs(pack_records(attributes, size), left, right, lack="excused")
        scores *= 1 - share * (1 - others)
    return left, right, scores


def _candidate_pairs(columns: Weighted, workers: Workers) -> tuple[np.ndarray, np.ndarray]:
    """Each pair once, ascending."""
    if not columns:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    indptr, others, _ = find_candidates(columns, _CANDIDATES, workers)
    rows, size = row_of_entries(indptr).astype(np.int64), len(indptr)
    return np.divmod(np.unique(np.minimum(rows, others) * size + np.maximum(rows, others)), size)


def _title_features(titles: list[list[str]]) -> Bag:
    """The words, and the title's two ends: one typo can't change both, even in a single word."""
    ends = (
        (text[:_END_LETTERS] + "-", "-" + text[-_END_LETTERS:]) for text in map("".join, titles)
    )
    bags = ((*words, *end) if words else () for words, end in zip(titles, ends, strict=True))
    rows = tfidf(count_members(bags))
    return Bag(rows, np.diff(rows.indptr) > 0, is_set=False)


def _title_scores(
    titles: list[list[str]], left: np.ndarray, right: np.ndarray, workers: Workers
) -> np.ndarray:
    """The share of letters in common, with the words as written or sorted. 0 without a title."""
    scores = np.zeros(len(left))
    for ordered in (titles, map(sorted, titles)):
        texts = np.array(["".join(words) for words in ordered], object)
        numbers = pd.factorize(np.array([_NOT_DIGITS.sub("", text) for text in texts], object))[0]
        alike = process.cpdist(
            texts[left],
            texts[right],
            scorer=distance.Indel.normalized_similarity,
            dtype=np.float64,
            workers=workers.threads,
        )
        alike[numbers[left] != numbers[right]] *= _OTHER_NUMBERS
        np.maximum(scores, alike, out=scores, where=texts[left] != "")
    # One more such word is no conflict: it also comes of writing "men's" or "18 V".
    grades = np.array([set(filter(_GRADES.fullmatch, words)) for words in titles], object)
    is_nested = (grades[left] <= grades[right]) | (grades[left] >= grades[right])
    return np.where(is_nested, scores, scores * _OTHER_NUMBERS)
