"""Keeping a loaded build fresh, whatever the database does."""
