"""Exact sparse top-k."""
