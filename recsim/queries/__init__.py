"""Related searches."""
