"""The words of queries: folding, spelling, and finding known queries from typed text."""
