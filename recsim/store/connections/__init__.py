"""Engines, transactions and forks: how work reaches the database."""
