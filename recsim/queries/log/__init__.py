"""From the rows of a query log to the queries that may be shown."""
