"""Clustering over the measures of `recsim.similarity`."""

from recsim.clustering.run import Clustering, cluster

__all__ = ["Clustering", "cluster"]
