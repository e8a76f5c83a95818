"""Estimated ratings."""
