"""Splits, metrics, tuning and the report."""
