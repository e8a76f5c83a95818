"""Ids, ratings, items and searches, as they are held in memory."""
