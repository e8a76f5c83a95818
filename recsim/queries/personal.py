"""Queries that look like someone's e-mail address, phone number or card number."""

import re
import unicodedata

_EMAIL = re.compile(r"[^\s@] ?(?:@|%40) ?[\w-]+(?:\.[\w-]+)*\.[^\W\d]{2}|[^\W\d]\w*@[^\W\d]{3}")
_NUMBER = re.compile(r"\+? ?\(?\d(?:[ ()./\u2010-\u2015-]{0,3}\d){6,}")
_DIGITS = re.compile(r"\d+")
_LOCAL_PHONE = re.compile(r"\d{3}-\d{4}")
_PRODUCT_LABEL = re.compile(r"\b(?:ean|gtin|isbn|item|model|mpn|part|sku|upc)[ #:.]*$")
_YEAR = re.compile(r"(?:19|20)\d\d")


def looks_personal(query: str) -> bool:
    """Whether a normalised query holds such a detail. Barcodes, sizes and years don't count."""
    if ("@" in query or "%40" in query) and _EMAIL.search(query):
        return True
    return any(
        _is_personal(number.group().strip(), query[: number.start()])
        for number in _NUMBER.finditer(query)
    )


def _is_personal(number: str, before: str) -> bool:
    groups = ["".join(str(unicodedata.digit(d)) for d in run) for run in _DIGITS.findall(number)]
    digits = "".join(groups)
    if number.startswith("+") and len(digits) >= 8:
        return True
    if len(digits) < 15 and _PRODUCT_LABEL.search(before):
        return False
    if _LOCAL_PHONE.fullmatch(number):
        return not all(int(group) % 50 == 0 for group in groups)  # 500-1000 is a range.
    if len(digits) < 9 or _is_barcode(digits, groups):
        return False
    if len(groups) == 1:
        return len(digits) > 9 or digits.startswith("0")
    if digits.startswith("0"):
        return True
    # Sizes, fractions and years: "10 12 14 16 18", "1-1/2 1-3/4 25", "2019 2020 2021".
    long_groups = [group for group in groups if len(group) > 2 and not _YEAR.fullmatch(group)]
    return sum(map(len, long_groups)) >= 5 or (len(digits) >= 15 and bool(long_groups))


def _is_barcode(digits: str, groups: list[str]) -> bool:
    """A UPC, EAN or ISBN-13 with a right check digit, written as one or, for an ISBN, in parts."""
    if not 12 <= len(digits) <= 14 or (len(groups) > 1 and groups[0] not in ("978", "979")):
        return False
    return (sum(map(int, digits[::-2])) + 3 * sum(map(int, digits[-2::-2]))) % 10 == 0
