"""Items' titles and attributes."""

from dataclasses import dataclass
from typing import Any

from recsim.data.ids import IdKind


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Columns, each as long as `keys`. "title" is one of them, where items have titles.

    A cell is None, text, a number, a bool or a list of those.
    """

    keys: list[str]  # Distinct, in any order.
    kind: IdKind
    columns: dict[str, list[Any]]
