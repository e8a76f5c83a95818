"""Similarity for every kind of object."""
