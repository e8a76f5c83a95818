"""Related searches: from a query log to suggestions."""
