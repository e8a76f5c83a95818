"""Held-out data, and how good a set of lists is."""
