"""The form in which searchers' ordinary ways of writing a word are equal."""

import unicodedata

import regex
from anyascii import anyascii

_IGNORABLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
# The marks that writers may leave out. Indic and Thai vowels and kana's voicing marks are letters.
_OPTIONAL = regex.compile(
    r"[\p{Default_Ignorable_Code_Point}\p{Block=Combining_Diacritical_Marks}\p{ccc=Nukta}\u0640"
    r"[\p{Mn}&&[\p{scx=Arabic}\p{scx=Hebrew}]]]",
    regex.VERSION1,
)
# Latin letters that have no mark to drop, such as ø and ł, and the digits of every script.
_HAS_ASCII_FORM = regex.compile(r"[[\p{Latin}\p{Nd}]--\p{ASCII}]", regex.VERSION1)
_SAME_LETTER = {katakana: katakana - 0x60 for katakana in range(0x30A1, 0x30F7)} | {
    0x0649: 0x064A,  # Arabic's and Persian's forms of yeh,
    0x06CC: 0x064A,
    0x06A9: 0x0643,  # of kaf,
    0x0629: 0x0647,  # of a final heh,
    0x0671: 0x0627,  # and of alef.
    0x0901: 0x0902,  # Devanagari's two nasal signs.
}


def visible(text: str) -> str:
    """Without joiners, variation selectors and the other characters that show nothing."""
    return text if text.isascii() else str(_IGNORABLE.sub("", text))


def plain(text: str) -> str:
    """Without case, optional marks or invisible characters.

    >>> plain("IŞIK"), plain("Smørrebrød"), plain("テント")
    ('isik', 'smorrebrod', 'てんと')
    """
    if text.isascii():
        return text.lower()
    bare = _OPTIONAL.sub("", unicodedata.normalize("NFKD", text)).casefold()
    bare = _HAS_ASCII_FORM.sub(lambda found: anyascii(found[0]).lower(), bare)
    return unicodedata.normalize("NFC", bare.translate(_SAME_LETTER))
