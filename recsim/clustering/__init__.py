"""Clustering over the measures of `recsim.similarity`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recsim.clustering.run import Clustering, cluster

__all__ = ["Clustering", "cluster"]


def __getattr__(name: str) -> Any:
    # Imported on first use: a rebuild needs one method from here, without pandas.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from recsim.clustering import run

    return getattr(run, name)
