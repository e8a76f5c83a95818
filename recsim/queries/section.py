"""Related searches as a section of a build."""

from typing import Any

import numpy as np

from recsim.arrays.csr import Csr
from recsim.config.queries import QuerySettings
from recsim.queries.evidence.similar import SIGNALS, Flows, QueryVectors
from recsim.queries.ranking import Traits
from recsim.queries.rare_words import RareWords
from recsim.queries.related import CLICKS, TITLES, VISITS, RelatedSearches
from recsim.queries.text.completion import Completions
from recsim.queries.text.folding import plain, visible
from recsim.queries.text.nearest import Lookup, TextIndex
from recsim.queries.text.ngrams import Trigrams
from recsim.queries.text.spelling import Speller
from recsim.queries.text.wording import beginnings, tokens
from recsim.similarity.bags import folded
from recsim.sources.protocol import Content, Core

# The stored names: those of plain values, and by prefix those of a compound value's members.
_PLAIN = (
    *("queries", "spellings", "spelling_of", "keys", "key_of", "head_of", "graph", "alike"),
    *("gains", "part_of", "clicks", "neighbours_share", "similar_items", "summary", "notes"),
)
_MEMBERS = {
    "": ("popularity", "support", "family", "cluster", "meaning", "searchers", "stands_for"),
    "signal_": ("rows", "ends", "weights", "floors"),
    "speller_": ("words", "usage", "hashes", "owners"),
    "trigram_": ("grams", "words"),
    "text_": ("rarity", "vectors", "champions", "is_odd"),
    "completion_": ("letters", "query_starts", "query_words", "word_starts", "word_queries"),
    "rare_word_": ("hashes", "items"),
}
_FLOWS = ("flow_next", "flow_pooled_next", "flow_related_items", "flow_numbers")


def members(
    traits: Traits,
    vectors: QueryVectors,
    flows: Flows,
    text: TextIndex,
    completions: Completions,
    rare_words: RareWords,
) -> Content:
    """The stored form of the compound values."""
    values = traits, vectors, text.speller, text.trigrams, text.lookup, completions, rare_words
    content: Content = {"second_hand": text.second_hand, **dict(zip(_FLOWS, flows, strict=True))}
    for prefix, value in zip(_MEMBERS, values, strict=True):
        content |= _spread(prefix, value)
    return content


def read(content: Content, core: Core | None = None) -> RelatedSearches:
    def stored(prefix: str) -> list[Any]:
        return [content[prefix + name] for name in _MEMBERS[prefix]]

    speller, trigrams = Speller(*stored("speller_")), Trigrams(*stored("trigram_"))
    return RelatedSearches(
        settings=QuerySettings(**content["settings"]),
        fold=_accents_only if content.get("folds_accents_only") else plain,
        traits=Traits(*stored("")),
        signals=QueryVectors(*stored("signal_")),
        flows=tuple(content[name] for name in _FLOWS),  # type: ignore[arg-type]
        text=TextIndex(speller, trigrams, Lookup(*stored("text_")), content["second_hand"]),
        completions=Completions(*stored("completion_")),
        rare_words=RareWords(*stored("rare_word_")),
        **{name: content[name] for name in _PLAIN},
    )


def from_version_1(old: Content) -> Content:
    """Release 0.1.0 had no flows, learned nothing, and kept each variant's evidence apart."""
    texts, family = old["queries"].keys(), old["family"]
    begun = [beginnings(text, tokens(text, _accents_only)) for text in texts]
    return (
        old
        | {
            "folds_accents_only": True,
            "keys": old["families"],
            "key_of": family,
            "alike": old["graph"],
            "gains": np.ones(SIGNALS),
            "part_of": np.resize([CLICKS, TITLES, VISITS], SIGNALS),
            "second_hand": 0.7,
            "neighbours_share": 0.5,
            "similar_items": None,
            "meaning": family,
            "searchers": np.zeros(len(texts), np.float32),
            "stands_for": np.arange(len(texts), dtype=np.int32),
            "signal_floors": old["signal_weights"] * [0.02, 0.1, 0.002],
        }
        | dict.fromkeys(_FLOWS, Csr.empty(len(texts)))
        | _spread("trigram_", Trigrams.of([], np.zeros(0)))
        | _spread("rare_word_", RareWords.none())
        | _spread("completion_", Completions.of(begun, old["popularity"]))
    )


def _spread(prefix: str, value: object) -> Content:
    return {prefix + name: getattr(value, name) for name in _MEMBERS[prefix]}


def _accents_only(text: str) -> str:
    return folded(visible(text))
