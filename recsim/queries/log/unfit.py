"""Queries that are nothing to show to a shopper: web addresses, wildcards and code."""

import re

import regex

_ENDINGS = "com|net|org|info|biz|xyz|ru|cn|io"
# A dot after one of these shortens a word, and one before the others names a file or a framework.
_SHORTENED = "mrs|vol|gal|lbs|dia|qty|approx|asp|ado"
_SUFFIXES = "js|ts|py|pdf|txt|exe|dll|docx?|xlsx?|jpe?g|png"
_DOT = r"(?:[.\u3002]|\s?[(\[](?:\.|dot)[)\]]\s?)"

_UNFIT = regex.compile(
    "|".join(
        [
            r"://|\bwww\.",
            rf"(?<![\w-])(?!(?:{_SHORTENED})\.)(?=[\d-]*[^\W\d])(?!\d+[a-z]{{1,3}}\.(?!{_ENDINGS}))"
            rf"[\w-]{{3,}}{_DOT}(?!(?:{_SUFFIXES})\b)[a-z\u0430-\u044f]{{2,}}",
            rf"(?<!\b(?:asp|ado|vb))(?<=\w){_DOT}(?:{_ENDINGS})\b|\w\.[a-z]{{2,}}/\w",
            r"\w(?: dot | \. ?|\. )(?:com|org)\b|\b\d{1,3}(?:\.\d{1,3}){3}\b",
            r"(?<!\S)@[^\W\d]\w\w",  # A handle on a social network.
            r"^\*|\*$|<[/!a-z][^>]*>|\{.*\}",
            r"^(?:undefined|null|\[object object\])$",  # What a faulty page sends.
            r"\w_\d{6}|\d{6}(?:\W+\d{6,}){2}",  # What a link sends: a campaign, or a list of ids.
            r"\p{Latin}\p{Cyrillic}|\p{Cyrillic}\p{Latin}",  # Look-alike letters get round a block.
            r"^[^\p{L}\p{N}\p{So}]*$",
        ]
    )
)
_MAY_BE_UNFIT = re.compile(r"[^a-z0-9 ]|\d{6}| dot |^(?:undefined|null|)$")  # A quick first look.


def is_unfit(query: str) -> bool:
    """Of a normalised query without invisible characters."""
    return bool(_MAY_BE_UNFIT.search(query) and _UNFIT.search(query))
