"""Queries that look like someone's e-mail address, phone number or card number.

Shops are full of long numbers too, so a number is judged by its shape: the lengths of its groups
of digits. A model number in the very shape of a phone number is held back.
"""

import re
import unicodedata

_EMAIL = re.compile(r"[^\s@] ?(?:@|%40) ?[\w-]+(?:\.[\w-]+)*\.[^\W\d]{2}|[^\W\d]\w*@[^\W\d]{3}")
_NUMBER = re.compile(r"\+? ?\(?\d(?:[ ()./_\u2010-\u2015-]{0,3}\d){6,}")
# Not those of 1,000,000, nor of a list of sizes.
_PARTING_COMMA = re.compile(r"[,;:*|~\u00b7\u2022\u2212\u3001](?= ?(?:\d{2,3}[^\w\s] ?)?\d{4})")
_DIGITS = re.compile(r"\d+")
_PRODUCT_LABEL = re.compile(r"\b(?:ean|gtin|isbn|item|model|mpn|part|sku|upc)[ #:.]*$")
_LOCAL_PHONE = re.compile(r"(?<![\d-])[2-9]\d\d-\d{4}(?![\d-])")

# These match groups of digits that are joined by single spaces.
_CARD = re.compile(r"\b\d{4}(?:(?: ?\d{4}){3}(?:\d{1,3})?| ?\d{6} ?\d{4,5})\b")
_YEARS = re.compile(r"(?:(?:19|20)\d\d ?)+")
_AMERICAN = re.compile(r"\b\d{3} (?:\d{3} ?|\d\d )\d{4}\b")  # A phone or social security number.
_OTHER_PHONE = re.compile(
    r"^0(?!00)\d(?: ?\d){7,}"  # With a trunk or international prefix.
    r"|\b(?!10|000)(?:\d{10,14}|\d{6} \d{4}|\d{5} \d{5}|\d{2,4} \d{7,9}"
    r"|\d{2,4} \d{4,5} \d{4}|\d{3,4} \d{3} \d{3}|\d{2,3} \d{3} \d\d \d\d|\d{3}(?: \d\d){3})\b"
)


def looks_personal(query: str) -> bool:
    """Whether a normalised query holds such a detail. Barcodes, sizes and years don't count."""
    if ("@" in query or "%40" in query) and _EMAIL.search(query):
        return True
    if not _DIGITS.search(query):
        return False
    query = _PARTING_COMMA.sub(" ", query)
    return any(
        _is_personal(number.group().strip(), query[: number.start()])
        for number in _NUMBER.finditer(query)
    )


def _is_personal(number: str, before: str) -> bool:
    groups = ["".join(str(unicodedata.digit(d)) for d in run) for run in _DIGITS.findall(number)]
    if _is_barcode("".join(groups)) and (len(groups[0]) == 1 or groups[0] in ("978", "979")):
        return number.startswith("+")
    spaced = " ".join(group for group in groups if not _is_barcode(group))
    if number.startswith("+") or any(len(group) > 14 for group in groups):
        return True
    if _YEARS.fullmatch(spaced):
        return False
    if _CARD.search(spaced):
        return True
    if _PRODUCT_LABEL.search(before):
        return False
    if _AMERICAN.search(spaced):
        return True
    if len(groups) > 1 and all(map(_is_round, groups)):  # 500-1000, 128 256 512
        return False
    return bool(_LOCAL_PHONE.search(number) or _OTHER_PHONE.search(spaced))


def _is_round(group: str) -> bool:
    if group[0] == "0" or len(group) > 4:
        return False
    return len(group) <= 2 or int(group) % 10 == 0 or int(group) % 16 == 0


def _is_barcode(digits: str) -> bool:
    """A UPC, EAN or ISBN-13 with a right check digit."""
    if not 12 <= len(digits) <= 14:
        return False
    return (sum(map(int, digits[::-2])) + 3 * sum(map(int, digits[-2::-2]))) % 10 == 0
