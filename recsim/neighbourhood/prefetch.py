"""Moved to lanes.py."""

from recsim.neighbourhood.lanes import prefetch

__all__ = ["prefetch"]
