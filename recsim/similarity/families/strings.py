"""Strings by their spelling, and texts by their words."""

from functools import partial
from math import inf
from typing import Any

import numpy as np
import pandas as pd
from rapidfuzz import distance, process
from scipy.sparse import csr_array, issparse

from recsim.errors import InputError
from recsim.similarity.families.products import by_cosine
from recsim.similarity.inputs import both, object_array, stacked, unstacked
from recsim.similarity.measure import Measure, Pairing


def read_strings(objects: Any, *, allow_lists: bool = True) -> np.ndarray:
    """Strings, or lists of symbols. A missing one is empty."""
    if issparse(objects) or isinstance(objects, pd.DataFrame):
        raise InputError("This measure compares strings. Give a list, or one column of a frame.")
    strings = object_array(objects)
    if set(map(type, strings)) == {str}:
        return strings
    strings[pd.isna(strings)] = ""
    for position, cell in enumerate(strings):
        if allow_lists and isinstance(cell, list | tuple | np.ndarray):
            strings[position] = tuple(cell)
        elif not isinstance(cell, str):
            raise InputError(f"Row {position}: {cell!r} is not a string.")
    return strings


def spelling(scorer: Any, dtype: type, x: Any, y: Any, **options: Any) -> Pairing:
    score = partial(process.cdist, scorer=scorer, dtype=dtype, scorer_kwargs=options)
    return Pairing(*both(read_strings, x, y), score)


def _plain(scorer: Any, dtype: type, x: Any, y: Any) -> Pairing:
    return spelling(scorer, dtype, x, y)


def _jaro_winkler(x: Any, y: Any, *, prefix_weight: float = 0.1) -> Pairing:
    if not 0 <= prefix_weight <= 0.25:
        raise InputError(f"prefix_weight={prefix_weight} is out of range. Use 0 to 0.25.")
    return spelling(distance.JaroWinkler.similarity, np.float64, x, y, prefix_weight=prefix_weight)


def _text(
    x: Any, y: Any, *, stop_words: Any = None, ngram_range: tuple[int, int] = (1, 1)
) -> Pairing:
    from sklearn.feature_extraction.text import TfidfVectorizer

    left, right = both(partial(read_strings, allow_lists=False), x, y)
    texts = stacked(left, right)
    vectoriser = TfidfVectorizer(stop_words=stop_words, ngram_range=tuple(ngram_range))
    has_words = any(map(vectoriser.build_analyzer(), texts))
    vectors = csr_array(vectoriser.fit_transform(texts) if has_words else (len(texts), 1))
    return by_cosine(*unstacked(vectors, len(left)))


def _edits(name: str, formula: str, scorer: Any) -> Measure:
    prepare = partial(_plain, scorer, np.int32)
    empty = "the other string's length"
    return Measure(
        name, "strings", formula, (0, inf), empty, prepare, is_distance=True, is_metric=True
    )


_BOTH_EMPTY = "0, or 1 where both are empty"

MEASURES = [
    _edits(
        "levenshtein",
        "the fewest insertions, deletions and substitutions",
        distance.Levenshtein.distance,
    ),
    _edits(
        "damerau_levenshtein",
        "the fewest insertions, deletions, substitutions and swaps of neighbours",
        distance.DamerauLevenshtein.distance,
    ),
    Measure(
        "jaro",
        "strings",
        "(m / len x + m / len y + (m - t) / m) / 3, for m matches and t transpositions",
        (0, 1),
        _BOTH_EMPTY,
        partial(_plain, distance.Jaro.similarity, np.float64),
    ),
    Measure(
        "jaro_winkler",
        "strings",
        "jaro + prefix_weight (1 - jaro) for each of up to 4 shared first letters, if jaro > 0.7",
        (0, 1),
        _BOTH_EMPTY,
        _jaro_winkler,
    ),
    Measure("text", "texts", "the cosine of TF-IDF word vectors", (0, 1), "0", _text),
]
