"""Millions of rows in and out, with no Python object for a row."""
