"""A session's id may be a login's secret, so it is stored as a hash and comes back as a label."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from recsim.data.hashes import hashes_of
from recsim.data.searches import ABSENT

if TYPE_CHECKING:
    import pandas as pd

_LABEL = re.compile(r"#[0-7][0-9a-f]{15}")


def label_of(number: int) -> str | None:
    return None if number == ABSENT else f"#{number:016x}"


def numbers_of(keys: list[str]) -> np.ndarray:
    """A label stands for its session, so what the store gives out can be imported again."""
    numbers = hashes_of(keys)
    for at, key in enumerate(keys if "#" in "".join(keys) else ()):
        if _LABEL.fullmatch(key):
            numbers[at] = int(key[1:], 16)
    return numbers


def numbers_in(column: "pd.Series") -> np.ndarray:
    """Of a Categorical; ABSENT for a missing cell."""
    return np.append(numbers_of(column.array.categories.tolist()), ABSENT)[column.array.codes]


def numbers_or_absent(
    keys: list[str | None], of: Callable[[list[str]], np.ndarray] = numbers_of
) -> np.ndarray:
    distinct = [key for key in set(keys) if key is not None]
    number_of = dict(zip([*distinct, None], [*of(distinct).tolist(), ABSENT], strict=True))
    return np.fromiter(map(number_of.get, keys), np.int64, len(keys))
