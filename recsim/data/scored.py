"""One entry of a list."""

from typing import Any, NamedTuple


class Scored(NamedTuple):
    """An id, its score, and where the entry came from.

    `source` is the method ("items", "users", "als" or "content"), or "again", "orders", "visits",
    "trending", "queries", "text", "pinned", "given" or "popular".
    """

    id: Any
    score: float
    source: str
