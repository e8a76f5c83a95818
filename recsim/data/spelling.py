"""How people write numbers, and how they write nothing."""

import re
from collections.abc import Iterable

import numpy as np

# Only where a number or a time is due: as an id or a title, "NA" is just text.
_NO_VALUE = frozenset(["", "-", "na", "n/a", "#n/a", "<na>", "nan", "nat", "none", "null", "\\n"])
# By decimal mark, what may part the thousands.
_THOUSANDS = {mark: other + "' \u2019\xa0\u202f" for mark, other in (".,", ",.")}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?=[.,]?[0-9])([0-9]*|[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+)"
        rf"([{mark}][0-9]*)?([eE][+-]?[0-9]+)?"
    )
    for mark, thousands in _THOUSANDS.items()
}
_TO_PYTHON = {mark: str.maketrans(mark, ".", thousands) for mark, thousands in _THOUSANDS.items()}
CURRENCY_SIGNS = "$€£¥₹₩₽₺₪"
_CURRENCY = re.compile(rf"[A-Z]{{0,2}}[{CURRENCY_SIGNS}]|^[A-Z]{{3}}|(?:[A-Z]{{3}}|kr\.?|zł|Kč)$")
_ACCOUNTANTS_MINUS = re.compile(r"\((.+)\)|(.+)-")


class Problem(Exception):
    """What is wrong with a cell, worded to follow its value. The caller adds the place."""

    def __init__(self, text: str, *, past_limit: bool = False) -> None:
        super().__init__(text)
        self.past_limit = past_limit


class Ambiguity(Problem):
    """The cell can be read in two ways. That takes an option: skipping such rows would not do."""


def is_blank(cell: object) -> bool:
    """None, white space, or the missing value of NumPy or pandas."""
    if isinstance(cell, str):
        return not cell or cell.isspace()
    if cell is None or type(cell).__name__ == "NAType":
        return True
    return not isinstance(cell, np.ndarray) and bool(cell != cell)


def is_missing(cell: object) -> bool:
    return cell.strip().lower() in _NO_VALUE if isinstance(cell, str) else is_blank(cell)


def readings_of(text: str) -> dict[str, float]:
    """The number that the text spells, for each decimal mark with which it spells one."""
    text = text.strip().replace("\u2212", "-")
    return {
        mark: float(text.translate(_TO_PYTHON[mark]))
        for mark, pattern in _NUMBER.items()
        if pattern.fullmatch(text)
    }


def bare_amount(text: str) -> str:
    """-$5, -5 EUR, and an accountant's ($5) and 5- are all -5."""
    text = _CURRENCY.sub("", text.strip()).strip()
    negative = _ACCOUNTANTS_MINUS.fullmatch(text)
    return f"-{(negative[1] or negative[2]).strip()}" if negative else text


def number_in(text: str, decimal: str | None) -> float:
    readings = readings_of(text)
    if not readings:
        raise Problem("is not a number.")
    if decimal in readings:
        return readings[decimal]
    if len(set(readings.values())) > 1:
        raise Ambiguity(
            f'is {readings["."]:g} with decimal="." and {readings[","]:g} with decimal=",". '
            "Say which with that option."
        )
    return next(iter(readings.values()))


def decimal_mark_of(cells: Iterable[object], usual: str | None) -> str | None:
    """The mark that a column's own numbers show: "4,5" settles what "1,234" leaves open."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    if not any("," in text for text in texts) and usual == ".":
        return usual
    readings = (readings_of(bare_amount(text)) for text in texts)
    marks = {mark for found in readings if len(found) == 1 for mark in found}
    return marks.pop() if len(marks) == 1 else None
