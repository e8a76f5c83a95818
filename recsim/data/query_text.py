"""When two typed queries are the same query."""

import re
import unicodedata

# Controls, soft hyphens, zero-width spaces, direction marks and lone surrogates. The joiners
# U+200C and U+200D stay: Persian, Indic scripts and emoji are spelt with them.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u061c\u200b\u200e\u200f\u202a-\u202e"
    "\u2060-\u2069\ufeff\ud800-\udfff]"
)
# The block list holds whole queries, and words behind this mark. No normalised query has a capital.
WORD_MARK = "Word: "


def tidy(text: str) -> str:
    """The text as it may be shown: single spaces, and no invisible characters."""
    return " ".join((text if text.isprintable() else _INVISIBLE.sub("", text)).split())


def normalise(text: str) -> str:
    """The form that a query's spellings share: NFKC, case folded, tidy. Punctuation stays.

    >>> normalise("  C++   Primer ")
    'c++ primer'
    """
    if text.isascii():
        return tidy(text).lower()
    # Folding can undo NFKC, and NFKC can yield capitals and spaces.
    folded = unicodedata.normalize("NFKC", tidy(text)).casefold()
    return tidy(unicodedata.normalize("NFKC", folded))
