"""Similarity for every kind of object."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recsim.similarity.compare import distances, pairwise, top_k
    from recsim.similarity.near_duplicates import duplicates
    from recsim.similarity.registry import measures, register

__all__ = ["distances", "duplicates", "measures", "pairwise", "register", "top_k"]

# Imported on first use: a rebuild needs content neighbours from here, and none of these.
_HOMES = {
    "distances": "compare",
    "duplicates": "near_duplicates",
    "measures": "registry",
    "pairwise": "compare",
    "register": "registry",
    "top_k": "compare",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
