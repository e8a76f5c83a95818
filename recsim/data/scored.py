"""One entry of a list."""

from typing import Any, NamedTuple


class Scored(NamedTuple):
    """An id, its score, and where the entry came from.

    `source` is "items", "users", "als", "content", "queries", "text" or "popular".
    """

    id: Any
    score: float
    source: str
