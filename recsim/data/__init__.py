"""Ids, ratings, items and searches, in memory and on their way in."""
